"""Gradient steps on a network, with as little overhead as its modules allow."""

import math
from collections.abc import Callable

import numpy as np
import torch as th

from sb3_pda import distributed
from sb3_pda.fitting.adam import bind_step
from sb3_pda.fitting.regression import Regression
from sb3_pda.observations import Observations, apply
from sb3_pda.scores.gradient import OutputGradient, error_slopes
from sb3_pda.scores.head import take
from sb3_pda.scores.network import Layer, Network, run_layers


class Descent:
    """Steps of ``optimizer`` on ``network``. Build one for each fit: it notes the modules and the learning rate."""

    def __init__(self, network: Network, optimizer: th.optim.Optimizer, max_grad_norm: float | None) -> None:
        self.network = network
        self.optimizer = optimizer
        self.max_grad_norm = max_grad_norm
        self.layers = None if _has_gradient_hooks(network) else network.plain_layers()
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self._step: Callable[[], object] | None = None

    def step(self, inputs: Observations, output_gradient: OutputGradient) -> None:
        self.clear()
        self.accumulate(inputs, output_gradient)
        self.apply()

    def clear(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def accumulate(self, inputs: Observations, output_gradient: OutputGradient) -> None:
        """Add the gradient of a loss on ``inputs``, given as its gradient by the outputs, to each ``.grad``."""
        if self.layers is None:
            with th.enable_grad():
                outputs = self.network(inputs)
            outputs.backward(output_gradient(outputs.detach()))
        else:
            with th.no_grad():
                activations = run_layers(self.layers, self.network.features(inputs))
                _backpropagate(self.layers, activations, output_gradient(activations[-1]))

    def apply(self) -> None:
        distributed.average_gradients(self.parameters)
        if self.max_grad_norm is not None:
            th.nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm)
        # Only in a plain MLP does every step give the same parameters a gradient.
        self._step = self._step or (self.optimizer.step if self.layers is None else bind_step(self.optimizer))
        self._step()


def _has_gradient_hooks(network: Network) -> bool:
    """Only autograd calls them."""
    on_modules = any(module._backward_hooks or module._backward_pre_hooks for module in network.modules())
    return on_modules or any(x._backward_hooks or x._post_accumulate_grad_hooks for x in network.parameters())


def _backpropagate(layers: list[Layer], activations: list[th.Tensor], gradient: th.Tensor) -> None:
    """For a small MLP, autograd's bookkeeping takes as long as these products do."""
    for depth in reversed(range(len(layers))):
        (weight, bias, is_lookup, activation), inputs = layers[depth], activations[depth]
        if activation is not None:
            gradient = activation.backward(gradient, activations[depth + 1])
        if is_lookup:
            by_weight = th.zeros_like(weight).index_add_(0, inputs, gradient)
        elif inputs.shape[1] < 16 <= gradient.shape[1]:  # BLAS is several times slower on a result with few columns
            by_weight = inputs.t().mm(gradient).t().contiguous()
        else:
            by_weight = gradient.t().mm(inputs)
        for parameter, own in ((weight, by_weight), (bias, gradient.sum(0))):
            if parameter.requires_grad:
                parameter.grad = own if parameter.grad is None else parameter.grad + own
        if depth:
            gradient = gradient.mm(weight)


class GradientFitter:
    """Least squares by ``steps`` minibatches, drawn with replacement."""

    def __init__(
        self,
        network: Network,
        optimizer: th.optim.Optimizer,
        steps: int,
        batch_size: int,
        max_grad_norm: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.network = network
        self.descent = Descent(network, optimizer, max_grad_norm)
        self.steps = steps
        self.batch_size = batch_size
        self.rng = rng

    def minibatches(self, size: int, effort: float) -> th.Tensor:
        draws = self.rng.integers(size, size=(math.ceil(effort * self.steps), self.batch_size))
        return th.as_tensor(draws, device=self.network.matrix.device)

    def fit(self, problem: Regression, effort: float = 1.0) -> None:
        self.network.train()
        for rows in self.minibatches(len(problem.targets), effort):
            inputs = apply(lambda x, rows=rows: x.index_select(0, rows), problem.inputs)
            self.descent.step(inputs, self._output_gradient(problem, rows))
        self.network.eval()
        self.descent.clear()

    def _output_gradient(self, problem: Regression, rows: th.Tensor) -> OutputGradient:
        targets, centred, start = take(problem.targets, rows), problem.centred, problem.start_outputs
        if centred is None:
            return lambda outputs: error_slopes(outputs, targets.unsqueeze(1))
        if start is None:
            return lambda outputs: centred.error_gradient(outputs, rows, targets)
        return lambda outputs: centred.error_gradient(outputs + start[rows], rows, targets)
