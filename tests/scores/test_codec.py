import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_pda.scores.codec import ActionCodec

LARGEST = float(np.finfo(np.float32).max)
SPACES = [
    spaces.Box(100, 700, (2, 3)),
    spaces.Box(-1, 1, ()),
    spaces.Box(5, 5, (2,)),
    spaces.Box(0, np.inf, (2,)),
    spaces.Box(-np.inf, -5, (2,)),
    spaces.Box(-np.inf, np.inf, (2,)),
    spaces.Box(-LARGEST, LARGEST, (2,)),
    spaces.Box(np.finfo(float).min, np.finfo(float).max, (2,), np.float64),
    spaces.Box(1e6, 1e6 + 1e-3, (2,), np.float64),
    spaces.Box(0, 255, (2,), np.uint8),
    spaces.Discrete(3, start=-7),
    spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 2], [3, 4]]),
    spaces.MultiBinary((2, 2)),
    spaces.Dict(a=spaces.Box(2, 4, (2,)), b=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)])),
]


def flat_actions(codec, size):
    rng = np.random.default_rng(0)
    finite = rng.random((50, len(codec.choices))) * codec.choices // 1
    flat = np.hstack([finite, size * rng.normal(size=(50, codec.n_continuous))])
    return flat.astype(np.float32 if codec.n_continuous else np.int64)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("size", [0.5, 1e30])
def test_every_flat_action_becomes_a_member_of_the_space(space, size):
    codec = ActionCodec(space)
    actions = codec.to_env(flat_actions(codec, size))
    assert all(space.contains(action if codec.is_nested else np.asarray(action)) for action in actions)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_values_lead_back_to_the_flat_action_in_numpy_and_torch(space):
    codec = ActionCodec(space)
    flat = flat_actions(codec, 1.0)
    np.testing.assert_allclose(codec.from_values(codec.to_values(flat)), flat, atol=1e-6)
    np.testing.assert_array_equal(codec.to_values(th.as_tensor(flat)).numpy(), codec.to_values(flat))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (100, 700, [100, 400, 700]),
        (5, 5, [5, 5, 5]),
        (0, np.inf, [0, 1, 2]),
        (-np.inf, -5, [-7, -6, -5]),
        (-LARGEST, LARGEST, [-1, 0, 1]),
    ],
)
def test_minus_one_to_one_spans_a_bounded_box_and_is_in_raw_units_otherwise(low, high, expected):
    actions = ActionCodec(spaces.Box(low, high, (1,))).to_env(np.array([[-1.0], [0.0], [1.0]], np.float32))
    assert actions.ravel().tolist() == expected


def test_the_parts_of_a_nested_action_get_their_own_columns():
    (action,) = ActionCodec(SPACES[-1]).to_env(np.array([[2, 0, 1, -1, 0.5]], np.float32))
    assert (action["a"].tolist(), action["b"][0], action["b"][1].tolist()) == ([2, 3.5], 3, [0, 1])


def test_masks_are_checked_factor_by_factor():
    codec = ActionCodec(spaces.MultiDiscrete([2, 3]))
    assert codec.read_masks([0.0, 1.0, 1.0, 0.0, 0.0], 2).tolist() == [[False, True, True, False, False]] * 2
    with pytest.raises(ValueError, match="env 1 forbids every choice of action factor 1"):
        codec.read_masks([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], 2)
    with pytest.raises(ValueError, match="Pass 5 flags"):
        codec.read_masks([1, 1], 1)
