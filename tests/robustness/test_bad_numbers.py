"""NaN and infinity stop the run, say where they were, and leave the model as it was."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.reach import Reach
from tests.robustness.messy_tasks import spoiled
from tests.robustness.small_models import ITERATION, each_algorithm, go_on, reloaded, same, small, state

# VecNormalize warns as it takes the bad number in.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")


@each_algorithm
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("kind", ["observation", "reward"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_bad_number_is_named_and_leaves_no_trace(algorithm, normalized, kind, value, word):
    env = spoiled(kind, value, at=ITERATION + 12).env(4)
    model = small(algorithm, VecNormalize(env) if normalized else env).learn(ITERATION)
    before, normalizer = state(model), model.get_vec_normalize_env()
    seen = normalized and normalizer.normalize_obs(np.ones(1))
    with pytest.raises(ValueError, match=rf"The {kind}.* is {word} in env 2 at step {ITERATION + 12}\. Fix the env"):
        go_on(model, ITERATION)

    assert same(state(reloaded(model)), before)
    if normalized:
        assert normalizer.normalize_obs(np.ones(1)) == seen
    env.steps += 4  # past the fault
    assert go_on(model, ITERATION)._n_updates == 2


@each_algorithm
@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize, lambda env: VecNormalize(env, training=False)])
def test_a_bad_first_observation_is_caught_and_not_kept(algorithm, wrap):
    env = spoiled("observation", np.inf, at=0).env(4)
    model = small(algorithm, wrap(env))
    with pytest.raises(ValueError, match="infinite in env 2 at step 0"):
        model.learn(ITERATION)
    env.steps = 4
    assert go_on(model, ITERATION)._n_updates == 1


@each_algorithm
def test_a_bad_last_observation_is_caught_though_the_reset_hides_it(algorithm):
    env = gym.make("CartPole-v1", max_episode_steps=3)
    env = gym.wrappers.TransformObservation(env, lambda x: x * (np.nan if env.env._elapsed_steps == 3 else 1), None)
    with pytest.raises(ValueError, match=r"observation\[0\] is NaN in env 0 at step 3"):
        small(algorithm, env).learn(8)


@each_algorithm
def test_a_bad_loss_is_rolled_back(algorithm):
    model = small(algorithm).learn(ITERATION)
    before = state(model)
    hook = model.policy.value_net.register_forward_hook(
        lambda net, _, values: values * np.nan if net.training else None
    )
    with pytest.raises(ValueError, match=f"loss became NaN or infinite in the update at step {2 * ITERATION}"):
        go_on(model, ITERATION)
    hook.remove()
    assert same(state(reloaded(model)), before)
    assert go_on(model, ITERATION)._n_updates == 2


@each_algorithm
@pytest.mark.parametrize("task", [Reach(), Reach().finite()], ids=["box", "finite"])
def test_a_bad_score_never_becomes_an_action(algorithm, task):
    env = task.env(4)
    model = small(algorithm, env)
    with th.no_grad():
        model.policy.score_net.layers[-1].bias[0] = np.nan
    with pytest.raises(ValueError, match="is NaN"):
        model.predict(np.zeros(1))
    with pytest.raises(ValueError, match="is NaN"):
        model.learn(ITERATION)
    assert env.steps == 0


@each_algorithm
@pytest.mark.parametrize("task", [Reach(), Reach().finite()], ids=["box", "finite"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_predict_refuses_a_bad_observation(algorithm, task, value):
    with pytest.raises(ValueError, match=r"observation\[0\] is (NaN|infinite) in row 1"):
        small(algorithm, task.env(4)).predict(np.array([[0.0], [value]]))


@pytest.mark.filterwarnings("error")
@each_algorithm
def test_a_huge_finite_observation_is_not_mistaken_for_a_bad_one(algorithm):
    assert np.isfinite(small(algorithm).predict(np.full(1, 3e38, np.float32))[0]).all()
