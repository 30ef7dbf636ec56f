import re

import gymnasium as gym
import pytest
import yaml
from torch import nn

from sb3_pda.zoo.registry import ALGORITHMS
from sb3_pda.zoo.translation import translate

each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)
# These need OpenCV or mujoco-py.
UNINSTALLED = r"CarRacing|(Ant|Cheetah|Hopper|Walker2d|Swimmer|Humanoid|Standup|Reacher|Pendulum)-v[23]"
ENTRY = """
Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 5000
  n_envs: 3
  gamma: 0.9
  normalize: true
  frame_stack: 2
  env_wrapper: rl_zoo3.wrappers.TimeFeatureWrapper
  learning_rate: 0.5
  ent_coef: 0.25
  clip_range: lin_0.2
  use_sde: true
  policy_kwargs: dict(net_arch=[8], activation_fn=nn.ReLU, log_std_init=-3, full_std=True)
"""


@each_algorithm
def test_the_task_carries_over_and_the_tuning_is_named(build, tmp_path, algo):
    (tmp_path / "mine.yml").write_text(ENTRY)
    model = build(algo, "Pendulum-v1", config=str(tmp_path / "mine.yml"), hyperparams={"ent_coef": 0.125})
    assert (model["n_timesteps"], model["n_envs"], model["gamma"], model["normalized"]) == (5000, 3, 0.9, True)
    assert model["shape"] == (2 * (3 + 1),)
    assert model["policy_kwargs"] == {"net_arch": [8], "activation_fn": nn.ReLU}
    assert model["ent_coef"] == 0.125  # given on the command line, so meant for this algorithm
    assert model["learning_rates"] == build(algo, "Pendulum-v1")["learning_rates"]
    (line,) = (line for line in model["output"].splitlines() if line.startswith("Left out"))
    assert line.endswith(": clip_range, learning_rate, use_sde, policy_kwargs.full_std, policy_kwargs.log_std_init")
    assert "clip_range" not in model["saved"]


@pytest.mark.parametrize(("algo", "file"), [("pda", "ppo.yml"), ("pmd", "a2c.yml"), ("reinforce", "ppo.yml")])
def test_the_zoos_own_entries_build(build, zoo_files, algo, file):
    entries = yaml.safe_load((zoo_files / file).read_text())
    usable = [name for name in entries if name in gym.registry and not re.search(UNINSTALLED, name)]
    assert len(usable) >= 8
    for env_id in usable:
        model = build(algo, env_id, config=str(zoo_files / file), hyperparams={"n_envs": 1})
        assert model["gamma"] == entries[env_id].get("gamma", model["gamma"])
        assert model["normalized"] == bool(entries[env_id].get("normalize"))


@each_algorithm
def test_a_model_from_ppos_file_trains_continues_and_plays(run, zoo_files, tmp_path, algo):
    train = f"train --algo {algo} --env MountainCarContinuous-v0 --seed 0 -n 100 --eval-freq -1 -params n_envs:8 -conf"
    run(train, zoo_files / "ppo.yml")
    output = run(train, zoo_files / "ppo.yml", "-i", next(tmp_path.glob("*/*/*.zip")))
    assert "Loading saved VecNormalize stats" in output
    assert "Loading running average" in run(f"enjoy --algo {algo} --env MountainCarContinuous-v0 --no-render -n 5")


@pytest.mark.parametrize(
    ("file", "extra", "left_out"),
    [
        ("configs/a2c.yml", {}, ["learning_rate"]),
        ("my_PPO-2.py", {"step_size": 0.5, "typo": 1}, ["learning_rate"]),
        ("configs.ppo", {}, ["learning_rate"]),
        ("mine.yml", {"n_epochs": 4}, ["learning_rate", "n_epochs"]),
        ("mine.yml", {}, []),
        ("ppo/support.yml", {}, []),
        ("pda_from_ppo.yml", {"n_epochs": 4}, []),
    ],
)
def test_whose_entry_it_is(file, extra, left_out):
    entry = {"policy": "MlpPolicy", "learning_rate": 0.1} | extra
    kept, names = translate(entry, file, ALGORITHMS, ())
    assert names == left_out
    assert kept.keys() == entry.keys() - set(left_out)
