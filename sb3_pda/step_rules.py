"""Step rules: the weight β_k of iteration k = 0, 1, … and its penalty λ_k.

PDA keeps λ_{k−1}/λ_k of its score and adds β_k/λ_k of the advantages. PMD keeps all, and steps by η_k = β_k/λ_k.
The algorithms' ``step_size`` is every rule's free scale: it multiplies β_k/λ_k. Theorems are those of Ju & Lan.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sb3_pda.validation import assign, flag, integer, number, positive

# ln of a step so long that the prox is greedy to within rounding. It stands in for λ = 0.
LOG_GREEDY = 40.0


def log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


class Step(NamedTuple):
    """One iteration's coefficients, as logarithms because geometric weights overflow."""

    log_keep: float
    log_add: float
    log_beta: float = 0.0
    log_lambda: float = 0.0
    averaged: bool = False

    @property
    def keep(self) -> float:
        return math.exp(self.log_keep)

    @property
    def add(self) -> float:
        return math.exp(min(self.log_add, 700.0))


class StepRule:
    """A rule holds no state: the policy owns k, so a loaded model resumes on schedule."""

    #: Whether the network holds the weighted mean of the advantages, equation (4.26), instead of the score itself.
    averaged = False

    def log_weights(self, k: int) -> tuple[float, float]:
        """ln β_k and ln λ_k."""
        raise NotImplementedError

    def decay(self, k: int) -> float:
        """The factor on both learning rates."""
        return 1.0

    def __call__(self, k: int) -> Step:
        log_beta, log_lambda = self.log_weights(k)
        log_previous = self.log_weights(k - 1)[1] if k else log_lambda  # λ_{−1} = λ_0
        return Step(log_previous - log_lambda, log_beta - log_lambda, log_beta, log_lambda, self.averaged)


@dataclass(frozen=True)
class Annealed(StepRule):
    """
    The default: keep = 1 − 1.5/(k+2) and add = 0.8·(1 + k/delay)^−½, a factor that also slows the learning rates.

    For large k this is the paper's β_k ∝ k and λ_k ∝ k^1.5.
    """

    delay: float = 300.0

    def __post_init__(self) -> None:
        assign(self, delay=positive("delay", self.delay))

    def decay(self, k: int) -> float:
        return (1 + k / self.delay) ** -0.5

    def log_weights(self, k: int) -> tuple[float, float]:
        log_lambda = math.lgamma(k + 3) - math.lgamma(k + 1.5)  # the product of 1/keep
        return log_lambda + math.log(0.8 * self.decay(k)), log_lambda


@dataclass(frozen=True)
class Polynomial(StepRule):
    """β_k = k + 1 and λ_k = (k+1)^power: Theorems 8 and 9 for noisy Q and no regulariser."""

    power: float = 1.5
    averaged: bool = False

    def __post_init__(self) -> None:
        assign(self, power=number("power", self.power), averaged=flag("averaged", self.averaged))

    def log_weights(self, k: int) -> tuple[float, float]:
        return math.log(k + 1), self.power * math.log(k + 1)


@dataclass(frozen=True)
class Geometric(StepRule):
    """β_k = η_k = γ^−k: Theorems 1 and 6, which converge at rate γ with exact Q."""

    gamma: float = 0.99
    averaged = True

    def __post_init__(self) -> None:
        assign(self, gamma=number("gamma", self.gamma, 0, 1, strict=True))

    def log_weights(self, k: int) -> tuple[float, float]:
        return -k * math.log(self.gamma), 0.0


@dataclass(frozen=True)
class PolicyIteration(StepRule):
    """The limit η → ∞, Corollary 3: act greedily on the newest Q alone."""

    averaged = True

    def log_weights(self, k: int) -> tuple[float, float]:
        return 0.0, -LOG_GREEDY

    def __call__(self, k: int) -> Step:
        return super().__call__(k)._replace(log_keep=-math.inf)


