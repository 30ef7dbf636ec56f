"""The solutions of the prox problems, as distributions over flat actions of shape (batch, columns)."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from sb3_pda.prox.arrays import Array, best, like, namespace, pick
from sb3_pda.prox.maps import Entropy, SimplexProx, expectation, log_softmax

LOG_2PI = math.log(2 * math.pi)


class Distribution(Protocol):
    """One distribution for each row of a batch."""

    def sample(self, noise: Array) -> Array:
        """Turn the head's standard noise into actions."""

    def mode(self) -> Array: ...

    def log_prob(self, actions: Array) -> Array: ...

    def entropy(self) -> Array:
        """Shannon's entropy."""

    def bonus(self) -> Array:
        """The entropy that belongs to the prox map, −ω(π)."""

    def kl(self, other: Array) -> Array:
        """KL(self ‖ other), for another distribution of the same class."""


class Categorical:
    """Independent finite choices, from scores of shape (batch, factors, choices)."""

    def __init__(self, scores: Array, prox: SimplexProx) -> None:
        self.scores = scores
        self.prox = prox

    @cached_property
    def log_probs(self) -> Array:
        return log_softmax(self.prox.logits(self.scores))

    def sample(self, noise: Array) -> Array:
        # With Gumbel noise, the largest noisy logit is a draw, and nothing has to be normalised.
        return best(self.prox.logits(self.scores) + noise.reshape(self.scores.shape))

    def mode(self) -> Array:
        return best(self.scores)

    def log_prob(self, actions: Array) -> Array:
        return pick(self.log_probs, actions).sum(-1)

    def entropy(self) -> Array:
        return Entropy().entropy(self.log_probs).sum(-1)

    def bonus(self) -> Array:
        return self.prox.entropy(self.log_probs).sum(-1)

    def kl(self, other: "Categorical") -> Array:
        return -self.entropy() - expectation(self.log_probs, other.log_probs).sum(-1)


class Curvature:
    """
    A precision matrix P = M·diag(σ⁻²)·Mᵀ.

    :param log_std: ln σ, (dims,) or (batch, dims)
    :param mixing: The unit lower triangle M, or None if P is diagonal
    """

    def __init__(self, log_std: Array, mixing: Array | None = None) -> None:
        self.log_std = log_std
        self.mixing = mixing
        self.xp = namespace(log_std)

    @cached_property
    def std(self) -> Array:
        return self.xp.exp(self.log_std)

    @cached_property
    def root(self) -> Array:
        """R with covariance RᵀR; its diagonal alone if P is diagonal."""
        return self.std if self.mixing is None else self.std[:, None] * self.xp.linalg.inv(self.mixing)

    @cached_property
    def precision(self) -> Array:
        """P; its diagonal alone if P is diagonal."""
        diagonal = self.xp.exp(-2 * self.log_std)
        return diagonal if self.mixing is None else (self.mixing * diagonal) @ self.mixing.T

    @cached_property
    def covariance(self) -> Array:
        """P⁻¹; its diagonal alone if P is diagonal."""
        return self.root**2 if self.mixing is None else self.root.T @ self.root

    @property
    def variances(self) -> Array:
        return self.covariance if self.mixing is None else self.covariance.diagonal()

    def colour(self, noise: Array) -> Array:
        """Give standard noise the covariance P⁻¹."""
        return noise * self.root if self.mixing is None else noise @ self.root

    def times(self, vectors: Array) -> Array:
        """P·x for each row x."""
        return vectors * self.precision if self.mixing is None else vectors @ self.precision

    def expected_square(self, other: "Curvature") -> Array:
        """E[xᵀ·P·x] for x drawn with the covariance of ``other``."""
        if self.mixing is None:
            return (self.precision * other.variances).sum(-1)
        return (self.precision * other.covariance).sum()


class Gaussian:
    """N(mean, P⁻¹): the entropy prox of the score z(a) = −(a − mean)ᵀ·P·(a − mean)/2."""

    def __init__(self, mean: Array, curvature: Curvature, residual: Array | None = None) -> None:
        self.mean = mean
        self.curvature = curvature
        self.residual = residual  # of the solver, if one found the mean

    def sample(self, noise: Array) -> Array:
        return self.mean + self.curvature.colour(noise)

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, actions: Array) -> Array:
        return -0.5 * self._square(actions) - (self.curvature.log_std + 0.5 * LOG_2PI).sum(-1)

    def entropy(self) -> Array:
        return (self.curvature.log_std + 0.5 * (1 + LOG_2PI) + namespace(self.mean).zeros_like(self.mean)).sum(-1)

    bonus = entropy

    def kl(self, other: "Gaussian") -> Array:
        return 0.5 * other.curvature.expected_square(self.curvature) - other.log_prob(self.mean) - self.entropy()

    def _square(self, actions: Array) -> Array:
        gap = actions - self.mean
        return (self.curvature.times(gap) * gap).sum(-1)


class Product:
    """Independent parts, each with its own columns of the action and of the noise."""

    def __init__(self, parts: Sequence[Distribution], columns: Sequence[slice], noises: Sequence[slice]) -> None:
        self.parts = parts
        self.columns = columns
        self.noises = noises

    def sample(self, noise: Array) -> Array:
        return self._join([part.sample(noise[:, own]) for part, own in zip(self.parts, self.noises, strict=True)])

    def mode(self) -> Array:
        return self._join([part.mode() for part in self.parts])

    def log_prob(self, actions: Array) -> Array:
        return sum(part.log_prob(actions[:, own]) for part, own in zip(self.parts, self.columns, strict=True))

    def entropy(self) -> Array:
        return sum(part.entropy() for part in self.parts)

    def bonus(self) -> Array:
        return sum(part.bonus() for part in self.parts)

    def kl(self, other: "Product") -> Array:
        return sum(part.kl(twin) for part, twin in zip(self.parts, other.parts, strict=True))

    @staticmethod
    def _join(actions: list[Array]) -> Array:
        # Continuous columns come last, so this makes the indices floats exactly when it must.
        return namespace(actions[0]).concatenate([like(part, actions[-1]) for part in actions], axis=-1)


def parts_of(distribution: Distribution) -> Sequence[Distribution]:
    return distribution.parts if isinstance(distribution, Product) else [distribution]
