import csv
import time

import numpy as np
import pytest
from stable_baselines3.common.logger import configure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.contract.support import EPISODE, VECTOR, Hooks, each_algorithm, noise, small

pytestmark = each_algorithm


def logged_rows(model, folder, steps):
    logger = configure(str(folder), ["csv"])
    model.set_logger(logger)
    assert model.learn(steps).logger is logger
    logger.close()
    return list(csv.DictReader((folder / "progress.csv").read_text().splitlines()))


def test_own_logger_replaces_the_default(algorithm, tmp_path, capsys):
    rows = logged_rows(small(algorithm, noise(), verbose=1, tensorboard_log=tmp_path / "unused"), tmp_path, 96)
    assert [row["time/total_timesteps"] for row in rows] == ["32", "64", "96"]
    assert [row["train/n_updates"] for row in rows] == ["", "1", "2"]
    assert not (tmp_path / "unused").exists() and "fps" not in capsys.readouterr().out


def test_clock_that_stands_still(algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 42)
    assert int(logged_rows(small(algorithm, noise()), tmp_path, 1)[0]["time/fps"]) > 0


def test_stats_window_size(algorithm):
    model = small(algorithm, noise(), stats_window_size=3).learn(1, log_interval=None)
    assert len(model.ep_info_buffer) == len(model.ep_success_buffer) == 3


def test_success_rate(algorithm, tmp_path):
    rows = logged_rows(small(algorithm, noise(), stats_window_size=4), tmp_path, 128)
    assert [float(row["rollout/success_rate"]) for row in rows] == [0, 0.5, 0, 0.5]


def test_tensorboard_events_read_back(algorithm, tmp_path):
    model, paid = small(algorithm, noise(action_space=VECTOR), tensorboard_log=tmp_path), []
    model.learn(64, Hooks(lambda callback: paid.append(callback.locals["rewards"].sum())))
    model.learn(32, reset_num_timesteps=False)
    model.learn(1).learn(1, tb_log_name="other")
    assert {path.name for path in tmp_path.iterdir()} == {f"{algorithm}_1", f"{algorithm}_2", "other_1"}

    events = EventAccumulator(str(tmp_path / f"{algorithm}_1")).Reload()
    returns = events.Scalars("rollout/ep_rew_mean")
    assert [event.step for event in returns] == [32, 64, 96]
    assert returns[1].value == pytest.approx(sum(paid) / 8, abs=1e-4)
    assert events.Scalars("rollout/ep_len_mean")[0].value == EPISODE
    keys = ["learning_rate", "entropy_loss", "approx_kl", "std"]
    if algorithm != "REINFORCE":
        keys += ["loss", "value_loss", "explained_variance", "step_keep", "step_add", "step_realized"]
    for key in keys:
        assert np.isfinite([event.value for event in events.Scalars(f"train/{key}")]).all()
