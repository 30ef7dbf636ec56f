"""Whole trajectories out of a ``VecEnv``, whose envs step together and can only be reset together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sb3_pda.evaluation.advantages import discounted_sums
from sb3_pda.evaluation.batch import rows_of
from sb3_pda.rollout.stop_rules import Verdict
from sb3_pda.rollout.transitions import Transitions, stack

IDLE = -1


@dataclass
class Span:
    """The steps of one trajectory in a rollout."""

    env: int
    start: int
    horizon: int
    length: int = 0


class WholeTrajectories:
    """
    A stop rule that admits trajectories as they start, and stops once all that it admitted are over.

    No trajectory's own course decides whether it counts, so short ones are not over-represented. An env without an
    admitted trajectory idles: it steps on, and its steps are not used. A trajectory that reaches its horizon leaves its
    env in mid-episode, so no more are admitted until the running ones are over and all envs have been reset.

    :param count: M, or None to admit every trajectory that starts in the first ``steps`` steps
    :param horizon: Gives the most steps of each new trajectory
    """

    def __init__(self, n_envs: int, count: int | None, steps: int, horizon: Callable[[], int]) -> None:
        self.count = count
        self.steps = steps
        self.horizon = horizon
        self.now = 0
        self.spans: list[Span] = []
        self.running: dict[int, Span] = {}
        self.deadlines = np.full(n_envs, IDLE)
        self.next_deadline = IDLE  # never after the earliest, so that most steps need not look at them
        self.is_draining = False
        self._admit(range(n_envs))

    def __call__(self, dones: np.ndarray) -> Verdict:
        self.now += 1
        if self.now < self.next_deadline and not np.count_nonzero(dones):
            return Verdict.GO
        for env in np.flatnonzero((dones & (self.deadlines != IDLE)) | (self.deadlines == self.now)).tolist():
            span = self.running.pop(env)
            span.length, self.deadlines[env] = self.now - span.start, IDLE
            self.is_draining |= not dones[env]
        if not (self.is_draining and self.running):
            if self.is_draining and self._wants_more():
                self.is_draining = False
                self._admit(range(len(dones)))
                return Verdict.GO if dones.all() else Verdict.RESTART
            self._admit(np.flatnonzero(dones).tolist())
        if not self.running:
            return Verdict.STOP if dones.all() else Verdict.RESTART_AND_STOP
        self.next_deadline = int(self.deadlines[self.deadlines != IDLE].min())
        return Verdict.GO

    def _wants_more(self) -> bool:
        return self.now < self.steps if self.count is None else len(self.spans) < self.count

    def _admit(self, envs: Sequence[int]) -> None:
        for env in envs:
            if self._wants_more():
                span = self.running[env] = Span(env, self.now, self.horizon())
                self.spans.append(span)
                self.deadlines[env] = self.now + span.horizon
                self.next_deadline = min(self.next_deadline, self.now + span.horizon)


@dataclass
class Trajectories:
    """Trajectories laid end to end, as the transitions of a single env. Per-step arrays are flat."""

    transitions: Transitions
    lengths: np.ndarray
    horizons: np.ndarray

    @classmethod
    def select(cls, rollout: Transitions, spans: Sequence[Span]) -> "Trajectories":
        """Take ``spans`` out of ``rollout``."""
        envs, starts, horizons, lengths = np.array([(s.env, s.start, s.horizon, s.length) for s in spans]).T
        n_envs, ends = rollout.rewards.shape[1], lengths.cumsum() - 1
        rows = (np.repeat(starts, lengths) + _times(lengths)) * n_envs + np.repeat(envs, lengths)
        is_last = np.zeros((len(rows), 1), dtype=bool)
        is_last[ends] = True
        # What follows a last step is the env's next row, unless the collector had to keep it aside.
        kept = {row: index for index, row in enumerate(rollout.final_rows.tolist())}
        aside = np.array([row in kept for row in rows[ends].tolist()])
        finals = [
            rows_of(rollout.final_observations, np.array([kept[row] for row in rows[ends[aside]]], dtype=int)),
            rows_of(rollout.observations, rows[ends[~aside]] + n_envs),
        ]
        numbers = ("rewards", "raw_rewards", "terminated", "ended", "log_probs")
        batches = ("observations", "actions", "masks", "raw_observations")
        columns: dict[str, Any] = {name: getattr(rollout, name).reshape(-1, 1)[rows] for name in numbers}
        columns |= {name: rows_of(getattr(rollout, name), rows) for name in batches}
        transitions = replace(
            rollout,
            **columns,
            cuts=is_last,
            final_rows=np.concatenate([ends[aside], ends[~aside]]),
            final_observations=stack(finals),
        )
        return cls(transitions, lengths, horizons)

    @classmethod
    def join(cls, parts: Sequence["Trajectories"]) -> "Trajectories":
        lengths, horizons = stack([part.lengths for part in parts]), stack([part.horizons for part in parts])
        return cls(Transitions.join([part.transitions for part in parts]), lengths, horizons)

    @property
    def count(self) -> int:
        return len(self.lengths)

    @cached_property
    def times(self) -> np.ndarray:
        """t, from 0 in each trajectory."""
        return _times(self.lengths)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat a value of each trajectory on all of its steps."""
        return np.repeat(values, self.lengths)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each trajectory's steps."""
        return np.add.reduceat(values, self.lengths.cumsum() - self.lengths)

    def returns(self, gamma: float) -> np.ndarray:
        """Q̂_t = Σ_{j≥t} γ^(j−t)·r_j, to the trajectory's end."""
        return discounted_sums(self.transitions.rewards, gamma * ~self.transitions.cuts).ravel()

    @cached_property
    def terminated(self) -> np.ndarray:
        """For each trajectory."""
        return self.transitions.terminated[self.transitions.cuts]

    def episode_lengths(self) -> np.ndarray:
        """Of the trajectories that the env ended, rather than the horizon."""
        return self.lengths[self.terminated | (self.lengths < self.horizons)]

    def time_limit(self) -> int | None:
        """The length at which the env itself truncated, if it did."""
        truncated = ~self.terminated & (self.lengths < self.horizons)
        return int(self.lengths[truncated].max()) if truncated.any() else None


def _times(lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def geometric_sum(gamma: float, terms: np.ndarray) -> np.ndarray:
    """Σ_{j<terms} γ^j."""
    return terms.astype(np.float64) if gamma == 1 else (1 - gamma**terms) / (1 - gamma)
