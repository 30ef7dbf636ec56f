"""Policy dual averaging, policy mirror descent and REINFORCE for Stable-Baselines3."""

from sb3_pda import envs
from sb3_pda.export import DeterministicActor
from sb3_pda.guard import BlowUpGuard
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.pda import PDA
from sb3_pda.pmd import PMD
from sb3_pda.policies import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_pda.prox.maps import Entropy, Euclidean, Tsallis
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.prox.sets import Ball, Bounds, Budget, Projection, Simplex
from sb3_pda.regularizers import KLPenalty
from sb3_pda.scores.features import Identity, Monomials, RandomFourier, Tabular
from sb3_pda.step_rules import (
    Annealed,
    Constant,
    Custom,
    Geometric,
    Harmonic,
    NonconvexDual,
    NonconvexMirror,
    PolicyIteration,
    Polynomial,
    StronglyConvex,
    WeightedHarmonic,
)

# Saved files refer to classes by these names.
__all__ = [
    "PDA",
    "PMD",
    "ActionPenalty",
    "Annealed",
    "Ball",
    "BlowUpGuard",
    "Bounds",
    "Budget",
    "CnnPolicy",
    "Constant",
    "Custom",
    "DeterministicActor",
    "Entropy",
    "Euclidean",
    "Geometric",
    "Harmonic",
    "Identity",
    "KLPenalty",
    "LinearPolicy",
    "MlpPolicy",
    "Monomials",
    "MultiInputPolicy",
    "NonconvexDual",
    "NonconvexMirror",
    "PolicyIteration",
    "Polynomial",
    "Projection",
    "RandomFourier",
    "Simplex",
    "StronglyConvex",
    "Tabular",
    "Tsallis",
    "WeightedHarmonic",
    "envs",
]
