import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_pda import PDA, PMD, Constant, Entropy, Euclidean, Polynomial
from sb3_pda.evaluation import critic
from tests.bandits import Bandit, best_action, box


@pytest.mark.parametrize(("algorithm", "rule"), [(PDA, Polynomial), (PMD, Constant)])
@pytest.mark.parametrize(("task", "prox"), [("sb3_pda/GridWorld-v0", Entropy), ("sb3_pda/LQR-v0", Euclidean)])
def test_has_none_of_the_extensions(algorithm, rule, task, prox):
    model = algorithm.from_paper("MlpPolicy", task, gradient_steps=1, critic_gradient_steps=1).learn(1)
    assert isinstance(model.step_rule, rule) and isinstance(model.prox, prox)
    assert (model.num_timesteps, model.window, model.normalize_advantage, model.curiosity) == (1024, 1, False, False)
    assert not model.policy.encoder.scalers and not model.policy.value_scale.adaptive


def test_targets_are_monte_carlo_returns(monkeypatch):
    evaluate, labels = critic.evaluate, []
    monkeypatch.setattr(critic, "evaluate", lambda *a, **k: labels.append(evaluate(*a, **k)) or labels[-1])
    model = PDA.from_paper("MlpPolicy", "CartPole-v1", n_steps=128, gradient_steps=1, critic_gradient_steps=1, seed=0)
    ends = np.flatnonzero(model.learn(1)._rollout.terminated)
    left = np.array([ends[ends >= t][0] - t + 1 for t in range(ends[-1] + 1)])
    returns = (labels[0].advantages + labels[0].values).ravel()
    np.testing.assert_allclose(returns[: len(left)], (1 - 0.99**left) / 0.01, rtol=1e-4)


def test_learns_with_finite_actions():
    model = PDA.from_paper("MlpPolicy", make_vec_env("CartPole-v1", 8, 0), step_size=0.1, seed=0).learn(6000)
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 5, 100), 5)[0] > 100


def test_learns_with_box_actions():
    env = make_vec_env(lambda: Bandit(box(1), lambda a: -5 * (a[0] - 0.6) ** 2), 32, 0)
    model = PDA.from_paper("MlpPolicy", env, critic_gradient_steps=20, seed=0).learn(4000)
    assert best_action(model) == pytest.approx(0.6, abs=0.1)
