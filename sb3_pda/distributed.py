"""Several processes under ``torchrun``. In a single process, every function here returns at once."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch as th
import torch.distributed as dist
from stable_baselines3.common.vec_env import VecNormalize

T = TypeVar("T")
# A rank that dies closes its connections, which ends the others at once. This only bounds one that hangs.
TIMEOUT = timedelta(minutes=30)
MOST_DIRECT_VALUES = 2**17  # that a rank receives in one exchange; beyond it, bandwidth counts for more than latency


def join() -> None:
    """Join the job that ``torchrun`` describes in the environment, if there is one."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        with _starting_patient_threads():
            dist.init_process_group("gloo", timeout=TIMEOUT)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """
    On Linux, threads that start in this block do not preempt others when they wake. With no core to spare, gloo's would
    preempt the thread that is sending, and then spin on that thread's lock for a whole time slice.
    """
    with ExitStack() as undo:
        with suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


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
    """The mean over ranks of a number, an array, a tensor or a sparse matrix, with the same bits on all."""
    if size() == 1:
        return value
    if isinstance(value, th.Tensor):  # a pickled tensor would arrive on its sender's GPU
        return _total(value.detach().clone(memory_format=th.contiguous_format)) / size()
    return sum(gather(value)) / size()


def _total(own: th.Tensor) -> th.Tensor:
    """The sum over ranks. A small tensor goes straight to each of them: one hop, where gloo's ring takes four."""
    if not own.is_cpu or own.numel() * size() > MOST_DIRECT_VALUES:
        dist.all_reduce(own)
        return own
    parts = [own if peer == rank() else th.empty_like(own) for peer in range(size())]
    peers = [peer for peer in range(size()) if peer != rank()]
    for message in [*(dist.irecv(parts[peer], peer) for peer in peers), *(dist.isend(own, peer) for peer in peers)]:
        message.wait()  # type: ignore[union-attr]
    return sum(parts[1:], parts[0])


def moments(values: np.ndarray) -> tuple[Any, Any]:
    """The mean and variance along the first axis, over all ranks, in float64."""
    # Measuring from one of the values makes the variance of a constant exactly 0.
    origin = values[0].astype(np.float64)
    gaps = values - origin
    mean = gaps.mean(axis=0)
    means, variances = np.stack(gather((origin + mean, np.square(gaps - mean).mean(axis=0))), axis=1)
    offsets = means - means[0]
    return means[0] + offsets.mean(axis=0), variances.mean(axis=0) + offsets.var(axis=0)


def pool_statistics(normalizer: VecNormalize | None) -> None:
    """Give every rank's ``VecNormalize`` the statistics of all ranks' data. Each keeps its share of the count."""
    if size() == 1 or normalizer is None or not normalizer.training:
        return
    observed = normalizer.obs_rms if normalizer.norm_obs else {}
    for own in (normalizer.ret_rms, *(observed.values() if isinstance(observed, dict) else [observed])):
        first, *others = gather(own)
        pooled = first.copy()
        for other in others:
            pooled.combine(other)
        own.mean, own.var, own.count = pooled.mean, pooled.var, pooled.count / size()


def average_gradients(parameters: Iterable[th.Tensor]) -> None:
    """Replace each ``.grad`` by its mean over ranks, in one message. A branch that a rank did not take counts as 0."""
    if size() > 1:
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        flat = average(th.cat([(th.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained]))
        for parameter, mean in zip(trained, flat.split([p.numel() for p in trained]), strict=True):
            parameter.grad = th.empty_like(parameter).copy_(mean.view_as(parameter))


def copy_from_first(tensors: Iterable[th.Tensor]) -> None:
    """Overwrite ``tensors`` with those of rank 0."""
    if size() > 1:
        for tensor in tensors:
            dist.broadcast(tensor.data, src=0)


def barrier() -> None:
    """Wait for all ranks, such as before reading a file that rank 0 writes."""
    if size() > 1:
        dist.barrier()
