"""Steps per second of ``learn`` and calls per second of ``predict``, beside SB3 and SBX. Run it on an idle machine.

python -m benchmarks.speed [SECTION ...]
"""

import os

from benchmarks import ONE_THREAD

os.environ.update(ONE_THREAD)  # before the libraries read it

import argparse
import time
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
import sbx
import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.env_util import make_vec_env

import sb3_pda as ours
from benchmarks.job import RESULTS, write_result
from benchmarks.tasks import make_task

TRANSITIONS = 2048
ROUNDS = 5  # the sides take turns, and each reports its median

Timed = Callable[[], int]  # does some work, and returns how many steps or calls that was


def learning(model, steps: int) -> Timed:
    def run() -> int:
        counter = "used_timesteps" if hasattr(model, "used_timesteps") else "num_timesteps"
        before = getattr(model, counter)
        model.learn(steps, reset_num_timesteps=False)
        return getattr(model, counter) - before

    return run


def ours_learning(algorithm, env, policy: str = "MlpPolicy", rollouts: int = 4, **settings) -> Timed:
    # Warming up fills the window, without which updates would be cheaper than they are in a long run.
    return learning(algorithm(policy, env, seed=0, **settings).learn(4 * TRANSITIONS), rollouts * TRANSITIONS)


def ppo_learning(algorithm, env) -> Timed:
    model = algorithm("MlpPolicy", env, n_steps=TRANSITIONS // env.num_envs, seed=0)
    return learning(model.learn(TRANSITIONS), TRANSITIONS)


def stepping(env) -> Timed:
    env.reset()
    actions = [np.array([env.action_space.sample() for _ in range(env.num_envs)]) for _ in range(512)]
    return lambda: sum(len(env.step(action)[1]) for action in actions)


def race(sides: dict[str, Timed]) -> dict[str, int]:
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, run in sides.items():
            start = time.perf_counter()
            rates[name].append(run() / (time.perf_counter() - start))
    return {name: round(np.median(values)) for name, values in rates.items()}


def defaults():
    for task in ("CartPole-v1", "HalfCheetah-v5"):
        for n_envs in (1, 8):
            env = partial(make_task, task, n_envs)
            sides = {name: ours_learning(getattr(ours, name), env()) for name in ("PDA", "PMD", "REINFORCE")}
            sides |= {"SBX PPO": ppo_learning(sbx.PPO, env()), "SB3 PPO": ppo_learning(sb3.PPO, env())}
            sides["SB3 A2C"] = learning(sb3.A2C("MlpPolicy", env(), seed=0).learn(100), TRANSITIONS // 2)
            yield f"{task}, n_envs={n_envs}", race(sides | {"bare env": stepping(env())})


class Mixed(gym.ActionWrapper):
    """Pendulum with a switch that turns the motor on, for mixed actions."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = gym.spaces.Tuple([gym.spaces.Discrete(2), env.action_space])

    def action(self, action):
        return action[0] * action[1]


def features():
    reference = sb3.PPO("MlpPolicy", make_task("HalfCheetah-v5", 1), seed=0)
    fourier = {"policy": "LinearPolicy", "policy_kwargs": {"features_extractor_class": ours.RandomFourier}}
    quadratic = {"curvature": "full", "critic_features_class": ours.Monomials}
    cases = {
        "CartPole-v1": {
            "Tsallis": {"prox": "tsallis"},
            "LinearPolicy, random Fourier": fourier,
            "Geometric rule": {"step_rule": ours.Geometric()},
            "random iterate": {"iterate": "random"},
            "entropy bonus": {"ent_coef": 0.01},
            "from_paper": {"algorithm": ours.PDA.from_paper},
        },
        "Taxi-v4": {"default": {}, "LinearPolicy, tabular": {"policy": "LinearPolicy", "rollouts": 2}},
        "sb3_pda/GridWorld-v0": {"default": {}},
        "sb3_pda/LQR-v0": {
            "LinearPolicy, full curvature, guard": {
                "policy": "LinearPolicy",
                "policy_kwargs": quadratic,
                "guard": ours.BlowUpGuard(),
            }
        },
        "InvertedPendulum-v5": {"Euclidean": {"prox": "euclidean"}},
        "HalfCheetah-v5": {
            "Euclidean": {"prox": "euclidean"},
            "full curvature": {"policy_kwargs": {"curvature": "full"}},
            "correlated noise": {"noise_correlation": 0.9},
            "KLPenalty": {"regularizer": ours.KLPenalty(reference, 0.1)},
            "ActionPenalty": {"regularizer": ours.ActionPenalty(lambda a: (a**2).sum(1), 0.1, lambda a: 2 * a)},
            "Ball": {"action_set": ours.Ball(1.0)},
            "Simplex": {"action_set": ours.Simplex()},
            "Budget": {"action_set": ours.Budget(1.0)},
            "Projection": {"action_set": ours.Projection(lambda a: a / max(1.0, np.linalg.norm(a)))},
        },
        "Pendulum-v1": {"mixed actions": {"env": make_vec_env("Pendulum-v1", 8, wrapper_class=Mixed)}},
    }
    for task, variants in cases.items():
        sides = {
            name: ours_learning(**{"algorithm": ours.PDA, "env": make_task(task, 8), "rollouts": 1} | settings)
            for name, settings in variants.items()
        }
        rates = race(sides | {"SB3 PPO": ppo_learning(sb3.PPO, make_task(task, 8))})
        for name in variants:
            yield f"{task}, {name}", {"PDA": rates[name], "SB3 PPO": rates["SB3 PPO"]}


def predicting(model, obs, calls: int) -> Timed:
    return lambda: len([model.predict(obs, deterministic=True) for _ in range(calls)])


def predict():
    for task, prox in (("CartPole-v1", "entropy"), ("CartPole-v1", "tsallis"), ("HalfCheetah-v5", "entropy")):
        env = make_task(task, 1)
        models = {"PDA": ours.PDA("MlpPolicy", env, prox=prox), "SB3 PPO": sb3.PPO("MlpPolicy", env)}
        obs = env.reset()
        for rows, calls in ((1, 2000), (10_000, 20)):
            sides = {name: predicting(model, obs.repeat(rows, axis=0), calls) for name, model in models.items()}
            yield f"{task}, {prox}, rows={rows}", race(sides)


SECTIONS = {"defaults": defaults, "features": features, "predict": predict}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    names = parser.parse_args().sections or SECTIONS
    if hasattr(os, "sched_setaffinity"):  # JAX has no switch that keeps it to one thread
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    th.set_num_threads(1)
    for name in names:
        rows = {}
        for case, rates in SECTIONS[name]():
            rows[case] = rates
            print(case, *(f"{side}: {rate}/s" for side, rate in rates.items()), sep="  |  ", flush=True)
        write_result(RESULTS / "speed" / f"{name}.json", {"rates": rows})


if __name__ == "__main__":
    main()
