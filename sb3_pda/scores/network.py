"""The network behind the score or the critic, and the faster ways to run one that is a plain MLP."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_pda.observations import Observations, apply, count_rows
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.scores.features import FixedFeatures


class Lookup(nn.Module):
    """A linear layer on one-hot states that reads their indices. Its weight is (states, outputs)."""

    def __init__(self, states: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(th.empty(states, outputs))
        self.bias = nn.Parameter(th.empty(outputs))

    def forward(self, indices: th.Tensor) -> th.Tensor:
        return self.weight.index_select(0, indices) + self.bias


class Activation(NamedTuple):
    """An activation in place: for NumPy, for torch on ``gain`` times its input, and its derivative from its output."""

    numpy: Callable[[np.ndarray], np.ndarray]
    torch: Callable[[th.Tensor], th.Tensor]
    backward: Callable[[th.Tensor, th.Tensor], th.Tensor]
    gain: int = 1  # the matrix product applies it for free


_MINUS_ONE, _ZERO = th.tensor(-1.0), np.zeros((), np.float32)
ACTIVATIONS: dict[type, Activation] = {
    # On a CPU, 2·sigmoid(2x) − 1 takes under half the time of tanh, which would cost more than the layer before it.
    nn.Tanh: Activation(
        lambda x: np.tanh(x, x),
        lambda x: th.add(_MINUS_ONE, x.sigmoid_(), alpha=2, out=x),
        th.ops.aten.tanh_backward.default,
        gain=2,
    ),
    nn.ReLU: Activation(
        lambda x: np.maximum(x, _ZERO, out=x),
        th.relu_,
        lambda gradient, y: th.ops.aten.threshold_backward.default(gradient, y, 0),
    ),
}


class Layer(NamedTuple):
    weight: Any
    bias: Any
    is_lookup: bool
    activation: Activation | None


class Network(nn.Module):
    """
    ``layers``, after a features extractor if there is one.

    :param sizes: The widths from input to output
    :param gains: The size of each output at the start. Hidden weights are N(0, 1/fan_in), and biases are 0.
    :param indexed: Whether the input is the index of a one-hot vector
    """

    def __init__(
        self, sizes: Sequence[int], activation: type[nn.Module], gains: Sequence[float], indexed: bool, orthogonal: bool
    ) -> None:
        super().__init__()
        self.extractor: nn.Module | None = None
        self.preprocess: Callable[[Observations], Observations] = _unchanged
        self.layers = nn.Sequential()
        for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            if depth:
                self.layers.append(activation())
            is_lookup = indexed and not depth
            layer = Lookup(fan_in, fan_out) if is_lookup else nn.Linear(fan_in, fan_out)
            if orthogonal and not is_lookup:
                nn.init.orthogonal_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=1.0 if is_lookup else fan_in**-0.5)
            nn.init.zeros_(layer.bias)
            self.layers.append(layer)
        self.matrix.mul_(th.tensor(gains)[:, None])

    @property
    def matrix(self) -> th.Tensor:
        """A view of the last layer's weights, (outputs, inputs)."""
        last: Any = self.layers[-1]
        return last.weight.data.T if self.is_table else last.weight.data

    @property
    def is_table(self) -> bool:
        """Whether each state has outputs of its own."""
        return isinstance(self.layers[-1], Lookup)

    def features(self, inputs: Observations) -> th.Tensor:
        if self.extractor is None:
            return inputs
        return self.extractor(self.preprocess(inputs)).to(next(self.layers.parameters()).dtype)

    def forward(self, inputs: Observations) -> th.Tensor:
        return self.layers(self.features(inputs))

    def plain_layers(self) -> list[Layer] | None:
        """The layers, if this is an MLP of known modules with no hooks. Whatever a user has changed runs in torch."""
        # The private dicts save more time here than a whole NumPy pass takes.
        layers: list[Layer] = []
        sequence: Any = self._modules["layers"]
        if type(self) is not Network or type(sequence) is not nn.Sequential:
            return None
        extractor = self.extractor
        if extractor is not None and (type(extractor).forward is not FixedFeatures.forward or _is_hooked(extractor)):
            return None
        if _is_hooked(self) or _is_hooked(sequence):
            return None
        for module in sequence._modules.values():
            kind = type(module)
            if _is_hooked(module):
                return None
            if (kind is nn.Linear or kind is Lookup) and module._parameters["bias"] is not None:
                layers.append(Layer(module._parameters["weight"], module._parameters["bias"], kind is Lookup, None))
            elif kind in ACTIVATIONS and layers and layers[-1].activation is None:
                layers[-1] = Layer(*layers[-1][:3], ACTIVATIONS[kind])
            else:
                return None
        return layers

    def bind_numpy(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """The forward pass on NumPy views of the weights, or None if it has to run in torch."""
        layers = self.plain_layers()
        if layers is None or not layers[0].weight.is_cpu:
            return None
        views = [
            (as_numpy(weight) if is_lookup else as_numpy(weight).T, as_numpy(bias)[None], is_lookup, activation)
            for weight, bias, is_lookup, activation in layers
        ]

        features = self.extractor.bind(as_numpy) if isinstance(self.extractor, FixedFeatures) else _unchanged

        def forward(x: np.ndarray) -> np.ndarray:
            x = features(x)
            for weight, bias, is_lookup, activation in views:
                x = weight.take(x, axis=0) if is_lookup else x.dot(weight)
                x += bias
                if activation is not None:
                    activation.numpy(x)
            return x

        return forward

    @th.no_grad()
    def evaluate(self, inputs: Observations) -> th.Tensor:
        """The outputs on a batch of any size, in pieces that stay in the cache."""
        layers = self.plain_layers()
        forward = self if layers is None else lambda piece: run_layers(layers, self.features(piece))[-1]
        rows = 256 if layers is None else max(1024, 2**16 // max(max(layer.weight.shape) for layer in layers))
        return in_pieces(forward, inputs, rows)


def run_layers(layers: Sequence[Layer], x: th.Tensor) -> list[th.Tensor]:
    """The input and each layer's output, without autograd."""
    outputs = [x]
    for weight, bias, is_lookup, activation in layers:
        gain = 1 if activation is None else activation.gain
        if is_lookup:
            x = weight.index_select(0, x).add_(bias).mul_(gain)
        else:
            x = th.addmm(bias, x, weight.t(), beta=gain, alpha=gain)
        outputs.append(x if activation is None else activation.torch(x))
    return outputs


def in_pieces(function: Callable[[Observations], th.Tensor], inputs: Observations, size: int) -> th.Tensor:
    if count_rows(inputs) <= size:
        return function(inputs)
    pieces = (slice(start, start + size) for start in range(0, count_rows(inputs), size))
    return th.cat([function(apply(lambda x, piece=piece: x[piece], inputs)) for piece in pieces])


def _is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def _unchanged(inputs: Observations) -> Observations:
    return inputs
