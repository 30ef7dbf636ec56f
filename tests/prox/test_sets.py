import dataclasses
import json
import pickle

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from sb3_pda.prox.projections import project_box
from sb3_pda.prox.sets import Ball, Bounds, Budget, Projection, Simplex

pytestmark = pytest.mark.filterwarnings("error")

COSTS = np.array([1.0, 2.0, -0.5, 0.0])
CENTER = np.array([0.2, 0.0, -0.3, 0.9])
BOXES = {
    "bounded": (np.array([-0.5, -1.0, -0.2, 0.0]), np.array([0.6, 0.5, 1.0, 0.7])),
    "unbounded": (np.full(4, -np.inf), np.full(4, np.inf)),
    "mixed": (np.array([0.25, -np.inf, 0.0, -1e9]), np.array([0.25, 0.5, np.inf, 1e9])),
}


def onto_ball(action):
    return CENTER + (action - CENTER) / max(1.0, np.linalg.norm(action - CENTER))


def onto_half_space(action):
    return action - max(COSTS @ action - 0.3, 0) * COSTS / (COSTS @ COSTS)


def in_ball(a):
    return np.array([1 - (a - CENTER) @ (a - CENTER)])


def in_budget(a):
    return np.array([0.3 - COSTS @ a])


# Each set beside its definition: functions that are non-negative on it.
SETS = {
    "bounds": (Bounds(-0.4, [0.5, 0.3, 2, np.inf]), lambda a: np.r_[a + 0.4, [0.5, 0.3, 2] - a[:3]]),
    "ball": (Ball(1.0, CENTER), in_ball),
    "simplex": (Simplex(1.5), lambda a: np.r_[a, a.sum() - 1.5, 1.5 - a.sum()]),
    "budget": (Budget(0.3, COSTS), in_budget),
    "user ball": (Projection(onto_ball), in_ball),
    "user budget": (Projection(onto_half_space), in_budget),
}


def draw_metric(rng, kind, size=4):
    if kind == "identity":
        return 3 * np.eye(size)
    spectrum = rng.permutation(np.geomspace(1, 1e4 if "ill" in kind else 10, size))
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return spectrum if "diagonal" in kind else axes * spectrum @ axes.T


METRICS = ["identity", "diagonal", "ill diagonal", "full", "ill full"]


def as_matrix(metric):
    return np.diag(metric) if metric.ndim == 1 else metric


def jacobian(function, a):
    """Central differences, which are exact for these linear and quadratic constraints."""
    return np.array([(function(a + step) - function(a - step)) / 2 for step in np.eye(len(a))]).T


def with_box(constraint, low, high):
    near = np.abs(np.r_[low, high]) < 2  # the other bounds are never reached
    return lambda a: np.concatenate([constraint(a), np.concatenate([a - low, high - a])[near]])


def assert_feasible(name, actions, low, high):
    for a in np.r_[actions, actions.astype(np.float32)]:
        slack = 1e-6 * max(1, np.abs(a).max())
        assert SETS[name][1](a).min() >= -slack
        assert (a >= low - slack).all() and (a <= high + slack).all()
    assert (actions >= low).all() and (actions <= high).all()


def scipy_projection(constraint, point, matrix):
    """SLSQP finds the active constraints, and solving their Lagrange equations supplies the last digits."""
    matrix = matrix / np.linalg.norm(matrix, 2)
    rough = scipy.optimize.minimize(
        lambda a: (50 * (a - point) @ matrix @ (a - point), 100 * matrix @ (a - point)),
        np.zeros(len(point)),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda a: constraint(a) + 1e-9, "jac": lambda a: jacobian(constraint, a)},
        tol=1e-13,
    ).x
    active = constraint(rough) < 1e-6

    def lagrange(unknowns):
        a, multipliers = np.split(unknowns, [len(point)])
        return np.r_[matrix @ (a - point) - multipliers @ jacobian(constraint, a)[active], constraint(a)[active]]

    return scipy.optimize.root(lagrange, np.r_[rough, np.zeros(active.sum())], method="lm", tol=1e-14).x[: len(point)]


