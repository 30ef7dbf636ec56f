"""What depends on the number of updates alone: the phase, λ, the horizon and the decay of the step."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sb3_pda.step_rules import Annealed
from sb3_pda.validation import assign, choice, integer, number

LAST_UPDATE = 10**9  # no run gets further, which bounds a growing horizon


class Stage(NamedTuple):
    """Where an update stands in the schedule."""

    phase: int
    update: int  # within the phase, from 0
    ends_phase: bool
    strength: float  # λ_l/λ₀
    step: float  # the factor on the step


@dataclass(frozen=True)
class Phases:
    """
    The doubling phases of Zhang et al.: phase l has ``first``·2^l updates and λ_l = λ₀·2^(−l·``decay``).

    :param first: T₀
    :param decay: The exponent in λ_l ∝ T_l^(−decay)
    :param mixing: The share of the uniform policy that the truncation mixes in after each phase. Among A actions,
        none is then less likely than mixing/A.
    :param steps: How the step falls. "annealed" is (1 + k/300)^(−1/2) over all updates, "paper" is
        1/(√(k+3)·log₂(k+3)) with k counted within the phase, and "constant" is 1.
    """

    first: int = 16
    decay: float = 1 / 6
    mixing: float = 0.0
    steps: str = "annealed"

    def __post_init__(self) -> None:
        assign(
            self,
            first=integer("first", self.first),
            decay=number("decay", self.decay),
            mixing=number("mixing", self.mixing, 0, 1),
            steps=choice("steps", self.steps, {name: name for name in ("annealed", "paper", "constant")}),
        )

    def __call__(self, updates: int) -> Stage:
        """The stage of the update that follows ``updates`` earlier ones."""
        phase = (updates // self.first + 1).bit_length() - 1
        length = self.first << phase
        k = updates - (length - self.first)
        steps = {
            "annealed": Annealed().decay(updates),
            "paper": 1 / (math.sqrt(k + 3) * math.log2(k + 3)),
            "constant": 1.0,
        }
        return Stage(phase, k, k == length - 1, 2 ** (-phase * self.decay), steps[self.steps])


@dataclass(frozen=True)
class LogHorizon:
    """H = ⌈``start`` + ``slope``·ln(k+1)⌉ steps at update k of a phase, but no more than ``most``."""

    start: float = 1000.0
    slope: float = 100.0
    most: int | None = None

    def __post_init__(self) -> None:
        most = None if self.most is None else integer("most", self.most)
        assign(self, start=number("start", self.start, 1), slope=number("slope", self.slope), most=most)

    def __call__(self, k: int) -> int:
        return min(math.ceil(self.start + self.slope * math.log(k + 1)), self.most or math.inf)  # type: ignore[return-value]


def horizon_at(horizon: int | LogHorizon, k: int) -> int:
    return horizon(k) if isinstance(horizon, LogHorizon) else horizon
