"""Config entries that were written for PPO or A2C."""

import inspect
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from stable_baselines3 import A2C, PPO

from sb3_pda.ppo_arguments import ADVICE

_ARGUMENTS = {*inspect.signature(PPO).parameters, *inspect.signature(A2C).parameters}
# Some of these names exist here too, but a good value for PPO is a poor one for a fit to advantages.
TUNING = _ARGUMENTS - {"policy", "policy_kwargs", "gamma", "stats_window_size"}
POLICY_TUNING = {"log_std_init", "ortho_init", "optimizer_class", "optimizer_kwargs", *ADVICE}


def translate(
    entry: dict[str, Any], file: str, algorithms: Collection[str], overridden: Collection[str]
) -> tuple[dict[str, Any], list[str]]:
    """
    Split an entry into what carries over and the names of what only tunes PPO or A2C.

    The entry is theirs if the file is named for one of them. If it is named for none of ``algorithms`` either, an
    argument that only they have decides. ``overridden`` names did not come from the file, and stay.
    """
    names = [name for name in entry if name not in overridden]
    policy_kwargs = (entry["policy_kwargs"] if "policy_kwargs" in names else None) or {}
    words = set(re.split(r"[\W_]+", Path(file).name.lower()))
    is_theirs = words & {"ppo", "a2c"} or ADVICE.keys() & {*names, *policy_kwargs}
    if not is_theirs or words.intersection(algorithms):
        return entry, []

    left_out = sorted(TUNING.intersection(names))
    kept = {name: value for name, value in entry.items() if name not in left_out}
    if inner := sorted(POLICY_TUNING.intersection(policy_kwargs)):
        kept["policy_kwargs"] = {name: value for name, value in policy_kwargs.items() if name not in inner}
    return kept, left_out + [f"policy_kwargs.{name}" for name in inner]
