"""
Batched solvers for  argmin_a (a - p)' M (a - p)  over simple convex sets, in float64.

A metric M is a positive diagonal (d,) or a symmetric positive definite matrix (d, d).
"""

from collections.abc import Callable

import numpy as np

from sb3_pda.prox.arrays import clip

# A map applied to some rows of a batch: (their points, their indices in the batch) -> points.
RowMap = Callable[[np.ndarray, np.ndarray], np.ndarray]

_EXACT = 1e-12  # relative error at which a single constraint counts as met
_TINY = 1e-150
_BLOCK_PIVOTS = 8
_MAX_NEWTON_STEPS = 200
_MAX_SPLITTING_STEPS = 4000
_MAX_MEMORY = 12
_MAX_REACH = 1e8
_STEADY = 1e-4  # relative change below which a splitting step counts as unchanged


def norms(rows: np.ndarray) -> np.ndarray:
    """Euclidean length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def project_box(points: np.ndarray, metric: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """
    Project onto a box, exactly.

    :param points: Points to project, (batch, d)
    :param metric: Diagonal (d,), full (d, d), or one full metric per row (batch, d, d)
    :param low: Lower bounds, possibly infinite, (d,)
    :param high: Upper bounds, possibly infinite or equal to ``low``, (d,)
    :return: The projections, (batch, d)
    """
    points = np.asarray(points, np.float64)
    result = clip(points, low, high)
    if metric.ndim == 1:
        return result

    # Principal pivoting: guess which bounds hold, solve for the other coordinates, correct the guess.
    rows = np.flatnonzero((result != points).any(axis=1))
    if not rows.size:
        return result
    size = points.shape[1]
    metrics = np.broadcast_to(metric, (len(points), size, size))[rows].astype(np.float64)
    side = np.sign(points - result)[rows]  # -1 held at low, +1 held at high, 0 free
    pull = np.einsum("bij,bj->bi", metrics, points[rows])
    identity = np.eye(size)
    for pivot in range(_BLOCK_PIVOTS + 50 * size):
        free, bound = side == 0, np.where(side < 0, low, high)
        system = np.where(free[:, :, None], metrics, identity)
        guess = np.where(free, np.linalg.solve(system, np.where(free, pull, bound)[:, :, None])[:, :, 0], bound)
        result[rows] = clipped = clip(guess, low, high)
        terms = metrics * guess[:, None, :]
        released = side * (terms.sum(axis=2) - pull) > _EXACT * np.abs(terms).sum(axis=2)
        wrong = released | (clipped != guess)
        todo = wrong.any(axis=1)
        if not todo.any():
            break
        if pivot >= _BLOCK_PIVOTS:  # changing all at once can cycle; changing only the first cannot
            wrong &= wrong.cumsum(axis=1) == 1
        side = np.where(wrong, np.sign(guess - clipped), side)
        rows, side, metrics, pull = rows[todo], side[todo], metrics[todo], pull[todo]
    return result


def project_plane(
    points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray, normal: np.ndarray, level: float
) -> np.ndarray:
    """
    Project onto the part of a box where ``normal @ a == level``, in a diagonal metric.

    The answer is clip(p - mu * normal / diagonal). The sign of the constraint's error tells which way mu
    must go, so coordinates already clipped on that side stay there; fix them and solve for mu again.
    """
    direction, magnitude = normal / diagonal, np.abs(normal)
    shifted = points - ((points @ normal - level) / (direction @ normal))[:, None] * direction
    for _ in range(8 * (len(normal) + 4)):
        result = clip(shifted, low, high)
        error = result @ normal - level
        todo = np.abs(error) > _EXACT * (np.abs(result) @ magnitude)
        if not todo.any():
            break
        fixed = (result - shifted) * direction * (error * todo)[:, None] > 0
        direction = direction * ~fixed
        # With nothing to fix, the error is cancellation in a huge input: refine the shifted point instead.
        points = np.where(fixed.any(axis=1, keepdims=True), np.where(fixed, result, points), shifted)
        shifted = points - ((points @ normal - level) * todo / (direction @ normal + _TINY))[:, None] * direction
    return result


def project_sphere(
    points: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray, radius: float
) -> np.ndarray:
    """
    Project onto the part of a box where ``|a| <= radius``, in a diagonal metric, points whose clip lies outside it.

    The answer is clip(p * m / (m + mu)). Newton's method finds mu from the reciprocal length of the
    unclipped coordinates, which is nearly linear in mu; a bracket guards it against the kinks.
    """
    smallest = diagonal.min()
    pull, spread = points * diagonal, diagonal - smallest
    slack = max(radius - float(np.linalg.norm(clip(np.zeros_like(low), low, high))), _EXACT * radius)
    # The unknown is mu + smallest, which is positive, so that the bracket can be halved geometrically.
    lower, shift = np.full(len(points), smallest), np.maximum(norms(pull) / slack, smallest)
    upper = shift
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(_MAX_NEWTON_STEPS):
            scale = spread + shift[:, None]
            shrunk = pull / scale
            result = clip(shrunk, low, high)
            squares = result * result
            error = squares.sum(axis=1) - radius**2
            todo = np.abs(error) > 100 * _EXACT * radius**2
            if not todo.any():
                break
            lower, upper = np.where(error > 0, shift, lower), np.where(error > 0, upper, shift)
            squares *= result == shrunk
            free = squares.sum(axis=1)
            newton = shift + (np.sqrt(free / (free - error)) - 1) * free / (squares / scale).sum(axis=1)
            shift = np.where(todo, np.where((newton > lower) & (newton < upper), newton, np.sqrt(lower * upper)), shift)
    return result


def project_iteratively(
    euclidean: RowMap, points: np.ndarray, metric: np.ndarray, box: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """
    Project in any metric onto a set known only by its Euclidean projection, by Douglas-Rachford splitting.

    :param euclidean: The Euclidean projection onto the set
    :param points: Points to project, (batch, d)
    :param metric: Diagonal (d,) or full (d, d)
    :param box: Bounds to respect as well, if ``euclidean`` does not; they are met only in the limit
    :return: Outputs of ``euclidean``, (batch, d)
    """
    identity = np.eye(points.shape[1])
    curvatures, axes = (metric, identity) if metric.ndim == 1 else np.linalg.eigh(metric)
    largest = curvatures.max()
    curvatures = np.maximum(curvatures / largest, 1e-16)
    balance = float(np.sqrt(curvatures.min()))  # the weight that gives the best guaranteed rate
    start, weight = points, np.full((len(points), 1), balance)
    if box is not None:
        # The two sets' multipliers grow with the distance; a matching weight keeps them a few steps away.
        start = euclidean(clip(points, *box), np.arange(len(points)))
        weight *= np.maximum(norms((points - start) @ axes * curvatures) / (balance * (1 + norms(start))), 1)[:, None]
    pull = points @ axes * curvatures

    def prox(centers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = weight[rows]
        nearest = (pull[rows] + weights * (centers @ axes)) / (curvatures + weights) @ axes.T
        if box is None:
            return nearest
        return project_box(
            nearest, metric if metric.ndim == 1 else metric / largest + weights[:, :, None] * identity, *box
        )

    # Without a box the full reflection is a contraction; with one it must be damped.
    return _split(euclidean, prox, start, 2.0 if box is None else 1.6, 1e-9 * balance)


def _split(project: RowMap, prox: RowMap, start: np.ndarray, relaxation: float, tolerance: float) -> np.ndarray:
    """
    Iterate  a = project(z),  z += relaxation * (prox(2a - z) - a)  with Anderson acceleration, and return a.

    A plain step never lengthens the next one. An accelerated step that does is replaced by a plain step.
    """

    def evaluate(states: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        feasible = project(states, rows)
        return feasible, relaxation * (prox(2 * feasible - states, rows) - feasible)

    batch, size = start.shape
    memory = min(size, _MAX_MEMORY)
    rows, state = np.arange(batch), start
    result, step = evaluate(state, rows)
    length = norms(step)
    moves, changes = np.zeros((2, batch, memory, size))  # recent differences of z + step, and of step
    reach = np.full(batch, 100.0)  # longest extrapolation, in plain steps
    plain, drifting = np.ones(batch, bool), np.zeros(batch, bool)
    ridge, todo = _EXACT * np.eye(memory), length > 0
    for count in range(_MAX_SPLITTING_STEPS):
        if not todo.all():
            rows, state, step, length = rows[todo], state[todo], step[todo], length[todo]
            moves, changes, reach = moves[todo], changes[todo], reach[todo]
            plain, drifting = plain[todo], drifting[todo]
        if not rows.size:
            break
        mix = np.linalg.solve(changes @ changes.transpose(0, 2, 1) + ridge, changes @ step[:, :, None])
        # Between flat faces the step can stay the same for long. History then says nothing, so run ahead.
        extra = np.where(drifting[:, None], reach[:, None] * step, -(mix * moves).sum(axis=1))
        wanted = norms(extra) / length
        used = np.minimum(wanted, reach) * ~plain
        jump = step + (used / (wanted + _TINY))[:, None] * extra
        feasible, next_step = evaluate(state + jump, rows)
        next_length, change = norms(next_step), next_step - step
        change_length = norms(change)
        scale = 1 / (change_length + _STEADY * length)[:, None]
        moves[:, count % memory], changes[:, count % memory] = (jump + change) * scale, change * scale

        drifting = change_length < _STEADY * length
        accepted = drifting | (next_length <= length * (1 + 1e-3 * plain))
        stalled = plain & ~accepted  # only the projection's own rounding can cause this
        reach = np.where(accepted, np.clip(3 * used, reach, _MAX_REACH), 1 + 0.25 * used)
        plain = ~accepted
        state, step = np.where(plain[:, None], state, state + jump), np.where(plain[:, None], step, next_step)
        length = np.where(plain, length, next_length)
        result[rows[accepted]] = feasible[accepted]
        todo = ~stalled & (length > tolerance * norms(feasible) + 1e-14 * norms(state))
    return result
