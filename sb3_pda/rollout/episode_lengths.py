"""The lengths of episodes that run across rollouts, with or without a Monitor."""

import numpy as np


def episode_lengths(ages: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """
    The lengths of the episodes that end in a rollout, and each env's age after it.

    :param ages: The steps that each env's episode had before the rollout; NaN if unknown, which leaves it out
    :param ended: (steps, envs)
    """
    envs, steps = ended.T.nonzero()
    is_first = np.diff(envs, prepend=-1) != 0
    lengths = np.where(is_first, ages[envs] + steps + 1, np.diff(steps, prepend=0))
    return lengths[~np.isnan(lengths)], np.where(ended.any(axis=0), ended[::-1].argmax(axis=0), ages + len(ended))
