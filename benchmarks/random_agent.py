"""The floor that gains are measured from."""

import numpy as np


class RandomAgent:
    """Draws uniformly from the action space, and has just enough of a model's interface for a ``Job``."""

    num_timesteps = 0

    def __init__(self, policy, env, seed):
        self.space = env.action_space
        self.space.seed(seed)

    def learn(self, total_timesteps, reset_num_timesteps):
        return self

    def predict(self, observations, state=None, episode_start=None, deterministic=False):
        return np.array([self.space.sample() for _ in observations]), state
