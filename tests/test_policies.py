import copy
from collections import deque

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_pda import PDA, CnnPolicy, MlpPolicy, MultiInputPolicy
from tests.contract.support import (
    CHOICE,
    IMAGE,
    VECTOR,
    Hooks,
    each_algorithm,
    noise,
    observations,
    same,
    small,
    tensors,
    weights,
)


class Dense(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, width)
        self.layer = nn.Linear(spaces.flatdim(observation_space), width)

    def forward(self, obs):
        return self.layer(obs.flatten(1)).relu()


def assert_predict_is_forward(model):
    expected = model.policy(tensors(model), deterministic=True)[0].detach().clamp(-1, 1)
    np.testing.assert_allclose(model.predict(observations(model), deterministic=True)[0], expected, atol=1e-5)


@each_algorithm
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("space", [VECTOR, spaces.Discrete(4, start=1)], ids=str)
def test_own_extractor_is_trained_and_saved(algorithm, shared, space, tmp_path):
    settings = {"features_extractor_class": Dense, "features_extractor_kwargs": {"width": 5}}
    model = small(algorithm, noise(space, VECTOR), policy_kwargs=settings | {"share_features_extractor": shared})
    extractors = model.policy.pi_features_extractor, model.policy.vf_features_extractor
    assert (extractors[0] is extractors[1]) == shared
    before = list(map(weights, extractors))
    model.learn(64).save(tmp_path / "model")
    assert not any(map(same, before, map(weights, extractors)))
    loaded = type(model).load(tmp_path / "model")
    th.testing.assert_close(loaded.policy(tensors(model), True), model.policy(tensors(model), True))
    features = model.policy.extract_features(tensors(model))
    assert (features if shared else th.cat(features)).shape == (6 if shared else 12, 5)


@each_algorithm
def test_frozen_extractor_reads_raw_observations_and_stays_frozen(algorithm):
    class Frozen(Dense):
        def __init__(self, observation_space):
            super().__init__(observation_space)
            self.requires_grad_(False)

    model = small(algorithm, noise(), policy_kwargs={"features_extractor_class": Frozen})
    extractor = copy.deepcopy(model.policy.features_extractor)
    th.testing.assert_close(model.learn(64).policy.extract_features(tensors(model))[0], extractor(tensors(model)))


@pytest.mark.parametrize(
    ("policy", "space"), [("CnnPolicy", IMAGE), ("MultiInputPolicy", spaces.Dict(a=IMAGE, b=VECTOR))]
)
def test_image_policies_have_the_layers_and_features_of_ppo(policy, space):
    ours, ppo = small("PDA", noise(space), policy), PPO(policy, noise(space), n_steps=32)
    ours.policy.features_extractor.load_state_dict(ppo.policy.features_extractor.state_dict())
    th.testing.assert_close(
        ours.policy.extract_features(tensors(ours), ours.policy.features_extractor),
        ppo.policy.extract_features(tensors(ours)),
    )
    layers = [*ppo.policy.mlp_extractor.policy_net.parameters(), *ppo.policy.action_net.parameters()]
    assert [x.shape for x in ours.policy.score_net.layers.parameters()] == [x.shape for x in layers]


def test_vector_beside_an_image_is_not_drowned_out():
    space = spaces.Dict(image=spaces.Box(0, 255, (1, 36, 36), np.uint8), vector=VECTOR)
    weight = MultiInputPolicy(space, CHOICE).score_net.layers[0].weight.detach()
    assert float(weight[:, 256:].norm() / weight[:, :256].norm()) == pytest.approx(1, abs=0.25)


def test_images_stay_uint8_in_the_window():
    window = small("PDA", noise(IMAGE), "CnnPolicy").learn(64)._window
    assert isinstance(window, deque) and [rollout.observations.dtype for rollout in window] == [np.uint8] * 2


