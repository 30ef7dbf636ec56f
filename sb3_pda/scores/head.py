"""A head gives the network's outputs their meaning as a score z(s, a), for one kind of action."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch as th
from torch import nn

from sb3_pda.prox.arrays import Array, Reader
from sb3_pda.prox.distributions import Distribution
from sb3_pda.scores.gradient import by_autograd
from sb3_pda.scores.running_sum import RunningSum

Rows = th.Tensor | slice
ALL = slice(None)


def take(tensor: th.Tensor, rows: Rows) -> th.Tensor:
    return tensor[rows] if isinstance(rows, slice) else tensor.index_select(0, rows)


def consecutive(widths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


class Context(NamedTuple):
    """What restricts the actions in each row of a batch."""

    masks: Array | None = None
    raw_observations: Any = None


class Opinion(NamedTuple):
    """Another policy's distribution on a batch, in the units of flat actions."""

    log_probs: Array  # (batch, choices of all finite factors)
    mean: Array  # (batch, continuous columns)
    log_std: Array


class NoiseSource(Protocol):
    def normal(self, shape: tuple[int, ...]) -> Array: ...

    def gumbel(self, shape: tuple[int, ...]) -> Array: ...


ProxMap = Callable[[Array, Context], Any]


class Centred:
    """
    c[z](s, a) = z(s, a) − E z(s, a'), with a' ∼ π_k, on fixed pairs (s, a).

    A score matters only up to a function of s, so this is the form in which scores are added and fitted.
    """

    def __call__(self, outputs: th.Tensor, rows: Rows = ALL) -> th.Tensor:
        """c[model], with the head's present parameters, given the network's outputs on ``rows``."""
        raise NotImplementedError

    def error_gradient(self, outputs: th.Tensor, rows: Rows, targets: th.Tensor) -> th.Tensor:
        """The gradient of the mean of (c[model] − targets)² by ``outputs``. The head's parameters get their own."""
        return by_autograd(lambda outputs: nn.functional.mse_loss(self(outputs, rows), targets))(outputs)

    def start(self, outputs: th.Tensor) -> th.Tensor:
        """c[z₀], given the start policy's outputs."""
        return self(outputs)

    def mirror(self, outputs: th.Tensor) -> th.Tensor:
        """c[⟨∇ω(π_k), ·⟩] in the model's units: what PMD carries over."""
        return self(outputs)

    def reference(self, distribution: Any) -> th.Tensor:
        """c[ln π] of another policy."""
        raise NotImplementedError

    def regressors(self, start_outputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The derivatives of c[model] by the natural outputs and by the natural shared parameters."""
        raise NotImplementedError


class Head(nn.Module):
    """Its own parameters, such as a curvature, are shared by all states."""

    n_outputs = 0
    n_columns: int
    n_noises: int
    n_masks = 0

    def prox(self, read: Reader, running_sum: RunningSum) -> ProxMap:
        """The map from the network's outputs to the policy's distribution, at the present parameters."""
        raise NotImplementedError

    def noise(self, source: NoiseSource, shape: tuple[int, ...]) -> Array:
        """Standard noise for ``Distribution.sample``, of shape (*shape, n_noises)."""
        raise NotImplementedError

    def centred(self, policy: Any, actions: th.Tensor, source: NoiseSource, running_sum: RunningSum) -> Centred:
        """Centre scores at ``actions`` under the distribution ``policy``."""
        raise NotImplementedError

    def imitate(self, opinion: Opinion) -> Array:
        """The outputs at which the prox gives ``opinion``."""
        raise NotImplementedError

    def distribution(self, opinion: Opinion, context: Context) -> Distribution:
        """``opinion`` itself, as a distribution of this head's class."""
        raise NotImplementedError

    def restrict(self, actions: np.ndarray, policy: Any, context: Context) -> np.ndarray:
        """Move flat actions into the feasible set, wherever the codec's clipping is not enough."""
        return actions

    def output_gains(self) -> list[float]:
        """The size of each output at the start: small, so that the first policy is π₀."""
        return [0.01] * self.n_outputs

    def step_unit(self, running_sum: RunningSum) -> float:
        """The factor on standardised advantages that makes a step of 1 about one standard deviation long."""
        return 1.0

    def keep_in_range(self, running_sum: RunningSum) -> None:
        """After a gradient fit, pull back the parameters that the prox would clip anyway."""

    def to_natural(self, weights: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """For a linear model with ``weights`` (outputs, features): the parameters that the score is linear in."""
        return weights, weights.new_zeros(0)

    def from_natural(self, weights: th.Tensor, shared: th.Tensor) -> th.Tensor:
        """The inverse of ``to_natural``: set the head's own parameters and return the network's weights."""
        return weights

    def start_shared(self) -> th.Tensor:
        """The natural shared parameters of z₀."""
        return th.zeros(0, dtype=th.float64)

    def safe_share(self, shared: th.Tensor, increment: th.Tensor) -> float:
        """The share of an increment that leaves the prox problem well posed."""
        return 1.0
