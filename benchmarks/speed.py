"""Steps per second of ``learn`` and calls per second of ``predict``, beside SB3 and SBX. Run it on an idle machine.

python -m benchmarks.speed [SECTION ...]
"""

import os

from benchmarks import ONE_THREAD

os.environ.update(ONE_THREAD)  # before the libraries read it

import time
from functools import partial

import gymnasium as gym
import numpy as np
import pdarl
import sbx
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnvWrapper

import sb3_pda as ours
from benchmarks.returns import MUJOCO
from benchmarks.tasks import make_task
from benchmarks.timing import TRANSITIONS, Timed, learning, publish, race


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


def pdarl_learning(task: str, n_envs: int) -> Timed:
    """pdarl's defaults, which take 4000 transitions an update, without its evaluations and logs."""
    settings = {"env_id": task, "num_envs": n_envs, "num_steps": 4000 // n_envs, "total_timesteps": 4000}
    trainer = pdarl.Trainer(pdarl.Args(**settings, num_test_envs=0, logging=False))
    trainer.setup()
    trainer.train()
    return lambda: trainer.train() or trainer.args.batch_size


def defaults():
    for task in ("CartPole-v1", "HalfCheetah-v5"):
        for n_envs in (1, 8):
            env = partial(make_task, task, n_envs)
            sides = {name: ours_learning(getattr(ours, name), env()) for name in ("PDA", "PMD", "REINFORCE")}
            sides |= {"SBX PPO": ppo_learning(sbx.PPO, env()), "SB3 PPO": ppo_learning(sb3.PPO, env())}
            sides["SB3 A2C"] = learning(sb3.A2C("MlpPolicy", env(), seed=0).learn(100), TRANSITIONS // 2)
            if task == "HalfCheetah-v5":
                sides["pdarl"] = pdarl_learning(task, n_envs)
            yield f"{task}, n_envs={n_envs}", race(sides | {"bare env": stepping(env())})


class Stopwatch(VecEnvWrapper):
    """Adds up the time that the env takes."""

    seconds = 0.0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        start = time.perf_counter()
        result = self.venv.step_wait()
        self.seconds += time.perf_counter() - start
        return result


def outside():
    """Steps for each second that is spent outside the env."""
    for task in MUJOCO:
        envs = [Stopwatch(make_task(task, 8)) for _ in range(2)]
        sides = {"PDA": ours_learning(ours.PDA, envs[0], rollouts=1), "SBX PPO": ppo_learning(sbx.PPO, envs[1])}
        yield task, race(sides, clock=lambda envs=envs: time.perf_counter() - sum(env.seconds for env in envs))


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


SECTIONS = {"defaults": defaults, "outside": outside, "features": features, "predict": predict}


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # JAX has no switch that keeps it to one thread
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    publish(__doc__, SECTIONS)
