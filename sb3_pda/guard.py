"""Taking back a step that made the system blow up."""

from dataclasses import dataclass

from sb3_pda.validation import assign, number


@dataclass(frozen=True)
class BlowUpGuard:
    """
    For tasks whose rewards are costs. If the mean cost of a rollout is ``factor`` times that of the one before, or the
    env gives NaN or infinity, the last update is undone, the rollout is dropped and the envs are reset.
    """

    factor: float = 10.0

    def __post_init__(self) -> None:
        assign(self, factor=number("factor", self.factor, 1, strict=True))

    def trips(self, cost: float, cost_before: float) -> bool:
        return 0 < self.factor * cost_before < cost
