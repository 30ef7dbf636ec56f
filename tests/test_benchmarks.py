"""The arithmetic behind the published figures."""

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.costs import CostRecorder, mean_and_band
from benchmarks.returns import first_reach


def test_the_recorder_discounts_each_episode_from_its_start():
    recorder = CostRecorder(make_vec_env("MountainCar-v0", 2, seed=0))  # 200 steps that cost 1 each
    recorder.reset()
    for _ in range(450):
        recorder.step(np.ones(2, dtype=int))
    ends, costs = zip(*recorder.episodes, strict=True)
    assert ends == (400, 400, 800, 800) and costs == pytest.approx([(1 - 0.99**200) / 0.01] * 4)


def test_a_stretch_in_which_no_episode_ends_takes_the_next_one():
    recorder = CostRecorder(make_vec_env("MountainCar-v0"))
    recorder.episodes = [(5, 1.0), (10, 3.0), (25, 7.0), (28, 9.0)]
    assert recorder.curve(np.array([10, 20, 30, 40])) == [2, 7, 8, 9]


def test_the_band_of_many_seeds_is_the_normal_one():
    costs = np.tile([-1.0, 1.0], 200)  # the mean has a standard error of 1/20
    assert mean_and_band(costs) == pytest.approx((0, -1.96 / 20, 1.96 / 20), abs=0.006)


@pytest.mark.parametrize(("goal", "expected"), [(0, (100, 1)), (20, (150, 2)), (35, (375, 8)), (41, (np.nan,) * 2)])
def test_a_score_is_reached_where_the_mean_curve_first_crosses_it(goal, expected):
    mean = np.array([[100, 1, 10], [200, 3, 30], [300, 5, 20], [400, 9, 40]])
    runs = np.array([mean + np.array([0, 0, 5]), mean - np.array([0, 0, 5])])
    np.testing.assert_allclose(first_reach(runs, goal), expected)
