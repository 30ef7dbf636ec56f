"""``save``, ``load`` and ``set_parameters``."""

import io
import sys
import types
import zipfile
from fractions import Fraction

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from benchmarks.reach import Reach
from sb3_pda import PDA, PMD, REINFORCE, KLPenalty, LinearPolicy, MlpPolicy
from tests.robustness.small_models import ITERATION, each_algorithm, go_on, reloaded, same, small, state

OBSERVATIONS = np.linspace(-1, 1, 33)[:, None]


def actions(model):
    return model.predict(OBSERVATIONS, deterministic=True)[0]


@each_algorithm
@pytest.mark.parametrize("policy", ["MlpPolicy", "LinearPolicy"])
@pytest.mark.parametrize("task", [Reach(), Reach().finite()], ids=["box", "finite"])
def test_a_loaded_model_or_policy_acts_alike_and_goes_on_from_the_same_iteration(algorithm, policy, task):
    model, file = small(algorithm, task.env(4), policy).learn(2 * ITERATION), io.BytesIO()
    model.policy.save(file)
    loaded, alone = reloaded(model, env=task.env(4)), MlpPolicy.load(file)
    assert same(state(loaded), state(model))
    assert type(alone) is type(model.policy)
    for other in (loaded, alone):
        np.testing.assert_array_equal(actions(other), actions(model))
    go_on(loaded, ITERATION)
    assert (loaded.policy.running_sum.k, loaded._n_updates, loaded.num_timesteps) == (3, 3, 3 * ITERATION)


def test_a_policy_file_of_another_class_is_refused():
    file = io.BytesIO()
    small(PDA).policy.save(file)
    with pytest.raises(ValueError, match="holds a MlpPolicy"):
        LinearPolicy.load(file)


@each_algorithm
def test_set_env_after_load_is_the_same_as_load_with_the_env(algorithm):
    model = small(algorithm, "CartPole-v1").learn(16)
    later = reloaded(model)
    with pytest.raises(ValueError, match="no env"):
        later.learn(16)
    later.set_env(small(algorithm, "CartPole-v1", seed=None).env)
    assert same(state(go_on(later, 16)), state(go_on(reloaded(model, env="CartPole-v1"), 16)))


@each_algorithm
def test_resuming_with_other_envs_keeps_the_rollout_size_and_shows_no_dip(algorithm):
    task = Reach()
    model = algorithm("MlpPolicy", task.env(32), seed=0).learn(10_000)
    loaded, before = reloaded(model, env=task.env(8)), task.score(model)
    assert loaded.n_steps == 4 * model.n_steps
    assert min(task.score(go_on(loaded, 1)) for _ in range(3)) > before - 0.05 > 0.6


def test_the_first_updates_after_a_load_take_steps_in_proportion_to_their_data():
    loaded = reloaded(small(PDA, gradient_steps=8, window=4).learn(5 * ITERATION), env=Reach().env(4))
    counts = [int(state(go_on(loaded, steps))["policy.optimizer"][0]["step"]) for steps in (0, 1, 1, 1, 1, 1)]
    assert np.diff(counts).tolist() == [2, 4, 6, 8, 8]


@each_algorithm
@pytest.mark.parametrize(
    "setting",
    [
        {"learning_rate": 0.03},
        {"critic_learning_rate": "lin_0.1"},
        {"step_size": 0.1},
        {"gamma": "0.5"},
        {"gae_lambda": 0.3},
        {"ent_coef": 0.1},
        {"n_steps": 16},
        {"batch_size": 4},
        {"critic_gradient_steps": 7},
        {"max_grad_norm": 1e-3},
        {"normalize_advantage": False},
        {"seed": 5},
    ],
    ids=str,
)
def test_a_keyword_of_load_changes_the_training(algorithm, setting):
    model = small(algorithm).learn(ITERATION)
    plain, changed = (go_on(reloaded(model, env=Reach().env(4), **given), 1) for given in ({}, setting))
    assert not same(state(plain), state(changed))


def test_keywords_of_load_change_the_logging(capsys):
    model = small(PDA, "CartPole-v1").learn(200)
    loaded = reloaded(model, env="CartPole-v1", stats_window_size=2, verbose=1)
    assert len(go_on(loaded, 1).ep_info_buffer) == 2 < len(model.ep_info_buffer)
    assert "ep_rew_mean" in capsys.readouterr().out


@each_algorithm
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rat": 0.1}, "the nearest is `learning_rate`"),
        ({"gamma": 2}, "`gamma` is 2"),
        ({"policy_kwargs": {"net_arch": [9]}}, "weights were saved with"),
        ({"env": Reach(dims=2).env(4)}, "Observation spaces do not match"),
        ({"env": Reach(actions=spaces.Box(-2, 2, (1,))).env(4)}, "Action spaces do not match"),
    ],
)
def test_load_refuses_what_does_not_fit(algorithm, arguments, message):
    with pytest.raises(ValueError, match=message):
        reloaded(small(algorithm), **arguments)


