"""The prox maps: π(s) = argmax ⟨z(s), a⟩ − ω(a), for each distance-generating function ω.

Ju & Lan minimise cost; the scores z here are rewards. A score of −∞ forbids its action.
"""

from dataclasses import dataclass
from typing import Any

from sb3_pda.prox.arrays import Array, namespace
from sb3_pda.validation import assign, choice, integer, number, positive


def log_softmax(scores: Array) -> Array:
    """Log-probabilities of the maximiser on the simplex for ω = Σ p·ln p, over the last axis."""
    xp = namespace(scores)
    shifted = scores - xp.amax(scores, axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def tsallis_logits(scores: Array, index: float) -> Array:
    """
    Log-probabilities, up to rounding in their sum, of the maximiser on the simplex for ω = −Σ p^q / (q·(1−q)).

    With gaps d = max z − z, the maximiser is p = (1 + (1−q)·(d + v))^(−1/(1−q)), where v ≥ 0 makes F = Σ p equal 1.
    F^(q−1) is concave in v, so Newton's method on it rises from v = 0 to the root without overshooting.
    The count of steps is fixed, so that the map can be exported.
    """
    xp, slack = namespace(scores), 1.0 - index
    excess = slack * (xp.amax(scores, axis=-1, keepdims=True) - scores)  # (1−q)·(d + v)
    steps = (3 if scores.shape[-1] <= 4 else 5) + (3 if scores.dtype == xp.float64 else 0)
    for _ in range(steps):
        probs = xp.exp(xp.log1p(excess) / -slack)
        total = probs.sum(axis=-1, keepdims=True)
        slope = (probs / (1.0 + excess)).sum(axis=-1, keepdims=True)
        excess = excess + total * xp.expm1(slack * xp.log(total)) / slope
    return xp.log1p(excess) / -slack


def expectation(log_probs: Array, values: Array) -> Array:
    """Σ p·values over the last axis, in which a forbidden action counts 0 even if its value is infinite."""
    xp = namespace(log_probs)
    return (xp.exp(log_probs) * xp.where(log_probs > -xp.inf, values, 0.0)).sum(axis=-1)


class Prox:
    """A distance-generating function ω."""


class SimplexProx(Prox):
    """A prox map onto probability vectors."""

    def logits(self, scores: Array) -> Array:
        """Log-probabilities of the maximiser, up to a constant in each row."""
        raise NotImplementedError

    def scores(self, log_probs: Array) -> Array:
        """∇ω(p): scores whose maximiser is p."""
        raise NotImplementedError

    def entropy(self, log_probs: Array) -> Array:
        """−ω(p), shifted to be 0 for a sure action."""
        raise NotImplementedError


@dataclass(frozen=True)
class Entropy(SimplexProx):
    """Negative entropy, whose divergence is KL: a softmax for finite actions and a Gaussian for Box actions."""

    def logits(self, scores: Array) -> Array:
        return scores

    def scores(self, log_probs: Array) -> Array:
        return log_probs

    def entropy(self, log_probs: Array) -> Array:
        return -expectation(log_probs, log_probs)


@dataclass(frozen=True)
class Tsallis(SimplexProx):
    """
    Negative Tsallis entropy, for finite actions. Bad actions fade polynomially instead of exponentially.

    :param index: q in (0, 1). Near 1 this is the entropy prox.
    """

    index: float = 0.5

    def __post_init__(self) -> None:
        assign(self, index=number("index", self.index, 0, 1, strict=True))

    def logits(self, scores: Array) -> Array:
        return tsallis_logits(scores, self.index)

    def scores(self, log_probs: Array) -> Array:
        return namespace(log_probs).expm1((self.index - 1) * log_probs) / (self.index - 1)

    def entropy(self, log_probs: Array) -> Array:
        return -expectation(log_probs, self.scores(log_probs)) / self.index


@dataclass(frozen=True)
class Euclidean(Prox):
    """
    ω = ‖a‖²/2, for Box actions: a network on (s, a) holds the sum, and AC-FGM solves the prox problem.

    :param iterations: The most AC-FGM iterations for one action
    :param tolerance: The residual at which AC-FGM stops early
    :param hidden: Width of the tanh layer in which state and action meet
    :param noise_decay: Exploration noise has std σ₀·(k+1)^−noise_decay
    """

    iterations: int = 20
    tolerance: float = 1e-3
    hidden: int = 64
    noise_decay: float = 0.25

    def __post_init__(self) -> None:
        assign(
            self,
            iterations=integer("iterations", self.iterations),
            tolerance=positive("tolerance", self.tolerance),
            hidden=integer("hidden", self.hidden, 0),
            noise_decay=number("noise_decay", self.noise_decay),
        )


def make_prox(prox: Any) -> Prox:
    """Return the prox map that ``prox`` is or names."""
    if isinstance(prox, Prox):
        return prox
    return choice("prox", prox, {"entropy": Entropy(), "kl": Entropy(), "tsallis": Tsallis(), "euclidean": Euclidean()})
