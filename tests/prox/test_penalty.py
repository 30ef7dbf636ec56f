import numpy as np
import pytest

from sb3_pda import ActionPenalty

ACTIONS = np.random.default_rng(0).normal(size=(5, 3))


@pytest.mark.parametrize("gradient", [None, np.sinh])
def test_gradients_are_those_of_the_function(gradient):
    values, slopes = ActionPenalty(lambda a: np.cosh(a).sum(axis=1), 3, gradient).values_and_gradients(ACTIONS)
    np.testing.assert_allclose(values, 3 * np.cosh(ACTIONS).sum(axis=1))
    np.testing.assert_allclose(slopes, 3 * np.sinh(ACTIONS), atol=1e-7)


@pytest.mark.parametrize(("function", "message"), [(np.sum, "shape"), (lambda a: a[:, 0] * np.inf, "infinity")])
def test_bad_results_are_refused(function, message):
    with pytest.raises(ValueError, match=message):
        ActionPenalty(function).values(ACTIONS)
