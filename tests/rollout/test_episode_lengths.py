import numpy as np

from sb3_pda.rollout.episode_lengths import episode_lengths


def test_lengths_match_a_count_step_by_step():
    ages = counted = np.array([0.0, 5.0, np.nan])
    for ended in np.random.default_rng(0).random((20, 6, 3)) < 0.2:
        expected = []
        for dones in ended:
            expected += [age + 1 for age in counted[dones] if not np.isnan(age)]
            counted = np.where(dones, 0, counted + 1)
        lengths, ages = episode_lengths(ages, ended)
        assert sorted(lengths) == sorted(expected)
        np.testing.assert_array_equal(ages, counted)
