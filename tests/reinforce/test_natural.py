import numpy as np
import pytest
import torch as th

from sb3_pda import REINFORCE
from sb3_pda.evaluation.batch import Batch
from sb3_pda.reinforce.natural import FULL_BATCH, conjugate_gradient, fisher_product


def test_conjugate_gradient_solves_a_small_system():
    root = th.tensor(np.random.default_rng(0).normal(size=(6, 6)))
    matrix, vector = root @ root.T + th.eye(6), root[0]
    th.testing.assert_close(conjugate_gradient(matrix.mv, vector, 10), th.linalg.solve(matrix, vector))
    assert not conjugate_gradient(matrix.mv, 0 * vector, 10).any()


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_fisher_product_matches_the_dense_matrix(task, monkeypatch):
    monkeypatch.setattr("sb3_pda.reinforce.gradient.MOST_SCORES", 32)  # two pieces for CartPole, one for Pendulum
    model = REINFORCE("MlpPolicy", task, n_steps=24, horizon=24, policy_kwargs={"net_arch": [5]}, seed=0).learn(1)
    policy, batch = model.policy, Batch(model._rollout, model.policy)
    parameters = policy.optimizer.param_groups[0]["params"]
    log_probs = policy.solve(policy.scores(batch.observations), batch.context).log_prob(batch.actions)[:24]
    rows = [th.autograd.grad(log_prob, parameters, retain_graph=True) for log_prob in log_probs]
    scores = th.stack([th.nn.utils.parameters_to_vector(row) for row in rows])
    vector = th.randn(scores.shape[1])
    th.testing.assert_close(fisher_product(batch, th.arange(24), parameters)(vector), scores.T @ scores @ vector / 24)


@pytest.mark.parametrize("step_size", [0.3, 1.0])
def test_a_step_has_the_stated_divergence(step_size):
    model = REINFORCE("MlpPolicy", "Pendulum-v1", n_trajectories=5, step_size=step_size, seed=0).learn(1)
    stated = (0.5 * step_size) ** 2 / 2 * 1000 / FULL_BATCH
    assert 0.3 * stated < model.logger.name_to_value["train/approx_kl"] < 2 * stated
