import numpy as np
import pytest
import scipy.optimize
import scipy.special
import torch as th
from hypothesis import given, settings
from hypothesis import strategies as st

from sb3_pda.prox.maps import Entropy, Euclidean, Tsallis, log_softmax, make_prox

PROXES = [Entropy(), *(Tsallis(q) for q in (0.01, 0.1, 0.5, 0.9, 0.999))]
QUICK = settings(max_examples=120, derandomize=True, deadline=None, database=None)
DTYPES = st.sampled_from([np.float32, np.float64])


def omega(prox, p):
    if isinstance(prox, Entropy):
        return -scipy.special.entr(p).sum()
    return (1 - (p**prox.index).sum()) / (prox.index * (1 - prox.index))


def probabilities(prox, scores):
    return np.exp(np.asarray(log_softmax(prox.logits(scores))))


@st.composite
def score_vectors(draw, largest=30):
    """With ties, and gaps of mixed sizes."""
    rng, n = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.sampled_from([1, 2, 4, 5, 30, 1000]))
    return rng.normal(size=n).round(1) * 10 ** rng.uniform(-2, draw(st.integers(-2, largest)), size=n)


@pytest.mark.parametrize("prox", PROXES[:1] + PROXES[2:5], ids=str)
def test_maps_match_a_generic_solver(prox):
    scores = np.array([1.5, 0.4, 0.0, -1.0])
    oracle = scipy.optimize.minimize(
        lambda p: omega(prox, p) - scores @ p,
        np.full(4, 0.25),
        method="SLSQP",
        bounds=[(1e-9, 1)] * 4,
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(probabilities(prox, scores), oracle.x, atol=1e-6)
    assert prox.entropy(np.log(oracle.x)) == pytest.approx(-omega(prox, oracle.x))
    np.testing.assert_allclose(probabilities(prox, prox.scores(np.log(oracle.x))), oracle.x, atol=1e-9)


@QUICK
@given(st.sampled_from(PROXES), score_vectors(), DTYPES)
def test_result_is_a_distribution_and_the_same_in_torch(prox, scores, dtype):
    scores = scores.astype(dtype)
    probs = probabilities(prox, scores)
    assert probs.dtype == dtype and probs.min() >= 0 and probs.sum() == pytest.approx(1, abs=1e-5)
    assert probs[scores.argmax()] == probs.max()
    np.testing.assert_allclose(probabilities(prox, th.as_tensor(scores)), probs, atol=1e-6)


@QUICK
@given(st.sampled_from(PROXES[1:]), score_vectors(), DTYPES)
def test_tsallis_meets_its_optimality_conditions(prox, scores, dtype):
    """Stationarity gives p = (v + (1−q)·(max z − z))^(1/(q−1)), and Brent's method finds the multiplier v."""
    scores, q = scores.astype(dtype), prox.index
    gaps = (1 - q) * (scores.max() - scores.astype(np.float64))
    v = scipy.optimize.brentq(lambda v: ((v + gaps) ** (1 / (q - 1))).sum() - 1, 0.99, len(gaps) + 1, xtol=1e-15)
    tolerance = 1e-5 if dtype is np.float32 else 1e-10
    np.testing.assert_allclose(probabilities(prox, scores), (v + gaps) ** (1 / (q - 1)), atol=tolerance)


@QUICK
@given(st.sampled_from(PROXES), score_vectors(largest=3), st.floats(-1e6, 1e6))
def test_shifts_and_forbidden_actions_change_nothing(prox, scores, shift):
    probs = probabilities(prox, np.append(scores + shift, -np.inf))
    np.testing.assert_allclose(probs, np.append(probabilities(prox, scores), 0), atol=1e-8)


def test_tsallis_is_differentiable():
    scores = th.tensor([[1.0, 0.2, -3.0]], dtype=th.float64, requires_grad=True)
    assert th.autograd.gradcheck(lambda z: log_softmax(Tsallis().logits(z)), scores)


def test_names_and_bad_arguments():
    assert make_prox(" Tsallis") == Tsallis(0.5)
    for name, make in {
        "prox": lambda: make_prox("l2"),
        "index": lambda: Tsallis(1),
        "hidden": lambda: Euclidean(hidden=-1),
    }.items():
        with pytest.raises(ValueError, match=f"`{name}`"):
            make()
