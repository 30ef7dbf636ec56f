"""Advantages from rewards and values. Arrays are (steps, envs)."""

import numpy as np

from sb3_pda import distributed


def discounted_sums(terms: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """
    Solve A_t = terms_t + decays_t·A_{t+1} along the first axis, with A = 0 after the end.

    Each pass doubles the number of terms that every entry has summed, so no Python loop runs over the steps.
    """
    sums, decays, reach = terms.astype(np.float64), decays.astype(np.float64), 1
    while reach < len(sums) and decays.any():
        sums[:-reach] += decays[:-reach] * sums[reach:]
        decays[:-reach] *= decays[reach:]
        decays[-reach:] = 0
        reach *= 2
    return sums


def traced_advantages(
    errors: np.ndarray, cuts: np.ndarray, ratios: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """
    A_t = δ_t + γ·λ·(1 − cut_t)·c_{t+1}·A_{t+1}, which is GAE where every c is 1.

    :param errors: The temporal differences δ
    :param cuts: True where the next row does not continue the trajectory
    :param ratios: c = min(1, π/π_behaviour)
    """
    return discounted_sums(errors, gamma * gae_lambda * ~cuts * np.roll(ratios, -1, axis=0))


def standardize(advantages: np.ndarray, rounding: float = 0.0) -> tuple[np.ndarray, float]:
    """Advantages with mean 0 and std 1, and their std; zeros and 1 if they differ by no more than ``rounding``."""
    mean, variance = distributed.moments(advantages.ravel())
    std = float(np.sqrt(variance))
    return (np.zeros_like(advantages), 1.0) if std <= rounding else ((advantages - mean) / std, std)
