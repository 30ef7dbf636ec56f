import numpy as np
import pytest

from sb3_pda.validation import choice, flag, integer, number, positive, read_numbers


@pytest.mark.parametrize("value", [0.25, "0.25", " 25e-2", np.float16(0.25), np.array(0.25)])
def test_a_number_becomes_a_python_float(value):
    assert (number("x", value), type(number("x", value))) == (0.25, float)


@pytest.mark.parametrize("value", [None, True, np.True_, "nan", np.inf, 10**400, -1, "", [1], 1j], ids=type)
def test_anything_else_is_refused(value):
    with pytest.raises(ValueError, match=r"`x` is .* Pass a finite number of at least 0"):
        number("x", value)


def test_limits_are_included_unless_strict():
    assert [number("x", end, 0, 1) for end in (0, 1)] == [0, 1]
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        number("x", 1, 0, 1, strict=True)
    with pytest.raises(ValueError, match="above 0"):
        positive("x", 0)


@pytest.mark.parametrize(("value", "expected"), [("1e3", 1000), (8.0, 8), (np.uint8(7), 7), (2**60 + 1, 2**60 + 1)])
def test_a_whole_number_becomes_an_exact_int(value, expected):
    assert (integer("x", value), type(integer("x", value))) == (expected, int)


@pytest.mark.parametrize("value", [2.5, 0, "many", None])
def test_other_counts_are_refused(value):
    with pytest.raises(ValueError, match="whole number of at least 1"):
        integer("x", value)


def test_the_string_false_is_false():
    assert [flag("x", value) for value in ("False", 0, np.False_, "true", True)] == [False, False, False, True, True]


def test_a_wrong_choice_lists_the_right_ones():
    assert choice("x", " Left", {"left": 1}) == 1
    with pytest.raises(ValueError, match=r"`x` is 'up'\. Pass one of 'left', 'right'"):
        choice("x", "up", {"left": 1, "right": 2})


def test_numbers_are_read_inside_settings_and_words_are_kept():
    read = read_numbers({"eps": "1e-5", "betas": (np.float32(0.5), "0.9"), "mode": "max"})
    assert read == {"eps": 1e-5, "betas": (0.5, 0.9), "mode": "max"}
    assert type(read["betas"][0]) is float
