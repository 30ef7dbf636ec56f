import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_pda import PDA, MlpPolicy
from sb3_pda.rollout.actor import Actor
from sb3_pda.rollout.noise import CorrelatedNoise, NumpyNoise
from sb3_pda.scores.head import Context

BOX = spaces.Box(np.float32([[-1, 5], [0, -90]]), np.float32([[3, 6], [0.1, -10]]))


@pytest.mark.parametrize("observation_space", [BOX, spaces.Discrete(6, start=-2), spaces.MultiDiscrete([2, 3])])
@pytest.mark.parametrize(
    ("action_space", "settings"),
    [
        (spaces.Discrete(5), {}),
        (spaces.Discrete(5), {"prox": "tsallis", "activation_fn": th.nn.ReLU}),
        (BOX, {}),
        (spaces.Tuple([spaces.MultiBinary(2), BOX]), {"curvature": "full"}),
    ],
)
def test_numpy_and_torch_give_the_same_actions_from_the_same_noise(observation_space, action_space, settings):
    th.manual_seed(0)
    observation_space.seed(0)
    policy = MlpPolicy(observation_space, action_space, **settings)
    obs = np.array([observation_space.sample() for _ in range(100)])
    policy.observe(obs)
    for parameter in policy.parameters():
        parameter.data.normal_(std=0.2)
    noise = policy.head.noise(NumpyNoise(np.random.default_rng(0)), (100,))
    expected = policy.get_distribution(th.tensor(obs)).flat.sample(th.tensor(noise)).detach().numpy()

    policy.score_net.evaluate = policy.score_net.forward = None  # so that the actor cannot be using torch
    actions, _ = Actor(policy, 100).choose(obs, Context(), noise)
    assert len(np.unique(actions)) > 2
    np.testing.assert_allclose(actions, expected, atol=1e-4)


def test_a_hook_or_an_unknown_module_is_not_bypassed():
    model = PDA("MlpPolicy", gym.make("CartPole-v1"), seed=0)
    obs, layers = np.zeros(4, np.float32), model.policy.score_net.layers
    assert model.predict(obs, deterministic=True)[0] == 0
    hook = layers[-1].register_forward_hook(lambda module, inputs, outputs: outputs + th.tensor([0.0, 1.0]))
    assert model.predict(obs, deterministic=True)[0] == 1
    hook.remove()
    layers[1] = th.nn.Sigmoid()
    layers[-1].weight.data = th.stack([layers[2].weight.sum(1).sign() * sign for sign in (-1, 1)])
    assert model.predict(obs, deterministic=True)[0] == 1


def test_correlated_noise_is_standard_and_continues_across_draws():
    source = CorrelatedNoise(np.random.default_rng(0), 0.9)
    noise = np.concatenate([source.normal((2, 2000)) for _ in range(20)])
    np.testing.assert_allclose(noise.std(axis=1), 1, atol=0.08)
    np.testing.assert_allclose((noise[1:] * noise[:-1]).mean(axis=1), 0.9, atol=0.12)


def test_gumbel_noise_draws_from_the_softmax():
    probs = np.array([0.7, 0.2, 0.1])
    draws = (np.log(probs) + NumpyNoise(np.random.default_rng(0)).gumbel((50_000, 3))).argmax(1)
    np.testing.assert_allclose(np.bincount(draws) / len(draws), probs, atol=0.01)


def test_a_wide_batch_that_is_encoded_in_pieces_gives_the_actions_of_one_pass():
    policy = MlpPolicy(spaces.Box(-1, 1, (2000,)), spaces.Box(-1, 1, (3,)))
    obs = np.random.default_rng(0).normal(size=(300, 2000)).astype(np.float32)
    assert len(obs) > 2 * policy.encoder.rows_at_once
    np.testing.assert_allclose(policy.predict(obs, deterministic=True)[0], policy.scores(obs).detach(), atol=1e-6)
