"""Where continuous actions may lie, and what they cost, in the units of flat actions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_pda.prox import acfgm
from sb3_pda.prox.arrays import as_numpy, clip
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.prox.projections import project_box
from sb3_pda.prox.sets import ActionSet
from sb3_pda.scores.codec import ActionCodec

Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Region:
    """The action space's box, cut by ``action_set``, with an optional convex ``penalty`` on it."""

    def __init__(self, codec: ActionCodec, action_set: ActionSet | None, penalty: ActionPenalty | None) -> None:
        self.codec = codec
        self.action_set = action_set
        self.penalty = penalty
        self.dims = codec.n_continuous
        limit = np.finfo(np.float32).max
        self.low, self.high = (
            np.clip(self.codec.box_points(bound), -limit, limit) for bound in (codec.low, codec.high)
        )
        if action_set is not None:
            action_set.check(codec.low, codec.high)

    def project(self, points: np.ndarray, metric: np.ndarray, observations: Any) -> np.ndarray:
        """The nearest feasible points in ``metric``, a matrix or its diagonal."""
        if self.action_set is None and metric.ndim == 1:
            return clip(points, self.low, self.high)
        codec, metric = self.codec, metric.astype(np.float64)
        metric = metric / (codec.half_width**2 if metric.ndim == 1 else np.outer(codec.half_width, codec.half_width))
        problem = (self.codec.box_values(points), metric, codec.low, codec.high)
        if self.action_set is None:
            return self.codec.box_points(project_box(*problem))
        return self.codec.box_points(self.action_set.project(*problem, observations))

    def minimize(
        self, objective: Objective, start: np.ndarray, weight: float, observations: Any, budget: tuple[int, float]
    ) -> acfgm.Solution:
        """Minimise objective + weight·h over the region, within a ``budget`` of (iterations, tolerance)."""
        penalty, euclidean = self.penalty, np.ones(self.dims)

        def penalized(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = objective(points)
            if penalty is None:
                return values, gradients
            costs, slopes = penalty.values_and_gradients(self.codec.box_values(points))
            return values + weight * costs, gradients + weight * self.codec.half_width * slopes

        def project(points: np.ndarray) -> np.ndarray:
            return self.project(points, euclidean, observations)

        return acfgm.minimize(penalized, project(as_numpy(start).astype(np.float64)), project, *budget)
