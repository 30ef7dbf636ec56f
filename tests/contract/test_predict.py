import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from tests.contract.support import CHOICE, EPISODE, VECTOR, Noise, each_algorithm, noise, observations, small, tensors

pytestmark = each_algorithm


@pytest.mark.parametrize("make_env", [Noise, lambda: "CartPole-v1"])
def test_plain_env_or_id_is_wrapped(algorithm, make_env):
    model = small(algorithm, make_env()).learn(1)
    assert isinstance(model.get_env(), VecEnv)
    assert model.get_env().env_is_wrapped(Monitor) == [True]


@pytest.mark.parametrize("space", [CHOICE, VECTOR, spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_single_and_batched_observations(algorithm, space, deterministic):
    model = small(algorithm, noise(action_space=space))
    obs = observations(model)
    action, state = model.predict(obs[0], deterministic=deterministic)
    assert isinstance(action, np.ndarray) and action.shape == space.shape and state is None
    for rows in (1, 6):
        actions, state = model.predict(obs[:rows], state="kept", deterministic=deterministic)
        assert actions.shape == (rows, *space.shape) and state == "kept"
        assert all(map(space.contains, actions))


def test_subclassed_spaces(algorithm):
    class Own(spaces.Box):
        pass

    model = small(algorithm, Noise(Own(-1, 1, (2,)), Own(0, 3, (2,)))).learn(1)
    assert model.action_space.contains(model.predict(observations(model)[0])[0])


def test_gymnasium_reset_tuple_is_refused(algorithm):
    with pytest.raises(ValueError, match="mixing Gym API"):
        small(algorithm, noise()).predict(Noise().reset(seed=0))


@pytest.mark.parametrize("space", [CHOICE, spaces.Box(2, 9, (2,)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
def test_distribution_agrees_with_forward_evaluate_actions_and_torch(algorithm, space):
    model = small(algorithm, noise(action_space=space)).learn(64)
    policy, obs = model.policy, tensors(model)
    actions, values, log_probs = policy(obs)
    assert (actions.shape, values.shape, log_probs.shape) == ((6, *space.shape), (6, 1), (6,))
    th.testing.assert_close(policy.predict_values(obs), values)

    plain = policy.get_distribution(obs).distribution
    factors = zip(plain, actions.T, strict=True) if isinstance(plain, list) else [(plain, actions)]
    terms = [(factor.log_prob(own.float()).reshape(6, -1), factor.entropy().reshape(6, -1)) for factor, own in factors]
    expected = [th.cat(column, dim=1).sum(1) for column in zip(*terms, strict=True)]
    th.testing.assert_close(list(policy.evaluate_actions(obs, actions.float())), [values, *expected])
    th.testing.assert_close(log_probs, expected[0])


def test_evaluate_policy(algorithm):
    model, paid = small(algorithm, noise()), []
    returns, lengths = evaluate_policy(
        model, noise(), 4, return_episode_rewards=True, callback=lambda local, _: paid.append(local["reward"])
    )
    assert lengths == [EPISODE] * 4
    assert sum(returns) == pytest.approx(sum(paid), abs=1e-4)
    assert evaluate_policy(model.policy, noise(), 4)[0] == pytest.approx(np.mean(returns))
    with pytest.raises(AssertionError, match="threshold"):
        evaluate_policy(model, noise(), 2, reward_threshold=1e3)


@pytest.mark.parametrize("rows", [3, 300])
def test_a_read_only_reversed_batch_gives_the_same_actions(algorithm, rows):
    model = small(algorithm, noise(action_space=spaces.MultiBinary(4))).learn(1)
    obs = observations(model, rows)
    obs.flags.writeable = False
    expected = model.policy.scores(obs).reshape(rows, 4, 2).argmax(-1).numpy()
    np.testing.assert_array_equal(model.predict(obs[::-1], deterministic=True)[0], expected[::-1])
