"""Batches of observations, which are arrays or dicts of them, and checks on what a user or an env gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose
from stable_baselines3.common.utils import obs_as_tensor

Observations = Any  # an array or a tensor, or a dict of them, with the batch on the first axis


def apply(function: Callable[..., Any], *batches: Observations) -> Observations:
    """Call ``function`` on the arrays of ``batches``, key by key."""
    if isinstance(batches[0], dict):
        return {key: function(*(batch[key] for batch in batches)) for key in batches[0]}
    return function(*batches)


def as_tensors(batch: Observations, device: th.device) -> Observations:
    """A copy, because a user's array may be read-only or reversed, and a user's module may write into its input."""
    return obs_as_tensor(apply(np.array, batch), device)


def named_arrays(batch: Observations) -> Any:
    """(key, array) pairs, with the key None for a plain array. The same for a space and its parts."""
    return batch.items() if isinstance(batch, dict | spaces.Dict) else ((None, batch),)


def count_rows(batch: Observations) -> int:
    return len(next(iter(batch.values())) if isinstance(batch, dict) else batch)


def has_image(space: spaces.Space, normalize_images: bool = True) -> bool:
    return any(is_image_space(part, normalized_image=not normalize_images) for _, part in named_arrays(space))


def check_observation_space(space: spaces.Space) -> None:
    for _, part in named_arrays(space):
        flat_multi = isinstance(part, spaces.MultiDiscrete) and len(part.shape) == 1
        if not (flat_multi or isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiBinary)):
            raise ValueError(
                f"The env's `observation_space` is {space}, which Stable-Baselines3 cannot take. "
                "Wrap the env in `gymnasium.wrappers.FlattenObservation`."
            )


def as_batch(observation: Any, space: spaces.Space) -> tuple[Observations, bool]:
    """One observation or several, as a batch with channel-first images, and whether it was a batch already."""
    if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
        raise ValueError(
            "`predict` got an (observation, info) tuple. You are probably mixing Gym API with SB3 VecEnv API: "
            "write `obs, info = env.reset()` for a Gymnasium env, and `obs = vec_env.reset()` for a VecEnv."
        )
    shape = space.shape
    if shape is None:
        return _dict_as_batch(observation, space)
    values = np.asarray(observation)
    if shape not in (values.shape, values.shape[1:]) and values.ndim in (3, 4):
        values = maybe_transpose(values, space)
    if values.dtype.kind == "O" or shape not in (values.shape, values.shape[1:]):
        raise ValueError(
            f"Unexpected observation shape {values.shape}, of {type(observation).__name__}, for {space}. "
            f"Pass numbers of shape {shape}, or a batch of those."
        )
    return (values[None], False) if values.shape == shape else (values, True)


def _dict_as_batch(observation: Any, space: Any) -> tuple[Observations, bool]:
    if not (isinstance(observation, dict) and observation.keys() >= space.keys()):
        given = f"has the keys {list(observation)}" if isinstance(observation, dict) else "is not a dict"
        raise ValueError(f"The observation {given}. Pass a dict with the keys {list(space)}.")
    parts = {key: as_batch(observation[key], part) for key, part in space.items()}
    rows = {key: len(values) for key, (values, _) in parts.items()}
    if len(set(rows.values())) > 1:
        raise ValueError(f"The parts of the observation have {rows} rows. Pass equally many of each.")
    return {key: values for key, (values, _) in parts.items()}, any(is_batch for _, is_batch in parts.values())


def check_states(batch: Observations, space: spaces.Space) -> None:
    """Refuse a finite observation outside its space, which would otherwise be read as some other state."""
    for key, part in named_arrays(space):
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            values = batch if key is None else batch[key]
            outside = (values < part.start) | (values >= part.start + (part.n if part.shape == () else part.nvec))  # type: ignore[union-attr]
            if values.dtype.kind == "f":
                outside |= values != np.rint(values)
            if outside.any():
                raise ValueError(f"The observation has the value {values[outside][0]}, outside {part}. Fix the space.")
