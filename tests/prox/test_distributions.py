import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch as th

from sb3_pda.prox.distributions import Categorical, Curvature, Gaussian
from sb3_pda.prox.maps import Entropy, Tsallis


def gaussian(seed, full, library=np.asarray):
    """A Gaussian with one row, and its covariance."""
    rng = np.random.default_rng(seed)
    mean, log_std = rng.normal(size=(1, 3)), rng.normal(size=3) / 3
    mixing = np.eye(3) + full * np.tril(rng.normal(size=(3, 3)), -1)
    covariance = np.linalg.inv(mixing @ np.diag(np.exp(-2 * log_std)) @ mixing.T)
    return Gaussian(library(mean), Curvature(library(log_std), library(mixing) if full else None)), covariance


@pytest.mark.parametrize("library", [np.asarray, th.as_tensor])
@pytest.mark.parametrize(("full", "other_full"), [(False, False), (True, False), (True, True)])
def test_gaussian_matches_torchs(library, full, other_full):
    pairs = gaussian(0, full, library), gaussian(1, other_full, library)
    (first, covariance), (second, _) = pairs
    oracle, other = (th.distributions.MultivariateNormal(th.as_tensor(g.mean), th.as_tensor(c)) for g, c in pairs)
    np.testing.assert_allclose(first.log_prob(second.mean), oracle.log_prob(other.mean))
    np.testing.assert_allclose(first.entropy(), oracle.entropy())
    np.testing.assert_allclose(first.kl(second), th.distributions.kl_divergence(oracle, other))
    root = first.sample(library(np.eye(3))) - first.mean
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-12)


@pytest.mark.parametrize("prox", [Entropy(), Tsallis()], ids=str)
def test_categorical_draws_follow_its_probabilities(prox):
    scores, draws = np.array([[[1.0, -np.inf, 0.0, -1.0]]]), 20_000
    one = Categorical(scores, prox)
    probs = np.exp(one.log_probs[0, 0])
    actions = Categorical(scores.repeat(draws, 0), prox).sample(np.random.default_rng(0).gumbel(size=(draws, 4)))
    np.testing.assert_allclose(np.bincount(actions[:, 0]) / draws, probs, atol=0.01)
    assert not (actions == 1).any()
    np.testing.assert_allclose(one.entropy(), scipy.stats.entropy(probs))
    other = Categorical(2 * scores, Entropy())
    np.testing.assert_allclose(one.kl(other), scipy.stats.entropy(probs, scipy.special.softmax(2 * scores[0, 0])))
