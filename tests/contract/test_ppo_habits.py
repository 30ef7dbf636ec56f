"""Things that PPO's users do without thinking, beyond its documented interface."""

import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from sb3_pda import PDA, REINFORCE

both = pytest.mark.parametrize("algorithm", [PDA, REINFORCE])
QUICK = {"n_steps": 64, "batch_size": 32, "critic_gradient_steps": 2, "seed": 0}


class Attention(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.embed, self.layer = nn.Linear(1, 8), nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(space.shape[0]))

    def forward(self, obs):
        return self.layer(self.embed(obs[..., None]), self.mask).mean(1)


@pytest.mark.parametrize("settings", [{}, {"features_extractor_class": Attention}])
def test_a_cloned_policy_survives_the_first_statistics(settings):
    model = PDA("MlpPolicy", "Pendulum-v1", step_size=0, learning_rate=0, policy_kwargs=settings, **QUICK)
    obs = th.rand(64, 3) - 0.5
    optimizer = th.optim.Adam(model.policy.parameters(), 0.01)
    for _ in range(30):
        optimizer.zero_grad()
        model.policy.evaluate_actions(obs, obs[:, :1])[1].mean().neg().backward()
        optimizer.step()
    model.set_env(gym.make("Pendulum-v1", max_episode_steps=4))  # so that the first rollout covers these states
    before = model.predict(obs.numpy(), deterministic=True)[0]
    assert before.std() > 0.1
    np.testing.assert_allclose(model.learn(64).predict(obs.numpy(), deterministic=True)[0], before, atol=1e-4)


@both
def test_an_attention_extractor_with_an_infinite_mask_trains_and_loads(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", policy_kwargs={"features_extractor_class": Attention}, **QUICK)
    model.learn(64).save(file := io.BytesIO())
    assert algorithm.load(file).policy.running_sum.k == 1


def test_an_extractors_feature_is_rescaled_once_it_outgrows_its_statistics():
    policy = PDA("MlpPolicy", "Pendulum-v1", policy_kwargs={"features_extractor_class": Attention}).policy
    steady, moved = (np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, size] for size in (1e-6, 1))
    policy.observe(steady)
    before = policy.encode(th.tensor(moved))
    policy.observe(moved)
    after = policy.encode(th.tensor(moved))
    assert before.abs().max() <= 100 and 0.5 < after[:, 2].std() < 2
    assert th.equal(before[:, :2], after[:, :2])


@both
@pytest.mark.parametrize("answer", [lambda *args: [None], lambda *args: (_ for _ in ()).throw(NotImplementedError)])
def test_a_vec_env_with_a_stub_for_get_attr_trains(algorithm, answer):
    env = DummyVecEnv([lambda: gym.make("CartPole-v1")])
    env.get_attr = answer
    assert algorithm("MlpPolicy", env, **QUICK).learn(64).policy.running_sum.k == 1


class Meddler(BaseCallback):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def _on_step(self):
        np.testing.assert_array_equal(self.model._last_obs, self.locals["obs_tensor"])
        return True

    def _on_rollout_end(self):
        self.act(self.model)


def add_bonus(model):
    model.rollout_buffer.rewards += model.rollout_buffer.observations[..., 0]


@both
@pytest.mark.parametrize("act", [add_bonus, lambda model: setattr(model, "ent_coef", 0.5)])
def test_a_callbacks_bonus_or_ent_coef_is_trained_on_even_before_any_signal(algorithm, act):
    plain, changed = (
        algorithm("MlpPolicy", "MountainCar-v0", **QUICK).learn(300, Meddler(own)).policy.parameters_to_vector()
        for own in (lambda model: None, act)
    )
    assert np.abs(plain - changed).max() > 1e-4


def test_ppos_rollout_and_batch_sizes_still_use_the_whole_rollout():
    model = PDA("MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=2048, batch_size=64)
    assert model.gradient_steps * model.batch_size >= 8 * 2048


def test_reinforce_covers_the_time_limit_or_says_that_it_does_not():
    assert REINFORCE("MlpPolicy", gym.make("Pendulum-v1", max_episode_steps=3000)).current_horizon == 3000
    with pytest.warns(UserWarning, match="default horizon of 1000"):
        REINFORCE("MlpPolicy", gym.make("Pendulum-v1").unwrapped, **QUICK).learn(1)
