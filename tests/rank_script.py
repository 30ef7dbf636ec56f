"""What each rank runs in test_distributed.py. It leaves its findings in the folder given, and then rank 1 dies."""

import os
import sys
from pathlib import Path

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda import distributed
from sb3_pda.fitting.ridge import solve_dense
from tests.contract.support import VECTOR, Hooks, noise, small, weights
from tests.contract.test_networks import Regularized

FINITE = spaces.Discrete(7)
RUNS = {
    "adam": ("PDA", "MlpPolicy", VECTOR, VECTOR, {}),
    "tsallis": ("PMD", "MlpPolicy", FINITE, FINITE, {"prox": "tsallis", "max_grad_norm": 0.1}),
    "unseeded": ("PDA", "MlpPolicy", VECTOR, FINITE, {"seed": None, "iterate": "random"}),
    "batch norm": ("PDA", "MlpPolicy", VECTOR, VECTOR, {"policy_kwargs": {"features_extractor_class": Regularized}}),
    "ridge": ("PDA", "LinearPolicy", VECTOR, VECTOR, {}),
    "tabular ridge": ("PMD", "LinearPolicy", FINITE, FINITE, {}),
    "natural REINFORCE": ("REINFORCE", "MlpPolicy", VECTOR, VECTOR, {}),
    "Adam REINFORCE": ("REINFORCE", "MlpPolicy", FINITE, FINITE, {"learning_rate": 0.01}),
    "linear REINFORCE": ("REINFORCE", "LinearPolicy", VECTOR, FINITE, {}),
    "perturbed REINFORCE": ("REINFORCE", "MlpPolicy", VECTOR, FINITE, {"estimator": "zeroth_order"}),
}
STOPS = [(algorithm, how) for algorithm in ("PDA", "REINFORCE") for how in ("step", "rollout end", "evaluation")]


def regression_data(rank):
    rng = np.random.default_rng(rank)
    return rng.normal(rank, size=(20, 3)), rng.normal(size=(20, 2)), rng.normal(size=(20, 1)), rng.normal(size=20)


def stopper(how):
    if how == "evaluation":
        return EvalCallback(noise(), StopTrainingOnRewardThreshold(-1e3), n_eval_episodes=1, eval_freq=20, verbose=0)
    if how == "step":
        return Hooks(lambda callback: callback.n_calls < 20)
    ended = []
    return Hooks(lambda _: not ended, ended.append)


def train(name):
    algorithm, policy, observation_space, action_space, settings = RUNS[name]
    env = noise(observation_space, action_space)
    env.seed(10 * int(os.environ["RANK"]))  # only the unseeded model keeps this
    model, seen = small(algorithm, env, policy, **settings), []
    first = weights(model.policy.score_net)
    model.learn(128, Hooks(None, lambda _: seen.append(model.rollout_buffer.observations)))
    found = {"first": first, "score": weights(model.policy.score_net), "all": weights(model.policy)}
    return found | {"observations": np.concatenate(seen), "steps": model.num_timesteps}


def stop_and_go_on(algorithm, how):
    model = small(algorithm, noise(), learning_rate="lin_1e-2")
    stopped_at = model.learn(10_000, stopper(how) if distributed.rank() == 1 else None).num_timesteps
    return stopped_at, weights(model.learn(200, reset_num_timesteps=False).policy)


def normalize():
    env, raw = VecNormalize(noise()), []
    env.seed(distributed.rank())
    small("PDA", env).learn(128, Hooks(lambda _: raw.append(env.get_original_obs())))
    return env.obs_rms.mean, env.obs_rms.var, env.ret_rms.var, np.concatenate(raw)


def average_gradients(rank):
    both, one = th.ones(2, requires_grad=True), th.ones(1, requires_grad=True)
    (both.sum() + 4 * one if rank else 3 * both.sum()).sum().backward()
    distributed.average_gradients([both, one])
    return both.grad.tolist(), one.grad.tolist()


def main(folder):
    found = {name: train(name) for name in RUNS}
    rank = distributed.rank()
    found |= {stop: stop_and_go_on(*stop) for stop in STOPS}
    found |= {"normalizer": normalize(), "gradients": average_gradients(rank)}
    found["regression"] = solve_dense(*regression_data(rank), 0.1)

    own = folder / f"written by {rank}"
    own.mkdir()
    model = small("PDA", noise(), tensorboard_log=own / "logs", verbose=1).learn(64)
    model.save(own / "model")
    model.policy.save(own / "policy.pt")
    th.save(found, folder / f"{rank}.pt")
    model.learn(10_000, Hooks(None, lambda _: rank and os._exit(7)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
