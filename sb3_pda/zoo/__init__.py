"""PDA, PMD and REINFORCE in rl-baselines3-zoo. Needs the `zoo` extra."""

from sb3_pda.zoo.launcher import main
from sb3_pda.zoo.registry import register

__all__ = ["main", "register"]
