"""What the three algorithms share: repeatable runs, interruptions, and errors at construction."""

import io
import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import ConvertCallback

import sb3_pda
from benchmarks.reach import Reach
from sb3_pda import PDA, PMD, REINFORCE, Tsallis
from tests.robustness.small_models import ITERATION, each_algorithm, go_on, reloaded, same, small, state

each_task = pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])


@each_algorithm
@each_task
def test_the_seed_alone_repeats_a_run(algorithm, task):
    first, second, other = (small(algorithm, task, seed=seed) for seed in (1, 1, 2))

    def disturb(*_):
        np.random.rand()
        return second.predict(np.zeros(second.observation_space.shape)) is not None

    first.learn(40), second.learn(40, disturb), other.learn(40)
    assert same(state(first), state(second))
    assert not same(state(first), state(other))


@each_algorithm
@each_task
def test_learning_in_pieces_equals_learning_in_one(algorithm, task):
    whole, pieces = small(algorithm, task).learn(60), small(algorithm, task)
    while pieces.num_timesteps < 60:
        go_on(pieces, 1)
    assert same(state(whole), state(pieces))


@each_algorithm
def test_a_new_learn_resets_the_steps_but_not_the_iteration(algorithm):
    model = small(algorithm).learn(2 * ITERATION).learn(ITERATION)
    assert (model.num_timesteps, model.policy.running_sum.k) == (ITERATION, 3)


@each_algorithm
def test_a_callback_can_end_an_endless_run_and_the_next_goes_on_from_the_true_state(algorithm):
    env = Reach().env(4)
    model = small(algorithm, env)
    model.learn(np.inf, lambda *_: model.num_timesteps < ITERATION + 12)
    assert model._n_updates == 1
    before, pairs = [env.seen.copy()], []

    def compare(variables, _):
        pairs.append((variables["obs_tensor"].numpy().copy(), before.pop()))
        before.append(env.seen.copy())
        return True

    reset = env.reset
    env.reset = lambda: [observations := reset(), before.__setitem__(0, observations.copy())][0]
    env.task = Reach(length=100)  # so that only the model resets it
    go_on(model, 1, callback=compare)
    np.testing.assert_array_equal(*pairs[0])


class CtrlC:
    """Raises KeyboardInterrupt, or calls ``handler``, before the given line that the package runs."""

    package = os.path.dirname(sb3_pda.__file__)

    def __init__(self, line=None, handler=None):
        self.line, self.handler, self.count, self.in_base = line, handler, 0, []

    def __call__(self, frame, event, argument):
        if not frame.f_code.co_filename.startswith(self.package):
            return None
        if event == "line":
            self.count += 1
            if frame.f_code.co_name in ("train", "_all_or_nothing"):
                self.in_base.append(self.count)
            if self.count == self.line:
                if self.handler is None:
                    raise KeyboardInterrupt
                self.handler()
        return self

    def run(self, model):
        tracer = sys.gettrace()
        sys.settrace(self)
        try:
            with th.enable_grad():  # an interrupt can also land in torch's own bookkeeping of this flag
                go_on(model, ITERATION)
        finally:
            sys.settrace(tracer)
        return self


@pytest.mark.parametrize("algorithm", [PDA, REINFORCE])
def test_ctrl_c_at_any_line_leaves_one_whole_iteration(algorithm):
    model = small(algorithm).learn(ITERATION)
    before = state(model)
    lines = CtrlC().run(model)
    after, outcomes = state(model), set()
    for line in [*range(1, lines.count, lines.count // 8), *lines.in_base[:5], *lines.in_base[-14:]]:
        model = small(algorithm).learn(ITERATION)
        with pytest.raises(KeyboardInterrupt):
            CtrlC(line).run(model)
        outcomes.add((same(state(model), before), same(state(model), after)))
        assert go_on(model, ITERATION)._n_updates == model.policy.running_sum.k
    assert outcomes == {(True, False), (False, True)}


@each_algorithm
def test_a_signal_handler_that_saves_in_an_update_gets_the_iteration_before_and_disturbs_nothing(algorithm):
    calm = small(algorithm).learn(ITERATION)
    before = state(calm)
    lines = CtrlC().run(calm)
    for line in lines.in_base[-12:-6:2]:
        model, file = small(algorithm).learn(ITERATION), io.BytesIO()
        CtrlC(line, lambda model=model, file=file: model.save(file)).run(model)
        assert same(state(model), state(calm))
        assert same(state(algorithm.load(file)), before)


@each_algorithm
def test_a_checkpoint_in_mid_rollout_holds_the_last_iteration(algorithm):
    model, file = small(algorithm).learn(ITERATION), io.BytesIO()
    before = state(model)
    go_on(model, 1, callback=ConvertCallback(lambda *_: model.num_timesteps != ITERATION + 12 or not model.save(file)))
    assert same(state(algorithm.load(file)), before)
    assert same(state(model), state(small(algorithm).learn(2 * ITERATION)))


@each_algorithm
@pytest.mark.parametrize(
    "setting",
    [
        {"gamma": 1.5},
        {"gamma": float("nan")},
        {"gae_lambda": -0.1},
        {"learning_rate": -1},
        {"learning_rate": "fast"},
        {"critic_learning_rate": float("inf")},
        {"step_size": -1.0},
        {"n_steps": 0},
        {"n_steps": 2.5},
        {"batch_size": True},
        {"critic_gradient_steps": [4]},
        {"ent_coef": "auto"},
        {"max_grad_norm": 0},
        {"normalize_advantage": "maybe"},
        {"regularizer": 0.1},
        {"seed": -1},
        {"seed": 2**32},
        {"verbose": "loud"},
        {"device": "gpu"},
        {"stats_window_size": 0},
        {"policy_kwargs": "dict(net_arch=[8])"},
        {"rollout_buffer_class": "RolloutBuffer"},
        {"policy": "MLP"},
        {"policy": "MultiInputPolicy"},
        {"policy": th.nn.Linear},
        {"env": 3},
        {"gama": 0.9},
    ],
    ids=str,
)
def test_a_bad_setting_is_named_with_its_value_at_construction(algorithm, setting):
    ((name, value),) = setting.items()
    with pytest.raises(ValueError, match=f"`{name}` is") as error:
        small(algorithm, **setting)
    assert repr(value) in str(error.value)


@each_algorithm
@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("observation_space", spaces.Tuple([spaces.Discrete(2)])),
        ("observation_space", spaces.Dict(a=spaces.Dict(b=spaces.Discrete(2)))),
        ("action_space", spaces.Text(3)),
        ("action_space", spaces.Box(0, 1, (0,))),
    ],
)
def test_a_bad_space_is_named_at_construction(algorithm, name, space):
    env = gym.make("CartPole-v1").unwrapped
    setattr(env, name, space)
    with pytest.raises(ValueError, match=f"`{name}`"):
        small(algorithm, env)


