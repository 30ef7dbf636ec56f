"""The two cases in which the rewards seen so far would mislead: there is no signal yet, or one freak value."""

import numpy as np
import torch as th
from torch import nn

from sb3_pda import distributed
from sb3_pda.evaluation.offset import RewardOffset
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.rollout.transitions import Transitions

FREAK = 500.0  # times further from the median than any other reward so far
CAPPED = 10.0
# While it follows novelty the policy forgets quickly, so it stays random enough to find a reward anywhere.
CURIOUS_KEEP = 0.8


class RewardHistory(nn.Module):
    """What the policy remembers of all rewards so far."""

    informed: th.Tensor  # 1 once anything has told one policy from another
    record: th.Tensor  # the largest distance of a reward from its rollout's median
    level: th.Tensor  # the one reward seen until then
    rollouts: th.Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("informed", "record", "level", "rollouts"):
            self.register_buffer(name, th.zeros((), dtype=th.float64))
        self.offset = RewardOffset()

    def note_signal(self, rollout: Transitions) -> bool:
        """Whether ``rollout`` is the first with unequal rewards, or with an ending that stops nonzero ones."""
        if self.informed:
            return False
        raw = rollout.raw_rewards  # VecNormalize makes a constant drift, though alike in all envs
        if not self.rollouts:
            self.level.fill_(distributed.gather(raw.flat[0])[0])
        self.rollouts += 1
        level = float(self.level)
        edited = np.ptp(rollout.rewards, axis=1).any() or (level == 0 and rollout.rewards.any())
        signal = edited or (raw != level).any() or (level != 0 and rollout.terminated.any())
        self.informed.fill_(any(distributed.gather(bool(signal))))
        return bool(self.informed)

    def cap_freak(self, rewards: np.ndarray) -> np.ndarray:
        """
        Cap a lone reward that dwarfs all others, which would take the critic hundreds of iterations to forget.

        A reward of that size is believed from its second appearance on, so rare jackpots keep their weight.
        """
        median = float(np.median(rewards))
        distances = np.abs(rewards - median)
        leaders = np.partition(np.append(distances, 0.0), -2)[-2:]
        second, first = np.sort(np.concatenate(distributed.gather(leaders)))[-2:]
        usual = max(second, float(self.record)) or abs(median)
        self.record.fill_(max(first, float(self.record)))
        if usual and first > FREAK * usual:
            return np.where(distances == first, median + np.sign(rewards - median) * CAPPED * usual, rewards)
        return rewards


def novelty(inputs: th.Tensor) -> np.ndarray:
    """How unusual each state is within its batch, from state indices or from rows of features."""
    values = as_numpy(inputs)
    if values.ndim == 1:
        return np.bincount(values)[values] ** -0.5
    std = values.std(axis=0, dtype=np.float64)
    return np.square((values - values.mean(axis=0)) / np.where(std > 1e-6, std, np.inf)).mean(axis=1)
