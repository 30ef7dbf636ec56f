"""Action sets, as `learn` and `predict` use them."""

import numpy as np
import pytest
import scipy.optimize
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_pda import PDA, PMD, ActionPenalty, Ball, Bounds, Budget, Euclidean, Projection, Simplex
from tests.bandits import Bandit, best_action, box

SPACE = spaces.Box(np.float32([0, -1, 0]), np.float32([1, 3, 0.7]))
CENTRE, WIDTH = (SPACE.high + SPACE.low) / 2, (SPACE.high - SPACE.low) / 2
# Each set, with a function that is at least 0 exactly on it.
SETS = {
    "box": (None, lambda a: np.ones(1)),
    "bounds": (Bounds(0.2, 0.6), lambda a: np.append(a - 0.2, 0.6 - a)),
    "ball": (Ball(0.8), lambda a: 0.64 - a @ a),
    "simplex": (Simplex(), lambda a: np.append(a, [a.sum() - 1, 1 - a.sum()])),
    "budget": (Budget(1.5, [1, 2, 3]), lambda a: 1.5 - a @ [1, 2, 3]),
    "projection": (Projection(lambda a: a - max(a.sum() - 1, 0) / 3), lambda a: 1 - a.sum()),
}
SMALL = {"n_steps": 32, "batch_size": 32, "gradient_steps": 4, "critic_gradient_steps": 1, "seed": 0}


def constrained_minimum(objective, slack):
    bounds, constraint = scipy.optimize.Bounds(SPACE.low, SPACE.high), {"type": "ineq", "fun": slack}
    return scipy.optimize.minimize(objective, np.full(3, 1 / 3), bounds=bounds, constraints=constraint, tol=1e-13).x


@pytest.mark.parametrize("form", ["diagonal", "full", "penalty", "euclidean"])
@pytest.mark.parametrize("name", SETS)
def test_actions_are_feasible_and_the_deterministic_one_is_the_constrained_optimum(name, form):
    (action_set, slack), env = SETS[name], Bandit(SPACE, np.sum)
    settings = {
        "diagonal": {},
        "full": {"policy_kwargs": {"curvature": "full"}},
        "penalty": {"regularizer": ActionPenalty(lambda a: (a**2).sum(axis=1))},
        "euclidean": {"prox": Euclidean(100, 1e-6, hidden=0)},
    }[form]
    model = PDA("MlpPolicy", env, action_set=action_set, **SMALL | {"n_steps": 8}, **settings).learn(16)
    policy = model.policy.requires_grad_(False)
    for parameter in policy.head.parameters():
        parameter.normal_(std=0.2)
    policy.score_net.layers[-1].bias[:] = th.tensor([1.3, 0.2, -0.1])
    for action in [*(action for _, action in env.history), *model.predict(np.zeros((10, 1)))[0]]:
        assert action in SPACE and np.min(slack(action.astype(np.float64))) >= -1e-6

    peak, weight = policy.scores(np.zeros(1))[0].numpy(), policy.running_sum.penalty_weight(0) * (form == "penalty")
    precision = np.ones(3) if form == "euclidean" else policy.head.curvature().precision.numpy()
    precision = np.diag(precision) if precision.ndim == 1 else precision

    def objective(a):
        gap = (a - CENTRE) / WIDTH - peak
        return (gap @ precision @ gap / 2 + weight * a @ a) / (precision.max() + weight)

    np.testing.assert_allclose(best_action(model), constrained_minimum(objective, slack), atol=2e-4)


@pytest.mark.parametrize("prox", ["entropy", "euclidean"])
def test_learning_finds_the_best_feasible_action(prox):
    target = np.array([0.9, 0.5, -0.4])
    env = make_vec_env(lambda: Bandit(box(3, 0, 1), lambda a: -((a - target) ** 2).sum()), 16, seed=0)
    model = PMD("LinearPolicy", env, n_steps=16, prox=prox, action_set=Simplex(), seed=0).learn(6000)
    np.testing.assert_allclose(best_action(model), [0.7, 0.3, 0], atol=0.05)


@pytest.mark.parametrize("prox", ["entropy", "euclidean"])
def test_sets_see_raw_observations_under_vec_normalize(prox, tmp_path):
    raw = make_vec_env(lambda: Bandit(box(1, 0, 1000), np.sum, contexts=(100, 200)), 2, seed=0)
    env, cap = VecNormalize(raw), Projection(lambda action, observation: np.minimum(action, observation))
    model = PDA("MlpPolicy", env, action_set=cap, prox=prox, **SMALL).learn(128)
    limits, actions = np.array(raw.envs[0].unwrapped.history)[..., 0].T
    assert (actions <= limits * (1 + 1e-6)).all() and np.isclose(actions, limits).mean() > 0.2

    model.policy.score_net.layers[-1].bias.data[0] = 5.0  # it wants all that it can get
    model.save(tmp_path / "model")
    newest = env.reset()
    np.testing.assert_allclose(model.predict(newest, deterministic=True)[0], env.get_original_obs(), rtol=1e-6)
    for acting in (model, PDA.load(tmp_path / "model", env)):
        assert best_action(acting, env.normalize_obs(np.array([150.0]))[0]) == pytest.approx(150)
    clipped = env.normalize_obs(np.array([900.0]))
    with pytest.raises(ValueError, match="raw_observation"):
        model.predict(clipped)
    assert model.predict(clipped, deterministic=True, raw_observation=np.array([900.0]))[0] == pytest.approx(900)


def test_a_projection_that_writes_into_its_observation_leaves_the_callers_alone():
    def scribble(action, observation):
        observation[:] = 0
        return np.clip(action, -1, 1)

    observation = np.ones(3, np.float32)
    PDA("MlpPolicy", "Pendulum-v1", action_set=Projection(scribble)).predict(observation)
    assert observation.tolist() == [1, 1, 1]


def test_a_set_that_reads_observations_refuses_frames_stacked_after_vec_normalize():
    env = VecFrameStack(VecNormalize(make_vec_env("Pendulum-v1")), 2)
    with pytest.raises(ValueError, match="apply it last"):
        PDA("MlpPolicy", env, action_set=Projection(lambda action, observation: np.clip(action, -1, 1)))
