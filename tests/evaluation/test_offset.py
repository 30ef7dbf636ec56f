from types import SimpleNamespace

import numpy as np
import pytest

from sb3_pda.evaluation.offset import RewardOffset


def rollout(rewards=(999.0, 1001.0), terminated=True):
    return SimpleNamespace(rewards=np.array(rewards), terminated=np.array([False, terminated]))


def test_the_offset_goes_for_good_once_a_policy_can_change_the_length():
    offset, history = RewardOffset(), []
    for lengths in ([8, 8], [], [8], [7], [8]):
        history.append((offset.update(rollout(), np.array(lengths, float), 0.9), float(offset.value)))
    assert history == [(True, 1000), (False, 1000), (False, 1000), (True, 0), (False, 0)]


@pytest.mark.parametrize(
    ("seen", "lengths"),
    [(rollout(), [8, 9]), (rollout(), [1, 1]), (rollout(terminated=False), [8]), (rollout((0.0, 2.0)), [8])],
    ids=["a survival bonus", "a bandit", "truncated", "small"],
)
def test_other_rewards_are_left_alone(seen, lengths):
    offset = RewardOffset()
    assert not offset.update(seen, np.array(lengths, float), 0.9)
    assert offset.value == 0
