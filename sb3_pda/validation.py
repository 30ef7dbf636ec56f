"""Turn settings as people type them into clean values, or say what is wrong with them."""

import math
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False) -> float:
    """Return ``value`` as a finite float in [low, high], or in (low, high) if ``strict``. YAML's "1e-3" is read."""
    try:
        result = math.nan if isinstance(value, bool | np.bool_) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not (math.isfinite(result) and (low < result < high if strict else low <= result <= high)):
        if math.isfinite(high):
            wanted = f"number {'strictly ' if strict else ''}between {low:g} and {high:g}"
        elif math.isfinite(low):
            wanted = f"finite number {'above' if strict else 'of at least'} {low:g}"
        else:
            wanted = "finite number"
        raise ValueError(f"`{name}` is {value!r}. Pass a {wanted}.")
    return result


def positive(name: str, value: Any) -> float:
    """Return ``value`` as a finite float above 0."""
    return number(name, value, strict=True)


def integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return ``value`` as an int in [low, high]. 1e3 and "1000" are read; 2.5 is not."""
    try:
        if number(name, value, low, high).is_integer():
            return int(value) if isinstance(value, (int, np.integer)) else int(float(value))
    except ValueError:
        pass
    wanted = f"between {low} and {high}" if math.isfinite(high) else f"of at least {low}"
    raise ValueError(f"`{name}` is {value!r}. Pass a whole number {wanted}.")


def flag(name: str, value: Any) -> bool:
    """Return ``value`` as a bool. The string "False" is false."""
    return choice(name, value, {"true": True, "false": False, "1": True, "0": False})


def choice(name: str, value: Any, options: dict[str, T]) -> T:
    """Look ``value`` up in ``options``, whose keys are lower case, ignoring its case and padding."""
    key = str(value).strip().lower()
    if key not in options:
        raise ValueError(f"`{name}` is {value!r}. Pass one of {', '.join(map(repr, options))}.")
    return options[key]


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    """Return ``value`` if it is a ``kind``."""
    if not isinstance(value, kind):
        raise ValueError(f"`{name}` is {value!r}. Pass an object such as {example}.")
    return value


def subclass(name: str, value: Any, kind: type[T], example: str) -> type[T]:
    """Return ``value`` if it is a class derived from ``kind``."""
    if not (isinstance(value, type) and issubclass(value, kind)):
        raise ValueError(f"`{name}` is {value!r}. Pass a class such as {example}, not an instance or a name.")
    return value


def assign(frozen: object, **values: Any) -> None:
    """Store cleaned ``values`` on a frozen dataclass, from its ``__post_init__``."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


class NonFiniteError(ValueError):
    """NaN or infinity appeared in an observation, a reward, an action or a loss."""


def read_numbers(value: Any) -> Any:
    """Settings for someone else's constructor, with YAML's "1e-5" and NumPy's scalars as Python's numbers."""
    if isinstance(value, dict):
        return {key: read_numbers(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(read_numbers, value))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
