import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sb3_pda as rules

M, K = 0.3, 50
# The rule, its β_k and its step β_k/λ_k, as the paper states them.
PUBLISHED = [
    (rules.Polynomial(), lambda k: k + 1, lambda k: (k + 1) ** -0.5),
    (rules.Geometric(0.9), lambda k: 0.9**-k, lambda k: 0.9**-k),
    (rules.Constant(K), lambda k: 1, lambda k: K**-0.5),
    (rules.Harmonic(M), lambda k: 1, lambda k: 1 / (M * (k + 1))),
    (rules.WeightedHarmonic(M), lambda k: k + 2, lambda k: 2 / (M * (k + 1))),
    (rules.StronglyConvex(M), lambda k: k + 1, lambda k: (k + 1) / M),
    (rules.NonconvexMirror(M), lambda k: 1, lambda k: 1 / (2 * M)),
    (rules.NonconvexMirror(M, K), lambda k: 1, lambda k: K**-0.5),
    (rules.NonconvexDual(M, K), lambda k: k + 1, lambda k: (k + 1) / (K * (K + 1) * M)),
    (rules.Custom(beta=lambda k: k + 3, penalty=lambda k: k * k + 1), lambda k: k + 3, lambda k: (k + 3) / (k * k + 1)),
    (rules.Custom(beta=2, eta=lambda k: 1 / (k + 2)), lambda k: 2, lambda k: 1 / (k + 2)),
]
ALL = [rule for rule, *_ in PUBLISHED] + [rules.Annealed(), rules.PolicyIteration(), rules.Custom(penalty=0)]


@pytest.mark.parametrize(("rule", "beta", "eta"), PUBLISHED)
def test_rules_have_the_published_weights(rule, beta, eta):
    for k in (0, 1, 2, 49):
        step, before = rule(k), max(k - 1, 0)
        keep = beta(before) / eta(before) / (beta(k) / eta(k))
        assert (math.exp(step.log_beta), step.add, step.keep) == pytest.approx((beta(k), eta(k), keep))


def test_default_rule_tends_to_the_papers_exponents():
    rule = rules.Annealed()
    assert (rule(4).keep, rule(900).add, rule.decay(900)) == pytest.approx((0.75, 0.4, 0.5))
    slopes = np.subtract(rule.log_weights(10**7), rule.log_weights(10**6)) / math.log(10)
    np.testing.assert_allclose(slopes, [1, 1.5], atol=1e-3)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(ALL), st.integers(0, 10**7))
def test_penalties_never_fall_and_steps_stay_finite(rule, k):
    step = rule(k)
    assert 0 <= step.keep <= 1 + 1e-12
    assert 0 < step.add < math.inf
    assert step.log_add == pytest.approx(step.log_beta - step.log_lambda)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: rules.Geometric(1.0), "gamma"),
        (lambda: rules.Harmonic(0), "modulus"),
        (lambda: rules.NonconvexDual(1, 0), "iterations"),
        (lambda: rules.Constant(2.5), "iterations"),
        (lambda: rules.Annealed(math.nan), "delay"),
        (lambda: rules.Custom(), "penalty"),
        (lambda: rules.Custom(penalty=1, eta=1), "eta"),
        (lambda: rules.Custom(eta=lambda k: 3 - k)(3), r"eta\(3\)"),
    ],
)
def test_bad_arguments_are_named(make, name):
    with pytest.raises(ValueError, match=f"`{name}`"):
        make()
