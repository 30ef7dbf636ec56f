"""The truncation that ends a phase."""

import math
from typing import Any

import torch as th

from sb3_pda import distributed
from sb3_pda.evaluation.batch import Batch
from sb3_pda.prox.distributions import parts_of
from sb3_pda.reinforce.regularizers import is_table
from sb3_pda.scores.finite import FiniteHead
from sb3_pda.scores.gaussian import PACE, GaussianHead
from sb3_pda.scores.product import ProductHead, factors_of

BISECTIONS = 20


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
    for index, (head, own) in enumerate(zip(factors_of(policy.head), columns, strict=True)):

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
