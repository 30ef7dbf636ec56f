"""Argument checks that the environments share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def check_gamma(gamma: float) -> None:
    """Refuse a discount for which an infinite sum of rewards may not exist."""
    if not 0 <= gamma < 1:
        raise ValueError(f"`gamma` must be in [0, 1) for the sums to converge, got {gamma}. Try `gamma=0.99`.")


def check_render_mode(render_mode: str | None) -> str | None:
    """Return ``render_mode`` if the environments can draw it."""
    if render_mode not in (None, "rgb_array"):
        raise ValueError(
            f"`render_mode` must be None or 'rgb_array', got {render_mode!r}. For a window, use `HumanRendering`."
        )
    return render_mode


def check_action(action: Any, count: int) -> int:
    """Return a finite action as an index."""
    index = int(action)
    if not 0 <= index < count:
        raise ValueError(f"`action` must be from 0 to {count - 1}, got {action}.")
    return index


def as_array(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return a finite float64 copy of ``given``, which must have this shape or be one number for all entries."""
    array = np.array(given, np.float64)
    if array.shape not in (shape, ()):
        raise ValueError(f"`{name}` must have shape {shape}, got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be finite, got {array[~np.isfinite(array)][0]}.")
    return np.full(shape, array)


def as_distributions(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return ``given`` as probabilities along the last axis, with float32 rounding removed."""
    array = as_array(name, given, shape)
    totals = array.sum(axis=-1, keepdims=True)
    invalid = (array < 0).any(axis=-1) | (np.abs(totals[..., 0] - 1) > 1e-5)
    if invalid.any():
        index = np.unravel_index(invalid.argmax(), invalid.shape)
        where = "".join(f"[{i}]" for i in index)
        raise ValueError(
            f"`{name}{where}` must hold probabilities, got {array[index]}. Make them non-negative with sum 1."
        )
    return array / totals
