"""A loss, given as its gradient by a network's outputs."""

from collections.abc import Callable

import torch as th

OutputGradient = Callable[[th.Tensor], th.Tensor]


def by_autograd(loss: Callable[[th.Tensor], th.Tensor]) -> OutputGradient:
    """The gradient of ``loss`` by the network's outputs. The head's parameters get theirs on the way."""

    def gradient(outputs: th.Tensor) -> th.Tensor:
        with th.enable_grad():
            loss(outputs.requires_grad_()).backward()
        assert outputs.grad is not None
        return outputs.grad

    return gradient


def error_slopes(predictions: th.Tensor, targets: th.Tensor) -> th.Tensor:
    """The gradient of the mean squared error by each prediction."""
    return (predictions - targets).mul_(2 / targets.shape[0])
