import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_pda import GPOMDP, REINFORCE, ActorCritic, EntropyBonus, LogHorizon, Phases, RewardToGo
from sb3_pda.envs import FiniteMDP
from tests.reinforce.small_mdp import make_mdp, run

GROWING = {"horizon": LogHorizon(4, 3), "phases": Phases(2), "regularizer": EntropyBonus(0.2), "n_trajectories": 2}


def where(model):
    return model.stage, model.current_lambda, model.current_horizon


def random_mdp():
    return FiniteMDP.random(6, 3, seed=100)


def gap(model):
    """As a share of the uniform policy's."""
    mdp, table = random_mdp(), model.policy.scores(th.arange(6)).double().softmax(-1).detach().numpy()
    best = mdp.solve(0.7)[0]
    return (best - mdp.values(table, 0.7)).mean() / (best - mdp.values(np.full((6, 3), 1 / 3), 0.7)).mean()


def test_defaults_learn_cartpole():
    model = REINFORCE("MlpPolicy", make_vec_env("CartPole-v1", 8, seed=0), seed=0).learn(25_000)
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 4, seed=9), 4)[0] > 300
    assert model.used_timesteps > 0.7 * model.num_timesteps


def test_the_papers_algorithm_closes_the_gap():
    env = DummyVecEnv([random_mdp] * 8)
    model = REINFORCE.from_paper("LinearPolicy", env, gamma=0.7, horizon=8, n_trajectories=8, step_size=3, seed=0)
    assert gap(run(model, 254)) < 0.15  # the next update ends a phase, and with it comes the truncation


@pytest.mark.parametrize(
    ("estimator", "settings", "updates"),
    [
        ("gpomdp", {}, 20),
        ("visitation_measure", {}, 40),
        ("actor_critic", {}, 20),
        ("zeroth_order", {"learning_rate": 0.2}, 150),
    ],
)
def test_every_estimator_learns(estimator, settings, updates):
    settings = settings | {"gamma": 0.7, "horizon": 6, "n_trajectories": 16, "step_size": 3}
    if estimator != "zeroth_order":
        settings["n_trajectories"] = 160
    model = REINFORCE("LinearPolicy", DummyVecEnv([random_mdp] * 16), estimator=estimator, seed=0, **settings)
    assert gap(run(model, updates)) < 0.5


@pytest.mark.parametrize("scale", [2.0**-27, 2.0**27])
def test_the_rewards_units_do_not_matter(scale):
    def trained(scale):
        env = gym.wrappers.TransformReward(make_mdp(), lambda reward: scale * reward)
        return REINFORCE("MlpPolicy", env, n_steps=100, critic_gradient_steps=4, seed=0).learn(300)

    th.testing.assert_close(*(trained(factor).policy.scores(th.arange(2)) for factor in (1.0, scale)))


def test_phase_lambda_and_horizon_are_logged_and_follow_the_weights():
    model = run(REINFORCE("LinearPolicy", make_mdp(), estimator=GPOMDP(), **GROWING), 9)
    logged = [model.logger.name_to_value[f"train/{name}"] for name in ("phase", "lambda", "horizon")]
    assert logged == pytest.approx([2, 0.2 * 4 ** (-1 / 6), np.ceil(4 + 3 * np.log(3))])
    model.save(file := io.BytesIO())
    loaded, other = REINFORCE.load(file), REINFORCE("LinearPolicy", make_mdp(), **GROWING)
    other.set_parameters(model.get_parameters())
    assert where(loaded) == where(other) == where(model)
    assert (loaded.estimator, loaded.used_timesteps) == (GPOMDP(), model.used_timesteps)


