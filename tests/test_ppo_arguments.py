import inspect

import pytest
from stable_baselines3 import A2C, PPO

from sb3_pda import PDA, PMD, REINFORCE

each_algorithm = pytest.mark.parametrize("algorithm", [PDA, PMD, REINFORCE])


@each_algorithm
def test_each_argument_of_ppo_and_a2c_is_taken_or_gets_advice(algorithm):
    theirs = {*inspect.signature(PPO).parameters, *inspect.signature(A2C).parameters}
    foreign = theirs - inspect.signature(algorithm).parameters.keys()
    assert {"clip_range", "use_rms_prop"} < foreign
    for name in foreign:
        with pytest.raises(ValueError, match=f"`{name}` is 3, but {algorithm.__name__} has no such") as error:
            algorithm("MlpPolicy", "CartPole-v1", **{name: 3})
        assert "nearest" not in str(error.value) and "leave it out" not in str(error.value)


@each_algorithm
@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [({"clip_range": 0.2}, "`step_size`"), ({"gama": 0.9}, "`gamma`"), ({"policy_kwargs": {"full_std": 1}}, "noise")],
)
def test_the_error_says_what_to_use(algorithm, arguments, remedy):
    with pytest.raises(ValueError, match=remedy):
        algorithm("MlpPolicy", "CartPole-v1", **arguments)


@each_algorithm
def test_an_option_that_is_switched_off_is_accepted(algorithm):
    assert algorithm("MlpPolicy", "CartPole-v1", use_sde=False, sde_sample_freq=-1).use_sde is False
