"""Keeping one NaN from ruining the statistics of ``VecNormalize``, without which the weights are useless."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda.validation import NonFiniteError


@contextmanager
def keeping_statistics(normalizer: VecNormalize | None) -> Iterator[None]:
    """If the env gives a non-finite number, put back the statistics from before the block."""
    if normalizer is None:
        yield
        return
    before = copy.deepcopy({name: value for name, value in vars(normalizer).items() if name in ("obs_rms", "ret_rms")})
    try:
        yield
    except NonFiniteError:
        vars(normalizer).update(before, returns=np.zeros(normalizer.num_envs))
        raise
