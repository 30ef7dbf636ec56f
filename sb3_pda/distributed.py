"""Several processes under ``torchrun``. In a single process, every function here returns at once."""

import atexit
import os
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch as th
import torch.distributed as dist

T = TypeVar("T")
# A rank that dies closes its connections, which ends the others at once. This only bounds one that hangs.
TIMEOUT = timedelta(minutes=30)


def join() -> None:
    """Join the job that ``torchrun`` describes in the environment, if there is one."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        dist.init_process_group("gloo", timeout=TIMEOUT)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def gather(value: T) -> list[T]:
    """Every rank's ``value``, in the same order on all."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    dist.all_gather_object(values, value)
    return values


def average(value: Any) -> Any:
    """The mean over ranks of a number, an array or a sparse matrix, with the same bits on all."""
    return value if size() == 1 else sum(gather(value)) / size()


def moments(values: np.ndarray) -> tuple[Any, Any]:
    """The mean and variance along the first axis, over all ranks, in float64."""
    # Measuring from one of the values makes the variance of a constant exactly 0.
    origin = gather(values[0].astype(np.float64))[0]
    gaps = values - origin
    mean = average(gaps.mean(axis=0))
    return origin + mean, average(np.square(gaps - mean).mean(axis=0))


def average_gradients(parameters: Iterable[th.Tensor]) -> None:
    if size() > 1:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat = th.cat([gradient.flatten() for gradient in gradients])
        dist.all_reduce(flat)
        for gradient, mean in zip(gradients, (flat / size()).split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))


def copy_from_first(tensors: Iterable[th.Tensor]) -> None:
    """Overwrite ``tensors`` with those of rank 0."""
    if size() > 1:
        for tensor in tensors:
            dist.broadcast(tensor.data, src=0)


def barrier() -> None:
    if size() > 1:
        dist.barrier()
