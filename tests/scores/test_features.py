import numpy as np
import pytest
import scipy.spatial
import torch as th

from sb3_pda.prox.arrays import as_numpy
from sb3_pda.scores.features import Monomials, Ramps, RandomFourier
from tests.bandits import box

POINTS = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)


def test_monomials_are_all_products():
    features = Monomials(box(2), degree=3)(th.tensor([[2.0, 3.0]]))
    assert sorted(features[0].tolist()) == [2, 3, 4, 6, 8, 9, 12, 18, 27]


def test_random_fourier_features_approximate_the_gaussian_kernel():
    th.manual_seed(0)
    features = RandomFourier(box(2), 20_000, kappa=0.7)(th.as_tensor(POINTS))
    kernel = np.exp(-0.7 * scipy.spatial.distance.cdist(POINTS, POINTS, "sqeuclidean"))
    np.testing.assert_allclose(features @ features.T, kernel, atol=0.03)


def test_ramps_span_the_piecewise_linear_functions():
    heights = np.array([0.0, 3, -1, 2, 5])
    features = Ramps(box(2), bins=4)(th.as_tensor(3 * POINTS)).numpy().reshape(6, 2, 4)
    np.testing.assert_allclose(
        (features + 0.5) @ np.diff(heights), np.interp(3 * POINTS, range(-2, 3), heights), atol=1e-5
    )


@pytest.mark.parametrize("kind", [Monomials, RandomFourier, Ramps])
def test_numpy_and_torch_agree(kind):
    features = kind(box(2))
    np.testing.assert_allclose(features.bind(as_numpy)(POINTS), features(th.as_tensor(POINTS)), atol=1e-5)
