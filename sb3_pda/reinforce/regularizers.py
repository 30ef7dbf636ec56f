"""The regulariser R in the objective F + λ·R, and the truncation that ends a phase."""

import math
from dataclasses import dataclass
from typing import Any

import torch as th

from sb3_pda import distributed
from sb3_pda.evaluation.batch import Batch
from sb3_pda.policies import ProxPolicy
from sb3_pda.prox.distributions import Categorical, Curvature, Distribution, Gaussian, parts_of
from sb3_pda.regularizers import KLPenalty
from sb3_pda.scores.finite import FiniteHead
from sb3_pda.scores.gaussian import PACE, GaussianHead
from sb3_pda.scores.head import Context, Head, ProductHead
from sb3_pda.scores.network import Lookup
from sb3_pda.scores.observations import Observations
from sb3_pda.scores.reference import Reference
from sb3_pda.validation import assign, choice, number

BISECTIONS = 20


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
            value = sum(map(_barrier, _heads(self.head), parts_of(policy)))
        elif isinstance(self.regularizer, EntropyBonus):
            value = policy.entropy()
        elif isinstance(self.regularizer, KLPenalty):
            value = -policy.kl(self.head.distribution(self.reference.opinion(observations, outputs), context))
        else:
            return bonus
        return bonus + strength * self.coef * value


def _heads(head: Head) -> list[Head]:
    return head.heads if isinstance(head, ProductHead) else [head]


def _barrier(head: Any, part: Any) -> th.Tensor:
    if isinstance(part, Categorical):
        allowed = part.log_probs > -math.inf
        return (part.log_probs.where(allowed, 0.0).sum(-1) / allowed.sum(-1)).sum(-1)
    return -Gaussian(th.zeros_like(part.mean), Curvature(head.log_std_init)).kl(part)


def is_table(batch: Batch) -> bool:
    """Whether each state has outputs of its own, and the policy is known in states that the batch did not visit."""
    layers = batch.policy.score_net.layers
    return len(layers) == 1 and isinstance(layers[0], Lookup) and batch.context.masks is None


def truncate(batch: Batch, mixing: float) -> None:
    """
    Move the policy back towards the uniform one, until none of A actions is less likely than e = mixing/A.

    A table takes θ ← ln(e + (1 − A·e)·π). A network cannot, so its scores are scaled down by the least that gives the
    same floor in the states of ``batch``. For Box actions, σ ← mixing·σ₀ + (1 − mixing)·σ wherever σ is below σ₀.
    """
    policy, network = batch.policy, batch.policy.score_net
    last: Any = network.layers[-1]
    outputs = last.weight + last.bias if is_table(batch) else batch.outputs_now(slice(None))
    columns = policy.head.outputs if isinstance(policy.head, ProductHead) else [slice(None)]
    for index, (head, own) in enumerate(zip(_heads(policy.head), columns, strict=True)):

        def log_probs(scale: float, index: int = index) -> th.Tensor:
            return parts_of(policy.solve(scale * outputs, batch.context))[index].log_probs  # type: ignore[attr-defined]

        if isinstance(head, GaussianHead):
            ratio = (PACE * head.log_std_change).exp()
            head.log_std_change.copy_(ratio.maximum(mixing + (1 - mixing) * ratio).log() / PACE)
        elif isinstance(head, FiniteHead) and is_table(batch):
            mixed = mixing / head.shape[-1] + (1 - mixing) * log_probs(1.0).exp()
            last.weight[:, own] = mixed.log().flatten(1) - last.bias[own]
        else:
            scale = min(distributed.gather(_largest_scale(log_probs, mixing)))
            network.matrix[own] *= scale
            last.bias[own] *= scale


def _largest_scale(log_probs_at: Any, mixing: float) -> float:
    """By bisection: the least likely action only loses as the scores grow."""

    def keeps_floor(scale: float) -> bool:
        log_probs = log_probs_at(scale)
        allowed = log_probs > -math.inf
        return bool((~allowed | (log_probs.exp() * allowed.sum(-1, keepdim=True) >= mixing)).all())

    if keeps_floor(1.0):
        return 1.0
    scale = 0.0
    for bit in range(1, BISECTIONS + 1):
        scale += 0.5**bit * keeps_floor(scale + 0.5**bit)
    return scale