@pytest.mark.parametrize("kind", METRICS)
@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("name", SETS)
def test_matches_scipy(name, box, kind):
    rng = np.random.default_rng(0)
    (action_set, constraint), (low, high) = SETS[name], BOXES[box]
    metric, points = draw_metric(rng, kind), rng.normal(size=(2, 4)) * [[1], [3]]
    action_set.check(low, high)
    expected = [scipy_projection(with_box(constraint, low, high), point, as_matrix(metric)) for point in points]
    np.testing.assert_allclose(action_set.project(points, metric, low, high, None), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", SETS)
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(
    seed=st.integers(0, 2**16),
    kind=st.sampled_from(METRICS),
    box=st.sampled_from(list(BOXES)),
    scale=st.sampled_from([0.0, 0.3, 1.0, 30.0, 1e6, 1e30]),
)
def test_projection_is_feasible_optimal_and_idempotent(name, seed, kind, box, scale):
    rng = np.random.default_rng(seed)
    (action_set, constraint), (low, high) = SETS[name], BOXES[box]
    metric, points = draw_metric(rng, kind), scale * rng.normal(size=(3, 4))
    original = points.copy()
    actions = action_set.project(points, metric, low, high, None)
    np.testing.assert_array_equal(points, original)
    assert_feasible(name, actions, low, high)
    again = action_set.project(actions, metric, low, high, None)
    assert np.abs(again - actions).max() <= 1e-6 * max(1, np.abs(actions).max())
    if scale <= 30:  # KKT: the gradient is a non-negative combination of the active constraints' gradients
        constraint, matrix = with_box(constraint, low, high), as_matrix(metric)
        for a, point in zip(actions, points, strict=True):
            normals = jacobian(constraint, a) * (constraint(a) < 1e-6)[:, None]
            assert scipy.optimize.nnls(normals.T, matrix @ (a - point))[1] <= 1e-7 * matrix.max() * (1 + scale)


def test_project_box_matches_bounded_least_squares():
    rng = np.random.default_rng(0)
    metric, points = draw_metric(rng, "ill full", 12), rng.normal(size=(100, 12)) * rng.uniform(0.1, 3, (100, 1))
    root = np.linalg.cholesky(metric).T
    expected = [scipy.optimize.lsq_linear(root, root @ p, (-1, 1), "bvls", tol=1e-14, max_iter=200).x for p in points]
    np.testing.assert_allclose(project_box(points, metric, -np.ones(12), np.ones(12)), expected, atol=1e-9)


def test_a_huge_coordinate_does_not_erase_the_others():
    actions = Simplex().project([[1e30, 0.4, 0.3], [1e30, 1e30, -1e30]], np.ones(3), np.zeros(3), np.full(3, 0.5))
    np.testing.assert_allclose(actions, [[0.5, 0.3, 0.2], [0.5, 0.5, 0]], atol=1e-12)


@pytest.mark.parametrize("kind", METRICS)
@pytest.mark.parametrize("action_set", [Simplex(0.4), Budget(0.4), Ball(0.2), Bounds(-1, 0.1)])
def test_a_single_feasible_point_survives_float32_bounds(action_set, kind):
    rng = np.random.default_rng(0)
    low, high = np.full(4, 0.1, np.float32), np.ones(4, np.float32)
    action_set.check(low, high)
    np.testing.assert_allclose(
        action_set.project(rng.normal(size=(3, 4)), draw_metric(rng, kind), low, high), 0.1, atol=1e-6
    )


@pytest.mark.parametrize("scale", [3, 100, 1e8])
def test_user_half_space_crossing_a_box_matches_the_exact_solver(scale):
    # Flat faces at a small angle make the splitting drift for many steps.
    rng = np.random.default_rng(0)
    costs, points = rng.normal(size=6), scale * rng.normal(size=(60, 6))
    user = Projection(lambda a: a - max(costs @ a - 0.1, 0) * costs / (costs @ costs))
    arguments = points, np.ones(6), -rng.random(6), rng.random(6)
    np.testing.assert_allclose(user.project(*arguments), Budget(0.1, costs).project(*arguments), atol=1e-6)


def test_user_projection_is_spared_huge_inputs():
    def function(action):
        assert np.abs(action).max() < 1e12
        return onto_ball(action)

    actions = Projection(function).project(np.full((1, 4), 1e30), np.ones(4), *BOXES["unbounded"])
    np.testing.assert_allclose(actions[0], CENTER + 0.5)


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize("kind", ["identity", "full"])
def test_each_row_gets_its_own_observation(as_dict, kind):
    rng = np.random.default_rng(0)
    radii, points, metric = np.array([[9.0], [0.5], [9.0], [0.9]]), 2 * rng.normal(size=(4, 4)), draw_metric(rng, kind)
    action_set = Projection(lambda a, seen: a / max(1, np.linalg.norm(a) / (seen["radius"] if as_dict else seen)[0]))
    actions = action_set.project(points, metric, *BOXES["bounded"], {"radius": radii} if as_dict else radii)
    expected = [Ball(r).project(p[None], metric, *BOXES["bounded"])[0] for r, p in zip(radii, points, strict=True)]
    np.testing.assert_allclose(actions, expected, atol=1e-6)
    with pytest.raises(ValueError, match="depends on the observation"):
        action_set.project(points, metric, *BOXES["bounded"], None)


def test_which_functions_get_the_observation():
    assert Projection(lambda a, state: a).uses_observations
    assert Projection(lambda a, observation=None: a).uses_observations
    assert not any(Projection(f).uses_observations for f in (onto_ball, lambda a, radius=2: a, np.positive))
    assert not Ball().uses_observations


def test_feasible_rows_cost_one_call():
    calls = []
    action_set = Projection(lambda a: calls.append(1) or onto_ball(a))
    points = np.tile(CENTER, (5, 1))
    metric = draw_metric(np.random.default_rng(0), "full")
    np.testing.assert_array_equal(action_set.project(points, metric, *BOXES["unbounded"]), points)
    assert len(calls) == 5


def test_projection_may_work_in_place_and_in_float32():
    def function(action):
        action[:] = onto_ball(action).astype(np.float32)
        return action

    rng = np.random.default_rng(0)
    arguments = 2 * rng.normal(size=(4, 4)), draw_metric(rng, "full"), *BOXES["bounded"]
    np.testing.assert_allclose(Projection(function).project(*arguments), Ball(1, CENTER).project(*arguments), atol=1e-5)


@pytest.mark.parametrize(
    "action_set", [Bounds(np.zeros((2, 2)), "1"), Ball("1e-3", [0, 1]), Simplex(np.int8(2)), Budget(1)]
)
def test_fields_survive_json(action_set):
    rebuilt = type(action_set)(**json.loads(json.dumps(dataclasses.asdict(action_set))))
    assert rebuilt == action_set and hash(rebuilt) == hash(action_set)


def test_projection_survives_pickle():
    assert pickle.loads(pickle.dumps(Projection(onto_ball))) == Projection(onto_ball)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Ball(0), "`radius`.*got 0.*positive"),
        (lambda: Ball([1, 2]), "`radius`"),
        (lambda: Ball(center="left"), "`center`.*'left'"),
        (lambda: Simplex(None), "`total`.*None"),
        (lambda: Budget(np.inf), "`limit`.*finite"),
        (lambda: Budget(1, []), "`costs`"),
        (lambda: Bounds(1, 0), "is empty"),
        (lambda: Bounds([0, 0], [1, 1, 1]), "`low`.*2 entries"),
        (lambda: Projection(3), "`function`.*got 3"),
        (lambda: Projection(lambda a, b, c: a), "`function`"),
        (lambda: Budget(1, [1, 2, 3]), "`costs`.*3 entries but actions have 2"),
        (lambda: Bounds(2, 3), "No action"),
        (lambda: Bounds(-3, -2), "No action"),
        (lambda: Ball(1, 3), "No action.*`radius`"),
        (lambda: Simplex(3), "No action.*between 0 and 2"),
        (lambda: Budget(-1), "No action.*`limit` to at least 0"),
        (lambda: Projection(lambda a: a * np.nan), "Return finite"),
        (lambda: Projection(lambda a: a[:1]), r"shape \(1,\).*shape \(2,\)"),
        (lambda: Projection(lambda a: np.maximum(a, 2)), "Found no action"),
    ],
)
def test_errors_name_the_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build().check(np.zeros(2), np.ones(2))
