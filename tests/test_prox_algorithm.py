import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from benchmarks.reach import Reach
from sb3_pda import PDA, PMD, LinearPolicy, MlpPolicy
from sb3_pda.evaluation.critic import Labels


def test_pda_and_pmd_share_one_train():
    assert issubclass(PDA, OnPolicyAlgorithm) and issubclass(PMD, OnPolicyAlgorithm)
    assert PDA.train is PMD.train


@pytest.mark.parametrize(
    ("n_envs", "n_steps", "batch_size"), [(1, 2048, 512), (3, 683, 512), (64, 32, 512), (128, 32, 1024)]
)
def test_an_iteration_has_2048_transitions_whatever_the_envs_also_after_load(n_envs, n_steps, batch_size):
    env = make_vec_env("CartPole-v1", n_envs)
    model = PDA("MlpPolicy", env)
    assert (model.n_steps, model.batch_size) == (n_steps, batch_size)
    PDA("MlpPolicy", make_vec_env("CartPole-v1", 2)).save(file := io.BytesIO())
    loaded = PDA.load(file, env)
    assert (loaded.n_steps, loaded.batch_size) == (n_steps, batch_size)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [({}, LinearPolicy), ({"policy_kwargs": {"net_arch": [8]}}, MlpPolicy), ({"learning_rate": 1e-3}, MlpPolicy)],
)
def test_discrete_observations_get_a_table_unless_a_network_is_described(settings, kind):
    model = PDA("MlpPolicy", gym.make("FrozenLake-v1"), **settings)
    model.save(file := io.BytesIO())
    assert type(model.policy) is type(PDA.load(file).policy) is kind


class Corridor(gym.Env):
    """Thirty cells with a wall at the start. Only the last pays, and a random walk takes too long to get there."""

    observation_space = gym.spaces.Box(0, 30, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.cell, self.steps = max(self.cell + (1 if action else -2), 0), self.steps + 1
        return np.float32([self.cell]), float(self.cell == 30), self.cell == 30, self.steps == 60, {}


def test_curiosity_finds_a_reward_that_chance_does_not():
    curious, plain = (PDA("MlpPolicy", Corridor(), n_steps=512, curiosity=on, seed=0) for on in (None, False))
    assert [episode["r"] for episode in curious.learn(10_000).ep_info_buffer][-10:] == [1.0] * 10
    assert not any(episode["r"] for episode in plain.learn(3_000).ep_info_buffer)
    probs = plain.policy.get_distribution(th.tensor([[0.0], [3.0]])).distribution.probs
    th.testing.assert_close(probs, th.full((2, 2), 0.5), atol=0.02, rtol=0)  # no signal, so no drift either


@pytest.mark.parametrize(("values", "rates"), [(32, (1e-3, 3e-3)), (512, (5e-4, 7.5e-4))])
def test_default_rates_fall_with_many_observation_values_and_chosen_ones_do_not(values, rates):
    env = Reach(observe=lambda positions, steps: positions * np.ones(values)).env()
    model = PDA("MlpPolicy", env)
    assert (model.learning_rate, model.critic_learning_rate) == pytest.approx(rates)
    assert PDA("MlpPolicy", env, learning_rate=0.01).learning_rate == 0.01


@pytest.mark.parametrize(("dims", "factor"), [(8, 1), (16, 2**0.5), (100, 1.5)])
def test_standardised_advantages_grow_with_many_action_dimensions(dims, factor):
    model, advantages = PDA("MlpPolicy", Reach(dims=dims).env()), np.array([[1.0, 5.0]])
    scaled, unit = model._scale(Labels(advantages, advantages, advantages))
    np.testing.assert_allclose([scaled, scaled * unit], [[[-factor, factor]], [[-2, 2]]])
