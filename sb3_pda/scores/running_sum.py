"""The scalars of the running sum, and how one step moves them."""

import math
from typing import NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_pda.step_rules import LOG_GREEDY, Step, log

LOG_ZERO = -1e4  # finite, so that a state dict never holds an infinity
LOG_LARGEST_ADD = math.log(100)  # beyond it a network cannot hold the score itself, whatever the rule says


class Blend(NamedTuple):
    """model ← carry·(old model) + start·z₀ + reference·z_reference + advantage·Â."""

    carry: float
    start: float
    reference: float
    advantage: float


class RunningSum(nn.Module):
    """
    The score is z = exp(log_scale)·model. With a regulariser of modulus μ, and r = μ·B/λ, a step is

        (1 + r')·z' = keep·(1 + r)·z + (1 − keep)·z₀ + μ_reference·add·z_reference + add·Â,    r' = keep·r + μ·add

    where an ``add`` that multiplies μ is in reward units, that is, divided by the scale of the advantages.
    """

    iteration: th.Tensor
    log_scale: th.Tensor
    log_weight: th.Tensor  # ln(B/λ), in reward units
    log_damping: th.Tensor  # ln(1 + r)
    log_lambda: th.Tensor
    log_total_beta: th.Tensor

    def __init__(self) -> None:
        super().__init__()
        start = {"iteration": 0.0, "log_scale": 0.0, "log_damping": 0.0, "log_lambda": 0.0}
        for name, value in (start | {"log_weight": LOG_ZERO, "log_total_beta": LOG_ZERO}).items():
            self.register_buffer(name, th.tensor(value, dtype=th.float64))

    @property
    def k(self) -> int:
        return int(self.iteration)

    def penalty_weight(self, log_divisor: float) -> float:
        """
        The weight of a convex penalty h, in reward units, beside the score z in the prox problem.

        :param log_divisor: ln of what the whole problem is divided by. Geometric weights overflow without it.
        """
        return math.exp(min(float(self.log_weight - self.log_damping) - log_divisor, LOG_GREEDY))

    def restart(self) -> None:
        """Count from k = 0 again, with the present score as the first term."""
        self.iteration.zero_()
        self.log_total_beta.fill_(LOG_ZERO)

    def forget_regularizer(self) -> None:
        """Take the regulariser as absorbed into the score, as PMD does before each step."""
        self.log_weight.fill_(LOG_ZERO)
        self.log_damping.zero_()

    def advance(self, step: Step, unit: float = 1.0, modulus: float = 0.0, reference_modulus: float = 0.0) -> Blend:
        """
        Move on to the next iteration, and return what the model has to be fitted to.

        :param unit: What the advantages were divided by
        :param modulus: μ of the entropy bonus and the KL penalty together
        :param reference_modulus: The KL penalty's part of it
        """
        log_gain = step.log_add - math.log(unit)
        log_weight = max(np.logaddexp(step.log_keep + float(self.log_weight), log_gain), LOG_ZERO)
        log_damping = np.logaddexp(0.0, log(modulus) + log_weight)
        log_carry = step.log_keep + float(self.log_damping + self.log_scale) - log_damping
        log_add = step.log_add - log_damping
        averaged = step.averaged or log_add > LOG_LARGEST_ADD or float(self.log_scale) != 0
        log_scale = max(np.logaddexp(log_carry, log_add), -LOG_GREEDY) if averaged else 0.0

        self.iteration.add_(1)
        self.log_scale.fill_(log_scale)
        self.log_weight.fill_(log_weight)
        self.log_damping.fill_(log_damping)
        self.log_lambda.fill_(step.log_lambda)
        self.log_total_beta.fill_(np.logaddexp(float(self.log_total_beta), step.log_beta))
        return Blend(
            carry=math.exp(log_carry - log_scale),
            start=(1 - step.keep) * math.exp(-log_damping - log_scale),
            reference=math.exp(log(reference_modulus) + log_gain - log_damping - log_scale),
            advantage=math.exp(log_add - log_scale),
        )
