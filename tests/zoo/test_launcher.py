import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch as th

from sb3_pda.zoo import main
from sb3_pda.zoo.registry import ALGORITHMS
from tests.zoo import worker

each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)
CARTPOLE = "--env CartPole-v1 --seed 0"


def python(*arguments, folder):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)


@each_algorithm
def test_train_continue_and_enjoy(run, tmp_path, algo):
    run(f"train --algo {algo} {CARTPOLE} -n 2000 --eval-freq 1000 --eval-episodes 2 --hyperparams gamma:0.9")
    first_file = tmp_path / algo / "CartPole-v1_1/CartPole-v1.zip"
    run(f"train --algo {algo} {CARTPOLE} -n 100 --eval-freq -1 -i", first_file)

    first, second = (ALGORITHMS[algo].load(tmp_path / algo / f"CartPole-v1_{n}/CartPole-v1.zip") for n in (1, 2))
    assert (first.n_envs, first.gamma) == (8, 0.9)
    assert second._n_updates == first._n_updates + 1
    assert not th.equal(*(th.nn.utils.parameters_to_vector(model.policy.parameters()) for model in (first, second)))
    last = run(f"enjoy --algo {algo} {CARTPOLE} --no-render -n 510")
    assert "CartPole-v1_2/CartPole-v1.zip" in last and "Mean reward" in last
    best = run(f"enjoy --algo {algo} {CARTPOLE} --no-render -n 510 --load-best --exp-id 1")
    assert "CartPole-v1_1/best_model.zip" in best and "Mean reward" in best


def test_the_module_solves_cartpole_from_any_folder_and_the_zoo_plots_it(run, in_zoo, tmp_path):
    train = f"-m sb3_pda train --algo pda {CARTPOLE} -n 30000 --eval-freq 10000 --eval-episodes 2 -f ."
    process = python(*train.split(), folder=tmp_path)
    assert process.returncode == 0, process.stderr
    assert np.load(tmp_path / "pda/CartPole-v1_1/evaluations.npz")["results"][-1].mean() > 400  # random gets 22

    shutil.copytree(tmp_path / "pda/CartPole-v1_1", tmp_path / "pda/CartPole-v1_2")  # `plot_from_file` needs two runs
    run("plot_train -a pda -e CartPole-v1 -w 10")
    table = run("all_plots -a pda -e CartPole-v1 -l ours --no-display -o", tmp_path / "results")
    assert "PDA" in table and "CartPole-v1" in table
    plot = ["plot_from_file", "-i", str(tmp_path / "results.pkl"), "-o", str(tmp_path / "curves.svg")]
    in_zoo(worker.command, plot)
    assert "<svg" in (tmp_path / "curves.svg").read_text()


@each_algorithm
def test_envs_in_subprocesses_train_like_those_in_one_process(run, tmp_path, algo):
    for kind in ("dummy", "subproc"):
        run(f"train --algo {algo} {CARTPOLE} -n 100 --eval-freq -1 --vec-env {kind} --hyperparams n_envs:2")
    first, second = (ALGORITHMS[algo].load(file) for file in tmp_path.glob("*/*/CartPole-v1.zip"))
    th.testing.assert_close(first.policy.state_dict(), second.policy.state_dict())


def test_the_papers_task_trains_and_plays_with_objects_from_its_entry(run):
    run("train --algo pda --env sb3_pda/LQR-v0 --seed 0 -n 100 --eval-freq -1")
    assert "Episode Length 1000" in run("enjoy --algo pda --env sb3_pda/LQR-v0 --no-render -n 1000")


def test_a_table_continues_and_plays_although_enjoy_sets_a_learning_rate(run, tmp_path):
    train = "train --algo pda --env FrozenLake-v1 --seed 0 -n 100 --eval-freq -1"
    run(train)
    run(train, "-i", tmp_path / "pda/FrozenLake-v1_1/FrozenLake-v1.zip")
    assert "Mean reward" in run("enjoy --algo pda --env FrozenLake-v1 --no-render -n 100")


def test_register_serves_a_users_script(tmp_path):
    script = """
import sys, sb3_pda.zoo
assert "rl_zoo3" not in sys.modules
from rl_zoo3.train import train
sb3_pda.zoo.register()
sb3_pda.zoo.register()
train()
"""
    process = python("-c", script, *f"--algo pmd {CARTPOLE} -n 100 --eval-freq -1".split(), folder=tmp_path)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "logs/pmd/CartPole-v1_1/CartPole-v1.zip").exists()


def test_without_the_zoo_the_message_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rl_zoo3", None)
    with pytest.raises(SystemExit, match="1"):
        main(["train"])
    assert "pip install '.[zoo]'" in capsys.readouterr().err
