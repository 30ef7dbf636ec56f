"""A user's convex penalty on the action."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sb3_pda.validation import NonFiniteError, assign, positive

BatchFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ActionPenalty:
    """
    h(a) = coef·function(a), in reward units, for Box actions. It is solved for exactly, not learned from samples.

    :param function: Convex and smooth; maps a NumPy array (batch, dims) in the env's units to (batch,)
    :param coef: Its weight
    :param gradient: Its gradient, (batch, dims). Without it, central differences are used.
    """

    function: BatchFunction
    coef: float = 1.0
    gradient: BatchFunction | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"`function` is {self.function!r}. Pass one such as `lambda a: (a**2).sum(axis=1)`.")
        assign(self, coef=positive("coef", self.coef))

    def values(self, actions: np.ndarray) -> np.ndarray:
        return self._call(self.function, actions, actions.shape[:1])

    def values_and_gradients(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.gradient is not None:
            return self.values(actions), self._call(self.gradient, actions, actions.shape)
        rows, dims = actions.shape
        steps = 1e-6 * (1 + np.abs(actions))
        offsets = np.eye(dims)[:, None] * steps
        values = self.values(np.concatenate([actions[None], actions + offsets, actions - offsets]).reshape(-1, dims))
        above, below = values[rows:].reshape(2, dims, rows)
        return values[:rows], (above - below).T / (2 * steps)

    def _call(self, function: BatchFunction, actions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        result = np.asarray(function(actions), dtype=np.float64)
        if result.shape != shape:
            raise ValueError(
                f"The ActionPenalty returned shape {result.shape} for actions of shape {actions.shape}. "
                f"Make it work on a batch and return shape {shape}, for example with `.sum(axis=1)`."
            )
        if not np.isfinite(result).all():
            raise NonFiniteError("The ActionPenalty returned NaN or infinity. Make it finite on and near the box.")
        return self.coef * result
