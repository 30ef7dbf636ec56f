import math

import pytest

from sb3_pda import LogHorizon, Phases


def test_phases_double_and_lambda_falls():
    phases = Phases(first=3, steps="paper")
    counted = [(phase, k, 3 * 2**phase) for phase in range(6) for k in range(3 * 2**phase)]
    for updates, (phase, k, length) in enumerate(counted):
        step = 1 / math.sqrt(k + 3) / math.log(k + 3, 2)
        assert phases(updates) == pytest.approx((phase, k, k == length - 1, (length / 3) ** (-1 / 6), step))


def test_the_horizon_grows_as_a_logarithm_up_to_its_cap():
    horizon = LogHorizon(start=10, slope=5 / math.log(10), most=24)
    assert [horizon(k) for k in (0, 8, 98, 10**6)] == [10, 15, 20, 24]


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [(Phases, "first", 0), (Phases, "mixing", 1.5), (Phases, "steps", "fast"), (LogHorizon, "slope", -1)],
)
def test_bad_values_are_named(kind, name, value):
    with pytest.raises(ValueError, match=f"`{name}`"):
        kind(**{name: value})
