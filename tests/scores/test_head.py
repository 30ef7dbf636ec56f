"""Every kind of action space, through the heads that it is built from."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_pda import PDA, PMD, MlpPolicy
from sb3_pda.rollout.noise import TorchNoise
from sb3_pda.scores.head import Context
from tests.bandits import Bandit, best_action, box

MIXED = spaces.Dict(force=box(2, 0, 4), gear=spaces.Discrete(3, start=1), lights=spaces.MultiBinary(2))
TARGETS = {
    "start": (spaces.Discrete(4, start=-2), -1),
    "grid": (spaces.MultiDiscrete([[2, 3], [3, 4]], start=[[0, 5], [-1, 0]]), np.array([[1, 6], [-1, 3]])),
    "binary": (spaces.MultiBinary((2, 2)), np.array([[1, 0], [0, 1]])),
    "unbounded": (spaces.Box(-np.inf, np.inf, (2, 1)), np.array([[1.1], [-0.4]])),
    "dict": (MIXED, {"force": np.array([1.0, 3.0]), "gear": 3, "lights": np.array([0, 1])}),
    "tuple": (spaces.Tuple([box(1), spaces.Tuple([spaces.Discrete(3)])]), (np.array([0.5]), (1,))),
}


@pytest.mark.parametrize(
    ("algorithm", "policy", "prox"), [(PDA, "MlpPolicy", "entropy"), (PMD, "LinearPolicy", "tsallis")]
)
@pytest.mark.parametrize("name", TARGETS)
def test_finds_the_best_action(name, algorithm, policy, prox):
    space, target = TARGETS[name]

    def distance(action):
        return np.square(spaces.flatten(space, action) - goal).sum()

    goal = spaces.flatten(space, target).astype(float)
    env = make_vec_env(lambda: Bandit(space, lambda action: -distance(action)), 4, seed=0)
    settings = {"batch_size": 128, "learning_rate": 0.03, "gradient_steps": 10, "critic_gradient_steps": 1}
    settings |= {"prox": "entropy" if name == "unbounded" else prox, "policy_kwargs": {"net_arch": []}}
    model = algorithm(policy, env, n_steps=32, seed=0, **settings).learn(1500)
    assert all(action in space for _, action in env.envs[0].unwrapped.history[::10])
    assert best_action(model) in space
    assert distance(best_action(model)) < 0.1


@pytest.mark.parametrize("space", [spaces.Discrete(4), spaces.MultiDiscrete([3, 3]), box(3, 0, 4)], ids=str)
def test_a_gradient_in_closed_form_is_that_of_autograd(space):
    th.manual_seed(0)
    policy, rows, targets = MlpPolicy(box(2), space), th.randint(20, (12,)), th.randn(12)
    head, noise = policy.head, TorchNoise()
    with th.no_grad():
        distribution = policy.solve(th.randn(20, head.n_outputs), Context())
        centred = head.centred(distribution, distribution.sample(head.noise(noise, (20,))), noise, policy.running_sum)
        for parameter in head.parameters():  # as in the middle of a fit
            parameter += 0.1 * th.randn_like(parameter)
    outputs = th.randn(12, head.n_outputs, requires_grad=True)
    expected = th.autograd.grad((centred(outputs, rows) - targets).square().mean(), [outputs, *head.parameters()])
    with th.no_grad():
        by_outputs = centred.error_gradient(outputs.detach(), rows, targets)
    th.testing.assert_close((by_outputs, *(parameter.grad for parameter in head.parameters())), expected)
