"""With default settings, a disguised task is learned as well as the clean one."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.reach import Reach, with_late_reward
from tests.robustness.messy_tasks import BOUNDS, CHANGES, OBSERVATIONS, REWARDS
from tests.robustness.small_models import each_algorithm

STEPS = 8192
TOLERANCE = 0.1
MESSY = {
    f"{group} {name}": task
    for group, tasks in {"observations": OBSERVATIONS, "rewards": REWARDS, "bounds": BOUNDS, "a": CHANGES}.items()
    for name, task in tasks.items()
}


def trained(algorithm, task, steps=STEPS, wrap=lambda env: env):
    return task.score(algorithm("MlpPolicy", wrap(task.env()), seed=0).learn(steps))


@cache
def clean(algorithm, terminates=False):
    score = trained(algorithm, Reach(terminates=terminates))
    assert score > 0.5  # standing still scores 0
    return score


@each_algorithm
@pytest.mark.parametrize("name", MESSY)
def test_a_messy_task_is_learned_as_well_as_the_clean_one(algorithm, name):
    assert trained(algorithm, MESSY[name]) > clean(algorithm) - TOLERANCE


@each_algorithm
def test_an_offset_does_not_drown_a_task_whose_last_step_is_terminal(algorithm):
    assert trained(algorithm, replace(REWARDS["offset"], terminates=True)) > clean(algorithm, True) - TOLERANCE


@each_algorithm
@pytest.mark.parametrize("task", [OBSERVATIONS["integers"], Reach(dtype="float64")], ids=["int32", "float64"])
def test_any_box_is_learned_under_vec_normalize(algorithm, task):
    assert trained(algorithm, task, wrap=VecNormalize) > clean(algorithm) - TOLERANCE


@each_algorithm
def test_a_reward_that_appears_late_is_learned(algorithm):
    assert trained(algorithm, with_late_reward(4096).finite(), 4096 + STEPS) > 0.6


@each_algorithm
def test_values_include_an_offset_that_learning_leaves_out(algorithm):
    model = algorithm("MlpPolicy", replace(REWARDS["offset"], terminates=True).env(), seed=0).learn(4096)
    to_come = np.mean([sum(1000 * model.gamma**t for t in range(left)) for left in range(1, 9)])
    assert model.policy.predict_values(th.zeros(1, 1)).item() == pytest.approx(to_come, abs=5)
    assert model.rollout_buffer.values.mean() == pytest.approx(to_come, abs=5)


@each_algorithm
def test_a_long_search_for_a_reward_leaves_the_policy_able_to_learn(algorithm):
    assert trained(algorithm, with_late_reward(40_000), 40_000 + 5 * STEPS) > 0.8


@each_algorithm
@pytest.mark.parametrize("terminates", [False, True])
def test_an_offset_is_learned_under_vec_normalize(algorithm, terminates):
    task = replace(REWARDS["offset"], terminates=terminates)
    assert trained(algorithm, task, wrap=VecNormalize) > clean(algorithm, terminates) - TOLERANCE


@each_algorithm
def test_an_offset_that_goes_away_is_no_longer_taken_off(algorithm):
    task = Reach(pay=lambda rewards, steps: rewards + 1000 * (steps <= 2048), terminates=True)
    assert trained(algorithm, task, 2048 + STEPS) > clean(algorithm, True) - TOLERANCE


@each_algorithm
@pytest.mark.parametrize("cloned", [False, True])
def test_curiosity_leaves_a_policy_alone_that_was_trained_without_it(algorithm, cloned):
    teacher = algorithm("MlpPolicy", Reach().env(), curiosity=False, seed=0).learn(STEPS)
    model = algorithm("MlpPolicy", with_late_reward(STEPS).env(), seed=0)  # like a solved CartPole, it has no signal
    if cloned:
        model.policy.score_net.load_state_dict(teacher.policy.score_net.state_dict())
        model.policy.encoder.load_state_dict(teacher.policy.encoder.state_dict())
    else:
        model.set_parameters(teacher.get_parameters())
    k = model.policy.running_sum.k
    assert Reach().score(model.learn(2048)) > Reach().score(teacher) - 0.3  # PDA forgets a little by design
    assert model.policy.reward_history.informed and model.policy.running_sum.k == k + 1
