"""
Estimators of ∇F, with F = E Σ γ^t·r_t, from the slides of Zhang et al. (arXiv:2010.11364).

All but the zeroth-order one have the form (1/M)·Σ weight_t·advantage_t·g_t over M trajectories, with
g_t = ∇ln π(a_t|s_t). A trajectory has the steps t = 0, …, H − 1.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sb3_pda.evaluation import critic
from sb3_pda.evaluation.advantages import traced_advantages
from sb3_pda.fitting.regression import Fitter
from sb3_pda.reinforce.baselines import Baseline, Experience
from sb3_pda.validation import assign, choice, flag, number, positive


class Terms(NamedTuple):
    """One number of each kind for each step."""

    weights: np.ndarray
    advantages: np.ndarray


class Estimator:
    """How trajectories become a gradient. Subclass it and write ``terms`` for one of your own."""

    def trajectory_horizon(self, horizon: int, gamma: float, rng: np.random.Generator) -> int:
        """The most steps of the next trajectory, given H."""
        return horizon

    def terms(self, experience: Experience, baseline: Baseline, horizon: int) -> Terms:
        raise NotImplementedError

    def learn(self, experience: Experience, baseline: Baseline, fitter: Fitter) -> None:
        """Train whatever ``terms`` will read at the next update."""
        baseline.learn(experience, fitter)


@dataclass(frozen=True)
class RewardToGo(Estimator):
    """
    The REINFORCE estimator, Σ_{t≤⌊βH⌋} γ^t·(Q̂_t − b)·g_t.

    :param beta: β in (0, 1]. Below 1 it leaves out the late steps, whose Q̂_t the horizon cuts short.
    :param discounted: False drops γ^t, as most implementations do, so that late steps count as much as early ones
    """

    beta: float = 1.0
    discounted: bool = True

    def __post_init__(self) -> None:
        beta = number("beta", positive("beta", self.beta), 0, 1)
        assign(self, beta=beta, discounted=flag("discounted", self.discounted))

    def terms(self, experience: Experience, baseline: Baseline, horizon: int) -> Terms:
        is_early = experience.trajectories.times <= math.floor(self.beta * horizon)
        weights = is_early * _discounts(experience, self.discounted)
        return Terms(weights, experience.returns - baseline.values(experience))


@dataclass(frozen=True)
class GPOMDP(Estimator):
    """Σ_t γ^t·(r_t − b_t)·Σ_{j≤t} g_j, summed in the other order. A constant baseline corrects each reward."""

    def terms(self, experience: Experience, baseline: Baseline, horizon: int) -> Terms:
        return Terms(_discounts(experience), experience.returns - baseline.summed_rewards(experience))


@dataclass(frozen=True)
class VisitationMeasure(Estimator):
    """(Q̂_T − b)·g_T/(1 − γ) at one step with P(T = t) = (1 − γ)·γ^t, from which the trajectory runs H steps."""

    def trajectory_horizon(self, horizon: int, gamma: float, rng: np.random.Generator) -> int:
        return horizon + int(rng.geometric(1 - gamma)) - 1

    def terms(self, experience: Experience, baseline: Baseline, horizon: int) -> Terms:
        paths = experience.trajectories
        is_drawn = paths.times == paths.spread(paths.horizons - horizon)
        return Terms(is_drawn / (1 - experience.gamma), experience.returns - baseline.values(experience))


@dataclass(frozen=True)
class ActorCritic(Estimator):
    """
    Σ_t γ^t·Â_t·g_t, where Â sums the temporal differences r + γ·V(s') − V(s) of a critic that earlier updates trained.

    :param gae_lambda: 0 takes one difference, and 1 the whole return with V at its end
    :param discounted: Whether γ^t is kept
    """

    gae_lambda: float = 0.9
    discounted: bool = True

    def __post_init__(self) -> None:
        gae_lambda = number("gae_lambda", self.gae_lambda, 0, 1)
        assign(self, gae_lambda=gae_lambda, discounted=flag("discounted", self.discounted))

    def terms(self, experience: Experience, baseline: Baseline, horizon: int) -> Terms:
        steps, gamma = experience.batch.transitions, experience.gamma
        errors = steps.errors(steps.rewards, *experience.batch.values(), gamma)
        advantages = traced_advantages(errors, steps.cuts, np.ones_like(errors), gamma, self.gae_lambda)
        return Terms(_discounts(experience, self.discounted), advantages.ravel())

    def learn(self, experience: Experience, baseline: Baseline, fitter: Fitter) -> None:
        batch, steps = experience.batch, experience.batch.transitions
        critic.evaluate(batch, steps.rewards, fitter, experience.gamma, self.gae_lambda, steps.size, 1.0)


@dataclass(frozen=True)
class ZerothOrder(Estimator):
    """
    (F̂(θ + σu) − F̂(θ − σu))·u/(2σ), with u ∼ N(0, Id) shared by all envs, and M trajectories on each side.

    Its mean is the gradient of F smoothed by that noise. Any baseline would cancel.
    """

    sigma: float = 0.1

    def __post_init__(self) -> None:
        assign(self, sigma=positive("sigma", self.sigma))

    def learn(self, experience: Experience, baseline: Baseline, fitter: Fitter) -> None:
        pass


def _discounts(experience: Experience, discounted: bool = True) -> np.ndarray:
    return (experience.gamma if discounted else 1.0) ** experience.trajectories.times


def make_estimator(estimator: Any) -> Estimator:
    """Return the estimator that ``estimator`` is or names."""
    if isinstance(estimator, Estimator):
        return estimator
    named = {
        "reinforce": RewardToGo(),
        "gpomdp": GPOMDP(),
        "visitation_measure": VisitationMeasure(),
        "actor_critic": ActorCritic(),
        "zeroth_order": ZerothOrder(),
    }
    return choice("estimator", estimator, named)
