"""Tasks and settings at the edge of their range."""

from dataclasses import replace

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from benchmarks.reach import Reach
from sb3_pda import PDA, REINFORCE
from tests.robustness.small_models import ITERATION, each_algorithm, go_on, same, small, state


class Bandit(VecEnvWrapper):
    """Arm i pays i/4 on average, with noise."""

    def __init__(self):
        super().__init__(replace(Reach(length=1, terminates=True).finite(), observe=lambda x, steps: 0 * x).env())
        self.rng = np.random.default_rng(0)

    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.arms = actions
        self.venv.step_async(actions)

    def step_wait(self):
        observations, _, dones, infos = self.venv.step_wait()
        return observations, self.rng.normal(self.arms / 4, 0.25).astype(np.float32), dones, infos


class Copying(VecEnvWrapper):
    def reset(self):
        return self.venv.reset().copy()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations.copy(), *rest


@each_algorithm
def test_a_bandit_finds_its_best_arm(algorithm):
    model = algorithm("MlpPolicy", Bandit(), seed=0).learn(16_384)
    assert model.policy.get_distribution(th.zeros(1, 1)).distribution.probs[0, 2] > 0.8


@each_algorithm
@pytest.mark.parametrize("gamma", [0, 1])
def test_the_ends_of_gamma_learn(algorithm, gamma):
    task = Reach().finite()
    assert task.score(algorithm("MlpPolicy", task.env(), gamma=gamma, seed=0).learn(4096)) > 0.5


@each_algorithm
def test_episodes_that_never_end_are_learned(algorithm):
    task = Reach(length=10**9).finite()
    assert task.score(algorithm("MlpPolicy", task.env(8), seed=0).learn(8192)) > 0.3


@each_algorithm
@pytest.mark.parametrize("actions", [spaces.Discrete(1, start=5), spaces.Box(5, 5, (1,))], ids=["finite", "box"])
def test_the_only_action_is_taken(algorithm, actions):
    task = Reach(actions=actions, push=lambda actions: actions.reshape(-1, 1) - 5.0)
    model = small(algorithm, task.env(4)).learn(4 * ITERATION)
    assert model._n_updates == 4
    assert (model.predict(np.zeros((9, 1)))[0] == 5).all()


@each_algorithm
@pytest.mark.parametrize("task", [Reach(), Reach().finite(), Reach(length=1)], ids=["box", "finite", "one step"])
def test_batches_and_rollouts_of_one_transition_stay_finite(algorithm, task):
    model = small(algorithm, task.env(1), n_steps=1, batch_size=1)
    before = state(model)
    model.learn(16)
    assert not same(before["policy"], state(model)["policy"])
    assert all(tensor.isfinite().all() for tensor in model.policy.state_dict().values())
    assert model.action_space.contains(model.predict(np.zeros(1))[0])


@each_algorithm
@pytest.mark.parametrize("steps", [0, 1])
def test_fewer_steps_than_a_rollout_give_whole_iterations(algorithm, steps):
    model = small(algorithm).learn(steps)
    assert (model._n_updates, model.num_timesteps) == (steps, steps * ITERATION)


@each_algorithm
@pytest.mark.parametrize("name", ["learning_rate", "critic_learning_rate", "step_size"])
def test_a_schedule_stops_at_zero(algorithm, name):
    seen = []
    model = small(algorithm, **{name: lambda progress: seen.append(progress) or 1e-2 * progress})
    model.learn(2.5 * ITERATION)
    assert model._n_updates == 3
    assert seen[-1] == min(seen) == 0


@each_algorithm
def test_a_rate_of_zero_leaves_the_actions_as_they_are(algorithm):
    model, observations = small(algorithm).learn(ITERATION), np.linspace(-1, 1, 9)[:, None]
    before = model.predict(observations, deterministic=True)[0]
    model.lr_schedule = lambda progress: 0.0
    go_on(model, 2 * ITERATION)
    np.testing.assert_allclose(model.predict(observations, deterministic=True)[0], before, atol=1e-6)


@pytest.mark.parametrize("algorithm", [PDA, REINFORCE])
def test_an_env_may_reuse_its_observation_array(algorithm):
    reusing, copying = (small(algorithm, env).learn(3 * ITERATION) for env in (Reach().env(4), Copying(Reach().env(4))))
    assert same(state(reusing), state(copying))
