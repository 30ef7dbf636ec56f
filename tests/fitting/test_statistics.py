"""Folding new statistics into a layer leaves the function as it was."""

import numpy as np
import torch as th
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from sb3_pda.fitting.statistics import ReadBy, Standardizer, ValueScale
from sb3_pda.prox.arrays import as_is, as_numpy

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
seeds = st.integers(0, 2**16)
units = st.integers(-30, 30).map(lambda power: 10.0**power)
offsets = st.floats(-1e6, 1e6)  # in standard deviations
growths, drifts = st.floats(0.3, 3), st.floats(-3, 3)


def layer(inputs, outputs):
    th.manual_seed(0)
    return nn.Linear(inputs, outputs).double().requires_grad_(False)


def standardized(batches):
    scaler, reader = Standardizer(batches[0].shape[1], ReadBy.LAYERS), layer(batches[0].shape[1], 4)

    def take(batch):
        scaler.update(batch, [(reader.weight, reader.bias)])

    def function(observations):
        return reader(scaler.bind(as_is, "float64")(th.as_tensor(observations))).numpy()

    for batch in batches:
        take(batch)
    return scaler, take, function


@seeded
@given(seeds, units, offsets, growths, drifts)
def test_an_observation_fold_keeps_the_function(seed, unit, offset, growth, drift):
    first, second = np.random.default_rng(seed).uniform(-1, 1, (2, 64, 3))
    first, second = unit * (offset + first), unit * (offset + drift + growth * second)
    _, take, function = standardized([first])
    before = function(first)
    take(second)
    np.testing.assert_allclose(function(first), before, atol=1e-7)


@seeded
@given(seeds, units, offsets, st.lists(st.integers(2, 40), min_size=1, max_size=5))
def test_the_statistics_are_those_of_all_the_data_in_any_units(seed, unit, offset, sizes):
    rng = np.random.default_rng(seed)
    batches = [rng.normal(size=(size, 3)) + index for index, size in enumerate(sizes)]
    scaler, _, _ = standardized([unit * (offset + batch) for batch in batches])
    data = np.vstack(batches)
    in_numpy = scaler.bind(as_numpy, "float64")(unit * (offset + data))
    np.testing.assert_allclose(in_numpy, (data - data.mean(0)) / data.std(0), atol=1e-5)
    np.testing.assert_array_equal(scaler.bind(as_is, "float64")(th.as_tensor(unit * (offset + data))), in_numpy)


@seeded
@given(seeds, units, st.sampled_from([0.0, 1e-3, 1e-6]))
def test_a_feature_that_starts_to_move_does_not_disturb_the_function(seed, unit, jitter):
    first, second = np.random.default_rng(seed).normal(size=(2, 64, 2))
    first[:, 1] = unit * (3 + jitter * first[:, 1])
    second[:, 1] *= unit
    _, take, function = standardized([first])
    at_rest = function(np.column_stack([second[:, 0], np.full(64, first[:, 1].mean())]))
    take(second)
    np.testing.assert_allclose(function(second), at_rest, atol=1e-7)


@seeded
@given(seeds, units, offsets, st.floats(1e-3, 1e3), drifts)
def test_a_value_fold_keeps_the_values(seed, unit, offset, growth, drift):
    first, second, hidden = np.random.default_rng(seed).normal(size=(3, 64))
    scale, last = ValueScale(adaptive=True), layer(1, 1)
    scale.update(unit * (offset + first), last)
    np.testing.assert_allclose([scale.mean / unit - offset, scale.std / unit], [first.mean(), first.std()], atol=1e-7)

    last.weight.fill_(0.7)  # as if it had been trained
    before = scale.apply_to(last(th.as_tensor(hidden)[:, None]))
    scale.update(unit * (offset + drift + growth * second), last)
    np.testing.assert_allclose(scale.apply_to(last(th.as_tensor(hidden)[:, None])) / unit, before / unit, 0, 1e-7)


@seeded
@given(units)
def test_targets_without_variance_leave_the_critic_alone(unit):
    scale, last = ValueScale(adaptive=True), layer(1, 1)
    scale.update(np.full(63, 0.1 * unit), last)
    assert (scale.count, scale.std, last.weight) == (0, 0, layer(1, 1).weight)
