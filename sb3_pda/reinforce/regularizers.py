"""The regulariser R in the objective F + λ·R."""

import math
from dataclasses import dataclass
from typing import Any

import torch as th

from sb3_pda.evaluation.batch import Batch
from sb3_pda.observations import Observations
from sb3_pda.policies import ProxPolicy
from sb3_pda.prox.distributions import Categorical, Curvature, Distribution, Gaussian, parts_of
from sb3_pda.regularizers import KLPenalty
from sb3_pda.scores.head import Context
from sb3_pda.scores.product import factors_of
from sb3_pda.scores.reference import Reference
from sb3_pda.validation import assign, choice, number


@dataclass(frozen=True)
class _Weighted:
    coef: float = 1e-3

    def __post_init__(self) -> None:
        assign(self, coef=number("coef", self.coef))


@dataclass(frozen=True)
class LogBarrier(_Weighted):
    """
    R = the mean of ln π(a|s) over states and allowed actions, with λ₀ = ``coef``.

    For Box actions, the mean is over actions drawn from the first policy, N(0, σ₀²).
    """


@dataclass(frozen=True)
class EntropyBonus(_Weighted):
    """R = the mean entropy of π(·|s) over states, with λ₀ = ``coef``."""


Regularizer = LogBarrier | EntropyBonus | KLPenalty


def make_regularizer(regularizer: Any) -> Regularizer | None:
    if isinstance(regularizer, Regularizer):
        return regularizer
    named = {"log_barrier": LogBarrier(), "entropy": EntropyBonus(), "none": None}
    try:
        return choice("regularizer", regularizer, named)
    except ValueError as error:
        raise ValueError(f"{error} Or pass a LogBarrier, an EntropyBonus or a KLPenalty.") from None


class Bonus:
    """λ·R and a constant entropy bonus, state by state."""

    def __init__(self, policy: ProxPolicy, regularizer: Regularizer | None, ent_coef: float) -> None:
        self.head = policy.head
        self.regularizer = regularizer
        self.ent_coef = ent_coef
        self.coef = 0.0 if regularizer is None else regularizer.coef
        if isinstance(regularizer, KLPenalty):
            self.reference = Reference("reference", regularizer.reference, policy.observation_space, policy.codec)

    def __call__(
        self, policy: Distribution, observations: Observations, outputs: th.Tensor, context: Context, strength: float
    ) -> th.Tensor:
        """:param strength: λ/λ₀"""
        bonus = self.ent_coef * policy.entropy() if self.ent_coef else outputs.new_zeros(len(outputs))
        if isinstance(self.regularizer, LogBarrier):
            value = sum(map(_barrier, factors_of(self.head), parts_of(policy)))
        elif isinstance(self.regularizer, EntropyBonus):
            value = policy.entropy()
        elif isinstance(self.regularizer, KLPenalty):
            value = -policy.kl(self.head.distribution(self.reference.opinion(observations, outputs), context))
        else:
            return bonus
        return bonus + strength * self.coef * value


def _barrier(head: Any, part: Any) -> th.Tensor:
    if isinstance(part, Categorical):
        allowed = part.log_probs > -math.inf
        return (part.log_probs.where(allowed, 0.0).sum(-1) / allowed.sum(-1)).sum(-1)
    return -Gaussian(th.zeros_like(part.mean), Curvature(head.log_std_init)).kl(part)


def is_table(batch: Batch) -> bool:
    """Whether each state has outputs of its own, and the policy is known in states that the batch did not visit."""
    return batch.policy.score_net.is_table and batch.context.masks is None
