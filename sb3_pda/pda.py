"""Policy dual averaging."""

import torch as th

from sb3_pda.prox_algorithm import ProxAlgorithm
from sb3_pda.scores.head import Centred
from sb3_pda.step_rules import Polynomial


class PDA(ProxAlgorithm):
    """
    Policy dual averaging: Algorithm 3 of Ju & Lan (arXiv:2211.16715), written for rewards instead of costs.

        π_{k+1}(s) = argmax Σ_{t≤k} β_t·Q_t(s, a) − B_k·h(a) − λ_k·D(π₀(s), a)

    The arguments are those of ``ProxAlgorithm``.
    """

    algorithm = "PDA"
    paper_rule = Polynomial(averaged=True)

    def _carry(self, centred: Centred, outputs: th.Tensor) -> th.Tensor:
        """The whole sum."""
        return centred(outputs)
