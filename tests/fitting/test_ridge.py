import numpy as np
import pytest

from sb3_pda.fitting.ridge import solve_dense, solve_tabular

ROWS, RIDGE = 1500, 0.05  # more rows than one piece


def data(shared):
    rng = np.random.default_rng(0)
    return rng.normal(size=(ROWS, 2)), rng.normal(size=(ROWS, shared)), rng.normal(size=ROWS)


def oracle(features, multipliers, shared, targets):
    """Ridge regression as plain least squares, with one more row for each unknown."""
    design = np.array([[*np.kron(m, x), *s] for m, x, s in zip(multipliers, features, shared, strict=True)])
    size = design.shape[1]
    padded = np.vstack([design, np.sqrt(ROWS * RIDGE) * np.eye(size)])
    return design @ np.linalg.lstsq(padded, np.append(targets, np.zeros(size)), rcond=None)[0]


def predict(features, multipliers, shared, solution):
    weights, rest = solution
    return (multipliers * (features @ weights[:, :-1].T + weights[:, -1])).sum(axis=1) + shared @ rest


@pytest.mark.parametrize("shared", [0, 2])
def test_dense_solution_is_ridge_on_standardised_features_in_any_units(shared):
    x, problem = np.random.default_rng(1).normal(size=(ROWS, 3)), data(shared)
    expected = oracle(np.column_stack([(x - x.mean(0)) / x.std(0), np.ones(ROWS)]), *problem)
    features = np.column_stack([x * [1e-6, 1, 1e6] + [0, 1e3, 0], np.full(ROWS, 7.0)])
    solution = solve_dense(features, *problem, RIDGE)
    np.testing.assert_allclose(predict(features, *problem[:2], solution), expected, atol=1e-9)


@pytest.mark.parametrize("shared", [0, 2])
def test_tabular_solution_is_ridge_on_one_hot_features(shared):
    states, problem = np.random.default_rng(1).choice([0, 2, 3, 6], ROWS), data(shared)
    features, solution = np.eye(8)[states], solve_tabular(states, 8, *problem, RIDGE)
    np.testing.assert_allclose(predict(features, *problem[:2], solution), oracle(features, *problem), atol=1e-12)
    assert not solution[0][:, [1, 4, 5, 7]].any()
