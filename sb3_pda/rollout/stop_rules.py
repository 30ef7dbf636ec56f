"""When a rollout ends."""

from enum import Enum, auto
from typing import Protocol

import numpy as np


class Verdict(Enum):
    GO = auto()
    STOP = auto()
    RESTART = auto()  # reset every env, then go on
    RESTART_AND_STOP = auto()


class StopRule(Protocol):
    def __call__(self, dones: np.ndarray) -> Verdict:
        """Called after each step of one rollout."""


class AfterSteps:
    def __init__(self, steps: int) -> None:
        self.left = steps

    def __call__(self, dones: np.ndarray) -> Verdict:
        self.left -= 1
        return Verdict.GO if self.left > 0 else Verdict.STOP
