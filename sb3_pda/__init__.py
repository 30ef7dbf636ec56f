"""Policy dual averaging, policy mirror descent and REINFORCE for Stable-Baselines3."""

from sb3_pda import envs
from sb3_pda.export import DeterministicActor
from sb3_pda.guard import BlowUpGuard
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.pda import PDA
from sb3_pda.pmd import PMD
from sb3_pda.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, ProxPolicy
from sb3_pda.prox.maps import Entropy, Euclidean, Prox, SimplexProx, Tsallis
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.prox.sets import ActionSet, Ball, Bounds, Budget, Projection, Simplex
from sb3_pda.regularizers import KLPenalty
from sb3_pda.reinforce.algorithm import REINFORCE
from sb3_pda.reinforce.estimators import GPOMDP, ActorCritic, Estimator, RewardToGo, VisitationMeasure, ZerothOrder
from sb3_pda.reinforce.phases import LogHorizon, Phases
from sb3_pda.reinforce.regularizers import EntropyBonus, LogBarrier
from sb3_pda.scores.features import FixedFeatures, Identity, Monomials, Ramps, RandomFourier, Tabular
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
    StepRule,
    StronglyConvex,
    WeightedHarmonic,
)

# Saved files refer to classes by these names.
__all__ = [
    "GPOMDP",
    "PDA",
    "PMD",
    "REINFORCE",
    "ActionPenalty",
    "ActionSet",
    "ActorCritic",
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
    "EntropyBonus",
    "Estimator",
    "Euclidean",
    "FixedFeatures",
    "Geometric",
    "Harmonic",
    "Identity",
    "KLPenalty",
    "LinearPolicy",
    "LogBarrier",
    "LogHorizon",
    "MlpPolicy",
    "Monomials",
    "MultiInputPolicy",
    "NonconvexDual",
    "NonconvexMirror",
    "Phases",
    "PolicyIteration",
    "Polynomial",
    "Projection",
    "Prox",
    "ProxPolicy",
    "Ramps",
    "RandomFourier",
    "RewardToGo",
    "Simplex",
    "SimplexProx",
    "StepRule",
    "StronglyConvex",
    "Tabular",
    "Tsallis",
    "VisitationMeasure",
    "WeightedHarmonic",
    "ZerothOrder",
    "envs",
]
