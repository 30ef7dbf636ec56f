"""Fitting a network to targets: the problem, which Adam and ridge regression both solve."""

from typing import NamedTuple, Protocol

import torch as th

from sb3_pda.observations import Observations
from sb3_pda.scores.head import Centred
from sb3_pda.scores.running_sum import Blend


class Regression(NamedTuple):
    """Minimise the mean of (prediction − targets)². A critic predicts its one output; a score, ``centred`` of them."""

    inputs: Observations
    targets: th.Tensor
    centred: Centred | None = None
    start_outputs: th.Tensor | None = None  # the start policy's, to which the network's are added
    blend: Blend | None = None  # the part of the targets that a linear model can take over exactly


class Fitter(Protocol):
    def fit(self, problem: Regression, effort: float = 1.0) -> None:
        """:param effort: The share of the usual gradient steps that the data can bear"""
