import numpy as np
import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.vec_env import VecNormalize

from tests.contract.support import CHOICE, EPISODE, STEPS, VECTOR, Hooks, each_algorithm, noise, same, small, weights

pytestmark = each_algorithm
STEP_LOCALS = ["obs_tensor", "values", "log_probs", "actions", "clipped_actions", "new_obs", "rewards", "dones"]
OTHER_LOCALS = [
    "self",
    "env",
    "rollout_buffer",
    "n_steps",
    "n_rollout_steps",
    "infos",
    "total_timesteps",
    "tb_log_name",
]


class Diary(callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.events = []

    def note(self, event):
        self.events.append((event, self.model.num_timesteps))

    def _on_training_start(self):
        self.note("training")

    def _on_rollout_start(self):
        self.note("rollout")

    def _on_step(self):
        kinds = [(type(x), x.shape, x.dtype) for x in map(self.locals.get, STEP_LOCALS)]
        self.note((self.locals["n_steps"], kinds, [name in self.locals for name in OTHER_LOCALS]))
        return True

    def _on_rollout_end(self):
        self.note(("rollout end", self.locals["n_steps"], self.locals["values"].shape))

    def _on_training_end(self):
        self.note("training end")


@pytest.mark.parametrize("space", [CHOICE, VECTOR], ids=str)
def test_events_and_locals_are_those_of_ppo(algorithm, space):
    ours, ppos = Diary(), Diary()
    small(algorithm, noise(action_space=space)).learn(40, ours)
    PPO("MlpPolicy", noise(action_space=space), n_steps=STEPS, batch_size=32, n_epochs=1).learn(40, ppos)
    assert ours.events == ppos.events


def test_torch_locals_reach_a_function_and_a_nested_callback(algorithm):
    model, steps = small(algorithm, noise(action_space=VECTOR)).learn(1), []

    def check(local, _=None):
        values, log_probs, _ = model.policy.evaluate_actions(local["obs_tensor"], th.as_tensor(local["actions"]))
        th.testing.assert_close((local["values"], local["log_probs"]), (values, log_probs), atol=1e-4, rtol=0)
        np.testing.assert_array_equal(local["clipped_actions"], local["actions"].clip(-1, 1))
        steps.append(local["n_steps"])
        return True

    model.learn(1, check)
    model.learn(1, [callbacks.EveryNTimesteps(8, Hooks(lambda callback: check(callback.locals)))])
    assert steps == [*range(STEPS), 3, 7, 11, 15]


def test_built_in_callbacks_work_and_leave_the_run_alone(algorithm, tmp_path):
    evaluation = callbacks.EvalCallback(
        VecNormalize(noise(), training=False),
        n_eval_episodes=2,
        eval_freq=10,
        deterministic=False,
        log_path=tmp_path,
        best_model_save_path=tmp_path,
        verbose=0,
    )
    checkpoints = callbacks.CheckpointCallback(12, tmp_path, save_vecnormalize=True)
    model = small(algorithm, VecNormalize(noise())).learn(
        64, [evaluation, checkpoints, callbacks.LogEveryNTimesteps(9)]
    )
    assert same(weights(model.policy), weights(small(algorithm, VecNormalize(noise())).learn(64).policy))
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == [20, 40, 60]
    assert type(model).load(tmp_path / "rl_model_48_steps.zip").num_timesteps == 48
    assert (tmp_path / "best_model.zip").exists() and (tmp_path / "rl_model_vecnormalize_48_steps.pkl").exists()


@pytest.mark.parametrize("answer", [False, None])
def test_falsy_answer_ends_the_run_before_any_update(algorithm, answer):
    model = small(algorithm, noise())
    before = weights(model.policy)
    model.learn(1000, lambda local, _: local["n_steps"] < 2 or answer)
    assert model.num_timesteps == 6 and same(before, weights(model.policy))
    assert not same(before, weights(model.learn(1, reset_num_timesteps=False).policy))


def test_stop_on_max_episodes(algorithm):
    model = small(algorithm, noise()).learn(1000, callbacks.StopTrainingOnMaxEpisodes(3))
    assert model.num_timesteps == 2 * 3 * EPISODE


def test_callbacks_chained_to_an_evaluation(algorithm):
    def evaluation(**children):
        return callbacks.EvalCallback(noise(), n_eval_episodes=2, eval_freq=5, verbose=0, **children)

    good_enough = evaluation(callback_on_new_best=callbacks.StopTrainingOnRewardThreshold(-1e3))
    assert small(algorithm, noise()).learn(1000, good_enough).num_timesteps == 10
    no_gain = evaluation(callback_after_eval=callbacks.StopTrainingOnNoModelImprovement(0))
    assert 10 < small(algorithm, noise()).learn(1000, no_gain).num_timesteps < 200


def test_progress_bar(algorithm, capsys):
    small(algorithm, noise()).learn(64, progress_bar=True)
    assert "64/64" in "".join(capsys.readouterr())
