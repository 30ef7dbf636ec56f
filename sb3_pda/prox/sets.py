"""Convex sets of actions. Each is intersected with the box of the action space."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sb3_pda.prox.projections import clip, norms, project_box, project_iteratively, project_plane, project_sphere

Vector = float | tuple[float, ...]
Observations = np.ndarray | dict[str, np.ndarray] | None

_SLACK = 2e-7  # relative; float32 bounds such as 0.1 miss the number they stand for by less
_FAR = 1e9
_MAX_ALTERNATIONS = 2000


class ActionSet(ABC):
    """A closed convex set that every action must lie in, up to 1e-6 of the action's size."""

    @property
    def uses_observations(self) -> bool:
        """Whether :meth:`project` needs the observations."""
        return False

    @abstractmethod
    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        """
        Raise ``ValueError`` if the set has the wrong size for this box or does not meet it.

        :param low: Lower bounds of the action space, (d,)
        :param high: Upper bounds of the action space, (d,)
        """

    def project(
        self,
        points: np.ndarray,
        metric: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        observations: Observations = None,
    ) -> np.ndarray:
        """
        Solve  argmin_a (a - p)' M (a - p)  over the part of the set inside the box, for each row p.

        :param points: Points to project, (batch, d)
        :param metric: M, as a positive diagonal (d,) or a symmetric positive definite matrix (d, d)
        :param low: Lower bounds, possibly infinite, (d,)
        :param high: Upper bounds, possibly infinite or equal to ``low``, (d,)
        :param observations: Raw observations, one per row; only read if :attr:`uses_observations`
        :return: The projections in float64, (batch, d)
        """
        points, metric, low, high = (np.asarray(array, np.float64) for array in (points, metric, low, high))
        if metric.ndim == 2 and np.count_nonzero(metric) == len(metric):
            metric = metric.diagonal()
        return self._project(points, metric, low, high, observations)

    @abstractmethod
    def _project(
        self, points: np.ndarray, metric: np.ndarray, low: np.ndarray, high: np.ndarray, observations: Observations
    ) -> np.ndarray:
        """Do the work of :meth:`project` on float64 arrays, where a 2-D metric is not diagonal."""

    def _store(self, name: str, *, vector: bool = False, finite: bool = True, positive: bool = False) -> None:
        """Validate a field and replace it with plain floats, which compare by value and fit in JSON."""
        given = getattr(self, name)
        try:
            array = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        valid = (np.isfinite(array) if finite else ~np.isnan(array)) & ((array > 0) | (not positive))
        if not (array.size and valid.all() and (vector or array.size == 1)):
            kind = f"a {'positive ' * positive}{'finite ' * finite}number{', or one per action dimension' * vector}"
            raise ValueError(f"`{name}` of {type(self).__name__} is invalid, got {given!r}. Pass {kind}.")
        object.__setattr__(self, name, tuple(array.ravel().tolist()) if vector and array.ndim else array.item())

    def _vector(self, name: str, size: int) -> np.ndarray:
        """Return a field with one entry per action dimension."""
        value = getattr(self, name)
        if isinstance(value, tuple) and len(value) != size:
            raise ValueError(
                f"`{name}` of {self} has {len(value)} entries but actions have {size}. "
                "Pass one per action dimension, or a single number for all."
            )
        return np.full(size, value)

    def _require_overlap(self, overlaps: bool | np.bool_, low: np.ndarray, high: np.ndarray, remedy: str) -> None:
        if not overlaps:
            raise ValueError(f"No action between {low} and {high} lies in {self}. {remedy}, or widen the action space.")


