from importlib.resources import files

import gymnasium as gym
import pytest
import yaml

from sb3_pda import Polynomial
from sb3_pda.zoo.registry import ALGORITHMS

each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)
START = "default:\n  policy: MlpPolicy\n  n_timesteps: 1e4\n"


def packaged(algo):
    return yaml.safe_load((files("sb3_pda.zoo_configs") / f"{algo}.yml").read_text())


@each_algorithm
def test_every_packaged_entry_builds(build, algo):
    entries = packaged(algo)
    installed = [name for name in entries if name in gym.registry]
    assert entries.keys() == packaged("pda").keys()
    assert len(entries.keys() - {"default", "atari", *installed}) <= 2  # ids of other Gymnasium releases
    for env_id in installed:
        model = build(algo, env_id, hyperparams={"n_envs": 1})
        assert model["class"] == algo.upper() and "Left out" not in model["output"]
        assert model["n_timesteps"] == entries[env_id]["n_timesteps"]


@each_algorithm
def test_the_atari_entry_builds_on_other_pixels(build, algo):
    entry = packaged(algo)["atari"]
    model = build(algo, "CarRacing-v3", hyperparams=entry | {"env_wrapper": None, "n_envs": 1})
    assert model["shape"] == (4 * 3, 96, 96)


def test_a_file_from_windows_with_numbers_that_yaml_reads_as_strings(build, tmp_path):
    text = START + "  learning_rate: 1e-3\n  gamma: 9E-1\n  normalize: true\n  step_size: lin_0.5\n  prox: tsallis\n"
    (tmp_path / "mine.yml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    model = build("pda", "CartPole-v1", config=str(tmp_path / "mine.yml"))
    assert (model["n_timesteps"], model["gamma"], model["learning_rates"]) == (10_000, 0.9, (1e-3, 1e-3))


def test_objects_are_written_as_python_and_saved_as_written(build, tmp_path):
    (tmp_path / "mine.yml").write_text(START + "  step_rule: Polynomial(averaged=True)\n  learning_rate: lin_1e-3\n")
    model = build("pda", "CartPole-v1", config=str(tmp_path / "mine.yml"))
    assert (model["step_rule"], model["learning_rates"]) == (Polynomial(averaged=True), (1e-3, 5e-4))
    assert model["saved"]["step_rule"] == "Polynomial(averaged=True)"


@pytest.mark.parametrize(
    ("line", "message"),
    [("step_rule: Polinomial()", "`step_rule` is 'Polinomial"), ("step_sise: 1", "nearest is `step_size`")],
)
def test_a_misspelling_is_named(build, tmp_path, line, message):
    (tmp_path / "mine.yml").write_text(f"{START}  {line}\n")
    with pytest.raises(ValueError, match=message):
        build("pda", "CartPole-v1", config=str(tmp_path / "mine.yml"))


def test_a_missing_file_is_not_replaced_by_the_packaged_one(build, tmp_path):
    with pytest.raises(FileNotFoundError):
        build("pda", "CartPole-v1", config=str(tmp_path / "hyperparams/pda.yml"))
