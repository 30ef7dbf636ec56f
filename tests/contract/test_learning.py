import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import envs
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import sb3_pda
from tests.contract.support import CHOICE, VECTOR, each_algorithm, noise, same, small, weights

pytestmark = each_algorithm


def brisk(algorithm, env, **settings):
    sizes = {"n_trajectories": 48} if algorithm == "REINFORCE" else {"n_steps": 64, "batch_size": 128}
    return getattr(sb3_pda, algorithm)("MlpPolicy", env, seed=0, **sizes | settings)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: envs.IdentityEnv(4, ep_length=5),
        lambda: envs.IdentityEnvMultiDiscrete(3, ep_length=5),
        lambda: envs.IdentityEnvMultiBinary(3, ep_length=5),
        lambda: envs.IdentityEnvBox(eps=0.3, ep_length=5),
    ],
    ids=["Discrete", "MultiDiscrete", "MultiBinary", "Box"],
)
def test_learns_to_repeat_the_observation(algorithm, make_env):
    env = make_vec_env(make_env, 4, seed=0)
    for index, own in enumerate(env.envs):
        own.action_space.seed(index)  # these envs draw their states from it
    model = brisk(algorithm, env, gamma=0.4).learn(6000 if algorithm == "REINFORCE" else 2000)
    assert evaluate_policy(model, env, 20)[0] >= 4.5


class Annuity(gym.Env):
    """Pays 1 for ever, and goes round four states."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = (self.state + 1) % 4
        return self.state, 1.0, False, False, {}


def test_time_limit_is_not_taken_for_the_end(algorithm):
    if algorithm == "REINFORCE":
        pytest.skip("It learns from the returns of cut trajectories, and bootstraps nothing.")
    model = brisk(algorithm, gym.wrappers.TimeLimit(Annuity(), 4), gamma=0.9, curiosity=False).learn(256)
    np.testing.assert_allclose(model.policy.predict_values(th.arange(4)).detach(), 1 / (1 - 0.9), rtol=0.02)


@pytest.mark.parametrize("space", [CHOICE, VECTOR], ids=str)
def test_seed_alone_repeats_a_run(algorithm, space):
    runs = [weights(small(algorithm, noise(action_space=space), seed=seed).learn(96).policy) for seed in (1, 1, 2)]
    assert same(runs[0], runs[1]) and not same(runs[0], runs[2])