@dataclass(frozen=True)
class Constant(StepRule):
    """β_k = 1 and η_k = 1/√iterations: Corollaries 1a and 2a. Without ``iterations``, η_k is ``step_size``."""

    iterations: int = 1

    def __post_init__(self) -> None:
        assign(self, iterations=integer("iterations", self.iterations))

    def log_weights(self, k: int) -> tuple[float, float]:
        return 0.0, 0.5 * math.log(self.iterations)


@dataclass(frozen=True)
class _WithModulus(StepRule):
    """:param modulus: |m|, where m is the regulariser's modulus of convexity less Q's modulus of weak concavity"""

    modulus: float

    def __post_init__(self) -> None:
        assign(self, modulus=positive("modulus", self.modulus))


class Harmonic(_WithModulus):
    """β_k = 1 and η_k = 1/(m·(k+1)): PMD's Corollaries 1b and 2b, for m > 0."""

    def log_weights(self, k: int) -> tuple[float, float]:
        return 0.0, math.log(self.modulus * (k + 1))


class WeightedHarmonic(_WithModulus):
    """β_k = k + 2 and η_k = 2/(m·(k+1)): PMD's Corollaries 1c and 2c, for m > 0."""

    def log_weights(self, k: int) -> tuple[float, float]:
        return math.log(k + 2), math.log(self.modulus * (k + 1) * (k + 2) / 2)


class StronglyConvex(_WithModulus):
    """β_k = k + 1 and λ = m: PDA's Theorems 8 and 9, for m > 0."""

    def log_weights(self, k: int) -> tuple[float, float]:
        return math.log(k + 1), math.log(self.modulus)


@dataclass(frozen=True)
class NonconvexMirror(_WithModulus):
    """η = 1/(2|m|), PMD's Theorem 2 for m < 0; given ``iterations`` K, at most 1/√K, as Theorem 5 needs."""

    iterations: int = 0

    def __post_init__(self) -> None:
        assign(self, modulus=positive("modulus", self.modulus), iterations=integer("iterations", self.iterations, 0))

    def log_weights(self, k: int) -> tuple[float, float]:
        return 0.0, math.log(max(2 * self.modulus, math.sqrt(self.iterations)))


@dataclass(frozen=True)
class NonconvexDual(_WithModulus):
    """β_k = k + 1 and λ = K·(K+1)·|m| for K ``iterations``: PDA's Theorems 7 and 10, for m < 0."""

    iterations: int

    def __post_init__(self) -> None:
        assign(self, modulus=positive("modulus", self.modulus), iterations=integer("iterations", self.iterations))

    def log_weights(self, k: int) -> tuple[float, float]:
        return math.log(k + 1), math.log(self.iterations * (self.iterations + 1) * self.modulus)


@dataclass(frozen=True)
class Custom(StepRule):
    """
    Your own sequences, each a number or a function of k.

    :param beta: β_k > 0
    :param penalty: λ_k ≥ 0, where 0 is greedy on the sum. Give this or ``eta``.
    :param eta: η_k = β_k/λ_k > 0
    """

    beta: float | Callable[[int], float] = 1.0
    penalty: float | Callable[[int], float] | None = None
    eta: float | Callable[[int], float] | None = None

    def __post_init__(self) -> None:
        if (self.penalty is None) == (self.eta is None):
            raise ValueError(f"`penalty` is {self.penalty!r} and `eta` is {self.eta!r}. Pass exactly one of them.")
        self.log_weights(0)

    def log_weights(self, k: int) -> tuple[float, float]:
        log_beta = math.log(self._term("beta", k, positive))
        if self.eta is not None:
            return log_beta, log_beta - math.log(self._term("eta", k, positive))
        return log_beta, max(log(self._term("penalty", k, number)), -LOG_GREEDY)

    def _term(self, name: str, k: int, check: Callable[[str, float], float]) -> float:
        term = getattr(self, name)
        return check(f"{name}({k})", term(k)) if callable(term) else check(name, term)