@each_algorithm
@pytest.mark.parametrize("method", ["forward", "_predict", "get_distribution"])
def test_subclass_chooses_the_actions(algorithm, method):
    overrides = {
        "forward": lambda self, obs, deterministic=False: (th.full((len(obs),), 2), *MlpPolicy.forward(self, obs)[1:]),
        "_predict": lambda self, obs, deterministic=False: th.full((len(obs),), 2),
        "get_distribution": lambda self, obs: MlpPolicy.get_distribution(self, obs, [0, 0, 1]),
    }
    model = small(algorithm, noise(), type("Stubborn", (MlpPolicy,), {method: overrides[method]})).learn(1)
    assert (model.rollout_buffer.actions == 2).all() and (model.predict(observations(model))[0] == 2).all()


@each_algorithm
def test_compiled_policy_trains_and_its_file_loads(algorithm, tmp_path):
    model, plain = (small(algorithm, noise(action_space=VECTOR)) for _ in range(2))
    model.policy = th.compile(model.policy, backend="eager")
    model.learn(64).save(tmp_path / "model")
    assert same(weights(type(model).load(tmp_path / "model").policy), weights(plain.learn(64).policy))
    assert_predict_is_forward(model)


@each_algorithm
def test_compiled_extractor_trains(algorithm):
    settings = {"policy_kwargs": {"features_extractor_class": Dense}}
    model, plain = (small(algorithm, noise(action_space=VECTOR), **settings) for _ in range(2))
    model.policy.features_extractor.compile(backend="eager")
    th.testing.assert_close(weights(model.learn(1).policy), weights(plain.learn(1).policy), atol=1e-4, rtol=0)


def new_layer(policy):
    policy.score_net.layers[-1] = nn.Linear(64, 3)


def new_activation(policy):
    policy.score_net.layers[1] = nn.ELU()


CHANGES = {
    "vector": lambda policy: policy.load_from_vector(policy.parameters_to_vector() * 2),
    "assign": lambda policy: policy.load_state_dict({k: 2 * x for k, x in weights(policy).items()}, assign=True),
    "data": lambda policy: policy.score_net.layers[0].weight.data.mul_(3),
    "hook": lambda policy: policy.score_net.layers[2].register_forward_hook(lambda *arguments: -arguments[2]),
    "statistics": lambda policy: policy.encoder.standardizers[0].mean.add_(1),
    "layer": new_layer,
    "activation": new_activation,
}


@pytest.mark.parametrize("change", CHANGES)
def test_predict_follows_changes_to_the_policy(change):
    model = small("PDA", noise(action_space=VECTOR)).learn(64)
    before = model.predict(observations(model), deterministic=True)[0]
    CHANGES[change](model.policy)
    assert_predict_is_forward(model)
    assert not np.allclose(model.predict(observations(model), deterministic=True)[0], before)


@pytest.mark.parametrize("space", [CHOICE, VECTOR], ids=str)
def test_sampling_follows_changes_to_the_prox(space):
    model = small("PDA", noise(action_space=space)).learn(32)
    obs = observations(model, 50)
    model.predict(obs)
    model.policy.running_sum.log_scale.data.add_(30)  # nearly greedy
    np.testing.assert_allclose(model.predict(obs)[0], model.predict(obs, deterministic=True)[0], atol=0.01)


def test_copy_of_a_policy_acts_on_its_own_weights():
    model = small("PDA", noise(action_space=VECTOR)).learn(32)
    obs = observations(model)
    before = model.predict(obs, deterministic=True)[0]
    twin = copy.deepcopy(model.policy)
    model.learn(32)
    np.testing.assert_array_equal(twin.predict(obs, deterministic=True)[0], before)


