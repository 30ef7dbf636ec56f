"""
Baselines b for the return Q̂_t. Each is fixed before it meets the trajectory that it corrects, or is taken from the
other trajectories, so that none changes an estimator's mean.
"""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_pda import distributed
from sb3_pda.evaluation.batch import Batch
from sb3_pda.fitting.regression import Fitter, Regression
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.reinforce.trajectories import Trajectories, geometric_sum
from sb3_pda.validation import number

MEMORY = 10  # trajectories that the mean of each time step remembers


@dataclass
class Experience:
    """What one update knows."""

    trajectories: Trajectories
    batch: Batch
    gamma: float
    time_limit: float  # the env's own, as earlier updates saw it

    def __post_init__(self) -> None:
        self.returns = self.trajectories.returns(self.gamma)


class Baseline:
    """b = 0, and the base of the others."""

    def values(self, experience: Experience) -> np.ndarray:
        """b at each step."""
        return np.zeros_like(experience.returns)

    def summed_rewards(self, experience: Experience) -> np.ndarray:
        """Σ_{j≥t} γ^(j−t)·b_j up to the horizon, where b_j corrects the reward r_j: what GPOMDP takes off Q̂_t."""
        return self.values(experience)

    def learn(self, experience: Experience, critic: Fitter) -> None:
        """Prepare for the next update, once this one has used the baseline."""

    def rescale(self, factor: float) -> None:
        """Put what it remembers into the rewards' new units."""


class Fixed(Baseline):
    def __init__(self, value: float) -> None:
        self.value = value

    def values(self, experience: Experience) -> np.ndarray:
        return np.full_like(experience.returns, self.value)

    def summed_rewards(self, experience: Experience) -> np.ndarray:
        # The sum runs on after a termination. Stopping there would make it depend on the actions.
        paths = experience.trajectories
        return self.value * geometric_sum(experience.gamma, paths.spread(paths.horizons) - paths.times)


class LeaveOneOut(Baseline):
    """The mean of Q̂_t over the other trajectories that reached step t, or 0 if none did."""

    def values(self, experience: Experience) -> np.ndarray:
        times, returns = experience.trajectories.times, experience.returns
        others = np.bincount(times)[times] - 1
        return (np.bincount(times, returns)[times] - returns) / np.maximum(others, 1)


class PerTimeStep(LeaveOneOut):
    """A moving mean of Q̂_t over earlier updates. Leave-one-out serves at a step that none of them reached."""

    def __init__(self) -> None:
        self.means = self.counts = np.zeros(0)

    def values(self, experience: Experience) -> np.ndarray:
        times, values = experience.trajectories.times, super().values(experience)
        known = times < len(self.means)
        values[known] = self.means[times[known]]
        return values

    def learn(self, experience: Experience, critic: Fitter) -> None:
        times = experience.trajectories.times
        sums, counts = (np.bincount(times, weights, len(self.means)) for weights in (experience.returns, None))
        means, old = (np.pad(array, (0, len(sums) - len(array))) for array in (self.means, self.counts))
        self.means, self.counts = (old * means + sums) / (old + counts), np.minimum(old + counts, MEMORY)

    def rescale(self, factor: float) -> None:
        self.means = factor * self.means


class Learned(LeaveOneOut):
    """
    The policy's critic V(s), fitted to the returns of earlier updates. Leave-one-out serves until it has been.

    Returns shrink as the horizon or the env's time limit nears, which a state need not show. So b = V(s)·f_t, where f_t
    is the share of a whole trajectory's discounted length that is left.
    """

    def values(self, experience: Experience) -> np.ndarray:
        if not experience.batch.policy.value_scale.std:
            return super().values(experience)
        return experience.batch.values()[0].ravel() * self._share_left(experience, experience.time_limit)

    def learn(self, experience: Experience, critic: Fitter) -> None:
        batch, scale = experience.batch, experience.batch.policy.value_scale
        limit = experience.trajectories.time_limit() or experience.time_limit
        targets = experience.returns / self._share_left(experience, limit)
        if scale.adaptive and not scale.count:  # or the fold would keep V at 0, however far away the returns are
            scale.mean.fill_(distributed.moments(targets)[0])
        scale.update(targets, batch.policy.value_net.layers[-1])
        if scale.std:
            critic.fit(Regression(batch.inputs, batch.tensor((targets - float(scale.mean)) / float(scale.std))))

    @staticmethod
    def _share_left(experience: Experience, time_limit: float) -> np.ndarray:
        paths, gamma = experience.trajectories, experience.gamma
        ends = paths.spread(np.minimum(paths.horizons, time_limit))
        return geometric_sum(gamma, np.maximum(ends - paths.times, 1)) / geometric_sum(gamma, ends)


class Function(Baseline):
    def __init__(self, function: Callable[[Any, np.ndarray], Any]) -> None:
        self.function = function

    def values(self, experience: Experience) -> np.ndarray:
        paths = experience.trajectories
        values = np.asarray(as_numpy(self.function(paths.transitions.observations, paths.times)), dtype=np.float64)
        if values.size != len(paths.times) or not np.isfinite(values).all():
            raise ValueError(
                f"`baseline` returned {values!r} for {len(paths.times)} steps. Return one finite number for each."
            )
        return values.ravel()


NAMED = {"learned": Learned, "leave_one_out": LeaveOneOut, "per_time_step": PerTimeStep, "none": Baseline}


def make_baseline(baseline: Any) -> Baseline:
    """From None, a name, a number, or a function of (observations, times)."""
    if callable(baseline):
        return Function(baseline)
    if (name := str(baseline).strip().lower()) in NAMED:
        return NAMED[name]()
    if isinstance(baseline, numbers.Real) or not set(name) - set("0123456789.e+-"):
        return Fixed(number("baseline", baseline, -np.inf))
    raise ValueError(
        f"`baseline` is {baseline!r}. Pass one of {', '.join(map(repr, NAMED))}, a number, or a function of "
        "(observations, times)."
    )
