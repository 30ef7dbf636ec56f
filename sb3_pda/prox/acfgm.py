"""
The auto-conditioned fast gradient method (AC-FGM) of Li & Lan, batched over independent problems.

AC-FGM estimates curvature as it goes, so it needs neither a Lipschitz constant nor a line search.
Its iterates are averages, which approach an active bound only polynomially. It therefore runs in
rounds of doubling length, and each round ends with projected-gradient steps that land on the bound.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Project = Callable[[np.ndarray], np.ndarray]

_ALPHA = 0.1
_BETA = 1 - 6**0.5 / 3
_PROBE = 0.1  # length of the step that measures the first curvature
_REACH = 1e3  # longest first step, relative to the start: all that limits a linear objective
_FIRST_ROUND = 8  # enough for the well-conditioned problems of most steps
_POLISH_STEPS = 10
_CHECK_EVERY = 4  # a residual costs a projection


class Solution(NamedTuple):
    """
    :param point: Feasible minimizer, (batch, d)
    :param residual: Max-norm of ``x - project(x - gradient)``, 0 at a stationary point, (batch,)
    """

    point: np.ndarray
    residual: np.ndarray


class _Iterate(NamedTuple):
    point: np.ndarray  # (batch, d)
    value: np.ndarray  # (batch, 1), as is every per-row number below
    gradient: np.ndarray  # (batch, d)


def minimize(
    objective: Objective, start: np.ndarray, project: Project, iterations: int, tolerance: float = 0.0
) -> Solution:
    """
    Minimize one smooth function per row over a convex set.

    Rows have their own step sizes and do not affect each other. On a non-convex function the
    result approaches a stationary point, and is never worse than the start.

    :param objective: Maps points (batch, d) to values (batch,) and gradients (batch, d). It is
        called at most ``iterations + 2`` times, on feasible points only, and must return new arrays.
    :param start: Starting points, float32 or float64, (batch, d); the result keeps their dtype
    :param project: Euclidean projection of each row onto the set
    :param iterations: Number of gradient steps
    :param tolerance: If positive, a row keeps its point once its residual is found to be this small,
        and the method stops when every row has
    :return: The points and their residuals
    """
    problem = _Problem(objective, project, start.dtype)
    # Flat directions give 0/0 and x/0 on purpose; fmin and fmax discard them.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore", under="ignore"):
        kept: Solution | None = None
        for count, iterate in enumerate(problem.descend(start, iterations)):
            if count == iterations or (tolerance > 0 and count % _CHECK_EVERY == 0):
                point, residual = iterate.point, problem.residual(iterate)
                if kept is not None:
                    done = kept.residual <= tolerance
                    point, residual = (
                        np.where(done[:, None], kept.point, point),
                        np.where(done, kept.residual, residual),
                    )
                kept = Solution(point, residual)
                if (residual <= tolerance).all():
                    break
    if kept is None:
        raise ValueError(f"`iterations` counts gradient steps, got {iterations}. Pass a whole number, at least 0.")
    return kept


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)[:, None]


def _norm(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(rows, rows))


def _choose(mask: np.ndarray, chosen: _Iterate, other: _Iterate) -> _Iterate:
    return _Iterate(*[np.where(mask, a, b) for a, b in zip(chosen, other, strict=True)])


class _Problem:
    """A batch of objectives on a set, and the steps that descend them."""

    def __init__(self, objective: Objective, project: Project, dtype: np.dtype) -> None:
        self._objective, self._project, self._dtype = objective, project, dtype
        self._noise = 16 * float(np.finfo(dtype).eps)  # relative rounding error of a value
        self._tiny = float(np.finfo(dtype).tiny) ** 0.5

    def project(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._project(points), self._dtype)

    def evaluate(self, points: np.ndarray) -> _Iterate:
        values, gradients = self._objective(points)
        return _Iterate(points, np.asarray(values, self._dtype)[:, None], np.asarray(gradients, self._dtype))

    def advance(self, current: _Iterate, step: np.ndarray) -> _Iterate:
        return self.evaluate(self.project(current.point - step * current.gradient))

    def residual(self, current: _Iterate) -> np.ndarray:
        return np.abs(current.point - self.project(current.point - current.gradient)).max(axis=1)

    def descend(self, start: np.ndarray, iterations: int) -> Iterator[_Iterate]:
        """Yield the projected start, then one iterate per gradient step."""
        best = self.evaluate(self.project(start))
        yield best

        per_length = 1 / np.fmax(_norm(best.gradient), self._tiny)
        longest = _REACH * (1 + np.abs(best.point).max(axis=1, keepdims=True)) * per_length
        probe = self.advance(best, _PROBE * per_length)
        step = np.fmin(_norm(probe.point - best.point) / _norm(probe.gradient - best.gradient), longest)

        length = _FIRST_ROUND
        while iterations > 0:
            count = iterations if iterations < 2 * length else length  # leave no stub of a round
            polish = min(_POLISH_STEPS, (count + 1) // 2)
            last = best
            for last in self.accelerate(best, step, longest / self._noise, count - polish):
                yield last
            best = _choose(self.improves(last, best), last, best)  # acceleration is not monotone
            for _ in range(polish):
                best, step = self.polish(best, step, longest / self._noise)
                yield best
            iterations, length = iterations - count, 2 * length

    def accelerate(self, current: _Iterate, step: np.ndarray, longest: np.ndarray, count: int) -> Iterator[_Iterate]:
        """
        Yield ``count`` iterates of AC-FGM, given ``step`` = 1 / L_0. With a = ``_ALPHA`` and b = ``_BETA``::

            u = project(y - eta_t * g),   y = (1 - b) * y + b * u,   x = (u + tau_t * x) / (1 + tau_t)
            eta_t = min(4/3 * eta_{t-1}, (tau_{t-2} + 1) / tau_{t-1} * eta_{t-1}, tau_{t-1} / (4 * L_{t-1}))
            tau_t = tau_{t-1} + a / 2 + 2 * (1 - a) * eta_t * L_{t-1} / tau_{t-1}
        """
        if count == 0:
            return
        anchor, eta = current.point, 0.4 * step
        previous, current = current, self.advance(current, eta)
        yield current
        first_limit = 0.25 * _norm(current.point - previous.point) / _norm(current.gradient - previous.gradient)
        eta = np.fmin((1 - _BETA) * eta, first_limit)
        tau_before, tau = np.zeros_like(eta), np.ones_like(eta)
        for t in range(2, count + 1):
            if t > 2:
                limit = tau / (4 * self.curvature(previous, current))
                eta = np.fmin(eta * np.minimum(4 / 3, (tau_before + 1) / tau), np.fmin(limit, longest))
                tau_before, tau = tau, tau + (_ALPHA / 2 + (1 - _ALPHA) / 2 * np.fmin(eta / limit, 1))
            target = self.project(anchor - eta * current.gradient)
            anchor = anchor + _BETA * (target - anchor)
            previous, current = current, self.evaluate(current.point + (target - current.point) / (1 + tau))
            yield current

    def curvature(self, previous: _Iterate, current: _Iterate) -> np.ndarray:
        """Estimate L as |change of gradient|^2 / (2 * Bregman gap); 0 where nothing changed."""
        move, change = current.point - previous.point, current.gradient - previous.gradient
        gap = previous.value - current.value + _dot(current.gradient, move)
        squared = _dot(change, change)
        # A gap that is negative (non-convex) or lost in rounding says nothing, but the secant still does.
        secant = np.sqrt(squared / _dot(move, move))
        return np.fmax(np.where(gap > self._noise * np.abs(current.value), squared / (gap + gap), secant), 0)

    def polish(self, current: _Iterate, step: np.ndarray, longest: np.ndarray) -> tuple[_Iterate, np.ndarray]:
        """Try a projected-gradient step; return the better iterate and the next (Barzilai-Borwein) step size."""
        trial = self.advance(current, step)
        move = trial.point - current.point
        secant = _dot(move, move) / _dot(move, trial.gradient - current.gradient)
        accepted = self.improves(trial, current)
        limit = np.where(accepted, longest, 0.5 * step)
        return _choose(accepted, trial, current), np.fmin(np.where(secant > 0, secant, 4 * step), limit)

    def improves(self, trial: _Iterate, current: _Iterate) -> np.ndarray:
        """Compare values, or where rounding hides their difference, the trapezoid rule's estimate of it."""
        rise = trial.value - current.value
        hidden = np.abs(rise) < self._noise * np.abs(current.value)
        return np.where(hidden, _dot(trial.gradient + current.gradient, trial.point - current.point), rise) <= 0
