import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda import MlpPolicy
from tests.arrays import assert_alike
from tests.contract.support import CHOICE, EPISODE, STEPS, VECTOR, Hooks, each_algorithm, noise, same, small, weights

pytestmark = each_algorithm
COLUMNS = ("observations", "actions", "rewards", "episode_starts", "values", "log_probs", "advantages", "returns")


@pytest.mark.parametrize("space", [CHOICE, spaces.Box(1, 2, (2,)), spaces.MultiBinary(2)], ids=str)
@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize], ids=["plain", "normalized"])
def test_buffer_holds_what_sb3_would_store_from_the_same_locals(algorithm, space, wrap):
    model = small(algorithm, wrap(noise(action_space=space)), gamma=0.9).learn(1)
    expected = RolloutBuffer(STEPS, VECTOR, space, "cpu", model.gae_lambda, 0.9, n_envs=2)
    starts = [np.ones(2)]

    def step(callback):
        local = callback.locals
        rewards = local["rewards"].copy()
        for index, info in enumerate(local["infos"]):
            if info["TimeLimit.truncated"]:
                rewards[index] += (
                    0.9 * model.policy.predict_values(th.tensor(info["terminal_observation"][None])).item()
                )
        expected.add(
            local["obs_tensor"].numpy(), local["actions"], rewards, starts[-1], local["values"], local["log_probs"]
        )
        starts.append(local["dones"])

    def rollout_end(callback):
        expected.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])

    model.learn(1, Hooks(step, rollout_end))
    assert model.rollout_buffer.full and expected.values.any()
    for name in COLUMNS:
        assert_alike(getattr(model.rollout_buffer, name), getattr(expected, name), atol=1e-4)
    assert len(next(model.rollout_buffer.get(5)).actions) == 5


def test_advantages_use_the_values_of_an_overridden_forward(algorithm):
    class Sure(MlpPolicy):
        def forward(self, obs, deterministic=False):
            actions, values, log_probs = super().forward(obs, deterministic)
            return actions, th.full_like(values, 3.0), log_probs

    seen = []
    model = small(algorithm, noise(), Sure, gamma=0.9)
    buffer = model.learn(1, Hooks(lambda callback: seen.append(callback.locals["values"]))).rollout_buffer
    errors = buffer.rewards[:EPISODE, 0] + 0.9 * 3.0 * (np.arange(EPISODE) < EPISODE - 1) - 3.0
    expected = [errors[t:] @ (0.9 * model.gae_lambda) ** np.arange(EPISODE - t) for t in range(EPISODE)]
    np.testing.assert_allclose(buffer.advantages[:EPISODE, 0], expected, atol=1e-5)
    assert (th.cat(seen) == 3).all()


def test_own_buffer_class_gets_its_arguments_and_every_step(algorithm):
    class Counting(RolloutBuffer):
        def __init__(self, *args, calls, **kwargs):
            self.calls = calls
            super().__init__(*args, **kwargs)

        def add(self, *args):
            self.calls.append(args[4].shape)
            super().add(*args)

    own = small(algorithm, noise(), rollout_buffer_class=Counting, rollout_buffer_kwargs={"calls": []}).learn(1)
    assert own.rollout_buffer.calls == [(2, 1)] * STEPS
    plain = small(algorithm, noise()).learn(1)
    for name in COLUMNS:
        np.testing.assert_allclose(getattr(own.rollout_buffer, name), getattr(plain.rollout_buffer, name), atol=1e-5)
    with pytest.raises(TypeError, match="calls"):
        small(algorithm, noise(), rollout_buffer_kwargs={"calls": []})


@pytest.mark.parametrize("when", ["step", "rollout_end"])
def test_edited_rewards_are_trained_on(algorithm, when):
    def step(callback):
        callback.locals["rewards"] += 5.0 * (callback.locals["actions"] == 2)

    def rollout_end(callback):
        buffer = callback.locals["rollout_buffer"]
        buffer.rewards += 5.0 * (buffer.actions[..., 0] == 2)

    def pay_in_the_env(env):
        plain_step = env.step

        def paying(action):
            obs, reward, *rest = plain_step(action)
            return obs, reward + 5.0 * (action == 2), *rest

        env.step = paying
        return env

    edited = small(algorithm, noise()).learn(64, Hooks(step) if when == "step" else Hooks(None, rollout_end))
    paid = small(algorithm, noise(wrapper_class=pay_in_the_env)).learn(64)
    th.testing.assert_close(weights(edited.policy.score_net), weights(paid.policy.score_net), atol=1e-4, rtol=0)
    assert not same(weights(edited.policy.score_net), weights(small(algorithm, noise()).learn(64).policy.score_net))


def test_edited_advantages_get_a_warning(algorithm):
    def rollout_end(callback):
        callback.model.rollout_buffer.advantages += 1

    with pytest.warns(UserWarning, match="rollout_buffer.rewards"):
        small(algorithm, noise()).learn(1, Hooks(None, rollout_end))
