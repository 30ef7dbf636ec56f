import gc
import io
import json
import warnings
import zipfile

import numpy as np
import pytest
import torch as th

from tests.contract.support import (
    CHOICE,
    IMAGE,
    STEPS,
    VECTOR,
    Noise,
    each_algorithm,
    noise,
    observations,
    same,
    small,
    weights,
)

pytestmark = each_algorithm


@pytest.mark.parametrize("action_space", [CHOICE, VECTOR])
def test_loaded_model_has_the_weights_optimisers_and_actions(algorithm, action_space, tmp_path):
    model = small(algorithm, noise(action_space=action_space)).learn(64)
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model", noise(action_space=action_space), device="cpu")
    assert same(weights(model.policy), weights(loaded.policy))
    for name in ("optimizer", "critic_optimizer"):
        th.testing.assert_close(*(getattr(own.policy, name).state_dict()["state"] for own in (model, loaded)))
    obs = observations(model)
    np.testing.assert_array_equal(*(own.predict(obs, deterministic=True)[0] for own in (model, loaded)))
    assert not same(weights(model.policy), weights(loaded.learn(1).policy))


def test_set_parameters_takes_any_values_and_refuses_missing_ones(algorithm):
    model = small(algorithm, noise()).learn(1)
    parameters = model.get_parameters()
    random = {name: th.rand_like(tensor) for name, tensor in parameters["policy"].items()}
    for bad in ({"policy": random}, parameters | {"stranger": {}}, parameters | {"policy": {}}):
        with pytest.raises(ValueError):
            model.set_parameters(bad)
    model.set_parameters({"policy": random}, exact_match=False)
    assert same(weights(model.policy), random)
    assert CHOICE.contains(model.predict(observations(model)[0])[0])


def test_set_env_and_the_step_counter(algorithm, tmp_path):
    model = small(algorithm, noise(n_envs=1)).learn(STEPS)
    model.set_env(Noise())
    assert model.learn(STEPS, reset_num_timesteps=False).num_timesteps == 2 * STEPS
    model.set_env(model.get_env(), force_reset=False)
    assert model._last_obs is not None
    assert model.learn(STEPS).num_timesteps == STEPS
    with pytest.raises((AssertionError, ValueError), match="number of environments"):
        model.set_env(noise(n_envs=2))
    model.save(tmp_path / "model")
    wider = type(model).load(tmp_path / "model", noise(n_envs=2))
    assert wider.n_envs == 2
    assert wider.learn(1, reset_num_timesteps=False).num_timesteps > STEPS


def test_exclude_and_include(algorithm, tmp_path):
    model = small(algorithm, noise(), gamma=0.5)
    for include, kept in ((None, False), (["gamma"], True)):
        model.save(tmp_path / "model", exclude=["gamma"], include=include)
        assert (type(model).load(tmp_path / "model").gamma == 0.5) == kept


@pytest.mark.parametrize(("policy", "space"), [("MlpPolicy", VECTOR), ("CnnPolicy", IMAGE)])
def test_policy_alone_with_random_entries(algorithm, policy, space, tmp_path):
    model = small(algorithm, noise(space, VECTOR), policy)
    model.policy.load_state_dict({name: th.rand_like(x) / 50 for name, x in weights(model.policy).items()})
    model.policy.save(tmp_path / "policy.pt")
    loaded = type(model.policy).load(tmp_path / "policy.pt")
    assert same(weights(model.policy), weights(loaded))
    obs = observations(model)
    np.testing.assert_array_equal(*(own.predict(obs, deterministic=True)[0] for own in (model, loaded)))


def test_schedule_that_returns_numpy_scalars(algorithm, tmp_path):
    model = small(algorithm, noise(), learning_rate=lambda progress: np.sin(1.0) * 1e-3).learn(1)
    assert type(model.policy.optimizer.param_groups[0]["lr"]) is float
    model.save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").lr_schedule(1.0) == pytest.approx(8.4147e-4, rel=1e-4)


def test_net_arch_none(algorithm, tmp_path):
    model = small(algorithm, noise(), policy_kwargs={"net_arch": None})
    model.save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").policy.net_arch == {"pi": [64, 64], "vf": [64, 64]}


def test_object_that_cannot_be_unpickled_needs_a_replacement(algorithm, tmp_path):
    model, saved = small(algorithm, noise()), io.BytesIO()
    model.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "broken.zip", "w") as target:
        data = json.loads(source.read("data"))
        data["learning_rate"] = {":type:": "function", ":serialized:": "Y21hdGgKZ29uZQou"}  # the pickle of math.gone
        for name in source.namelist():
            target.writestr(name, json.dumps(data) if name == "data" else source.read(name))
    with pytest.raises(ValueError, match="custom_objects"):
        type(model).load(tmp_path / "broken.zip")
    assert type(model).load(tmp_path / "broken.zip", custom_objects={"learning_rate": 0.25}).lr_schedule(1) == 0.25


def test_files_are_closed_by_whoever_opened_them(algorithm, tmp_path):
    model = small(algorithm, noise())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for path in (tmp_path / "a", str(tmp_path / "b.zip")):
            model.save(path)
            type(model).load(path)
        with open(tmp_path / "c", "w+b") as file:
            model.save(file)
            file.seek(0)
            type(model).load(file)
            assert not file.closed
        gc.collect(1)
    assert not [warning for warning in caught if warning.category is ResourceWarning]
