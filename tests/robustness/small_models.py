"""Models whose iteration takes milliseconds, and exact comparison of what they hold."""

import copy
import io

import pytest
import torch as th

from benchmarks.reach import Reach
from sb3_pda import PDA, PMD, REINFORCE

each_algorithm = pytest.mark.parametrize("algorithm", [PDA, PMD, REINFORCE])
ITERATION = 32  # steps: one episode in each of four envs


def small(algorithm, env=None, policy="MlpPolicy", **settings):
    cheap = {"n_steps": 8, "batch_size": 16, "critic_gradient_steps": 2, "seed": 0}
    cheap |= {"horizon": 8} if algorithm is REINFORCE else {"gradient_steps": 2}
    cheap |= {"policy_kwargs": {"net_arch": [8]}} if policy != "LinearPolicy" else {}
    return algorithm(policy, Reach().env(4) if env is None else env, **cheap | settings)


def go_on(model, steps, **arguments):
    return model.learn(steps, reset_num_timesteps=False, **arguments)


def reloaded(model, **arguments):
    file = io.BytesIO()
    model.save(file)
    return type(model).load(file, **arguments)


def state(model):
    """A copy of the weights, the statistics, the optimisers' moments and the count of updates."""
    tensors = {name: own["state"] if "optimizer" in name else own for name, own in model.get_parameters().items()}
    return copy.deepcopy(tensors) | {"updates": model._n_updates}


def same(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    return th.equal(first, second) if isinstance(first, th.Tensor) else first == second
