import numpy as np
import pytest
import scipy.special
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_pda import PDA, PMD, ActionPenalty, Geometric, Harmonic, KLPenalty, StronglyConvex
from sb3_pda.envs import FiniteMDP
from tests.bandits import Bandit, best_action, box, tabular_policy

SQUARE = ActionPenalty(lambda a: (a**2).sum(axis=1), coef=3, gradient=lambda a: 2 * a)
SMALL_FITS = {"batch_size": 128, "learning_rate": 0.01, "gradient_steps": 12, "critic_gradient_steps": 2, "seed": 0}


@pytest.mark.parametrize(("algorithm", "rule"), [(PDA, StronglyConvex(0.4)), (PMD, Harmonic(0.4))])
def test_kl_penalty_and_entropy_bonus_enter_the_returns(algorithm, rule):
    mdp = FiniteMDP([[[1, 0], [0, 1]], [[1, 0], [0, 1]]], [[0.0, 0.2], [1.0, 0.0]])  # the action picks the next state
    reference = np.array([[0.5, 0.5], [0.02, 0.98]])
    values = np.zeros(2)
    for _ in range(300):
        logits = (mdp.rewards + 0.8 * values + 0.3 * np.log(reference)) / 0.4
        values = 0.4 * scipy.special.logsumexp(logits, axis=1)
    settings = {"ent_coef": 0.1, "regularizer": KLPenalty(lambda states: reference[states], 0.3), "step_rule": rule}
    env = make_vec_env(lambda: FiniteMDP(mdp.transitions, mdp.rewards), 16, seed=0)
    model = algorithm("LinearPolicy", env, n_steps=16, gamma=0.8, normalize_advantage=False, seed=0, **settings)
    np.testing.assert_allclose(tabular_policy(model), reference)
    np.testing.assert_allclose(tabular_policy(model.learn(8000)), scipy.special.softmax(logits, axis=1), atol=0.03)


@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
def test_kl_penalty_on_box_actions_multiplies_the_gaussians(policy):
    """exp(r/μ)·N(1, 0.5²) with r = −2·(a − 2)² and μ = 1 is N(1.5, 1/8), wherever training starts."""
    env = make_vec_env(lambda: Bandit(box(1, -4, 6), lambda a: -2 * (a[0] - 2) ** 2), 16, seed=0)
    settings = {"regularizer": KLPenalty(lambda _: (1.0, 0.5), 1), "start_policy": lambda _: (0.5, 0.7)}
    settings |= {"step_size": 3, "policy_kwargs": {"net_arch": []}}
    model = PDA(policy, env, n_steps=16, **settings, **SMALL_FITS).learn(6000)
    normal = model.policy.get_distribution(th.zeros(1, 1)).distribution
    assert (normal.mean.item(), normal.stddev.item()) == pytest.approx((1.5, 8**-0.5), rel=0.06)


@pytest.mark.parametrize(
    ("algorithm", "prox"), [(PDA, "entropy"), (PMD, "entropy"), (PDA, "euclidean"), (PMD, "euclidean")]
)
def test_action_penalty_is_counted_once(algorithm, prox):
    """−(a − 2)² − 3·a² peaks at 0.5."""
    env = make_vec_env(lambda: Bandit(box(1, -2, 4), lambda a: -((a[0] - 2) ** 2)), 32, seed=0)
    settings = {"prox": prox, "regularizer": SQUARE, "policy_kwargs": {"net_arch": [], "log_std_init": -1.5}}
    model = algorithm("MlpPolicy", env, n_steps=8, **settings, **SMALL_FITS).learn(4000)
    assert best_action(model) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("prox", ["entropy", "euclidean"])
def test_action_penalty_keeps_its_weight_under_geometric_growth(prox):
    """The model holds the mean of the advantages: −2·(a − 1)² in the Gaussian's case, and a in the other."""
    model = PDA("LinearPolicy", Bandit(box(1, -np.inf, np.inf), np.sum), prox=prox, regularizer=SQUARE)
    model.policy.score_net.layers[-1].bias.data[0] = 1
    for k in range(2000):
        model.policy.running_sum.advance(Geometric(0.5)(k))
    assert best_action(model) == pytest.approx(0.4 if prox == "entropy" else 1 / 6, abs=1e-3)


def test_start_policy_is_a_centre_and_not_a_penalty():
    env = Bandit(spaces.Discrete(2), float)
    model = PDA("LinearPolicy", env, n_steps=128, start_policy=lambda _: [0.9, 0.1], seed=0)
    assert best_action(model) == 0 and best_action(model.learn(1000)) == 1
