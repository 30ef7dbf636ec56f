"""From an environment's observations to what a network reads."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

from sb3_pda.fitting.statistics import ReadBy, Standardizer
from sb3_pda.observations import Observations, named_arrays
from sb3_pda.prox.arrays import Array, Reader, as_is, cast, like, namespace, one_hot
from sb3_pda.scores.head import consecutive

CACHED_VALUES = 2**16  # a wide batch is encoded in pieces, whose float64 copies stay in the cache


class Encoder(nn.Module):
    """Standardises the Box parts of an observation, and counts its finite parts from 0."""

    rows_at_once = sys.maxsize

    def __init__(self, space: spaces.Space, standardized: Callable[[Any], bool], reader: ReadBy) -> None:
        super().__init__()
        self.parts: dict[Any, Any] = dict(named_arrays(space))
        self.scalers = {
            key: Standardizer(math.prod(part.shape), reader)
            for key, part in self.parts.items()
            if isinstance(part, spaces.Box) and standardized(part)
        }
        self.standardizers = nn.ModuleList(self.scalers.values())
        self.columns = dict(zip(self.parts, consecutive([*map(spaces.flatdim, self.parts.values())]), strict=True))

    def update(self, observations: Observations, layers: Sequence[Any]) -> None:
        """Update the statistics, and fold the change into the first ``layers``, which read the flattened parts."""
        # Biases start at 0, so these show training before the first rollout, such as behaviour cloning.
        trained = any(bool(layer.bias.any()) for layer in layers)
        for key, scaler in self.scalers.items():
            readers = [
                (layer.weight[:, self.columns[key]], layer.bias) for layer in layers if scaler.reader is ReadBy.LAYERS
            ]
            scaler.update(observations if key is None else observations[key], readers, trained)


class FlatEncoder(Encoder):
    """Gives one row of features for each observation, or its index if the whole observation is Discrete."""

    def __init__(self, space: spaces.Space, standardize: bool, foldable: bool, dtype: str) -> None:
        super().__init__(space, lambda part: standardize, ReadBy.LAYERS if foldable else ReadBy.FEATURES)
        self.dtype = dtype
        self.gives_indices = isinstance(space, spaces.Discrete)
        if not self.gives_indices:
            self.rows_at_once = max(CACHED_VALUES // spaces.flatdim(space), 32)

    def bind(self, read: Reader) -> Callable[[Observations], Array]:
        if None in self.parts:
            return self._bind_part(None, read)
        parts = {key: self._bind_part(key, read) for key in self.parts}

        def encode(observations: Observations) -> Array:
            features = [part(observations[key]) for key, part in parts.items()]
            return namespace(features[0]).concatenate(features, axis=1)

        return encode

    def _bind_part(self, key: Any, read: Reader) -> Callable[[Array], Array]:
        part, dtype = self.parts[key], self.dtype
        if key in self.scalers:
            scale = self.scalers[key].bind(read, dtype)
            # Torch cannot subtract from booleans or from most unsigned integers.
            return (lambda values: scale(cast(values, "float64"))) if part.dtype.kind in "bu" else scale
        if self.gives_indices:
            return lambda values: cast(values, "int64").reshape(-1) - int(part.start)
        if isinstance(part, spaces.Box | spaces.MultiBinary):
            return lambda values: cast(values, dtype).reshape(-1, math.prod(part.shape))
        sizes = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec).tolist()

        def one_hots(values: Array) -> Array:
            indices = _from_zero(values.reshape(-1, len(sizes)), part)
            hot = [one_hot(indices[:, factor], size) for factor, size in enumerate(sizes)]
            return cast(namespace(values).concatenate(hot, axis=1), dtype)

        return one_hots


class ExtractorEncoder(Encoder):
    """Keeps the observation's structure, for an SB3 features extractor. Images stay uint8 until ``preprocess``."""

    def __init__(self, space: spaces.Space, standardize: bool, normalize_images: bool) -> None:
        # Integers may be ids, and arrays of several axes pictures: an extractor wants those as they are.
        super().__init__(
            space, lambda part: standardize and len(part.shape) == 1 and part.dtype.kind == "f", ReadBy.EXTRACTOR
        )
        self.space = space
        self.normalize_images = normalize_images

    def bind(self, read: Reader) -> Callable[[Observations], Observations]:
        def encode(key: Any, values: th.Tensor) -> th.Tensor:
            part = self.parts[key]
            if key in self.scalers:
                return self.scalers[key].bind(as_is, "float32")(values)
            return _from_zero(values, part) if isinstance(part, spaces.Discrete | spaces.MultiDiscrete) else values

        if None in self.parts:
            return lambda observations: encode(None, observations)
        return lambda observations: {key: encode(key, observations[key]) for key in self.parts}

    def preprocess(self, encoded: Observations) -> Observations:
        return preprocess_obs(encoded, self.space, self.normalize_images)


def _from_zero(values: Array, space: Any) -> Array:
    indices = cast(values, "int64")
    return indices - like(space.start, indices)
