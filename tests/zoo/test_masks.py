"""``Doors`` raises an error at the first forbidden action."""

import numpy as np
import pytest

from sb3_pda.zoo.registry import ALGORITHMS


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_evaluation_enjoy_and_video_obey_masks(run, tmp_path, algo):
    run(f"train --algo {algo} --env Doors-v0 --seed 0 -n 100 --eval-freq 80 --eval-episodes 1")
    folder = tmp_path / algo / "Doors-v0_1"
    assert np.all(np.load(folder / "evaluations.npz")["results"] == 10)
    assert "Mean reward: 10.00" in run(f"enjoy --algo {algo} --env Doors-v0 --no-render -n 30 --load-best")
    run(f"record_video --algo {algo} --env Doors-v0 --no-render -n 10")
    (video,) = (folder / "videos").glob("*.mp4")
    assert video.read_bytes()[4:8] == b"ftyp"


def test_a_search_obeys_masks(run):
    output = run("train --algo pda --env Doors-v0 -n 100 --optimize --n-trials 1 --no-optim-plots")
    assert "Value:  10.0" in output


def test_the_zoos_own_algorithms_still_train_and_play(run):
    run("train --algo a2c --env CartPole-v1 --seed 0 -n 80 --eval-freq 40 --eval-episodes 1")
    assert "Mean reward" in run("enjoy --algo a2c --env CartPole-v1 --no-render -n 510")
