import itertools

import numpy as np
import pytest
import torch as th

from sb3_pda import PDA
from sb3_pda.prox.arrays import as_is
from sb3_pda.scores.head import Context
from tests.bandits import Bandit, best_action, box

pytestmark = pytest.mark.parametrize("curvature", ["diagonal", "full"])


def make_policy(curvature):
    env = Bandit(box(3), np.sum)
    return PDA("LinearPolicy", env, seed=0, policy_kwargs={"curvature": curvature}).policy.requires_grad_(False)


def shake(head):
    for parameter in head.parameters():
        parameter.copy_(0.2 * th.randn_like(parameter))


def as_matrix(values):
    return values.diag() if values.ndim == 1 else values


def test_centred_score_and_its_regressors_match_quadrature(curvature):
    policy = make_policy(curvature)
    head, (old_mean, mean, action) = policy.head, th.randn(3, 1, 3, dtype=th.float64)
    shake(head)
    old = head.prox(as_is, policy.running_sum)(old_mean, Context())
    centred = head.centred(old, action, None, policy.running_sum)
    draws = old.sample(th.tensor(list(itertools.product([-1.0, 1.0], repeat=3))).double())  # exact for quadratics
    shake(head)
    precision = as_matrix(head.curvature().precision)

    def score(a):
        return -0.5 * ((a - mean) @ precision * (a - mean)).sum(-1)

    expected = score(action) - score(draws).mean()
    th.testing.assert_close(centred(mean), expected)
    start = th.randn_like(mean)
    (weights, shared), (by_output, by_shared) = head.to_natural((mean - start).T), centred.regressors(start)
    th.testing.assert_close(by_output @ weights[:, 0] + by_shared @ shared, expected)


def test_natural_parameters_round_trip_and_keep_half_the_curvature(curvature):
    head, weights = make_policy(curvature).head, th.randn(3, 4, dtype=th.float64)
    shake(head)
    precision, (natural, shared) = as_matrix(head.curvature().precision), head.to_natural(weights)
    increment = 50 * th.randn_like(shared) - 50
    assert head.safe_share(shared, -0.4 * shared) == 1
    head.from_natural(natural, shared + head.safe_share(shared, increment) * increment)
    kept = th.linalg.eigvals(as_matrix(head.curvature().precision) @ precision.inverse()).real
    assert float(kept.min()) == pytest.approx(0.5)
    th.testing.assert_close(head.from_natural(natural, shared), weights)
    th.testing.assert_close(as_matrix(head.curvature().precision), precision)


@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
def test_learns_the_soft_optimum_of_a_quadratic(curvature, policy):
    """Under r = −(a − a*)ᵀ·H·(a − a*)/2 the best Gaussian has mean a*, and precision H/μ or the diagonal of that."""
    hessian, best = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([0.4, -0.3])
    env = Bandit(box(2, -np.inf, np.inf), lambda a: -(a - best) @ hessian @ (a - best) / 2)
    settings = {"n_steps": 128, "batch_size": 128, "learning_rate": 5e-3, "critic_gradient_steps": 1, "seed": 0}
    settings |= {"gradient_steps": 16, "policy_kwargs": {"curvature": curvature, "net_arch": []}}
    model = PDA(policy, env, ent_coef=0.1, step_size=2, **settings).learn(5000)
    np.testing.assert_allclose(best_action(model), best, atol=0.08)
    expected = hessian if curvature == "full" else hessian.diagonal()
    np.testing.assert_allclose(0.1 * model.policy.head.curvature().precision.detach(), expected, rtol=0.2)