@pytest.mark.parametrize("argument", [{"total_timesteps": -1}, {"log_interval": 0}])
def test_a_bad_argument_of_learn_is_refused_before_any_step(argument):
    model = small(PDA)
    with pytest.raises(ValueError, match=f"`{next(iter(argument))}` is"):
        model.learn(**{"total_timesteps": 1} | argument)
    assert model.env.steps == 0


@each_algorithm
@pytest.mark.parametrize("retype", [str, np.float32, np.float64, np.array], ids=lambda retype: retype.__name__)
def test_strings_and_numpy_scalars_mean_the_same_as_numbers(algorithm, retype):
    numbers = {
        "learning_rate": 2**-8,
        "critic_learning_rate": 2**-7,
        "step_size": 0.5,
        "gamma": 0.75,
        "ent_coef": 2**-6,
    }
    numbers |= {"max_grad_norm": 4, "n_steps": 8, "batch_size": 8, "seed": 3, "stats_window_size": 5, "verbose": 0}

    def run(convert):
        policy = {"net_arch": [convert(8)], "log_std_init": convert(-1), "optimizer_kwargs": {"eps": convert(2**-20)}}
        model = small(algorithm, policy_kwargs=policy, **{name: convert(value) for name, value in numbers.items()})
        return state(reloaded(model.learn(convert(2 * ITERATION))))

    assert same(run(retype), run(lambda value: value))


@each_algorithm
def test_lin_means_a_schedule_that_falls_to_zero(algorithm):
    typed, written = (small(algorithm, step_size=x).learn(4 * ITERATION) for x in ("lin_0.5", lambda left: 0.5 * left))
    assert same(state(typed), state(written))


@pytest.mark.parametrize("algorithm", [PDA, PMD])
def test_names_ignore_case_and_lists_stand_for_tuples(algorithm):
    def run(prox, sequence):
        policy = {"net_arch": sequence([8]), "optimizer_kwargs": {"betas": sequence([0.8, 0.9])}}
        return state(small(algorithm, "CartPole-v1", prox=prox, policy_kwargs=policy).learn(16))

    assert same(run("Tsallis", list), run(Tsallis(), tuple))


def test_the_log_folder_may_be_a_path(tmp_path: Path):
    model = small(PDA, tensorboard_log=tmp_path).learn(2 * ITERATION)
    model.logger.close()
    assert list(tmp_path.glob("PDA_1/events*"))
    assert reloaded(model).tensorboard_log == str(tmp_path)


@pytest.mark.parametrize(
    ("message", "misuse"),
    [
        ("VectorEnv", lambda: PDA("MlpPolicy", gym.make_vec("CartPole-v1", 2))),
        ("'lr'", lambda: PDA("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_kwargs": {"lr": 0.1}})),
        ("value 2.7", lambda: PDA("MlpPolicy", "FrozenLake-v1").predict(2.7)),
        ("NaN", lambda: PDA("MlpPolicy", "FrozenLake-v1").predict(2, action_masks=[1, np.nan, 0, 0])),
    ],
)
def test_a_slip_gets_an_error_that_names_it(message, misuse):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_set_env_takes_a_gymnasium_id():
    model = PDA("MlpPolicy", gym.make("CartPole-v1", max_episode_steps=7))
    model.set_env("CartPole-v1")
    assert model.env.get_attr("spec")[0].max_episode_steps == 500
