import numpy as np
import pytest
import scipy.optimize

from sb3_pda.prox.acfgm import _Problem, minimize

pytestmark = pytest.mark.filterwarnings("error")
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def box(bound):
    return lambda x: x.clip(-bound, bound)


def quadratic(condition, center):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    hessian = axes * np.geomspace(1, condition, 4) @ axes.T
    return lambda x: (0.5 * ((x - center) @ hessian * (x - center)).sum(axis=1), (x - center) @ hessian)


def network(x):
    rng = np.random.default_rng(0)
    first, bias, last = rng.normal(size=(4, 64)) / 2, rng.normal(size=64), rng.normal(size=64) / 8
    hidden = np.tanh(x @ first + bias)
    return hidden @ last + 0.5 * (x * x).sum(axis=1), ((1 - hidden**2) * last) @ first.T + x


def scipy_minimum(objective, bound):
    return scipy.optimize.minimize(
        lambda x: tuple(part[0] for part in objective(x[None])),
        np.zeros(4),
        jac=True,
        method="SLSQP",
        bounds=[(-bound, bound)] * 4,
        tol=1e-15,
    ).x


CENTER = np.array([0.9, -0.8, 0.3, 0.1])


@pytest.mark.parametrize(
    ("objective", "bound", "counts"),  # iterations that plain AC-FGM needs for errors of 1e-2, 1e-3 and 1e-6
    [
        (quadratic(1, CENTER), 9, (23, 40, 75)),
        (quadratic(10, CENTER), 9, (67, 70, 143)),
        (quadratic(100, CENTER), 9, (88, 144, 398)),
        (quadratic(10, CENTER), 0.5, (51, 51, 75)),  # restarted every 50
        (network, 9, (21, 39, 95)),
        (quadratic(1.1e4, CENTER), 9, (1238, 1625, 2469)),
    ],
)
def test_reaches_scipy_within_the_iterations_of_the_plain_method(objective, bound, counts):
    expected = scipy_minimum(objective, bound)
    for iterations, error in zip(counts, (1e-2, 1e-3, 1e-6), strict=True):
        point = minimize(objective, np.zeros((1, 4)), box(bound), iterations).point
        np.testing.assert_allclose(point[0], expected, atol=error, rtol=0)


def test_accelerated_steps_alone_have_the_rate_of_acfgm():
    problem = _Problem(quadratic(1, CENTER), box(9), np.dtype(np.float64))
    with np.errstate(all="ignore"):
        steps = problem.accelerate(problem.evaluate(np.zeros((1, 4))), np.ones((1, 1)), np.full((1, 1), np.inf), 100)
        errors = np.array([np.abs(step.point - CENTER).max() for step in steps])
    counts = [1 + np.argmax(errors < error) for error in (1e-2, 1e-3, 1e-6)]
    np.testing.assert_allclose(counts, [23, 40, 75], rtol=0.15)


@DTYPES
def test_few_iterations_land_on_active_bounds(dtype):
    objective = quadratic(3, 2 * CENTER)
    point, residual = minimize(objective, np.zeros((1, 4), dtype), box(0.5), 15)
    assert point.dtype == residual.dtype == dtype
    assert point[0, :2].tolist() == [0.5, -0.5]
    np.testing.assert_allclose(point[0], scipy_minimum(objective, 0.5), atol=1e-4)


@DTYPES
@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
def test_scale_and_offset_of_the_objective_do_not_matter(dtype, scale):
    def objective(x):
        value, gradient = quadratic(10, CENTER)(x)
        return scale * (value + 1e4), scale * gradient

    np.testing.assert_allclose(minimize(objective, np.zeros((1, 4), dtype), box(9), 150).point[0], CENTER, atol=1e-5)


@DTYPES
@pytest.mark.parametrize("iterations", [0, 1, 2, 3, 20, 400])
@pytest.mark.parametrize("bound", [1.0, np.inf])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.zeros(len(x)), np.zeros_like(x)),
        lambda x: (x.sum(axis=1), np.ones_like(x)),
        lambda x: (-(x * x).sum(axis=1), -2 * x),
        lambda x: (np.sin(5 * x).sum(axis=1), 5 * np.cos(5 * x)),
    ],
    ids=["flat", "linear", "concave", "wavy"],
)
def test_awkward_objectives_give_a_finite_feasible_improvement(function, bound, iterations, dtype):
    calls = []

    def objective(x):
        calls.append(np.abs(x).max())
        return function(x)

    start = np.random.default_rng(0).normal(size=(5, 3)).astype(dtype)
    point, residual = minimize(objective, start, box(bound), iterations)
    assert np.isfinite(point).all() and np.isfinite(residual).all()
    assert len(calls) <= iterations + 2
    if bound == 1:
        assert max(calls) <= 1
        assert (function(point)[0] <= function(start.clip(-1, 1))[0] + 1e-5).all()
        np.testing.assert_allclose(residual, np.abs(point - (point - function(point)[1]).clip(-1, 1)).max(axis=1))
        assert iterations < 400 or residual.max() < 1e-4


@pytest.mark.parametrize("tolerance", [0.0, 1e-3])
def test_rows_are_independent(tolerance):
    weights = np.array([[1.0, 1, 1, 1], [1e-3, 2e-3, 3e-3, 4e-3], [1, 10, 30, 100]])

    def solve(rows):
        def objective(x):
            return (weights[rows] * np.cosh(x - CENTER)).sum(axis=1), weights[rows] * np.sinh(x - CENTER)

        return minimize(objective, np.zeros((len(rows), 4)), box(0.85), 200, tolerance)

    together = solve([0, 1, 2])
    assert together.residual.max() <= 1e-3
    for row in range(3):
        np.testing.assert_allclose(together.point[row], solve([row]).point[0], atol=1e-12)


def test_tolerance_stops_early():
    calls = []
    minimize(lambda x: calls.append(x) or network(x), np.zeros((2, 4)), box(9), 1000, tolerance=1e-3)
    assert len(calls) < 50


def test_negative_iterations_are_refused():
    with pytest.raises(ValueError, match="`iterations`"):
        minimize(network, np.zeros((1, 4)), box(1), -1)
