import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_pda import REINFORCE
from tests.reinforce.small_mdp import run


class Countdown(gym.Env):
    """Shows the step and the length that it drew for the episode. Even lengths end by truncation."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, lengths):
        self.lengths = lengths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, self.np_random.choice(self.lengths)
        return np.float32([0, self.length]), {}

    def step(self, action):
        self.t += 1
        over, is_even = self.t == self.length, self.length % 2 == 0
        return np.float32([self.t, self.length]), float(self.t), over and not is_even, over and is_even, {}


def make(lengths, n_envs, **settings):
    return REINFORCE("LinearPolicy", DummyVecEnv([lambda: Countdown(lengths)] * n_envs), seed=0, **settings)


def batches(model, updates):
    return [run(model, 1)._batches[0] for _ in range(updates)]


def assert_whole(paths, horizon):
    steps = paths.transitions
    drawn = steps.observations[paths.times == 0, 1]
    np.testing.assert_array_equal(paths.lengths, np.minimum(drawn, horizon))
    np.testing.assert_array_equal(steps.observations, np.column_stack([paths.times, paths.spread(drawn)]))
    np.testing.assert_array_equal(steps.raw_rewards.ravel(), paths.times + 1)
    np.testing.assert_array_equal(paths.terminated, (drawn <= horizon) & (drawn % 2 == 1))
    assert sorted(steps.final_rows) == (paths.lengths.cumsum() - 1).tolist()
    goes_on = ~steps.terminated[steps.final_rows, 0]
    following = steps.observations[steps.final_rows] + [1, 0]
    np.testing.assert_array_equal(steps.final_observations[goes_on], following[goes_on])


@pytest.mark.parametrize("n_envs", [1, 3, 8])
@pytest.mark.parametrize("count", [1, 2, 8, 13, None])
def test_an_update_gets_whole_trajectories(n_envs, count):
    model = make([1, 2, 4, 5, 7, 10**6], n_envs, n_trajectories=count, horizon=5, n_steps=9)
    seen = batches(model, 5)
    for paths in seen:
        assert paths.count == (count or paths.count)
        assert_whole(paths, 5)
    assert model.used_timesteps == sum(paths.lengths.sum() for paths in seen) <= model.num_timesteps


@pytest.mark.parametrize("count", [8, None])
def test_short_episodes_are_not_over_represented(count):
    """Taking the first eight to finish would make nine in ten short."""
    seen = batches(make([1, 9], 8, n_trajectories=count, n_steps=3), 60)
    is_short = np.concatenate([paths.lengths for paths in seen]) == 1
    assert abs(is_short.mean() - 0.5) < 3 * 0.5 / np.sqrt(len(is_short))


@pytest.mark.parametrize(("lengths", "n_envs"), [([1, 4, 7], 1), ([6], 4), ([10**6], 4)])
def test_one_env_or_equal_lengths_waste_nothing(lengths, n_envs):
    model = make(lengths, n_envs, horizon=10, n_steps=25).learn(300)
    assert model.used_timesteps == model.num_timesteps
    assert model._rollout.size <= (25 + 10) * n_envs


def test_trajectories_begin_afresh_after_a_callback_has_stopped_a_rollout():
    model = make([3, 9], 4, n_steps=20).learn(1000, StopTrainingOnMaxEpisodes(1))
    assert model.used_timesteps == 0
    assert_whole(batches(model, 1)[0], 1000)


def test_the_time_limit_is_not_confused_with_terminations_or_the_horizon():
    assert batches(make([3, 4, 5, 20], 4, horizon=8, n_trajectories=30), 1)[0].time_limit() == 4
    assert batches(make([3, 20], 4, horizon=8, n_trajectories=30), 1)[0].time_limit() is None