@pytest.mark.parametrize(
    ("space", "prox"), [(CHOICE, "entropy"), (CHOICE, "tsallis"), (spaces.Box(-9, 9, (1,)), "entropy")]
)
def test_predict_samples_from_get_distribution(space, prox):
    model = small("PDA", noise(action_space=space), prox=prox, policy_kwargs={"log_std_init": -2})
    model.policy.score_net.layers[-1].bias.data += th.tensor([1.0, 0.0, -1.0]) if space is CHOICE else 0.2
    obs = observations(model, 1)
    draws = np.array([model.predict(obs[0])[0] for _ in range(2000)])
    expected = model.policy.get_distribution(th.as_tensor(obs)).distribution
    if space is CHOICE:
        np.testing.assert_allclose(np.bincount(draws) / 2000, expected.probs[0].detach(), atol=0.03)
    else:
        np.testing.assert_allclose(
            [draws.mean(), draws.std()], [expected.mean.item(), expected.stddev.item()], atol=0.1
        )


def test_predict_in_a_callback_leaves_gradients_and_the_run_alone():
    def ask(callback):
        callback.model.predict(callback.locals["new_obs"])
        assert all(parameter.grad is None for parameter in callback.model.policy.parameters())

    runs = [small("PDA", noise(action_space=VECTOR), prox="euclidean").learn(64, hooks) for hooks in (Hooks(ask), None)]
    assert same(*(weights(run.policy) for run in runs))


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (VECTOR, np.zeros(4), r"shape \(4,\)"),
        (VECTOR, np.zeros((2, 2, 3)), r"shape \(2, 2, 3\)"),
        (VECTOR, [0, np.nan, 0], "NaN"),
        (CHOICE, -1, "outside"),
        (CHOICE, {"a": 1}, "of dict"),
        (spaces.Dict(a=VECTOR), np.zeros(3), "not a dict"),
        (spaces.Dict(a=VECTOR), {"b": np.zeros(3)}, r"keys \['a'\]"),
        (spaces.Dict(a=VECTOR, b=CHOICE), {"a": np.zeros((2, 3)), "b": 1}, "equally many"),
    ],
)
def test_predict_refuses_a_bad_observation(space, observation, message):
    policy = (MultiInputPolicy if isinstance(space, spaces.Dict) else MlpPolicy)(space, CHOICE)
    with pytest.raises(ValueError, match=message):
        policy.predict(observation)


@pytest.mark.parametrize(
    "settings",
    [
        {"net_arch": 64},
        {"net_arch": [0]},
        {"net_arch": {"qf": [4]}},
        {"activation_fn": nn.ReLU()},
        {"optimizer_class": "adam"},
        {"squash_output": True},
        {"features_extractor_class": nn.Linear},
    ],
    ids=str,
)
def test_bad_policy_kwargs_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PDA("MlpPolicy", noise(), policy_kwargs=settings)


def test_sb3s_hook_for_custom_layers_is_not_silently_ignored():
    with pytest.raises(ValueError, match="features_extractor_class"):
        type("Own", (MlpPolicy,), {"_build_mlp_extractor": lambda self: None})(VECTOR, CHOICE)


def test_auto_device_takes_a_gpu_only_for_large_networks(monkeypatch):
    plain, wide = MlpPolicy(VECTOR, CHOICE), MlpPolicy(VECTOR, CHOICE, net_arch=[800, 800])
    convolutional = CnnPolicy(spaces.Box(0, 255, (1, 36, 36), np.uint8), CHOICE)
    monkeypatch.setattr(th.cuda, "is_available", lambda: True)
    assert [policy.fastest_device("auto").type for policy in (plain, wide, convolutional)] == ["cpu", "cuda", "cuda"]
    assert plain.fastest_device("cuda").type == "cuda" and wide.fastest_device("cpu").type == "cpu"


@each_algorithm
def test_image_extractor_is_shared_unless_the_critic_would_move_the_policy(algorithm):
    policy = small(algorithm, noise(IMAGE), "CnnPolicy").policy
    assert (policy.pi_features_extractor is policy.vf_features_extractor) == (algorithm != "REINFORCE")
