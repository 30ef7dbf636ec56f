from functools import cache

import numpy as np
import pytest
import torch as th

from sb3_pda import GPOMDP, ActorCritic, RewardToGo, VisitationMeasure, ZerothOrder
from tests.reinforce.small_mdp import (
    GAMMA,
    HORIZON,
    THETA,
    estimates,
    exact_gradient,
    make_mdp,
    sigmas,
    still_table,
    value,
)

INSIDE, OUTSIDE = 3.5, 6.0  # standard errors
WHOLE = exact_gradient(lambda theta: value(theta, HORIZON))
WITHOUT_DISCOUNTS = exact_gradient(lambda x: sum(value(x, HORIZON, moving=[t]) / GAMMA**t for t in range(HORIZON)))


def by_state(observations, times):
    return 2.0 + observations - 0.3 * times


@cache
def sample(estimator, baseline, count=200, updates=30):
    return estimates(still_table(estimator=estimator, baseline=baseline, n_trajectories=count), updates)


@pytest.mark.parametrize("baseline", [None, 1.5, "per_time_step", "leave_one_out", "learned", by_state])
def test_reinforce_is_unbiased_with_every_baseline(baseline):
    assert sigmas(sample(RewardToGo(), baseline), WHOLE) < INSIDE
    assert sigmas(sample(RewardToGo(), baseline), WITHOUT_DISCOUNTS) > OUTSIDE


@pytest.mark.parametrize("baseline", [None, 1.5, "per_time_step"])
def test_gpomdp_is_unbiased(baseline):
    assert sigmas(sample(GPOMDP(), baseline), WHOLE) < INSIDE
    assert sigmas(sample(GPOMDP(), baseline), WITHOUT_DISCOUNTS) > OUTSIDE


@pytest.mark.parametrize("baseline", ["per_time_step", "leave_one_out", "learned"])
def test_baselines_are_unbiased_on_pairs_of_trajectories(baseline):
    """A baseline that had seen its own trajectory would take off about half of the gradient here."""
    samples = estimates(still_table(2, estimator=RewardToGo(), baseline=baseline, n_trajectories=2), 400)
    assert sigmas(samples, WHOLE) < INSIDE < sigmas(samples, WHOLE / 2)


@pytest.mark.parametrize("baseline", ["per_time_step", "leave_one_out", "learned"])
def test_baselines_lower_the_variance(baseline):
    assert sample(RewardToGo(), baseline).var(axis=0).sum() < sample(RewardToGo(), None).var(axis=0).sum() / 2


def test_beta_leaves_out_the_late_steps():
    samples = sample(RewardToGo(beta=0.3), "leave_one_out")
    assert sigmas(samples, exact_gradient(lambda theta: value(theta, HORIZON, moving=[0, 1]))) < INSIDE
    for wrong in ([0], [0, 1, 2]):
        assert sigmas(samples, exact_gradient(lambda x, wrong=wrong: value(x, HORIZON, moving=wrong))) > OUTSIDE


def test_discounts_can_be_dropped():
    assert sigmas(sample(RewardToGo(discounted=False), "leave_one_out"), WITHOUT_DISCOUNTS) < INSIDE


def test_gamma_one_gives_the_gradient_of_the_plain_sum():
    model = still_table(estimator=RewardToGo(), n_trajectories=200)
    model.gamma = 1.0
    assert sigmas(estimates(model, 30), exact_gradient(lambda theta: value(theta, HORIZON, gamma=1.0))) < INSIDE


def test_visitation_measure_looks_a_whole_horizon_ahead_of_each_step():
    samples = sample(VisitationMeasure(), "leave_one_out", count=500)
    expected = exact_gradient(lambda theta: sum(value(theta, t + HORIZON, moving=[t]) for t in range(40)))
    assert sigmas(samples, expected) < INSIDE
    assert sigmas(samples, WITHOUT_DISCOUNTS) > OUTSIDE


class FrozenCritic(ActorCritic):
    def learn(self, *args):
        pass


@pytest.mark.parametrize("gae_lambda", [0.0, 0.8])
def test_actor_critic_with_the_true_values_sees_beyond_the_horizon(gae_lambda):
    values = make_mdp().values(THETA.softmax(-1).numpy(), GAMMA)
    model = still_table(estimator=FrozenCritic(gae_lambda), baseline="learned", n_trajectories=200)
    model.policy.value_net.layers[0].weight.data.copy_(th.tensor(values)[:, None])
    samples = estimates(model, 30)
    assert sigmas(samples, exact_gradient(lambda theta: value(theta, HORIZON, after=values))) < INSIDE
    assert sigmas(samples, WITHOUT_DISCOUNTS) > OUTSIDE


def test_actor_critic_learns_the_true_values():
    model = still_table(estimator=ActorCritic(0.5), baseline="learned", n_trajectories=500)
    estimates(model, 6)
    values = make_mdp().values(THETA.softmax(-1).numpy(), GAMMA)
    np.testing.assert_allclose(model.policy.predict_values(th.arange(2)).detach().ravel(), values[:2], rtol=0.05)


def test_zeroth_order_gives_the_gradient_of_the_smoothed_objective():
    sigma = 0.7
    noise = sigma * th.tensor(np.random.default_rng(0).standard_normal((20_000, *THETA.shape)))
    samples = sample(ZerothOrder(sigma), None, count=20, updates=400)
    assert sigmas(samples, exact_gradient(lambda theta: value(theta + noise, HORIZON).mean())) < INSIDE
    assert sigmas(samples, exact_gradient(lambda theta: value(theta + noise, HORIZON, gamma=1.0).mean())) > OUTSIDE
