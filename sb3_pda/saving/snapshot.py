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
        self.copies = {x: x.data.clone() for policy in policies for x in (*policy.parameters(), *policy.buffers())}
        self.states = [cloned(dict(optimizer.state)) for optimizer in self.optimizers]
        self.groups = [[dict(group) for group in optimizer.param_groups] for optimizer in self.optimizers]

    def restore(self) -> None:
        with _uninterrupted():
            for tensor, saved in self.copies.items():
                tensor.data.copy_(saved)
            for optimizer, state, groups in zip(self.optimizers, self.states, self.groups, strict=True):
                optimizer.param_groups = [dict(group) for group in groups]
                optimizer.state.clear()
                optimizer.state.update(cloned(state))

    def state_dict_of(self, owner: Any) -> dict[str, Any]:
        """The state dict that a policy or an optimiser had at the time of the snapshot. It changes neither."""
        if not isinstance(owner, th.optim.Optimizer):
            live = uncompiled(owner).state_dict(keep_vars=True)
            return {key: self.copies.get(x, x) if isinstance(x, th.Tensor) else x for key, x in live.items()}
        if owner not in self.optimizers:
            return owner.state_dict()
        state = self.states[self.optimizers.index(owner)]
        parameters = enumerate(parameter for group in owner.param_groups for parameter in group["params"])
        return owner.state_dict() | {"state": {index: state[own] for index, own in parameters if own in state}}

    def is_finite_now(self) -> bool:
        """Whether weights, statistics and optimiser moments are finite. A constant such as a mask of −∞ may stay."""
        states = (state for optimizer in self.optimizers for state in optimizer.state.values())
        moments = [value for state in states for value in state.values() if isinstance(value, th.Tensor)]
        suspects = (tensor for tensor in (*self.copies, *moments) if not math.isfinite(tensor.data.sum()))
        return all(x in self.copies and not x.requires_grad and th.equal(x, self.copies[x]) for x in suspects)


def uncompiled(module: Any) -> Any:
    """``torch.compile`` wraps a module, and prefixes the names in its state dict."""
    return getattr(module, "_orig_mod", module)


def cloned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: cloned(item) for key, item in value.items()}
    return value.clone() if isinstance(value, th.Tensor) else value


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An impatient second Ctrl-C must not leave the rollback half done."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