def test_an_interrupted_update_leaves_the_stage_and_the_weights(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    model = run(REINFORCE("MlpPolicy", make_mdp(), critic_gradient_steps=1, **GROWING), 1)
    before, scores, used = where(model), model.policy.scores(th.arange(2)), model.used_timesteps
    monkeypatch.setattr(RewardToGo, "learn", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(model, 1)
    assert (where(model), model.used_timesteps) == (before, used)
    assert th.equal(model.policy.scores(th.arange(2)), scores)


def test_callbacks_never_see_perturbed_weights():
    model = REINFORCE("LinearPolicy", make_mdp(), estimator="zeroth_order", n_trajectories=4, seed=0)
    seen = []
    model.learn(1, ConvertCallback(lambda *_: seen.append(bool(model.policy.score_net.matrix.any())) or True))
    assert seen and not any(seen)
    assert model.policy.score_net.matrix.any()


def test_gae_lambda_chooses_the_actor_critic():
    assert REINFORCE("MlpPolicy", make_mdp(), gae_lambda=0.95).estimator == ActorCritic(0.95, discounted=False)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("n_trajectories", {"n_trajectories": 0}),
        ("horizon", {"horizon": 2.5}),
        ("estimator", {"estimator": "magic"}),
        ("baseline", {"baseline": "mean"}),
        ("baseline", {"baseline": None, "estimator": "actor_critic"}),
        ("baseline", {"baseline": lambda observations, times: np.nan * times}),
        ("baseline", {"baseline": lambda observations, times: np.zeros(10_000)}),
        ("regularizer", {"regularizer": 0.1}),
        ("phases", {"phases": 10}),
        ("gamma", {"gamma": 1, "estimator": "visitation_measure"}),
        ("gae_lambda", {"gae_lambda": 0.9, "estimator": "gpomdp"}),
        ("curiosity", {"curiosity": True, "baseline": 1.0}),
        ("clip_range", {"clip_range": 0.2}),
    ],
)
def test_bad_settings_are_named(name, settings):
    with pytest.raises(ValueError, match=f"`{name}`"):
        REINFORCE("LinearPolicy", make_mdp(), n_steps=4, **settings).learn(1)


class ShortOrLong(gym.Env):
    """Episodes of 2 or 60 steps, with equal chance."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([2, 60])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), 1.0, self.left == 0, False, {}


def test_the_logged_return_does_not_favour_short_episodes():
    env = make_vec_env(ShortOrLong, 8, seed=0)
    model = REINFORCE("LinearPolicy", env, n_trajectories=8, stats_window_size=1000, seed=0).learn(12_000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) == pytest.approx(31, abs=5)


@pytest.mark.parametrize(("chosen", "expected"), [(None, 3000), (500, 500)])
def test_only_the_default_horizon_follows_a_longer_time_limit(chosen, expected):
    file, longer = io.BytesIO(), gym.make("Pendulum-v1", max_episode_steps=3000)
    REINFORCE("MlpPolicy", "Pendulum-v1", horizon=chosen).save(file)
    later = REINFORCE.load(file)
    later.set_env(longer)
    assert REINFORCE.load(file, longer).current_horizon == later.current_horizon == expected
    later.save(again := io.BytesIO())
    assert REINFORCE.load(again).current_horizon == expected


def test_the_rate_of_ppo_gets_a_warning():
    with pytest.warns(UserWarning, match="Leave it out"):
        REINFORCE("MlpPolicy", "CartPole-v1", learning_rate=3e-4)


def test_curiosity_changes_no_frozen_weights():
    model = REINFORCE("MlpPolicy", "MountainCar-v0", n_steps=1, seed=0)
    before = model.policy.score_net.layers[-1].requires_grad_(False).weight.clone()
    assert th.equal(model.learn(1).policy.score_net.layers[-1].weight, before)


def test_both_sides_of_a_perturbation_have_one_unit_of_reward():
    env = VecNormalize(make_vec_env("Pendulum-v1", 1, seed=0), clip_reward=np.inf)
    model = REINFORCE("MlpPolicy", env, n_trajectories=1, estimator="zeroth_order", seed=0).learn(1)
    plus, minus = (side.transitions.rewards.sum() / side.transitions.raw_rewards.sum() for side in model._batches)
    assert plus == pytest.approx(minus)


def test_a_start_policy_cannot_come_through_policy_kwargs():
    with pytest.raises(ValueError, match="use PDA"):
        REINFORCE("MlpPolicy", "Pendulum-v1", policy_kwargs={"start_policy": lambda obs: obs[:, :1]})
