"""The settings of the tabular algorithm of Zhang et al. (arXiv:2010.11364)."""

import math
from typing import Any

import torch as th

from sb3_pda.reinforce.estimators import RewardToGo
from sb3_pda.reinforce.phases import LogHorizon, Phases
from sb3_pda.reinforce.regularizers import LogBarrier
from sb3_pda.validation import number

BETA = 0.5
FIRST_PHASE = 1
LONGEST_HORIZON = 1000
POLICY: dict[str, Any] = {"optimizer_class": th.optim.SGD, "normalize_observations": False}


def paper_settings(gamma: Any) -> dict[str, Any]:
    """
    λ_l = T_l^(−1/6)·(1 − γ)/2, a floor of 1/(2A), and H = 2·log_{1/γ}(8·(k+1)/(1 − γ)³)/(3·min(β, 1 − β)).

    The slides give the form of each schedule. The constants are this package's choices.
    """
    gamma = number("gamma", gamma, 0, 1, strict=True)
    slope = 2 / (3 * min(BETA, 1 - BETA) * -math.log(gamma))
    return {
        "gamma": gamma,
        "learning_rate": 50 * (1 - gamma),
        "n_trajectories": 1,
        "horizon": LogHorizon(max(slope * math.log(8 / (1 - gamma) ** 3), 1), slope, LONGEST_HORIZON),
        "estimator": RewardToGo(BETA),
        "baseline": "per_time_step",
        "regularizer": LogBarrier(FIRST_PHASE ** (-1 / 6) * (1 - gamma) / 2),
        "phases": Phases(FIRST_PHASE, decay=1 / 6, mixing=0.5, steps="paper"),
        "normalize_advantage": False,
        "cap_freak_rewards": False,
    }
