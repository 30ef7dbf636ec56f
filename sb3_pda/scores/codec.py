"""The codec between an environment's actions and the flat arrays that the heads work on."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_pda.prox.arrays import Array, cast, clip, like

UNBOUNDED = 1e8  # a box this wide stands for "no bound", and its actions stay in raw units


def _leaves(space: spaces.Space) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _leaves(part)
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield space
    else:
        raise ValueError(
            f"The env's `action_space` has the part {space}, which is not supported. Use Box, Discrete, "
            "MultiDiscrete, MultiBinary, or a Dict or Tuple of those; a `gymnasium.ActionWrapper` can translate."
        )


def _choices(leaf: Any) -> tuple[list[int], list[int]]:
    """The number of choices in each factor of a finite space, and its first choice."""
    size = math.prod(leaf.shape)
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * size, [0] * size
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist(), np.ravel(leaf.start).tolist()


class ActionCodec:
    """
    A flat action lists the finite factors first, as indices from 0, and then the Box values, measured from the
    box's centre in units of its half-width. Its *values* are the same columns in the environment's units.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.leaves = list(_leaves(space))
        self.is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        boxes = [leaf for leaf in self.leaves if isinstance(leaf, spaces.Box)]
        finite = [_choices(leaf) for leaf in self.leaves if not isinstance(leaf, spaces.Box)]
        self.choices = [n for sizes, _ in finite for n in sizes]
        starts = [start for _, firsts in finite for start in firsts]

        self.low = np.array([bound for box in boxes for bound in box.low.flat], dtype=np.float64)
        self.high = np.array([bound for box in boxes for bound in box.high.flat], dtype=np.float64)
        half_width = self.high / 2 - self.low / 2
        bounded = half_width < UNBOUNDED / 2
        self.half_width = np.where(bounded & (half_width > 0), half_width, 1.0)
        self.center = np.where(
            bounded, self.low + np.where(bounded, half_width, 0.0), np.clip(0.0, self.low + 1, self.high - 1)
        )
        self.is_bounded = bool((np.abs(np.concatenate([self.low, self.high])) < UNBOUNDED).any() or bounded.any())
        self.is_integer = np.array([box.low.dtype.kind != "f" for box in boxes for _ in box.low.flat], dtype=bool)
        self.n_continuous = len(self.low)
        self.n_columns = len(self.choices) + self.n_continuous
        if not self.n_columns:
            raise ValueError(f"The env's `action_space` is {space}, which is empty. Give it at least one action.")

        self.shift = np.concatenate([starts, self.center])
        self.scale = np.concatenate([np.ones(len(starts)), self.half_width])
        self.log_volume = float(np.log(self.half_width).sum())  # between densities of flat actions and of values
        self._is_identity = not self.shift.any() and (self.scale == 1).all()
        self.shape: tuple[int, ...] = (self.n_columns,) if self.is_nested else self.leaves[0].shape

        position = {False: 0, True: len(self.choices)}
        self._columns = []
        for leaf in self.leaves:
            is_box, size = isinstance(leaf, spaces.Box), math.prod(leaf.shape)
            self._columns.append(slice(position[is_box], position[is_box] + size))
            position[is_box] += size

    def to_values(self, flat: Array) -> Array:
        """Unclipped actions in the environment's units, shaped like the space, as SB3's policies return them."""
        if not self._is_identity:
            flat = cast(flat, "float64") if self.n_continuous else flat
            flat = flat * like(self.scale, flat) + like(self.shift, flat)
        return flat.reshape(-1, *self.shape)

    def from_values(self, values: Array) -> Array:
        values = cast(values, "float64").reshape(-1, self.n_columns)
        return (values - like(self.shift, values)) / like(self.scale, values)

    def box_values(self, points: np.ndarray) -> np.ndarray:
        """``to_values`` for the continuous columns alone."""
        return points * self.half_width + self.center

    def box_points(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.half_width

    def to_env(self, flat: np.ndarray) -> np.ndarray:
        """Members of the action space, one for each row. Dicts and tuples come in an array of objects."""
        values = self.to_values(flat)
        if not self.is_nested:
            return self._member(self.space, values)
        leaves = [
            self._member(leaf, values[:, own].reshape(-1, *leaf.shape))
            for leaf, own in zip(self.leaves, self._columns, strict=True)
        ]
        actions = np.empty(len(flat), dtype=object)
        for row in range(len(flat)):
            actions[row] = self._nest(self.space, (leaf[row] for leaf in leaves))
        return actions

    @staticmethod
    def _member(leaf: Any, values: np.ndarray) -> np.ndarray:
        if isinstance(leaf, spaces.Box):
            values = clip(values if leaf.dtype.kind == "f" else np.rint(values), leaf.low[None], leaf.high[None])  # type: ignore[union-attr]
        return values.astype(leaf.dtype, copy=False)

    @classmethod
    def _nest(cls, space: spaces.Space, leaves: Iterator[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: cls._nest(part, leaves) for key, part in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(cls._nest(part, leaves) for part in space.spaces)
        return next(leaves)

    def read_masks(self, masks: Any, rows: int) -> np.ndarray:
        """Check action masks in the layout of ``MaskablePPO``, and return them as booleans of shape (rows, width)."""
        width = sum(self.choices)
        if not width:
            raise ValueError(f"Action masks need finite actions, but the action space is {self.space}. Drop the masks.")
        flags = np.asarray(masks.cpu() if hasattr(masks, "cpu") else masks)
        if flags.dtype.kind == "f" and not np.isfinite(flags).all():
            raise ValueError("The action masks hold NaN or infinity. Pass true for allowed and false for forbidden.")
        allowed = flags.astype(bool)
        if allowed.size not in (width, rows * width):
            raise ValueError(
                f"The action masks have shape {allowed.shape}. Pass {width} flags for each of the {rows} "
                "observations: one for each choice of each finite factor, true if it is allowed."
            )
        allowed = allowed.reshape(-1, width)
        any_allowed = np.logical_or.reduceat(allowed, np.cumsum([0, *self.choices[:-1]]), axis=1)
        if not any_allowed.all():
            row, factor = np.argwhere(~any_allowed)[0]
            raise ValueError(
                f"The action mask of env {row} forbids every choice of action factor {factor}. "
                "Allow at least one, such as a no-op, or end the episode there."
            )
        return allowed if len(allowed) == rows else allowed.repeat(rows, axis=0)
