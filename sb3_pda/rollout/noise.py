"""Sources of the standard noise that turns a distribution into an action."""

import math

import numpy as np
import torch as th

from sb3_pda.prox.arrays import Array, Reader, as_is, namespace


class NumpyNoise:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.standard_normal(shape, dtype=np.float32)

    def gumbel(self, shape: tuple[int, ...]) -> np.ndarray:
        return -np.log(self.rng.standard_exponential(shape, dtype=np.float32) + np.float32(1e-30))


class CorrelatedNoise(NumpyNoise):
    """Normal noise that follows x ← ρ·x + √(1 − ρ²)·ε along the first axis, and from one call to the next."""

    def __init__(self, rng: np.random.Generator, correlation: float) -> None:
        super().__init__(rng)
        self.correlation = correlation
        self.last: np.ndarray | None = None

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        noise, fresh = super().normal(shape), math.sqrt(1 - self.correlation**2)
        for step in noise:
            if self.last is not None:
                step[...] = self.correlation * self.last + fresh * step
            self.last = step
        return noise


class TorchNoise:
    """From torch's global generator, as in SB3. A training run has its own, so this never disturbs one."""

    def __init__(self, device: th.device | None = None, read: Reader = as_is) -> None:
        self.device = device
        self.read = read

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self.read(th.randn(shape, device=self.device))

    def gumbel(self, shape: tuple[int, ...]) -> Array:
        uniform = self.read(th.rand(shape, device=self.device))
        log = namespace(uniform).log
        return -log(-log(uniform + 1e-30))
