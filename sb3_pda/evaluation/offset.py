"""A large constant in the rewards of a task whose episodes all have one length."""

from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_pda import distributed
from sb3_pda.rollout.transitions import Transitions

LARGE = 10.0  # standard deviations of the rewards
VARIES = -1.0


class RewardOffset(nn.Module):
    """
    While no policy changes an episode's length, a constant reward favours none. If the episodes terminate, it still
    makes the value depend on the time left, whose error drowns the advantages. So ``value`` is taken off each reward.
    """

    length: th.Tensor  # of every episode so far: 0 before the first, and VARIES once two have differed
    value: th.Tensor
    worth: th.Tensor  # of the offsets still to come, averaged over an episode: what the critic's values leave out

    def __init__(self) -> None:
        super().__init__()
        for name in ("length", "value", "worth"):
            self.register_buffer(name, th.zeros((), dtype=th.float64))

    def update(self, rollout: Transitions, lengths: np.ndarray, gamma: float) -> bool:
        """Take in a rollout and the lengths of the episodes that ended in it. Return whether ``value`` changed."""
        if self.length == VARIES:
            return False
        before = float(self.value)
        seen = set(np.concatenate(distributed.gather(np.unique(lengths)))) | {float(self.length)} - {0.0}
        self.length.fill_(VARIES if len(seen) > 1 else max(seen, default=0.0))
        if self.length == VARIES:
            self.value.zero_()
        elif self.length > 1 and (before or any(distributed.gather(rollout.terminated.any()))):
            mean, variance = distributed.moments(rollout.rewards.ravel())
            large = LARGE * np.sqrt(variance)
            # Learning moves the mean a little. Another task, or another offset, moves it a lot.
            if large > 0 and abs(mean - before) > max(large, abs(before) / 2):
                self.value.fill_(mean if abs(mean) > large else 0.0)
        discounted_lengths = np.cumsum(gamma ** np.arange(float(self.length))) if self.value else 0.0
        self.worth.fill_(self.value * float(np.mean(discounted_lengths)))
        return float(self.value) != before

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        state_dict.setdefault(f"{prefix}worth", th.zeros_like(self.worth))  # optional: each update works it out anew
        super()._load_from_state_dict(state_dict, prefix, *args)
