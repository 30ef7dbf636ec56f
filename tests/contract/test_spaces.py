import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from tests.arrays import assert_alike
from tests.contract.support import (
    IMAGE,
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

pytestmark = each_algorithm
FLAT_DICT = spaces.Dict(a=VECTOR, b=spaces.Discrete(4), c=spaces.MultiBinary(2), d=spaces.MultiDiscrete([2, 3]))
IMAGE_DICT = spaces.Dict(image=IMAGE, vector=VECTOR)


def assert_trains_and_acts(model):
    before = weights(model.policy.score_net)
    assert not same(before, weights(model.learn(1).policy.score_net))
    obs = observations(model)
    expected = model.policy(tensors(model), deterministic=True)[0].detach().numpy()
    actions = model.predict(obs, deterministic=True)[0]
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    first = {key: part[0] for key, part in obs.items()} if isinstance(obs, dict) else obs[0]
    assert_alike(model.predict(first, deterministic=True)[0], actions[0], atol=1e-5)
    assert actions.dtype == model.action_space.dtype


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([4, 3]),
        spaces.MultiBinary(3),
        spaces.Box(-2, 6, (2, 3)),
        spaces.Box(-1, 1, (2,), np.float64),
        # SB3's own algorithms refuse these.
        spaces.MultiBinary([2, 3]),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.Box(-np.inf, np.inf, (2,)),
    ],
    ids=str,
)
def test_action_spaces(algorithm, space):
    assert_trains_and_acts(small(algorithm, noise(action_space=space)))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5),
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([4, 3], start=[1, -1]),
        spaces.MultiBinary(4),
        spaces.MultiBinary([2, 3]),
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Box(-5, 5, (2,), np.int32),
        spaces.Box(0, 900, (2,), np.uint16),
        spaces.Box(0, 1, (2,), bool),
    ],
    ids=str,
)
def test_observation_spaces(algorithm, space):
    assert_trains_and_acts(small(algorithm, noise(space, VECTOR)))


def test_nested_observations_are_refused(algorithm):
    for space in (spaces.Dict(a=FLAT_DICT), spaces.Tuple([VECTOR])):
        with pytest.raises(ValueError, match="FlattenObservation"):
            small(algorithm, Noise(space), "MultiInputPolicy")


def test_cnn_takes_images_either_way_round(algorithm, tmp_path):
    model = small(algorithm, noise(IMAGE, VECTOR), "CnnPolicy")
    assert isinstance(model.get_env(), VecTransposeImage)
    assert_trains_and_acts(model)
    assert model.rollout_buffer.observations.dtype == np.uint8
    model.save(tmp_path / "model")
    first = observations(model)
    expected, loaded = model.predict(first, deterministic=True)[0], type(model).load(tmp_path / "model")
    last = first.transpose(0, 2, 3, 1)
    np.testing.assert_allclose(loaded.predict(last, deterministic=True)[0], expected, atol=1e-6)
    np.testing.assert_allclose(loaded.predict(last[0], deterministic=True)[0], expected[0], atol=1e-6)


def test_float_images_need_normalize_images_off(algorithm):
    env = noise(spaces.Box(0, 1, (1, 36, 36)), VECTOR)
    with pytest.raises(ValueError, match="normalize_images=False"):
        small(algorithm, env, "CnnPolicy")
    assert_trains_and_acts(small(algorithm, env, "CnnPolicy", policy_kwargs={"normalize_images": False}))


def test_wrong_policy_for_a_dict_names_the_right_one(algorithm):
    for policy in ("MlpPolicy", "CnnPolicy"):
        with pytest.raises(ValueError, match="MultiInputPolicy"):
            small(algorithm, noise(FLAT_DICT), policy)


def test_dict_of_vectors_learns_as_their_concatenation(algorithm):
    class Halved(Noise):
        def observe(self, space):
            whole = super().observe(VECTOR)
            return {"a": whole[:1], "b": whole[1:]}

    halves = spaces.Dict(a=spaces.Box(-1, 1, (1,)), b=spaces.Box(-1, 1, (2,)))
    flat = small(algorithm, Noise(VECTOR, VECTOR), learning_rate=1e-3).learn(48)
    split = small(algorithm, Halved(halves, VECTOR), "MultiInputPolicy", learning_rate=1e-3).learn(48)
    obs = observations(flat)
    actions = split.predict({"a": obs[:, :1], "b": obs[:, 1:]}, deterministic=True)[0]
    np.testing.assert_allclose(actions, flat.predict(obs, deterministic=True)[0], atol=1e-5)


@pytest.mark.parametrize("space", [FLAT_DICT, spaces.Dict(image=IMAGE, **FLAT_DICT.spaces)], ids=["flat", "image"])
def test_dict_spaces(algorithm, space):
    assert_trains_and_acts(small(algorithm, noise(space, VECTOR), "MultiInputPolicy"))


def test_subprocesses_give_the_same_run(algorithm):
    forked = noise(FLAT_DICT, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    try:
        models = [small(algorithm, env, "MultiInputPolicy").learn(64) for env in (forked, noise(FLAT_DICT))]
    finally:
        forked.close()
    assert same(*(weights(model.policy) for model in models))


@pytest.mark.parametrize(
    ("policy", "space"), [("MlpPolicy", VECTOR), ("CnnPolicy", IMAGE), ("MultiInputPolicy", IMAGE_DICT)]
)
def test_frame_stacks(algorithm, policy, space):
    assert_trains_and_acts(small(algorithm, VecFrameStack(noise(space, VECTOR), 3), policy))


def test_vec_normalize_on_chosen_keys(algorithm):
    env = VecNormalize(noise(FLAT_DICT, VECTOR), norm_obs_keys=["a"])
    assert_trains_and_acts(small(algorithm, env, "MultiInputPolicy"))
    assert env.obs_rms["a"].count > 32


def test_normalised_integers_are_not_truncated(algorithm):
    model = small(algorithm, VecNormalize(noise(spaces.Box(-5, 5, (2,), np.int32)))).learn(1)
    stored = model.rollout_buffer.observations
    assert (stored != stored.round()).mean() > 0.9


def test_a_state_beyond_the_space_is_named(algorithm):
    env = gym.wrappers.TransformObservation(Noise(spaces.Discrete(5)), lambda state: 9, None)
    with pytest.raises(ValueError, match="value 9, outside Discrete"):
        small(algorithm, env).learn(1)
