import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import sb3_pda
from tests.contract.support import (
    CHOICE,
    VECTOR,
    Noise,
    each_algorithm,
    noise,
    observations,
    same,
    small,
    tensors,
    weights,
)

each_prox = pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("PDA", {}), ("PDA", {"prox": "tsallis"}), ("PMD", {}), ("PMD", {"prox": "tsallis"}), ("REINFORCE", {})],
    ids=str,
)


class Strict(Noise):
    """Draws a new mask with each observation, and fails on a forbidden action."""

    def __init__(self, action_space=CHOICE):
        super().__init__(VECTOR, action_space)
        is_binary = isinstance(action_space, spaces.MultiBinary)
        self.sizes = (
            [2] * action_space.n
            if is_binary
            else np.ravel(getattr(action_space, "nvec", None) if action_space.shape else action_space.n)
        )

    def observe(self, space):
        self.allowed = [self.np_random.permutation(size) <= self.np_random.integers(size) for size in self.sizes]
        return super().observe(space)

    def action_masks(self):
        return np.concatenate(self.allowed).astype(np.float32)

    def step(self, action):
        assert all(allowed[choice] for allowed, choice in zip(self.allowed, np.ravel(action), strict=True))
        return super().step(action)


@each_prox
@pytest.mark.parametrize(
    "space", [spaces.Discrete(5000), spaces.MultiDiscrete([3, 3, 5]), spaces.MultiBinary(3)], ids=str
)
def test_forbidden_actions_are_never_taken(algorithm, settings, space):
    model = small(algorithm, make_vec_env(lambda: Strict(space), 2, seed=0), **settings)
    before = weights(model.policy.score_net)
    assert not same(before, weights(model.learn(64).policy.score_net))
    for deterministic in (False, True):
        evaluate_policy(model, model.get_env(), 2, deterministic=deterministic)


@each_prox
def test_masking_is_the_prox_of_the_allowed_actions_alone(algorithm, settings):
    model = small(algorithm, noise(action_space=spaces.Discrete(4)), **settings)
    model.policy.score_net.layers[-1].bias.data += th.tensor([1e9, 1.0, -0.5, 0.0])
    policy, obs, mask = model.policy, tensors(model), np.array([False, True, True, False])
    probs = policy.get_distribution(obs, mask).distribution.probs.detach()
    assert (probs[:, ~mask] == 0).all()

    # At the maximiser, the slopes of ω differ between two actions exactly as their scores do.
    slopes, scores = (-2 / probs.sqrt() if settings else probs.log()), policy.scores(obs).detach()
    th.testing.assert_close(slopes[:, 1] - slopes[:, 2], scores[:, 1] - scores[:, 2], atol=1e-4, rtol=0)
    _, log_probs, entropy = policy.evaluate_actions(obs, th.ones(6), action_masks=mask)
    th.testing.assert_close((log_probs, entropy), (probs[:, 1].log(), th.special.entr(probs).sum(1)))
    (log_probs + entropy).sum().backward()
    assert policy.score_net.layers[0].weight.grad.isfinite().all()
    assert (policy(obs, deterministic=True, action_masks=mask)[0] == 1).all()
    assert model.predict(observations(model)[0], deterministic=True, action_masks=mask)[0] == 1


@each_algorithm
def test_empty_or_misshapen_mask_is_an_error(algorithm):
    model = small(algorithm, ActionMasker(Noise(), lambda env: np.full(3, env.time < 4)))
    with pytest.raises(ValueError, match="forbids every choice"):
        model.learn(1)
    for mask, message in (([0, 0, 0], "forbids every choice"), ([1, 1], "3 flags")):
        with pytest.raises(ValueError, match=message):
            model.predict(observations(model), action_masks=mask)
        with pytest.raises(ValueError, match=message):
            model.policy.get_distribution(tensors(model), mask)


@each_algorithm
def test_use_masking(algorithm):
    model = small(algorithm, ActionMasker(Noise(), lambda env: [False, True, False]))
    assert set(model.learn(1).rollout_buffer.actions.flat) == {1}
    assert set(model.learn(1, use_masking=False).rollout_buffer.actions.flat) == {0, 1, 2}
    with pytest.raises(ValueError, match="action_masks"):
        small(algorithm, noise()).learn(1, use_masking=True)


@each_algorithm
def test_subprocesses_and_maskable_eval_callback(algorithm):
    env = make_vec_env(Strict, 2, seed=0, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    callback = MaskableEvalCallback(make_vec_env(Strict, 1, seed=5), n_eval_episodes=2, eval_freq=10, verbose=0)
    try:
        with pytest.warns(UserWarning, match="not of the same type"):
            small(algorithm, env).learn(64, callback)
    finally:
        env.close()
    assert np.isfinite(callback.best_mean_reward)


@each_prox
def test_learns_sb3_contribs_invalid_action_env(algorithm, settings):
    np.random.seed(0)
    env = make_vec_env(lambda: InvalidActionEnvDiscrete(8, 10, n_invalid_actions=4), 4, seed=0)
    for index, own in enumerate(env.envs):
        own.action_space.seed(index)  # the env draws its states from it
    model = getattr(sb3_pda, algorithm)("MlpPolicy", env, n_steps=128, gamma=0.4, seed=0, **settings).learn(1500)
    assert evaluate_policy(model, env, 8)[0] >= 9.5
