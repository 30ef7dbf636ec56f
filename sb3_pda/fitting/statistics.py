"""Running statistics that are folded into a layer whenever they change, so that the function stays the same."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import numpy as np
import torch as th
from torch import nn

from sb3_pda import distributed
from sb3_pda.prox.arrays import Array, Reader, as_numpy, cast, clip_in_place, like

CLIP = 10.0
LARGEST_FOLD = 10.0  # a weight that grew more than this would saturate the network
GLITCH = 100.0  # times the range of the middle 98% of a feature


def spread(mean: Array, variance: Array) -> Array:
    """The standard deviation, or 0 where it is only rounding."""
    std = np.sqrt(variance)
    return np.where(std > 1e-12 * np.abs(mean), std, 0.0)


def mix(old: tuple[Array, Array], new: tuple[Array, Array], weight: float) -> tuple[Array, Array]:
    """The mean and variance of a mixture in which ``new`` has ``weight``."""
    gap = new[0] - old[0]
    return old[0] + weight * gap, (1 - weight) * (old[1] + weight * gap**2) + weight * new[1]


def without_glitches(rows: np.ndarray) -> np.ndarray:
    """Rows with no rare, wild value left. One would dominate the variance for ever, and flatten its feature."""
    rows = rows.astype(np.float64)
    suspects = np.flatnonzero(np.ptp(rows, axis=0) > CLIP * rows.std(axis=0))
    if not suspects.size:
        return rows
    values = rows[:, suspects]
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    usual = np.clip(values, low, high)
    rows[:, suspects] = np.where((high > low) & (np.abs(values - usual) > GLITCH * (high - low)), usual, values)
    return rows


class ReadBy(Enum):
    LAYERS = auto()  # linear ones, into which every change is folded
    EXTRACTOR = auto()  # it takes no fold, so a feature keeps its statistics until it has outgrown them
    FEATURES = auto()  # fixed ones, which keep the first statistics for good and are not clipped


CLIPS = {ReadBy.LAYERS: CLIP, ReadBy.EXTRACTOR: CLIP * LARGEST_FOLD, ReadBy.FEATURES: None}


class Standardizer(nn.Module):
    """
    Centres and scales one Box observation, in float64 and with no epsilon, so that its units do not matter.

    :param reader: What reads it, which decides how the statistics may change
    """

    count: th.Tensor
    mean: th.Tensor
    variance: th.Tensor
    gain: th.Tensor  # 1/std, or 1 for a constant

    def __init__(self, size: int, reader: ReadBy) -> None:
        super().__init__()
        self.reader = reader
        self.register_buffer("count", th.zeros((), dtype=th.float64))
        self.register_buffer("mean", th.zeros(size, dtype=th.float64))
        self.register_buffer("variance", th.zeros(size, dtype=th.float64))
        self.register_buffer("gain", th.ones(size, dtype=th.float64))

    def bind(self, read: Reader, dtype: str) -> Callable[[Array], Array]:
        # Operands of the batch's own rank spare NumPy its broadcasting machinery.
        mean, gain = read(self._buffers["mean"])[None], read(self._buffers["gain"])[None]  # type: ignore[arg-type]
        size, limit = mean.shape[1], CLIPS[self.reader]

        def standardize(observations: Array) -> Array:
            standard = observations.reshape(-1, size) - mean
            standard *= gain
            return cast(standard if limit is None else clip_in_place(standard, -limit, limit), dtype)

        return standardize

    @th.no_grad()
    def update(
        self, observations: np.ndarray, readers: Sequence[tuple[th.Tensor, th.Tensor]], trained: bool = False
    ) -> None:
        """
        Take in a batch, and compensate in each (weight columns, bias) of ``readers``.

        :param trained: Whether the networks have learned anything. Before the first batch, that was from raw inputs.
        """
        count, rows = float(self.count), distributed.average(len(observations))
        if count and self.reader is ReadBy.FEATURES:
            return
        old_mean, old_variance, old_gain = (as_numpy(buffer) for buffer in (self.mean, self.variance, self.gain))
        mean, variance = distributed.moments(without_glitches(observations.reshape(len(observations), -1)))
        old_std = spread(old_mean, old_variance) if count else np.ones_like(mean)
        if count:
            weight = rows / (count + rows) if self.reader is ReadBy.LAYERS else 0.5
            mean, variance = mix((old_mean, old_variance), (mean, variance), weight)
        trusted = spread(mean, variance) <= LARGEST_FOLD * old_std
        if self.reader is not ReadBy.LAYERS and (count or trained):
            kept = trusted if count else np.ones_like(trusted)
            mean, variance = np.where(kept, old_mean, mean), np.where(kept, old_variance if count else 1.0, variance)
        std = spread(mean, variance)
        gain = 1 / np.where(std > 0, std, 1.0)
        if count or trained:
            factor, shift = (
                np.where(trusted, old_gain / gain, 0.0 if count else 1.0),
                trusted * (mean - old_mean) * old_gain,
            )
        else:  # the first weights were drawn for standardised inputs; a constant's would only wait to do harm
            factor, shift = std > 0, np.zeros_like(mean)
        for columns, bias in readers:
            bias += columns @ like(shift, columns)
            columns *= like(factor, columns)
        self.count += rows
        for buffer, value in ((self.mean, mean), (self.variance, variance), (self.gain, gain)):
            buffer.copy_(like(value, buffer))


class ValueScale(nn.Module):
    """V = mean + std·output. It starts with std 0, so that an untrained critic has no opinion in any units."""

    count: th.Tensor
    mean: th.Tensor
    std: th.Tensor

    def __init__(self, adaptive: bool) -> None:
        super().__init__()
        self.adaptive = adaptive
        for name in ("count", "mean", "std"):
            self.register_buffer(name, th.zeros((), dtype=th.float64))
        self.reset()

    def reset(self) -> None:
        self.count.zero_()
        self.mean.zero_()
        self.std.fill_(0.0 if self.adaptive else 1.0)

    def apply_to(self, outputs: th.Tensor) -> th.Tensor:
        return self.mean + self.std * outputs.double()

    def guess(self, rewards: np.ndarray, terminated: np.ndarray, gamma: float) -> None:
        """Until targets have varied, take the value that a constant critic would converge to."""
        if self.adaptive and not self.count:
            ending = 1 - gamma * (1 - distributed.average(terminated.mean()))
            self.mean.fill_(distributed.moments(rewards.ravel())[0] / max(ending, 1e-6))

    @th.no_grad()
    def update(self, targets: np.ndarray, layer: nn.Module) -> None:
        """Mix in a batch of value targets, and compensate in the critic's last ``layer``."""
        if not self.adaptive:
            return
        old_mean, old_std, weight = float(self.mean), float(self.std), max(1 / (float(self.count) + 1), 0.05)
        mean, variance = mix((old_mean, old_std**2), distributed.moments(targets.ravel()), weight)
        std = float(spread(mean, variance))
        if std:
            layer.weight.mul_(old_std / std)  # type: ignore[operator]
            layer.bias.mul_(old_std / std).add_((old_mean - mean) / std)  # type: ignore[operator]
            self.count += 1
            self.mean.fill_(mean)
            self.std.fill_(std)
