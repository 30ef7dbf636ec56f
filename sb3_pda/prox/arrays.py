"""One set of lines for NumPy and torch.

The prox maps use only functions that both libraries spell alike. Code with parameters takes a ``Reader``, which
hands it each tensor either as it is (differentiable, exportable) or as a NumPy view (a tenth of the overhead).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th

Array = Any  # np.ndarray or th.Tensor
Reader = Callable[[th.Tensor], Array]


def namespace(array: Array) -> Any:
    return th if isinstance(array, th.Tensor) else np


def as_is(tensor: th.Tensor) -> th.Tensor:
    return tensor


def as_numpy(array: Array) -> np.ndarray:
    """A view of a CPU tensor, a copy of a GPU one, and an array itself."""
    return array.numpy(force=True) if isinstance(array, th.Tensor) else array


def like(values: Any, model: Array) -> Array:
    """``values`` in the library, dtype and device of ``model``."""
    if isinstance(model, th.Tensor):
        return th.as_tensor(values, dtype=model.dtype, device=model.device)
    return np.asarray(values, dtype=model.dtype)


def cast(array: Array, dtype: str) -> Array:
    return array.to(getattr(th, dtype)) if isinstance(array, th.Tensor) else array.astype(dtype, copy=False)


def clip(array: Array, low: Any, high: Any) -> Array:
    # np.clip spends longer on checking its arguments than these two calls take.
    return array.clamp(low, high) if isinstance(array, th.Tensor) else np.minimum(np.maximum(array, low), high)


def clip_in_place(array: Array, low: float, high: float) -> Array:
    if isinstance(array, th.Tensor):
        return array.clamp_(low, high)
    return np.minimum(np.maximum(array, low, out=array), high, out=array)


def best(array: Array) -> Array:
    """The argmax of the last axis. Over many pairs, a comparison is many times faster."""
    return (
        cast(array[..., 1] > array[..., 0], "int64")
        if array.shape[-1] == 2 and array.shape[-2] > 1
        else array.argmax(-1)
    )


def pick(array: Array, index: Array) -> Array:
    """``array[..., index[...]]``: one entry of the last axis for each of the others."""
    take = th.gather if isinstance(array, th.Tensor) else lambda x, axis, i: np.take_along_axis(x, i, axis)
    return take(array, -1, cast(index, "int64")[..., None])[..., 0]


def one_hot(index: Array, n: int) -> Array:
    """Booleans of shape (*index.shape, n)."""
    classes = th.arange(n, device=index.device) if isinstance(index, th.Tensor) else np.arange(n)
    return index[..., None] == classes


def refuse_export(feature: str) -> None:
    """Call this before leaving torch: a trace would otherwise record the result as a constant."""
    if th.compiler.is_exporting() or th.jit.is_tracing():
        raise NotImplementedError(
            f"A policy with {feature} cannot be exported, because that part runs outside torch. "
            "Deploy it with `load` and `predict`."
        )
