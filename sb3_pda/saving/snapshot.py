"""An in-place copy of a policy and its optimisers, to go back to."""

import math
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch as th


class Snapshot:
    """Restoring writes into the same tensors, so NumPy views and optimisers stay attached."""

    def __init__(self, policies: Sequence[Any]) -> None:
        self.optimizers = [own for policy in policies for own in (policy.optimizer, policy.critic_optimizer)]
        self.tensors = [tensor.data for policy in policies for tensor in (*policy.parameters(), *policy.buffers())]
        self.copies = [tensor.clone() for tensor in self.tensors]
        self.states = [_copy(dict(optimizer.state)) for optimizer in self.optimizers]

    def restore(self) -> None:
        with _uninterrupted():
            for tensor, saved in zip(self.tensors, self.copies, strict=True):
                tensor.copy_(saved)
            for optimizer, state in zip(self.optimizers, self.states, strict=True):
                optimizer.state.clear()
                optimizer.state.update(_copy(state))

    def is_finite_now(self) -> bool:
        """Whether the live weights, statistics and optimiser moments are all finite."""
        states = (state for optimizer in self.optimizers for state in optimizer.state.values())
        moments = [value for state in states for value in state.values() if isinstance(value, th.Tensor)]
        return all(math.isfinite(tensor.sum()) for tensor in (*self.tensors, *moments))


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return value.clone() if isinstance(value, th.Tensor) else value


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An impatient second Ctrl-C must not leave the rollback half done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
