import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sb3_pda import Annealed, Custom, Geometric, Polynomial, StronglyConvex
from sb3_pda.scores.running_sum import RunningSum

RULES = [Annealed(), Polynomial(), Polynomial(averaged=True), Geometric(0.5), StronglyConvex(0.01), Custom(eta=1e30)]
MODULI = st.sampled_from([0.0, 0.05, 30.0])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(RULES), MODULI, MODULI, st.integers(0, 1000), st.sampled_from([1e-8, 1.0, 1e30]))
def test_recursion_equals_the_direct_sum(rule, bonus, kl, seed, size):
    """The maximiser of Σβ·Q − B·h − λ·D(π₀, ·) has the score (Σβ·Q + λ·z₀ + B·μ_kl·z_reference)/(λ + B·μ)."""
    rng, state = np.random.default_rng(seed), RunningSum()
    start, reference = rng.uniform(1, 2, size=2)
    model, total, weight = start, 0.0, 0.0
    for k in range(15):
        q, unit = size * rng.uniform(1, 2), size * rng.uniform(0.5, 2)
        blend = state.advance(rule(k), unit, bonus + kl, kl)
        model = np.dot(blend, [model, start, reference, q / unit])

        beta, penalty = np.exp(rule.log_weights(k))
        total, weight = total + beta / unit * q, weight + beta / unit
        divisor = penalty + weight * (bonus + kl)
        expected = (total + penalty * start + weight * kl * reference) / divisor
        assert model * float(state.log_scale.exp()) == pytest.approx(expected, rel=1e-9, abs=1e-15)
        assert state.penalty_weight(np.log(weight / divisor)) == pytest.approx(1)