def test_load_accepts_the_policy_kwargs_that_the_model_was_built_with():
    settings = {"net_arch": (8, 8)}
    assert reloaded(small(PDA, policy_kwargs=settings), policy_kwargs=settings).policy.net_arch["pi"] == [8, 8]


def test_a_setting_whose_module_is_gone_is_reported_and_can_be_replaced(monkeypatch):
    module, file = types.ModuleType("my_schedules"), io.BytesIO()
    exec("def rate(progress): return 0.1", vars(module))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        small(PDA, learning_rate=module.rate).save(file)
    with pytest.raises(ValueError, match="my_schedules"):
        PDA.load(file)
    assert PDA.load(file, learning_rate=0.2).lr_schedule(1) == 0.2


@each_algorithm
@pytest.mark.parametrize("source", [PDA, PMD, REINFORCE])
def test_the_algorithms_start_from_each_others_weights(algorithm, source, tmp_path):
    teacher = small(source).learn(2 * ITERATION)
    teacher.save(tmp_path / "teacher")
    before = state(teacher)
    for given in (tmp_path / "teacher", teacher.get_parameters()):
        student = small(algorithm, seed=1)
        student.set_parameters(given)
        np.testing.assert_array_equal(actions(student), actions(teacher))
        assert student.learn(ITERATION).policy.running_sum.k > 0
    assert same(state(teacher), before)


@pytest.mark.parametrize("kinds", [(th.optim.SGD, th.optim.Adam), (th.optim.Adam, th.optim.RMSprop)])
def test_weights_pass_between_models_with_different_optimisers(kinds):
    teacher, student = (small(PDA, policy_kwargs={"optimizer_class": kind}).learn(ITERATION) for kind in kinds)
    student.set_parameters(teacher.get_parameters())
    np.testing.assert_array_equal(actions(student), actions(teacher))
    assert student.learn(ITERATION).policy.running_sum.k == 2


@each_algorithm
def test_parameters_that_do_not_fit_change_nothing(algorithm):
    model = small(algorithm).learn(ITERATION)
    before, spoiled = state(model), small(algorithm, seed=1).get_parameters()
    spoiled["policy"]["score_net.layers.0.bias"][0] = np.nan
    for parameters in (small(algorithm, Reach(dims=2).env(4)).get_parameters(), spoiled, {"policy": before["policy"]}):
        with pytest.raises(ValueError, match="do not fit this model"):
            model.set_parameters(parameters)
        assert same(state(model), before)


def test_set_parameters_unpickles_only_tensors(tmp_path):
    model, path = small(PDA), tmp_path / "model.zip"
    model.souvenir = type("Souvenir", (), {"__reduce__": lambda self: (int, ("not a number",))})()
    model.save(path)
    with pytest.raises(ValueError, match="not a number"):
        PDA.load(path)
    small(PDA).set_parameters(path)

    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.pth", "w") as member:
        th.save({"weight": Fraction(1, 3)}, member)
    with pytest.raises(ValueError, match="other objects among its weights"):
        small(PDA).set_parameters(path)


def test_load_changes_the_penalty_but_never_the_actions():
    plain = small(PDA, learning_rate=0.05).learn(2 * ITERATION)
    tuned = small(PDA, regularizer=KLPenalty(plain, 0.1)).learn(ITERATION)
    for model, regularizer in ((plain, KLPenalty(plain, 0.1)), (tuned, None), (tuned, KLPenalty(tuned, 1))):
        actions = (
            own.predict(OBSERVATIONS, deterministic=True)[0]
            for own in (model, reloaded(model, regularizer=regularizer))
        )
        np.testing.assert_array_equal(*actions)


def test_weights_that_add_to_a_start_policy_are_not_mixed_up_with_whole_ones():
    plain = small(PDA)
    started = small(PDA, start_policy=plain)
    for model, other, start in ((plain, started, plain), (started, plain, None)):
        with pytest.raises(ValueError, match="`start_policy`"):
            reloaded(model, start_policy=start)
        with pytest.raises(ValueError, match="`start_policy`"):
            model.set_parameters(other.get_parameters())


def test_a_default_that_was_changed_is_saved_and_the_others_are_worked_out_anew():
    model = PDA("MlpPolicy", Reach().env(4))
    model.gradient_steps = 7
    loaded = reloaded(model, env=Reach().env(8))
    assert (loaded.gradient_steps, loaded.n_steps) == (7, model.n_steps // 2)
