"""Tasks whose best action is known in closed form, and a way to read a tabular policy."""

import gymnasium as gym
import numpy as np
import torch as th

from sb3_pda.scores.head import Context


class Bandit(gym.Env):
    """One-step episodes that pay ``reward(action)``. The observation is drawn from ``contexts``, a (low, high) pair."""

    def __init__(self, action_space, reward, contexts=(0.0, 0.0)):
        self.action_space = action_space
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.reward = reward
        self.contexts = contexts
        self.history = []  # of (observation, action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.uniform(*self.contexts, size=1)
        return self.observation, {}

    def step(self, action):
        self.history.append((self.observation, action))
        return self.observation, float(self.reward(action)), True, False, {}


def box(dims, low=-1.0, high=1.0):
    return gym.spaces.Box(low, high, (dims,), np.float32)


def best_action(model, observation=0.0):
    return model.predict(np.array([observation]), deterministic=True)[0]


@th.no_grad()
def tabular_policy(model):
    """The probabilities (states, actions), in the policy's own precision."""
    scores = model.policy.scores(th.arange(model.observation_space.n))
    return model.policy.solve(scores, Context()).log_probs[:, 0].exp().numpy()
