import optuna
import pytest

from sb3_pda.zoo.registry import ALGORITHMS
from tests.zoo import worker

each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)


@each_algorithm
def test_samples_are_valid_and_can_be_read_back_from_a_study(in_zoo, algo):
    pairs = in_zoo(worker.sample, algo, 20)
    assert all(sampled == read_back for sampled, read_back in pairs)
    assert len({sampled["gamma"] for sampled, _ in pairs}) == 20


@each_algorithm
def test_two_commands_share_a_study_and_a_third_trains_its_trial(run, tmp_path, algo):
    storage = f"sqlite:///{tmp_path}/study.db"
    train = f"train --algo {algo} --env CartPole-v1 -n 100 --eval-episodes 1 --study-name s"
    for seed in (0, 1):
        run(f"{train} --seed {seed} --optimize --n-trials 1 --no-optim-plots --storage", storage)
    trials = optuna.load_study(study_name="s", storage=storage).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "COMPLETE"]
    assert list((tmp_path / algo).glob("report_*.csv"))

    run(f"{train} --trial-id 1 --eval-freq -1 --storage", storage)
    (file,) = tmp_path.glob("*/*/CartPole-v1.zip")
    model = ALGORITHMS[algo].load(file)
    assert model.gamma == 1 - trials[1].params["one_minus_gamma"]
    assert model.step_size == trials[1].params["step_size"]
