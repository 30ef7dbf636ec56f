"""The observation that an action set reads, when ``predict`` is given a normalised one."""

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda.observations import Observations, apply, named_arrays


def unnormalize(observation: Observations, normalizer: VecNormalize | None) -> Observations:
    if normalizer is None or not normalizer.norm_obs:
        return observation
    observation = apply(np.asarray, observation)
    if normalizer.venv is not None and hasattr(normalizer, "old_obs"):
        newest = dict(named_arrays(normalizer.normalize_obs(normalizer.old_obs)))
        if all(np.array_equal(values, newest[key]) for key, values in named_arrays(observation)):
            return normalizer.get_original_obs()
    keys: list = normalizer.norm_obs_keys or [None]
    if any((np.abs(values) >= normalizer.clip_obs).any() for key, values in named_arrays(observation) if key in keys):
        raise ValueError(
            "VecNormalize has clipped this observation, so the action set cannot see its true value. "
            "Pass `raw_observation=env.get_original_obs()` to `predict`, or raise `clip_obs`."
        )
    return normalizer.unnormalize_obs(observation)
