"""Settings that may change with the progress of ``learn``."""

from typing import Any

from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import ConstantSchedule, LinearSchedule

from sb3_pda.validation import number


def make_schedule(name: str, value: Any) -> Schedule:
    """From a number, a function of the progress remaining (1 to 0), or the zoo's "lin_0.5", which falls to 0."""
    if callable(value):

        def checked(progress_remaining: float) -> float:
            return number(f"{name}({progress_remaining:g})", value(progress_remaining))

        checked(1.0)
        return checked
    if isinstance(value, str) and value.strip().lower().startswith("lin_"):
        return LinearSchedule(number(name, value.strip()[4:]), 0.0, 1.0)
    return ConstantSchedule(number(name, value))
