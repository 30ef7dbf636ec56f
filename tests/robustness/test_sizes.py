"""Memory at large sizes, counted in the bytes that NumPy allocates and that the model holds."""

import gc
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces

from benchmarks.reach import Reach, with_states
from sb3_pda import PDA, PMD, REINFORCE, RandomFourier
from tests.robustness.small_models import ITERATION, each_algorithm, go_on, reloaded, small


@each_algorithm
@pytest.mark.parametrize("policy", ["MlpPolicy", "LinearPolicy"])
def test_a_million_states_need_no_matrix_of_states_by_states(algorithm, policy):
    """Such a matrix would take terabytes."""
    settings = {"policy_kwargs": {"net_arch": [2]}} if policy == "MlpPolicy" else {}
    assert small(algorithm, with_states(10**6).env(4), policy, **settings).learn(ITERATION)._n_updates == 1


@pytest.mark.parametrize("algorithm", [PDA, REINFORCE])
def test_learning_again_and_again_keeps_nothing(algorithm):
    model = small(algorithm, Reach(dims=128).env(4))
    sizes = []
    tracemalloc.start()
    try:
        for calls in (6, 8):
            for _ in range(calls):
                go_on(model, ITERATION)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 8 * ITERATION * 128 * 4 / 2  # half of the observations seen in between


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(PDA, {"window": 10**12}), (PMD, {"n_steps": 10**12}), (REINFORCE, {"n_trajectories": 10**12})],
)
def test_data_that_cannot_fit_is_refused_with_its_size(algorithm, settings):
    with pytest.raises(ValueError, match=r"need about [\d,.]+ GiB"):
        small(algorithm, **settings)


def test_a_ridge_system_that_cannot_fit_is_refused_with_its_size():
    env = Reach(actions=spaces.Discrete(1000)).env(4)
    features = {"features_extractor_class": RandomFourier, "features_extractor_kwargs": {"features_dim": 2000}}
    with pytest.raises(ValueError, match=r"need about [\d,.]+ GiB.*fewer features"):
        small(PDA, env, "LinearPolicy", policy_kwargs=features)


def test_a_model_too_large_to_train_here_still_loads_to_act():
    model = reloaded(small(PDA), window=10**12)
    assert np.isfinite(model.predict(np.zeros(1))[0]).all()
    with pytest.raises(ValueError, match="GiB"):
        model.set_env(Reach().env(4))
