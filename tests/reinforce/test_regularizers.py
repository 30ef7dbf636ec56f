import gymnasium as gym
import numpy as np
import pytest
import torch as th

from sb3_pda import REINFORCE, EntropyBonus, KLPenalty, LogBarrier, Phases
from sb3_pda.envs import FiniteMDP
from tests.reinforce.small_mdp import Recorder, run

STATES, ACTIONS = 4, 3
THETA = th.tensor(np.random.default_rng(0).normal(0, 3, (STATES, ACTIONS)))
PI = THETA.softmax(-1).numpy()
REFERENCE = np.array([0.6, 0.3, 0.1])


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.array([True, True, False])


def silent(start=(1, 0, 0, 0)):
    """No rewards, and no way out of the first state."""
    return FiniteMDP(np.eye(STATES)[:, None].repeat(ACTIONS, axis=1), np.zeros((STATES, ACTIONS)), start)


def table(env=None, **settings):
    settings |= {"horizon": 2, "policy_kwargs": {"optimizer_class": Recorder}}
    model = REINFORCE.from_paper("LinearPolicy", env or silent(), **settings)
    model.policy.score_net.layers[0].weight.data.copy_(THETA)
    return model


def probabilities(model):
    return model.policy.scores(th.arange(STATES)).softmax(-1).detach().numpy()


def minus_kl_gradient(reference):
    ratio = np.log(PI / reference)
    return -PI * (ratio - (PI * ratio).sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("regularizer", "expected"),
    [
        (LogBarrier(0.3), 1 / ACTIONS - PI),
        (EntropyBonus(0.3), minus_kl_gradient(1.0)),
        (KLPenalty(lambda observations: REFERENCE, 0.3), minus_kl_gradient(REFERENCE)),
    ],
)
def test_a_tables_gradient_is_exact_in_all_states_and_falls_with_the_phase(regularizer, expected):
    first, second = run(table(regularizer=regularizer, phases=Phases(1)), 2).policy.optimizer.directions
    np.testing.assert_allclose(first, 0.3 * expected / STATES, atol=1e-12)
    np.testing.assert_allclose(second, first / 2 ** (1 / 6), atol=1e-12)


def test_ent_coef_does_not_fall():
    for direction in run(table(regularizer=None, ent_coef=0.3, phases=Phases(1)), 2).policy.optimizer.directions:
        np.testing.assert_allclose(direction, 0.3 * minus_kl_gradient(1.0) / STATES, atol=1e-12)


def test_with_masks_the_barrier_covers_the_allowed_actions_of_visited_states():
    expected = np.zeros((STATES, ACTIONS))
    expected[0, :2] = 0.5 - THETA[0, :2].softmax(-1).numpy()
    model = table(Masked(silent()), regularizer=LogBarrier(1.0)).learn(1)
    np.testing.assert_allclose(model.policy.optimizer.directions[0], expected, atol=1e-12)


def test_a_table_is_truncated_exactly_and_only_after_a_phase():
    model = table(phases=Phases(2, mixing=0.3))
    np.testing.assert_allclose(probabilities(run(model, 1)), PI)
    np.testing.assert_allclose(probabilities(run(model, 1)), 0.3 / ACTIONS + 0.7 * PI)


def test_a_network_is_scaled_down_just_to_the_floor():
    settings = {"step_size": 0, "horizon": 1, "n_trajectories": 40, "phases": Phases(1, mixing=0.3), "seed": 0}
    model = REINFORCE("MlpPolicy", silent(None), **settings)
    model.policy.score_net.matrix.mul_(1000)
    before = probabilities(model)
    after = probabilities(model.learn(1))
    assert before.min() < 1e-3
    assert after.min() == pytest.approx(0.3 / ACTIONS, rel=1e-3)
    np.testing.assert_array_equal(after.argsort(), before.argsort())


def narrow_gaussian(**settings):
    env = gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: 0.0)
    model = REINFORCE("MlpPolicy", env, horizon=5, n_trajectories=1, curiosity=False, seed=0, **settings)
    model.policy.head.log_std_change.data.fill_(-0.3)
    return model


def std(model):
    return float(model.policy.head.curvature().std.detach())


def test_truncation_mixes_the_first_std_back_in():
    model = narrow_gaussian(step_size=0, phases=Phases(1, mixing=0.3))
    before = std(model)
    assert std(model.learn(1)) == pytest.approx(0.3 * 0.5 + 0.7 * before)


def test_the_barrier_alone_returns_a_gaussian_to_its_first_std():
    model = narrow_gaussian(regularizer=LogBarrier(1.0), step_size=8)
    assert std(run(model, 40)) == pytest.approx(0.5, rel=0.2)
