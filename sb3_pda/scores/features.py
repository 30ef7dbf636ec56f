"""Fixed features, for ``LinearPolicy`` or a network: SB3 extractors, passed as ``features_extractor_class``."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_pda.prox.arrays import Array, Reader, as_is, cast, clip, like, namespace
from sb3_pda.validation import integer, positive

MOST_MONOMIALS = 100_000


class FixedFeatures(BaseFeaturesExtractor):
    """A function of the flattened, standardised observation that NumPy and torch can both run."""

    def bind(self, read: Reader) -> Callable[[Array], Array]:
        return lambda observations: observations

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.bind(as_is)(observations.flatten(1))


class Identity(FixedFeatures):
    """The observation itself."""

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, spaces.flatdim(observation_space))


class Tabular(Identity):
    """One weight for each state of a Discrete space. No one-hot vector is ever built."""

    def __init__(self, observation_space: spaces.Space) -> None:
        if not isinstance(observation_space, spaces.Discrete):
            raise ValueError(
                f"Tabular features need Discrete observations, got {observation_space}. "
                "Use Identity, Monomials or RandomFourier, or number the states in a wrapper."
            )
        super().__init__(observation_space)


class Monomials(FixedFeatures):
    """Polynomial features: every product of 1 to ``degree`` entries of the observation."""

    def __init__(self, observation_space: spaces.Space, degree: int = 2) -> None:
        size, degree = _continuous_size("Monomials", observation_space), integer("degree", degree)
        count = math.comb(size + degree, degree) - 1
        if count > MOST_MONOMIALS:
            raise ValueError(f"`degree` is {degree}, which gives {count} features. Lower it, or use RandomFourier.")
        super().__init__(observation_space, count)
        # Index 0 is a column of ones, which makes the lower degrees products of ``degree`` factors too.
        factors = list(combinations_with_replacement(range(size + 1), degree))[1:]
        self.register_buffer("factors", th.tensor(factors).T.contiguous(), persistent=False)

    def bind(self, read: Reader) -> Callable[[Array], Array]:
        factors = read(self.get_buffer("factors"))

        def multiply(observations: Array) -> Array:
            xp = namespace(observations)
            padded = xp.concatenate([xp.ones_like(observations[:, :1]), observations], axis=1)
            return math.prod(padded[:, factors[position]] for position in range(factors.shape[0]))

        return multiply


class RandomFourier(FixedFeatures):
    """
    φ(x) = √(2/D)·cos(W·x + b), which approximates the kernel exp(−κ·‖x − x'‖²): Ju & Lan's Appendix A.

    :param features_dim: D
    :param kappa: κ. The default is 1/(2·len(x)), which suits standardised observations.
    """

    def __init__(self, observation_space: spaces.Space, features_dim: int = 100, kappa: float | None = None) -> None:
        super().__init__(observation_space, integer("features_dim", features_dim))
        size = _continuous_size("RandomFourier", observation_space)
        kappa = 0.5 / size if kappa is None else positive("kappa", kappa)
        self.register_buffer("frequencies", math.sqrt(2 * kappa) * th.randn(size, self.features_dim))
        self.register_buffer("phases", 2 * math.pi * th.rand(self.features_dim))

    def bind(self, read: Reader) -> Callable[[Array], Array]:
        frequencies, phases = read(self.get_buffer("frequencies")), read(self.get_buffer("phases"))
        size = math.sqrt(2 / self.features_dim)
        # The cosine is several times faster in float32, and any fixed function is as good a feature.
        return lambda x: like(size * namespace(x).cos(cast(like(x, phases) @ frequencies + phases, "float32")), x)


class Ramps(FixedFeatures):
    """
    For each entry of the observation, ``bins`` ramps that rise one after the other between −2 and 2 standard
    deviations. They span its piecewise linear functions, so a network on them can single out small regions.
    """

    def __init__(self, observation_space: spaces.Space, bins: int = 16) -> None:
        self.bins = integer("bins", bins)
        super().__init__(observation_space, _continuous_size("Ramps", observation_space) * self.bins)
        self.register_buffer("centres", th.arange(self.bins) - (self.bins - 1) / 2, persistent=False)

    def bind(self, read: Reader) -> Callable[[Array], Array]:
        centres, slope = read(self.get_buffer("centres")), self.bins / 4
        return lambda x: clip(slope * x[:, :, None] - centres, -0.5, 0.5).reshape(-1, self.features_dim)


def _continuous_size(name: str, space: spaces.Space) -> int:
    if isinstance(space, spaces.Discrete):
        raise ValueError(f"`features_extractor_class` is {name}, but the observations are {space}. Use Tabular.")
    return spaces.flatdim(space)
