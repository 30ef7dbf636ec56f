import numpy as np
import pytest
import scipy.special
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from sb3_pda.envs import FiniteMDP

pytestmark = pytest.mark.filterwarnings("error")
POLICY = np.random.default_rng(1).dirichlet(np.ones(3), 5)


@pytest.fixture(params=["continuing", "episodic"])
def mdp(request):
    base = FiniteMDP.random(5, 3, seed=0)
    terminal = np.arange(5) == 2 if request.param == "episodic" else None
    return FiniteMDP(base.transitions, base.rewards, [0.7, 0.3, 0, 0, 0], terminal)


def iterate(mdp, gamma, reduce):
    values = np.zeros(5)
    for _ in range(400):
        q_values = mdp.rewards + gamma * mdp.transitions @ values
        q_values[mdp.terminal] = 0
        values = np.where(mdp.terminal, 0, reduce(q_values))
    return values, q_values


def test_checkers_pass(mdp):
    check_env(mdp, skip_render_check=True)
    env_checker.check_env(mdp)


def test_evaluation_matches_bellman_iteration(mdp):
    penalty = np.linspace(0, 1, 5)
    values, q_values = iterate(mdp, 0.9, lambda q: (POLICY * q).sum(axis=1) - penalty)
    np.testing.assert_allclose(mdp.values(POLICY, 0.9, penalty), values, atol=1e-12)
    np.testing.assert_allclose(mdp.q_values(POLICY, 0.9, penalty), q_values, atol=1e-12)


@pytest.mark.parametrize("ent_coef", [0.0, 1e-4, 0.3])
def test_solve_matches_soft_value_iteration(mdp, ent_coef):
    temperature = max(ent_coef, 1e-12)
    expected, q_values = iterate(mdp, 0.9, lambda q: temperature * scipy.special.logsumexp(q / temperature, axis=1))
    values, policy = mdp.solve(0.9, ent_coef)
    np.testing.assert_allclose(values, expected, atol=1e-9)
    live = ~mdp.terminal
    np.testing.assert_allclose(policy[live], scipy.special.softmax(q_values / temperature, axis=1)[live], atol=1e-8)


def test_distributions_and_values_match_simulation(mdp):
    actions = POLICY.argmax(axis=1)
    policy, episodes = np.eye(3)[actions], 3000
    visits, total, counts = np.zeros(5), 0.0, np.zeros(5)
    mdp.reset(seed=0)
    for _ in range(episodes):
        state, _ = mdp.reset()
        for t in range(20):
            visits[state] += 0.3 * 0.7**t / episodes
            state, reward, terminated, _, _ = mdp.step(actions[state])
            total += 0.7**t * reward / episodes
            if terminated:
                break
    state, _ = mdp.reset()
    for _ in range(20_000):
        counts[state] += 1 / 20_000
        state, _, terminated, _, _ = mdp.step(actions[state])
        if terminated:
            state, _ = mdp.reset()
    np.testing.assert_allclose(mdp.visitation(policy, 0.7), visits, atol=0.012)
    np.testing.assert_allclose(mdp.stationary(policy), counts, atol=0.012)
    assert mdp.start @ mdp.values(policy, 0.7) == pytest.approx(total, rel=0.03)


def test_stationary_on_a_periodic_chain_with_an_unreachable_state():
    mdp = FiniteMDP(np.eye(3)[[1, 0, 2], None], np.zeros((3, 1)), start=[1, 0, 0])
    np.testing.assert_allclose(mdp.stationary(np.ones((3, 1))), [0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.ones((2, 2))}, "`transitions` must have shape"),
        ({"transitions": [[[1, 0]], [[0.5, 0.6]]]}, r"`transitions\[1\]\[0\]` must hold probabilities"),
        ({"rewards": [1, 2]}, r"`rewards` must have shape \(2, 1\)"),
        ({"rewards": [[1], [np.nan]]}, "`rewards` must be finite"),
        ({"start": [2, -1]}, "`start` must hold probabilities"),
        ({"terminal": [True, True]}, "`terminal`"),
        ({"terminal": [1]}, "`terminal` must have shape"),
        ({"terminal": [True, False], "start": [1, 0]}, "`start` must give terminal states"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP(**{"transitions": np.full((2, 1, 2), 0.5), "rewards": np.zeros((2, 1)), **change})
