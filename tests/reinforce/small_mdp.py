"""A small MDP with terminations, a table that stands still on it, and exact gradients by dynamic programming."""

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_pda import REINFORCE, Phases
from sb3_pda.envs import FiniteMDP

GAMMA, HORIZON = 0.7, 5
THETA = th.tensor([[0.4, -0.2], [-0.5, 0.3], [0.0, 0.0]], dtype=th.float64)


def make_mdp():
    transitions = [[[0.7, 0.3, 0.0], [0.1, 0.7, 0.2]], [[0.6, 0.1, 0.3], [0.1, 0.9, 0.0]], [[0, 0, 1], [0, 0, 1]]]
    return FiniteMDP(transitions, [[1.2, 1.0], [0.6, 2.0], [0, 0]], [0.9, 0.1, 0.0], [False, False, True])


class Recorder(th.optim.SGD):
    """Keeps the ascent directions of the table instead of following them."""

    def step(self):
        vars(self).setdefault("directions", []).append(-self.param_groups[0]["params"][0].grad.numpy().copy())


def still_table(n_envs=20, **settings):
    defaults = {"gamma": GAMMA, "horizon": HORIZON, "regularizer": None, "phases": Phases(), "seed": 0}
    model = REINFORCE.from_paper(
        "LinearPolicy",
        DummyVecEnv([make_mdp] * n_envs),
        policy_kwargs={"optimizer_class": Recorder, "normalize_values": False},
        **defaults | settings,
    )
    model.policy.score_net.layers[0].weight.data.copy_(THETA)
    return model


def run(model, updates):
    _, callback = model._setup_learn(10**9, reset_num_timesteps=False)
    for _ in range(updates):
        model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
        model.train()
    return model


def estimates(model, updates):
    """In the states that are not terminal."""
    return np.array(run(model, updates).policy.optimizer.directions)[:, :2]


def value(theta, steps, gamma=GAMMA, moving=None, after=0.0):
    """The return of ``steps`` steps followed by the values ``after``, differentiable in the ``moving`` steps only."""
    mdp = make_mdp()
    values = th.zeros(3, dtype=th.float64) + th.as_tensor(after)
    for t in reversed(range(steps)):
        policy = (theta if moving is None or t in moving else theta.detach()).softmax(-1)
        following = th.einsum("sat,...t->...sa", th.tensor(mdp.transitions), values)
        values = (policy * (th.tensor(mdp.rewards) + gamma * following)).sum(-1)
    return values @ th.tensor(mdp.start)


def exact_gradient(objective):
    return th.func.grad(objective)(THETA).numpy()[:2]


def sigmas(samples, expected):
    """How many standard errors the mean of ``samples`` is from ``expected``, in the worst coordinate."""
    return np.abs((samples.mean(axis=0) - expected) / samples.std(axis=0, ddof=1) * np.sqrt(len(samples))).max()
