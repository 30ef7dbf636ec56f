"""Policy mirror descent."""

import torch as th

from sb3_pda import defaults
from sb3_pda.prox_algorithm import ProxAlgorithm
from sb3_pda.scores.head import Centred
from sb3_pda.step_rules import Constant, Step


class PMD(ProxAlgorithm):
    """
    Policy mirror descent: Algorithms 1 and 2 of Ju & Lan (arXiv:2211.16715), written for rewards instead of costs.

        π_{k+1}(s) = argmax Q_k(s, a) − h(a) − D(π_k(s), a)/η_k

    The arguments are those of ``ProxAlgorithm``. A step rule's η_k is its β_k/λ_k.
    """

    algorithm = "PMD"
    paper_rule = Constant(iterations=200)
    table_defaults = defaults.FOR_PMD_TABLES

    def _carry(self, centred: Centred, outputs: th.Tensor) -> th.Tensor:
        """Only the present policy, as ⟨∇ω(π_k(s)), a⟩."""
        return centred.mirror(outputs)

    def _step(self) -> Step:
        self.policy.running_sum.forget_regularizer()
        step = super()._step()
        # η_k is the whole weight, so λ is 1. A rule that keeps nothing is the greedy limit.
        return step if self._is_curious or not step.keep else step._replace(log_keep=0.0, log_lambda=0.0)
