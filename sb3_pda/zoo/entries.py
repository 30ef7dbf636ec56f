"""From the entry that the zoo reads in a config file to the arguments of one of the three algorithms."""

import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from rl_zoo3 import exp_manager
from rl_zoo3.exp_manager import ExperimentManager

import sb3_pda
from sb3_pda.signatures import constructor_arguments
from sb3_pda.zoo import translation

Entry = dict[str, Any]
Reader = Callable[[ExperimentManager], tuple[Entry, Entry]]

EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)e[-+]?\d+", re.IGNORECASE)  # YAML reads 1e-3 as a string
BRACKET = re.compile(r"[(\[{]")  # marks a string as Python, unlike "tsallis" or "lin_0.5"


def extend(read: Reader, algorithms: Mapping[str, type]) -> Reader:
    """Wrap the zoo's reader, which returns an entry twice: to train with, and to save beside the model."""

    def read_entry(manager: ExperimentManager) -> tuple[Entry, Entry]:
        if manager.algo not in algorithms:
            return read(manager)
        if _is_made_up(Path(manager.config)):
            manager.config = str(files("sb3_pda.zoo_configs") / f"{manager.algo}.yml")
        written = {name: _read_number(value) for name, value in read(manager)[0].items()}
        arguments = constructor_arguments(algorithms[manager.algo])
        entry = written | {name: _read_object(name, written[name]) for name in arguments.intersection(written)}

        kept, left_out = translation.translate(entry, manager.config, algorithms, _overridden(manager))
        if left_out:
            print(f"Left out, since they tune PPO or A2C and not {manager.algo}: {', '.join(left_out)}")
        saved = {name: written[name] if value is entry[name] else value for name, value in kept.items()}
        return kept, OrderedDict(sorted(saved.items()))

    return read_entry


def _is_made_up(config: Path) -> bool:
    """Whether this is where the zoo, installed or cloned, looks when it is given no file."""
    return (
        config.parent in [folder / "hyperparams" for folder in Path(exp_manager.__file__).parents[:2]]
        and not config.exists()
    )


def _overridden(manager: ExperimentManager) -> set[str]:
    """The names that ``--hyperparams`` and ``--trial-id`` set, which were chosen for this algorithm."""
    names = set(manager.custom_hyperparams or ())
    if manager.storage and manager.study_name and manager.trial_id:
        names.update(manager.load_trial(manager.storage, manager.study_name, manager.trial_id))
    return names


def _read_number(value: Any) -> Any:
    return float(value) if isinstance(value, str) and EXPONENT.fullmatch(value) else value


def _read_object(name: str, value: Any) -> Any:
    """Evaluate Python as the zoo does for ``policy_kwargs``, with this package's names added."""
    if not (isinstance(value, str) and BRACKET.search(value)):
        return value
    try:
        return eval(value, vars(exp_manager) | {public: getattr(sb3_pda, public) for public in sb3_pda.__all__})
    except (NameError, SyntaxError) as error:
        raise ValueError(f"`{name}` is {value!r}: {error}. Write Python that uses the names in sb3_pda.") from error
