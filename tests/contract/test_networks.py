import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import sb3_pda
from tests.contract.support import VECTOR, Hooks, each_algorithm, noise, observations, same, small, tensors, weights

pytestmark = each_algorithm


@pytest.mark.parametrize(
    ("net_arch", "score", "critic"),
    [
        ([], [], []),
        ([5, 4], [5, 4], [5, 4]),
        ({"pi": [5], "vf": [6, 7]}, [5], [6, 7]),
        ({"vf": [6]}, [], [6]),
        ([{"pi": [5], "vf": []}], [5], []),
    ],
)
def test_net_arch(algorithm, net_arch, score, critic):
    policy = small(algorithm, noise(), policy_kwargs={"net_arch": net_arch}).learn(1).policy
    for network, widths in ((policy.score_net, [*score, 3]), (policy.value_net, [*critic, 1])):
        assert [layer.out_features for layer in network.modules() if isinstance(layer, nn.Linear)] == widths


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(th.optim.RMSprop, {"alpha": 0.7}), (th.optim.AdamW, {"weight_decay": 0.2}), (th.optim.Adam, {"eps": 0.1})],
)
def test_own_optimiser(algorithm, kind, settings):
    model = small(algorithm, noise(), policy_kwargs={"optimizer_class": kind, "optimizer_kwargs": settings}).learn(1)
    for optimizer in (model.policy.optimizer, model.policy.critic_optimizer):
        assert type(optimizer) is kind and settings.items() <= optimizer.defaults.items()
    assert model.policy.optimizer.state


class Regularized(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 8)
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))

    def forward(self, obs):
        return self.layers(obs)


def test_batch_norm_and_dropout_are_live_in_updates_only(algorithm):
    model = small(algorithm, noise(action_space=VECTOR), policy_kwargs={"features_extractor_class": Regularized})
    norm = model.policy.features_extractor.layers[1]
    before, unchanged = weights(norm), []
    model.learn(1, Hooks(None, lambda _: unchanged.append(same(before, weights(norm)))))
    assert unchanged == [True]
    after = weights(norm)
    assert not any(th.equal(before[name], after[name]) for name in ("running_mean", "bias"))

    model.policy.set_training_mode(True)
    first, second = (model.predict(observations(model), deterministic=True)[0] for _ in range(2))
    assert (first == second).all() and same(after, weights(norm))


class Waves(sb3_pda.Identity):
    def forward(self, observations):
        return th.sin(3 * observations)


def test_fixed_features_with_a_forward_of_their_own_act_as_they_train(algorithm):
    settings = {"features_extractor_class": Waves}
    model = small(algorithm, noise(action_space=VECTOR), "LinearPolicy", policy_kwargs=settings).learn(1)
    assert isinstance(model.policy.score_net.extractor, Waves)
    expected = model.policy.get_distribution(tensors(model)).mode().detach().clamp(-1, 1)
    np.testing.assert_allclose(model.predict(observations(model), deterministic=True)[0], expected, atol=1e-5)


def test_a_hook_on_fixed_features_acts_as_it_trains(algorithm):
    settings = {"features_extractor_class": sb3_pda.Monomials}
    model = small(algorithm, noise(action_space=VECTOR), "LinearPolicy", policy_kwargs=settings).learn(1)
    model.policy.score_net.extractor.register_forward_hook(lambda module, inputs, features: -features)
    model.learn(1)
    expected = model.policy.get_distribution(tensors(model)).mode().detach().clamp(-1, 1)
    np.testing.assert_allclose(model.predict(observations(model), deterministic=True)[0], expected, atol=1e-5)


def test_a_subclass_of_tabular_is_still_a_table(algorithm):
    settings = {"features_extractor_class": type("Mine", (sb3_pda.Tabular,), {})}
    model = small(algorithm, noise(spaces.Discrete(5)), "LinearPolicy", policy_kwargs=settings).learn(1)
    assert model.policy.score_net.is_table


class Normed(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 3)
        self.norm = th.nn.BatchNorm1d(3)

    def forward(self, observations):
        return self.norm(observations)


def test_a_linear_policy_keeps_batch_norm_frozen(algorithm):
    model = small(algorithm, noise(), "LinearPolicy", policy_kwargs={"features_extractor_class": Normed}).learn(1)
    assert model.policy.features_extractor.norm.num_batches_tracked == 0


def test_adam_takes_foreach(algorithm):
    model = small(algorithm, noise(), policy_kwargs={"optimizer_kwargs": {"foreach": True}}).learn(1)
    assert model.policy.critic_optimizer.defaults["foreach"] and model.policy.critic_optimizer.state
