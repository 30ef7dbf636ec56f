import numpy as np


def assert_alike(actual, expected, atol):
    """Close, and of the same shape and dtype."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, atol=atol)
