"""One launch of two gloo ranks on the loopback interface, which runs all of rank_script.py."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch as th

from sb3_pda import distributed
from sb3_pda.fitting.ridge import solve_dense
from tests.contract.support import noise, same, small
from tests.rank_script import RUNS, STOPS, regression_data


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    # The variables of torchrun, but not torchrun itself, which would end the survivor before it could notice.
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": loopback,
    }
    command, logs, ranks = (
        [sys.executable, "-m", "tests.rank_script", folder],
        [folder / f"{rank}.log" for rank in (0, 1)],
        [],
    )
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as file:
                ranks.append(
                    subprocess.Popen(
                        command, cwd=Path(__file__).parents[1], env=env | {"RANK": str(rank)}, stdout=file, stderr=file
                    )
                )
        codes = [process.wait(300) for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    output = [log.read_text() for log in logs]
    assert (folder / "0.pt").exists() and (folder / "1.pt").exists(), "\n".join(output)
    found = [th.load(folder / f"{rank}.pt", weights_only=False) for rank in (0, 1)]
    return SimpleNamespace(folder=folder, codes=codes, output=output, both=lambda key: [own[key] for own in found])


@pytest.mark.parametrize("name", RUNS)
def test_ranks_see_other_data_and_keep_identical_weights(job, name):
    first, second = job.both(name)
    assert not np.array_equal(first["observations"], second["observations"])
    assert not same(first["first"], first["score"])
    th.testing.assert_close(first["all"], second["all"], atol=0, rtol=0)
    assert first["steps"] == second["steps"] == 128


def test_observation_statistics_are_those_of_all_ranks(job):
    runs = job.both("adam")
    pooled = np.concatenate([run["observations"] for run in runs]).reshape(-1, 3)
    np.testing.assert_allclose(runs[0]["all"]["encoder.standardizers.0.mean"], pooled.mean(0), atol=1e-6)
    np.testing.assert_allclose(runs[0]["all"]["encoder.standardizers.0.variance"], pooled.var(0), atol=1e-6)


def test_vec_normalize_statistics_are_those_of_all_ranks(job):
    (*first, raw), (*second, other) = job.both("normalizer")
    np.testing.assert_equal(first, second)
    pooled = np.concatenate([raw, other])  # all but the four observations of the first reset
    np.testing.assert_allclose(first[:2], [pooled.mean(0), pooled.var(0)], atol=0.03)


def test_gradients_are_averaged_even_if_a_rank_has_none(job):
    assert job.both("gradients") == [([2, 2], [2])] * 2


def test_ridge_solves_the_problem_of_the_pooled_data(job):
    expected = solve_dense(*map(np.concatenate, zip(regression_data(0), regression_data(1), strict=True)), 0.1)
    for solution in job.both("regression"):
        th.testing.assert_close(solution, expected)


@pytest.mark.parametrize("stop", STOPS, ids=str)
def test_stop_on_one_rank_stops_all_and_they_can_go_on(job, stop):
    (first_steps, first), (second_steps, second) = job.both(stop)
    assert 64 < first_steps == second_steps < 128
    assert same(first, second)


def test_only_rank_zero_logs_and_saves(job):
    assert {path.name for path in (job.folder / "written by 0").iterdir()} == {"logs", "model.zip", "policy.pt"}
    assert not list((job.folder / "written by 1").iterdir())
    assert ["total_timesteps" in text for text in job.output] == [True, False]


def test_dead_rank_ends_the_other_with_an_error(job):
    assert job.codes == [1, 7]
    assert "distributed.py" in job.output[0] and "Error" in job.output[0]


def test_single_process_joins_nothing():
    small("PDA", noise()).learn(1)
    assert not th.distributed.is_initialized() and (distributed.rank(), distributed.size()) == (0, 1)
