import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_pda import PDA, BlowUpGuard
from tests.bandits import Bandit, best_action, box


@pytest.mark.parametrize(("factor", "undone"), [(5, False), (100, True), (np.inf, True)])
def test_an_update_after_which_the_cost_explodes_is_taken_back(factor, undone):
    """The costs of the third rollout are multiplied by ``factor``."""
    env = Bandit(
        box(1), lambda a: (a[0] - 2) * (factor if 64 < len(env.history) <= (65 if factor == np.inf else 96) else 1)
    )
    model = PDA("LinearPolicy", env, n_steps=32, guard=BlowUpGuard(), seed=0)
    actions = [best_action(model.learn(1, reset_num_timesteps=False)) for _ in range(2)]
    model.train = lambda: None
    model.learn(1, reset_num_timesteps=False)
    assert actions[0] != actions[1] and best_action(model) == actions[0 if undone else 1]
    assert model.policy.running_sum.k == (1 if undone else 2)
    assert model._rollout.rewards.min() > -20


def test_rewards_that_are_not_costs_never_trip_it():
    assert not any(BlowUpGuard().trips(cost, before) for cost, before in [(-100, -1), (5, -1), (5, 0)])
    with pytest.raises(ValueError, match="`factor`"):
        BlowUpGuard(1)


def test_vec_normalize_forgets_the_rollout_that_blew_up():
    env = Bandit(box(1), lambda a: (a[0] - 2) * (1e6 if 64 < len(env.history) <= 96 else 1))
    normalizer = VecNormalize(DummyVecEnv([lambda: env]))
    model = PDA("LinearPolicy", normalizer, n_steps=32, guard=BlowUpGuard(), seed=0).learn(96)
    assert model.num_timesteps == 128 and normalizer.ret_rms.var < 1e4
    assert all(rollout.rewards.mean() < -1e-3 for rollout in model._window)
