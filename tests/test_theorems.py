"""Ju & Lan's theorems, checked on `train()` itself. Only the critic is replaced, by exact advantages."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import torch as th
from gymnasium import spaces

import sb3_pda
from sb3_pda import PDA, PMD
from sb3_pda.envs import FiniteMDP
from sb3_pda.evaluation import critic
from tests.bandits import Bandit, tabular_policy

GAMMA, K, MU = 0.9, 200, 0.1
MDP = FiniteMDP.random(6, 3, seed=0)
D0 = math.log(3)
EXACT = {"gamma": GAMMA, "window": 1, "normalize_advantage": False, "seed": 0}


def give_advantages(monkeypatch, advantages):
    def evaluate(batch, *_, **__):
        exact = advantages(batch).reshape(batch.shape)
        return critic.Labels(np.zeros_like(exact), exact, exact)

    monkeypatch.setattr(critic, "evaluate", evaluate)


def iterate(model, count, read):
    """``read(model)`` before and after each update. Every update sees the first rollout, which covers all actions."""
    history = [read(model), read(model.learn(1))]
    for _ in range(count - 1):
        model.train()
        history.append(read(model))
    return np.array(history)


def entropy_cost(policy, mu):
    return -mu * scipy.special.entr(policy).sum(axis=1)


class Run(NamedTuple):
    model: PDA
    policies: np.ndarray
    values: np.ndarray
    gaps: np.ndarray


@pytest.fixture
def run(monkeypatch):
    def run(algorithm, rule, count=K, mu=0.0, noise=0.0, **settings):
        rng = np.random.default_rng(0)

        def advantages(batch):
            policy, pairs = tabular_policy(model), batch.transitions
            q = MDP.q_values(policy, GAMMA, entropy_cost(policy, mu)) + rng.uniform(-noise, noise, policy.shape)
            return (q - (policy * q).sum(axis=1, keepdims=True))[pairs.observations, pairs.actions[:, 0]]

        give_advantages(monkeypatch, advantages)
        settings |= {"step_rule": rule, "ent_coef": mu, "policy_kwargs": {"ridge": 1e-12}}
        model = algorithm("LinearPolicy", MDP, n_steps=256, **EXACT, **settings)
        policies = iterate(model, count, tabular_policy)
        values = np.array([MDP.values(policy, GAMMA, entropy_cost(policy, mu)) for policy in policies])
        best_values, best_policy = MDP.solve(GAMMA, mu)
        return Run(model, policies, values, (best_values - values) @ MDP.stationary(best_policy))

    return run


@pytest.mark.parametrize(
    ("algorithm", "mu", "penalty", "prox"),
    [
        (PMD, 0, 1, "tsallis"),
        (PMD, MU, 1, "entropy"),
        (PDA, 0, 5, "entropy"),
        (PDA, MU, 1, "entropy"),
    ],
)
def test_geometric_weights_converge_at_rate_gamma(run, algorithm, mu, penalty, prox):
    """Theorems 1 and 6."""
    result = run(algorithm, sb3_pda.Geometric(GAMMA), mu=mu, step_size=1 / penalty, prox=prox)
    k, distance = np.arange(K + 1), D0 if prox == "entropy" else 4 * (math.sqrt(3) - 1)
    assert (result.gaps <= GAMMA**k * result.gaps[0] + GAMMA ** (k - 1.0) * penalty * distance).all()
    assert np.diff(result.values, axis=0).min() >= -1e-10


@pytest.mark.parametrize("algorithm", [PDA, PMD])
def test_greedy_limit_is_policy_iteration(run, algorithm):
    """Corollary 3."""
    result = run(algorithm, sb3_pda.PolicyIteration(), count=6)
    assert (result.gaps[1:] <= GAMMA * result.gaps[:-1] + 1e-12).all()
    greedy = [np.eye(3)[MDP.q_values(policy, GAMMA).argmax(axis=1)] for policy in result.policies[:-1]]
    np.testing.assert_allclose(result.policies[1:], greedy, atol=1e-12)


def test_huge_mirror_steps_pick_the_actions_of_policy_iteration(run):
    huge = run(PMD, sb3_pda.Custom(eta=lambda k: 1e4 ** (k + 1)), count=6)
    np.testing.assert_allclose(huge.policies, run(PMD, sb3_pda.PolicyIteration(), count=6).policies, atol=1e-9)


def test_dual_averaging_without_a_penalty_is_greedy_on_the_sum(run):
    """Theorem 6 with λ = 0."""
    result = run(PDA, sb3_pda.Custom(beta=lambda k: GAMMA**-k, penalty=0), count=20)
    assert (result.gaps <= GAMMA ** np.arange(21) * result.gaps[0] + 1e-12).all()


def noisy_cases(n=100, noise=0.3):
    g2 = (1 / (1 - GAMMA)) ** 2 + noise**2  # without h's Lipschitz constant, which would only loosen the bounds
    k, g = np.arange(n), math.sqrt(g2)
    penalty = g * math.sqrt(2 / D0)
    theorem_8 = 2 * penalty * D0 * math.sqrt(n) / (n + 1) + 4 * g2 * math.sqrt(n + 1) / (penalty * n)
    cases = {
        "1a": (PMD, sb3_pda.Constant(n), math.sqrt(D0) / g, 0, k**0, 2 * g * math.sqrt(D0 / n)),
        "1b": (PMD, sb3_pda.Harmonic(MU), 1, MU, k**0, (MU * D0 + 2 * g2 * math.log(n) / MU) / n),
        "1c": (PMD, sb3_pda.WeightedHarmonic(MU), 1, MU, k + 2, (2 * MU * D0 / n + 8 * g2 / MU) / (n + 3)),
        "8, m > 0": (PDA, sb3_pda.StronglyConvex(MU), 1, MU, k + 1, (2 * MU * D0 / n + 4 * g2 / MU) / (n + 1)),
        "8, m = 0": (PDA, sb3_pda.Polynomial(), 1 / penalty, 0, k + 1, theorem_8),
    }
    return [pytest.param(*case, noise, id=name) for name, case in cases.items()]


@pytest.mark.parametrize(("algorithm", "rule", "scale", "mu", "betas", "bound", "noise"), noisy_cases())
def test_random_iterate_meets_its_bound_under_noise(run, algorithm, rule, scale, mu, betas, bound, noise):
    """Theorems 3, 4, 8 and 9. The bounds are slack, so the mean gap also has to fall."""
    gaps = run(algorithm, rule, len(betas), mu, noise, step_size=scale).gaps[:-1]
    mean_gaps = np.cumsum(betas * gaps) / np.cumsum(betas)
    assert (1 - GAMMA) * mean_gaps[-1] <= bound
    assert mean_gaps[-1] < 0.98 * mean_gaps[24] < 0.98**2 * mean_gaps[1]


@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("algorithm", [PDA, PMD])
def test_iterates_are_those_of_algorithms_1_and_3(run, algorithm, averaged):
    policies = run(algorithm, sb3_pda.Polynomial(averaged=averaged), 12, MU, step_size=2.0).policies
    total, weight = np.zeros((6, 3)), 0
    for k, policy in enumerate(policies[:-1]):
        q, beta, penalty = MDP.q_values(policy, GAMMA, entropy_cost(policy, MU)), k + 1, (k + 1) ** 1.5 / 2
        total, weight = total + beta * q, weight + beta
        dual, mirror = total / (penalty + MU * weight), (penalty * np.log(policy) + beta * q) / (penalty + MU * beta)
        expected = scipy.special.softmax(dual if algorithm is PDA else mirror, axis=1)
        np.testing.assert_allclose(policies[k + 1], expected, atol=1e-8)


def test_geometric_weights_survive_100_000_iterations(run):
    model = run(PDA, sb3_pda.Geometric(GAMMA), count=20).model
    state = model.policy.running_sum
    while state.k < 100_000:
        blend = state.advance(model.step_rule(state.k))
    assert (blend.carry, blend.advantage) == pytest.approx((GAMMA, 1 - GAMMA))
    model.policy.score_net.matrix.neg_()  # the worst policy, from which it has to recover
    for _ in range(40):
        model.train()
    np.testing.assert_allclose(tabular_policy(model), MDP.solve(GAMMA)[1], atol=1e-12)


def double_well(a):
    return -((a**2 - 1) ** 2) / 4


class ExactFit(sb3_pda.MlpPolicy):
    """With one state, the general score is linear in its slope and its output weights, and least squares fits it."""

    dtype = "float64"

    def fitter(self, *_, **__):
        return self

    def fit(self, problem, *_):
        slope, weights = self.score_net.layers[-1].bias, self.head.output_weight

        def predict(values):
            slope[0], weights[:] = values[0], values[1:]
            return problem.centred(self.score_net(problem.inputs) + problem.start_outputs)

        size = len(weights) + 1
        offset = predict(th.zeros(size))
        design = th.stack([predict(unit) - offset for unit in th.eye(size)], dim=1)
        predict(th.as_tensor(np.linalg.lstsq(design, problem.targets - offset, rcond=1e-11)[0]))


# The box is [−2, 2] and the prox measures actions in half-widths, so the modulus −1 becomes −4.
@pytest.mark.parametrize(
    ("algorithm", "rule", "bound"),
    [
        (PMD, sb3_pda.NonconvexMirror(4), 1 / 30),
        (PMD, sb3_pda.NonconvexMirror(4, iterations=144), 1 / 30),
        (PDA, sb3_pda.NonconvexDual(4, iterations=30), 2 / ((1 - GAMMA) * 31)),
    ],
)
def test_nonconvex_rules_climb_to_a_stationary_point(monkeypatch, algorithm, rule, bound):
    """Theorems 2, 5, 7 and 10, through the Euclidean prox and AC-FGM."""
    model = algorithm(
        ExactFit,
        Bandit(spaces.Box(-2, 2, (1,), np.float64), lambda a: double_well(a[0])),
        n_steps=64,
        step_rule=rule,
        prox=sb3_pda.Euclidean(100, 1e-8, hidden=24, noise_decay=0),
        start_policy=lambda observations: np.full((len(observations), 1), 0.1),
        policy_kwargs={"net_arch": [], "log_std_init": -0.3},
        **EXACT,
    )
    head, centre, centred = model.policy.double().head, model.policy.head.centred, []
    model.policy.score_net.layers[-1].bias.data[1:] = th.linspace(-1, 1, 24)
    head.action_weight.data.mul_(0.4)
    monkeypatch.setattr(head, "centred", lambda *arguments: centred.append(centre(*arguments)) or centred[-1])

    def advantages(_):
        rewards = double_well(2 * centred[-1].points[..., 0].numpy())
        return (rewards * centred[-1].weights.numpy()).sum(axis=1)

    give_advantages(monkeypatch, advantages)
    actions = iterate(model, 30, lambda model: model.predict(np.zeros(1), deterministic=True)[0][0])

    assert np.diff(double_well(actions)).min() <= bound * -double_well(0.1) / (1 - GAMMA)
    assert np.diff(actions).min() > -1e-6 and actions[-1] < 1 + 1e-6
    expected = [0.1]
    for k in range(30):
        if algorithm is PMD:
            anchor, step = expected[-1], 1 / 3 if rule.iterations else 1 / 2
        else:
            anchor, step = 0.1, (k + 1) * (k + 2) / 2 / (30 * 31)
        expected.append(scipy.optimize.brentq(lambda a, x=anchor, h=step: h * (a - a**3) - (a - x), -2, 2))
    np.testing.assert_allclose(actions, expected, atol=1e-4)
