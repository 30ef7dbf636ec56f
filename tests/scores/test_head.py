"""Every kind of action space, through the heads that it is built from."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_pda import PDA, PMD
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
