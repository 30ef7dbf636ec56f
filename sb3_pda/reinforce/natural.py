"""The default step: along the gradient in the policy's own metric, as far as a given KL divergence."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch as th
from torch.nn.attention import SDPBackend, sdpa_kernel

from sb3_pda import distributed
from sb3_pda.diagnostics import Probe
from sb3_pda.evaluation.batch import Batch, rows_of
from sb3_pda.reinforce.gradient import pieces

ITERATIONS = 10
DAMPING = 0.03
FISHER_ROWS, FISHER_IMAGES = 2048, 256
LARGEST_RATE = 10.0  # times the step's length, so that a vanishing gradient gives a vanishing step
CORRECTIONS = 8
FULL_BATCH = 8192  # transitions; a smaller batch is noisier, and gets that share of the divergence


def conjugate_gradient(times: Callable[[th.Tensor], th.Tensor], vector: th.Tensor, iterations: int) -> th.Tensor:
    """Approach the solution x of times(x) = vector, for a positive definite linear map."""
    solution, residual, direction = th.zeros_like(vector), vector, vector
    square = first = float(vector @ vector)
    for _ in range(iterations):
        if square <= 1e-10 * first:
            break
        product = times(direction)
        rate = square / (direction @ product)
        solution, residual = solution + rate * direction, residual - rate * product
        square, before = float(residual @ residual), square
        direction = residual + square / before * direction
    return solution


def fisher_product(batch: Batch, rows: th.Tensor, parameters: Sequence[th.Tensor]) -> Callable[[th.Tensor], th.Tensor]:
    """v ↦ E[g·gᵀ]·v with g = ∇ln π(a|s), on ``rows`` of all ranks, without building the matrix."""
    parts = [rows[piece] for piece in pieces(len(rows), len(rows), batch.policy.head.n_outputs)]
    sums = [_summed_product(batch, part, parameters) for part in parts]
    return lambda vector: distributed.average(sum(times(vector) for times in sums) / len(rows))


def _summed_product(batch: Batch, rows: th.Tensor, parameters: Sequence[th.Tensor]) -> Callable[[th.Tensor], th.Tensor]:
    policy = batch.policy
    with th.enable_grad(), sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
        outputs = policy.score_net(rows_of(batch.inputs, rows))
        log_probs = policy.solve(outputs, batch.context_of(rows)).log_prob(batch.actions[rows])
        # Σ u·g is linear in u, so its derivative by u along v is g·v for each row.
        dummy = th.zeros_like(log_probs, requires_grad=True)
        summed = _flat(th.autograd.grad(log_probs, parameters, dummy, create_graph=True, materialize_grads=True))

    def times(vector: th.Tensor) -> th.Tensor:
        slopes = th.autograd.grad(summed, dummy, vector, retain_graph=True)[0]
        return _flat(th.autograd.grad(log_probs, parameters, slopes, retain_graph=True, materialize_grads=True))

    return times


def natural_step(parameters: Sequence[th.Tensor], probe: Probe, length: float, rng: np.random.Generator) -> None:
    """
    Descend along (Fisher + damping)⁻¹·grad, by about KL(π_old ‖ π_new) = length²/2.

    The matrix comes from a sample of the batch, so the divergence is measured again on the probe's states.
    """
    batch, parameters = probe.batch, [parameter for parameter in parameters if parameter.grad is not None]
    distributed.average_gradients(parameters)
    gradient = _flat([parameter.grad for parameter in parameters])  # type: ignore[misc]
    size = batch.transitions.size
    length *= math.sqrt(min(sum(distributed.gather(size)) / FULL_BATCH, 1.0))
    rows = rng.choice(size, min(size, FISHER_IMAGES if batch.policy.has_image else FISHER_ROWS), replace=False)
    fisher = fisher_product(batch, th.as_tensor(rows, device=gradient.device), parameters)
    direction = conjugate_gradient(lambda vector: fisher(vector) + DAMPING * vector, gradient, ITERATIONS)
    rate = length / max(math.sqrt(abs(float(gradient @ direction))), 1 / LARGEST_RATE)
    start = _flat(parameters)
    if not start.add(gradient).isfinite().all():
        direction = gradient  # let the NaN reach the weights, where the update is refused

    for _ in range(CORRECTIONS):
        moved = (start - rate * direction).split([parameter.numel() for parameter in parameters])
        for parameter, values in zip(parameters, moved, strict=True):
            parameter.copy_(values.view_as(parameter))
        after = batch.policy.solve(batch.outputs_now(probe.rows), probe.context)
        divergence = distributed.average(float(probe.before.kl(after).mean()))
        if not divergence > length**2:
            break
        rate *= max(length / math.sqrt(2 * divergence), 0.25)


def _flat(tensors: Sequence[th.Tensor]) -> th.Tensor:
    return th.cat([tensor.reshape(-1) for tensor in tensors])
