"""Small models and envs, for tests that hold for all three algorithms."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

import sb3_pda

each_algorithm = pytest.mark.parametrize("algorithm", ["PDA", "PMD", "REINFORCE"])
VECTOR = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
CHOICE = spaces.Discrete(3)
EPISODE = 8
STEPS = 2 * EPISODE  # of each env, in a rollout of a `small` model on `Noise`


def small(algorithm, env, policy="MlpPolicy", **settings):
    """A seeded model whose iteration takes milliseconds."""
    if algorithm == "REINFORCE":
        sizes = {"n_trajectories": 2 * getattr(env, "num_envs", 1), "horizon": STEPS}
    else:
        sizes = {"n_steps": STEPS, "batch_size": 16, "gradient_steps": 2, "critic_gradient_steps": 2}
    return getattr(sb3_pda, algorithm)(policy, env, **sizes | {"seed": 0} | settings)


class Noise(gym.Env):
    """Random observations and rewards. Episodes end by turns in termination and truncation. It checks each action."""

    def __init__(self, observation_space=VECTOR, action_space=CHOICE):
        self.observation_space = observation_space
        self.action_space = action_space
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.episodes = 0, self.episodes + 1
        return self.observe(self.observation_space), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        ends, odd = self.time == EPISODE, self.episodes % 2 == 1
        reward = float(np.float32(self.np_random.normal()))  # as DummyVecEnv would round it
        info = {"is_success": self.episodes % 4 == 0} if ends else {}
        return self.observe(self.observation_space), reward, ends and odd, ends and not odd, info

    def observe(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.observe(part) for key, part in space.items()}
        space.seed(int(self.np_random.integers(2**31)))
        return space.sample()


def noise(observation_space=VECTOR, action_space=CHOICE, n_envs=2, **settings):
    return make_vec_env(lambda: Noise(observation_space, action_space), n_envs, seed=0, **settings)


def observations(model, rows=6):
    """A batch from the model's observation space."""
    space = model.observation_space
    space.seed(1)
    samples = [space.sample() for _ in range(rows)]
    if isinstance(space, spaces.Dict):
        return {key: np.stack([sample[key] for sample in samples]) for key in space}
    return np.stack(samples)


def tensors(model, rows=6):
    return model.policy.obs_to_tensor(observations(model, rows))[0]


def weights(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def same(first, second):
    return first.keys() == second.keys() and all(th.equal(first[name], second[name]) for name in first)


class Hooks(BaseCallback):
    """A user's callback, made of functions that take the callback. Only a ``step`` that returns False stops."""

    def __init__(self, step=None, rollout_end=None):
        super().__init__()
        self.step = step
        self.rollout_end = rollout_end

    def _on_step(self):
        return self.step is None or self.step(self) is not False

    def _on_rollout_end(self):
        if self.rollout_end is not None:
            self.rollout_end(self)
