"""The regulariser h, which is taken off the reward at every step and is solved for in the prox problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th

from sb3_pda.evaluation.batch import Batch
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.prox.distributions import parts_of
from sb3_pda.prox.maps import Entropy, Euclidean, Prox
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.scores.head import Centred
from sb3_pda.scores.reference import Reference, freeze
from sb3_pda.validation import assign, positive


@dataclass(frozen=True)
class KLPenalty:
    """
    h = coef·KL(π ‖ reference), in reward units. Training starts from the reference, unless given a ``start_policy``.

    :param reference: An on-policy SB3 model, the path of one, or a function from a batch of observations to
        probabilities (finite actions) or to a mean or (mean, std) in the env's units (Box actions)
    """

    reference: Any
    coef: float

    def __post_init__(self) -> None:
        assign(self, reference=freeze("reference", self.reference), coef=positive("coef", self.coef))


class Regularizer:
    """The sum of an entropy bonus, a KL penalty and a penalty on the action, any of which may be absent."""

    def __init__(self, ent_coef: float, terms: Any, prox: Prox) -> None:
        listed = [] if terms is None else list(terms) if isinstance(terms, list | tuple) else [terms]
        by_kind: dict[type, Any] = {type(term): term for term in listed}
        if len(by_kind) < len(listed) or not by_kind.keys() <= {KLPenalty, ActionPenalty}:
            raise ValueError(
                f"`regularizer` is {terms!r}. Pass a KLPenalty, an ActionPenalty or a list with one of each. "
                "For an entropy bonus, use `ent_coef`."
            )
        self.ent_coef = ent_coef
        self.kl: KLPenalty | None = by_kind.get(KLPenalty)
        self.penalty: ActionPenalty | None = by_kind.get(ActionPenalty)
        self.kl_coef = 0.0 if self.kl is None else self.kl.coef
        self.is_empty = not (ent_coef or listed)
        self.reference: Reference | None = None
        if self.kl is not None and not isinstance(prox, Entropy):
            raise ValueError(f"`regularizer` is a KLPenalty, which has no closed form under {prox}. Use 'entropy'.")
        if ent_coef and isinstance(prox, Euclidean):
            raise ValueError(
                f"`ent_coef` is {ent_coef}, but under the Euclidean prox the policy is one action and has no entropy. "
                "Use `prox='entropy'`, or explore more with `log_std_init`."
            )

    @property
    def modulus(self) -> float:
        return self.ent_coef + self.kl_coef

    def bind(self, policy: Any) -> None:
        if self.kl is not None:
            self.reference = Reference("reference", self.kl.reference, policy.observation_space, policy.codec)

    def on(self, batch: Batch, centred: Centred) -> tuple[np.ndarray, th.Tensor | float]:
        """h(π_k(s)) in each state of ``batch``, and the reference's centred score."""
        cost, head, policy = np.zeros(batch.shape), batch.policy.head, batch.distribution
        score: th.Tensor | float = 0.0
        if self.ent_coef:
            cost -= self.ent_coef * batch.numbers(policy.bonus())
        if self.reference is not None:
            other = head.distribution(
                self.reference.opinion(batch.transitions.observations, batch.outputs), batch.context
            )
            cost += self.kl_coef * batch.numbers(policy.kl(other))
            score = centred.reference(other)
        if self.penalty is not None:
            actions = batch.policy.codec.box_values(as_numpy(parts_of(policy)[-1].mode()))
            cost += self.penalty.values(actions).reshape(batch.shape)
        return cost, score
