import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sb3_pda.evaluation.advantages import standardize, traced_advantages

unit = st.floats(0, 1)


def direct_sum(errors, cuts, ratios, gamma, gae_lambda):
    advantages = np.zeros_like(errors)
    for start, env in np.ndindex(errors.shape):
        for step in range(start, len(errors)):
            trace = np.prod(ratios[start + 1 : step + 1, env])
            advantages[start, env] += (gamma * gae_lambda) ** (step - start) * trace * errors[step, env]
            if cuts[step, env]:
                break
    return advantages


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 35), st.integers(1, 3), unit, unit, unit, st.sampled_from([1e-30, 1, 1e30]), st.integers(0, 99))
def test_the_recursion_equals_the_direct_sum(steps, envs, gamma, gae_lambda, cut_rate, scale, seed):
    rng = np.random.default_rng(seed)
    problem = (scale * rng.normal(size=(steps, envs)), rng.random((steps, envs)) < cut_rate**2)
    problem += (np.minimum(1, 2 * rng.random((steps, envs))), gamma, gae_lambda)
    np.testing.assert_allclose(traced_advantages(*problem), direct_sum(*problem), rtol=1e-9, atol=1e-12 * scale)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(-1e6, 1e6), st.sampled_from([1e-30, 1e-8, 1.0, 1e30]))
def test_standardizing_ignores_shift_and_scale(shift, scale):
    advantages = np.random.default_rng(0).normal(size=(20, 2))
    standard, std = standardize(scale * (advantages + shift))
    np.testing.assert_allclose(standard, (advantages - advantages.mean()) / advantages.std(), atol=1e-8)
    np.testing.assert_allclose(std, scale * advantages.std(), rtol=1e-8)


def test_equal_advantages_give_no_step():
    assert not standardize(np.full((7, 3), 0.1))[0].any()
