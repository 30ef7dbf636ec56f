"""What a rollout leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate

import numpy as np

from sb3_pda.observations import Observations, apply


def stack(batches: Sequence[Observations]) -> Observations:
    """Join batches along their first axis. Batches of None give None."""
    return None if batches[0] is None else apply(lambda *arrays: np.concatenate(arrays), *batches)


@dataclass
class Transitions:
    """Numbers are arrays of shape (steps, envs). The rest have one row for each transition, at step·envs + env."""

    rewards: np.ndarray
    raw_rewards: np.ndarray  # before VecNormalize, plus what callbacks have added
    terminated: np.ndarray
    ended: np.ndarray  # terminated, truncated or restarted
    cuts: np.ndarray  # ended, or the rollout's last step
    log_probs: np.ndarray  # of the flat actions, under the policy that took them
    observations: Observations
    actions: np.ndarray  # flat, and neither clipped nor projected
    masks: np.ndarray | None
    raw_observations: Observations | None  # kept only for an action set that reads them
    final_rows: np.ndarray  # the cuts that need a value after them
    final_observations: Observations  # the true next observation at each of those

    @property
    def size(self) -> int:
        return self.rewards.size

    def errors(self, rewards: np.ndarray, values: np.ndarray, final_values: np.ndarray, gamma: float) -> np.ndarray:
        """δ = r + γ·(1 − terminated)·V(s') − V(s), from V on the observations and on the final observations."""
        following = np.roll(values, -1, axis=0)
        following.flat[self.final_rows] = final_values
        return rewards + gamma * ~self.terminated * following - values

    @classmethod
    def join(cls, rollouts: Sequence["Transitions"]) -> "Transitions":
        """One after the other in time. They must have as many envs."""
        joined = {field.name: stack([getattr(rollout, field.name) for rollout in rollouts]) for field in fields(cls)}
        starts = accumulate((rollout.size for rollout in rollouts), initial=0)
        joined["final_rows"] = stack([part.final_rows + start for part, start in zip(rollouts, starts, strict=False)])
        return cls(**joined)
