"""Short versions of the benchmarks, with default settings."""

import gc
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.wrappers import TransformObservation, TransformReward
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda import PDA, PMD


def score(model, env, episodes=8):
    return evaluate_policy(model, env, episodes)[0]


@pytest.mark.parametrize(
    ("algorithm", "task", "n_envs", "settings", "steps", "target"),
    [
        (PDA, "CartPole-v1", 1, {}, 25_000, 475),
        (PMD, "CartPole-v1", 64, {}, 35_000, 450),
        (PDA, "CartPole-v1", 8, {"prox": "tsallis"}, 25_000, 475),
        (PDA, "InvertedPendulum-v5", 8, {}, 30_000, 950),
        (PMD, "Pendulum-v1", 8, {}, 50_000, -300),
        (PDA, "MountainCar-v0", 8, {}, 60_000, -170),
        (PDA, next(task for task in gym.registry if task.startswith("Taxi")), 8, {}, 100_000, 5),
    ],
)
def test_defaults_solve_the_task(algorithm, task, n_envs, settings, steps, target):
    model = algorithm("MlpPolicy", make_vec_env(task, n_envs), seed=0, **settings).learn(steps)
    assert score(model, make_vec_env(task, 8, seed=1000)) >= target


def test_vec_normalize_does_no_harm():
    env = VecNormalize(make_vec_env("CartPole-v1", 8))
    model = PDA("MlpPolicy", env, seed=0).learn(30_000)
    env.training = False
    assert score(model, env) >= 450


def test_observations_and_rewards_a_thousand_times_larger_learn_as_well():
    def enlarge(env):
        space = gym.spaces.Box(-np.inf, np.inf, (4,))
        return TransformReward(TransformObservation(env, lambda obs: 1000 * obs, space), lambda reward: 1000 * reward)

    model = PDA("MlpPolicy", make_vec_env("CartPole-v1", 8, wrapper_class=enlarge), seed=0).learn(25_000)
    assert score(model, make_vec_env("CartPole-v1", 8, seed=1000, wrapper_class=enlarge)) >= 475


class Lottery(gym.Env):
    """Arm 0 pays 100 once in a hundred pulls, and arm 1 a sure 0.6."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.6 if action else 100.0 * (self.np_random.random() < 0.01), True, False, {}


@pytest.mark.parametrize(("algorithm", "network"), [(PDA, {}), (PDA, {"net_arch": [16]}), (PMD, {"net_arch": [16]})])
def test_a_rare_large_reward_beats_a_sure_small_one(algorithm, network):
    model = algorithm("MlpPolicy", make_vec_env(Lottery, 8), policy_kwargs=network, seed=0).learn(60_000)
    assert model.policy.get_distribution(th.tensor([0])).distribution.probs[0, 0] > 0.6


def test_memory_does_not_grow_with_the_iterations():
    model = PDA("MlpPolicy", gym.make("Pendulum-v1"), n_steps=32, gradient_steps=1, critic_gradient_steps=1, seed=0)

    def memory_after(iterations):
        model.learn(32 * iterations, reset_num_timesteps=False)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sum(type(thing) is th.Tensor for thing in gc.get_objects())

    memory_after(5)
    tracemalloc.start()
    try:
        (size, tensors), (later_size, later_tensors) = memory_after(10), memory_after(40)
    finally:
        tracemalloc.stop()
    assert later_tensors <= tensors
    assert later_size - size < 40_000  # keeping these 40 rollouts would take three times that


def test_pmds_table_ends_with_no_state_in_which_the_taxi_is_stuck():
    task = next(name for name in gym.registry if name.startswith("Taxi"))
    model = PMD("MlpPolicy", make_vec_env(task, 8, seed=1), seed=1).learn(150_000)
    assert evaluate_policy(model, make_vec_env(task, 20, seed=9), 100)[0] > 7