class _SingleConstraint(ActionSet):
    """A box and one constraint, so that a diagonal metric leaves one multiplier to find."""

    @abstractmethod
    def _project_diagonal(
        self, points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """Project exactly in a diagonal metric, into a new array."""

    def _project(
        self, points: np.ndarray, metric: np.ndarray, low: np.ndarray, high: np.ndarray, observations: Observations
    ) -> np.ndarray:
        if metric.ndim == 1:
            return self._project_diagonal(points, metric, low, high)
        ones = np.ones(len(metric))
        result = self._project_diagonal(points, ones, low, high)
        moved = _differs(result, points)
        if moved.any():
            result[moved] = project_iteratively(
                lambda z, _: self._project_diagonal(z, ones, low, high), points[moved], metric
            )
        return result


@dataclass(frozen=True)
class Bounds(ActionSet):
    """
    A box, ``low <= a <= high``.

    :param low: Lower bound, one for all dimensions or one each; may be ``-inf``
    :param high: Upper bound, likewise; may be ``inf``
    """

    low: Vector
    high: Vector

    def __post_init__(self) -> None:
        self._store("low", vector=True, finite=False)
        self._store("high", vector=True, finite=False)
        size = max(np.size(self.low), np.size(self.high))
        low, high = self._vector("low", size), self._vector("high", size)
        if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
            raise ValueError(f"{self} is empty. Pass `low` <= `high`, with a finite number between them.")

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        inner_low, inner_high = self._intersect(low, high)
        own_low, own_high = self._vector("low", len(low)), self._vector("high", len(low))
        overlaps = _at_most(own_low, inner_high) and _at_most(inner_low, own_high)
        self._require_overlap(overlaps, low, high, "Move `low` and `high`")

    def _intersect(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return clip(self._vector("low", len(low)), low, high), clip(self._vector("high", len(low)), low, high)

    def _project(
        self, points: np.ndarray, metric: np.ndarray, low: np.ndarray, high: np.ndarray, observations: Observations
    ) -> np.ndarray:
        return project_box(points, metric, *self._intersect(low, high))


@dataclass(frozen=True)
class Ball(_SingleConstraint):
    """
    A Euclidean ball, ``|a - center| <= radius``.

    :param radius: Radius of the ball
    :param center: Its center, one number for all dimensions or one each
    """

    radius: float = 1.0
    center: Vector = 0.0

    def __post_init__(self) -> None:
        self._store("radius", positive=True)
        self._store("center", vector=True)

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        center = self._vector("center", len(low))
        distance = np.linalg.norm(clip(center, low, high) - center)
        self._require_overlap(_at_most(distance, self.radius), low, high, f"Raise `radius` to at least {distance:g}")

    def _project_diagonal(
        self, points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        center, result = self._vector("center", len(low)), clip(points, low, high)
        outside = norms(result - center) > self.radius
        if outside.any():
            offsets = project_sphere(points[outside] - center, diagonal, low - center, high - center, self.radius)
            result[outside] = clip(center + offsets, low, high)
        return result


@dataclass(frozen=True)
class Simplex(_SingleConstraint):
    """
    Allocations: ``a >= 0`` and ``sum(a) == total``.

    :param total: The amount to allocate
    """

    total: float = 1.0

    def __post_init__(self) -> None:
        self._store("total", positive=True)

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        self._require_overlap((high >= 0).all(), low, high, "Allocations are never negative, so use another set")
        least, most = np.maximum(low, 0).sum(dtype=np.float64), high.sum(dtype=np.float64)
        overlaps = _at_most(least, self.total) and _at_most(self.total, most)
        self._require_overlap(overlaps, low, high, f"Choose `total` between {least:g} and {most:g}")

    def _project_diagonal(
        self, points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        return project_plane(points, diagonal, np.maximum(low, 0), high, np.ones(len(low)), self.total)


@dataclass(frozen=True)
class Budget(_SingleConstraint):
    """
    The actions of the box with ``costs @ a <= limit``.

    :param limit: The most that an action may cost
    :param costs: Cost per unit, one for all dimensions or one each, of either sign
    """

    limit: float
    costs: Vector = 1.0

    def __post_init__(self) -> None:
        self._store("limit")
        self._store("costs", vector=True)

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        costs = self._vector("costs", len(low))
        least = costs @ np.where(costs > 0, low, np.where(costs < 0, high, 0))
        self._require_overlap(_at_most(least, self.limit), low, high, f"Raise `limit` to at least {least:g}")

    def _project_diagonal(
        self, points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        costs, result = self._vector("costs", len(low)), clip(points, low, high)
        over = result @ costs > self.limit
        if over.any():
            result[over] = project_plane(points[over], diagonal, low, high, costs, self.limit)
        return result


@dataclass(frozen=True)
class Projection(ActionSet):
    """
    Any closed convex set, given by its Euclidean projection.

    The function is called once or twice per action if the metric is a multiple of the identity and its
    result stays in the action space, and otherwise tens of times or more. The action is always feasible,
    but for a point far outside both the set and the box, the iteration limit can leave it short of the optimum.

    :param function: ``function(action)`` or ``function(action, observation)``, which returns the point of
        the set nearest to one action (d,). It gets the observation if it requires a second argument,
        or has an optional one named ``observation`` or ``obs``.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not (callable(self.function) and (self._accepts(1) or self._accepts(2))):
            raise ValueError(
                f"`function` of Projection cannot be called with an action, got {self.function!r}. "
                "Pass `function(action)` or `function(action, observation)`."
            )

    @cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.function)
        except ValueError:  # compiled functions may have none
            return inspect.signature(lambda action: action)

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function}

    def _accepts(self, count: int) -> bool:
        try:
            self._signature.bind(*[None] * count)
        except TypeError:
            return False
        return True

    @property
    def uses_observations(self) -> bool:
        # An optional second argument is usually a setting, as in `lambda a, radius=2: ...`.
        return not self._accepts(1) or (
            self._accepts(2) and list(self._signature.parameters)[1:2] in (["observation"], ["obs"])
        )

    def check(self, low: np.ndarray, high: np.ndarray) -> None:
        if not self.uses_observations:  # otherwise the set is unknown until the first action
            self.project(clip(np.zeros((1, len(low))), low, high), np.ones(len(low)), low, high)

    def _project(
        self, points: np.ndarray, metric: np.ndarray, low: np.ndarray, high: np.ndarray, observations: Observations
    ) -> np.ndarray:
        arguments = self._arguments(observations, len(points))

        def nearest(actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self._call(actions, [arguments[row] for row in rows.tolist()])

        # Further out than this only the direction matters, and users' formulas lose their digits.
        points = points * (_FAR / np.maximum(np.abs(points).max(axis=1, keepdims=True), _FAR))

        result = nearest(points, np.arange(len(points)))
        moved, escaped = _differs(result, points), _differs(clip(result, low, high), result)
        isotropic = metric.ndim == 1 and metric.min() == metric.max()
        rows = np.flatnonzero(escaped if isotropic else escaped | moved)
        if rows.size:
            result[rows] = project_iteratively(
                lambda z, some: nearest(z, rows[some]), points[rows], metric, (low, high)
            )

        # Alternate between the two sets until both hold, whatever rounding or the iteration limit left.
        result = clip(result, low, high)
        unsure = np.flatnonzero(moved | escaped)
        for _ in range(_MAX_ALTERNATIONS):
            if not unsure.size:
                return result
            actions = result[unsure]
            projected = nearest(actions, unsure)
            apart = norms(projected - actions) > _SLACK * norms(actions) + 1e-10
            unsure = unsure[apart]
            result[unsure] = clip(projected[apart], low, high)
        raise ValueError(
            f"Found no action between {low} and {high} that {self} leaves in place; last tried {result[unsure[0]]}. "
            "Make `function` the Euclidean projection onto a convex set that meets the action space."
        )

    def _arguments(self, observations: Observations, count: int) -> list[tuple[Any, ...]]:
        """Return what follows the action in each row's call."""
        if not self.uses_observations:
            return [()] * count
        if observations is None:
            raise ValueError(f"{self} depends on the observation, but `observations` is None. Pass one per point.")
        observations = copy.deepcopy(observations)  # the function may write into them
        if isinstance(observations, dict):
            return [({key: batch[row] for key, batch in observations.items()},) for row in range(count)]
        return [(observation,) for observation in observations]

    def _call(self, actions: np.ndarray, arguments: list[tuple[Any, ...]]) -> np.ndarray:
        result = actions.copy()  # the function may write to its argument
        for row, extra in enumerate(arguments):
            projected = self.function(result[row], *extra)
            if np.shape(projected) != actions.shape[1:]:
                raise ValueError(
                    f"`function` of {self} returned {projected!r} of shape {np.shape(projected)}. "
                    f"Return one action of shape {actions.shape[1:]}."
                )
            result[row] = projected
        if not np.isfinite(result).all():
            row = int(np.isfinite(result).all(axis=1).argmin())
            raise ValueError(
                f"`function` of {self} returned {result[row]} for the action {actions[row]}. "
                "Return finite numbers for every action; look for a division by zero."
            )
        return result


def _at_most(value: Any, limit: Any) -> bool:
    """Compare, forgiving the rounding of float32 bounds."""
    return bool(np.all((value <= limit) | np.isclose(value, limit, rtol=_SLACK, atol=0)))


def _differs(result: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Tell which rows a projection moved by more than rounding."""
    return norms(result - points) > 1e-12 * norms(points)
