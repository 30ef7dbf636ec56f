import gymnasium as gym
import numpy as np
import pytest
import scipy.linalg
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker, env_util

from sb3_pda.envs import LQR, GridWorld, lqr

IDS = pytest.mark.parametrize("env_id", ["sb3_pda/GridWorld-v0", "sb3_pda/LQR-v0"])


@IDS
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")  # the LQR is unbounded by design
@pytest.mark.filterwarnings("error")
def test_checkers_pass(env_id):
    check_env(gym.make(env_id).unwrapped)
    env_checker.check_env(gym.make(env_id))
    assert gym.spec(env_id).max_episode_steps == 1000


@IDS
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.filterwarnings("error")
def test_frames_follow_the_state(env_id):
    env = env_util.make_vec_env(env_id, seed=0)
    frames = [(env.reset(), env.render())[1] for _ in range(2)]
    assert frames[0].dtype == np.uint8 and frames[0].shape[2] == 3
    assert (frames[0] != frames[1]).any()


def assert_simulation_agrees(env, act, expected, gamma, episodes, horizon):
    costs = np.zeros(episodes)
    env.reset(seed=0)
    for episode in range(episodes):
        observation, _ = env.reset()
        for t in range(horizon):
            observation, reward, terminated, _, _ = env.step(act(observation))
            costs[episode] -= gamma**t * reward
            if terminated:
                break
    assert abs(costs.mean() - expected) < 3.5 * costs.std() / np.sqrt(episodes) < 0.06 * expected


def uniform(observations):
    return np.full((len(observations), 4), 0.25)


@pytest.mark.parametrize(("kwargs", "cost"), [({}, 6.9537), ({"trap_cost": 6}, 6.9733)])
def test_grid_world_optimum(kwargs, cost):
    assert GridWorld(**kwargs).optimal_cost() == pytest.approx(cost, abs=1e-4)


def test_grid_world_uniform_policy():
    assert GridWorld().policy_cost(uniform) == pytest.approx(97.515, abs=1e-3)


def test_grid_world_evaluation_agrees_with_simulation():
    def toward_goal(observation):
        x, y, goal_x, goal_y = observation
        return 0 if x < goal_x else 2 if x > goal_x else 1 if y < goal_y else 3

    env = GridWorld(slip=0.3)
    cost = env.policy_cost(lambda batch: np.eye(4)[[toward_goal(row) for row in batch]], gamma=0.95)
    assert_simulation_agrees(env, toward_goal, cost, 0.95, episodes=4000, horizon=200)


def test_lqr_optimum():
    env, root = LQR(), np.sqrt(0.99)
    value = scipy.linalg.solve_discrete_are(root * lqr.A, root * lqr.B, np.eye(5), np.eye(4))
    assert env.optimal_cost() == pytest.approx(0.01 * np.trace(value) + 99 * np.trace(value @ lqr.U @ lqr.U.T))
    assert env.optimal_cost() == pytest.approx(942.38, abs=0.01)
    assert env.policy_cost(np.zeros((4, 5))) == pytest.approx(1.3427e6, rel=1e-4)
    assert env.policy_cost(np.ones((4, 5))) == np.inf


def test_lqr_evaluation_agrees_with_simulation():
    env = LQR()
    gain, offset = 0.9 * env.optimal_gain(), np.array([0.03, 0.0, -0.5, 0.0])
    cost = env.policy_cost(gain, offset, gamma=0.8)
    assert cost > 1.1 * env.policy_cost(gain, gamma=0.8)
    assert_simulation_agrees(env, lambda x: gain @ x + offset, cost, 0.8, episodes=600, horizon=40)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GridWorld(render_mode="human"), "`render_mode`"),
        (lambda: GridWorld(slip=2), "`slip`"),
        (lambda: GridWorld().step(-1), "`action`"),
        (lambda: GridWorld().policy_cost(lambda batch: np.zeros(len(batch))), "must have shape"),
        (lambda: LQR().policy_cost(np.zeros((5, 4))), r"`gain` must have shape \(4, 5\)"),
        (lambda: LQR().optimal_cost(gamma=1), "`gamma`"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
