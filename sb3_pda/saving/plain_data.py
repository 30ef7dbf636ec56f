"""The package's own objects as plain data, so that a file depends neither on Python's version nor on module paths."""

import dataclasses
from functools import cache
from typing import Any

import numpy as np
from stable_baselines3.common.policies import BasePolicy

FORMAT_VERSION = 1
OBJECT, CLASS, POLICY = "sb3_pda object", "sb3_pda class", "sb3_pda policy"


@cache
def _public_classes() -> dict[str, type]:
    """The names in ``sb3_pda.__all__`` are part of the format: renaming one needs a migration."""
    import sb3_pda  # everything in the package imports this module first

    members = {name: getattr(sb3_pda, name) for name in sb3_pda.__all__}
    return {name: member for name, member in members.items() if isinstance(member, type)}


def public_name(cls: type) -> str | None:
    return next((name for name, member in _public_classes().items() if member is cls), None)


def public_class(name: str) -> type:
    if name not in _public_classes():
        raise ValueError(f"The file holds a `{name}`, which this release does not have. Upgrade sb3_pda.")
    return _public_classes()[name]


def encode(value: Any) -> Any:
    """Replace the package's classes and settings objects in ``value`` by tagged dicts. Users' objects stay."""
    if isinstance(value, type):
        return {CLASS: public_name(value)} if public_name(value) else value
    if dataclasses.is_dataclass(value) and public_name(type(value)):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return {OBJECT: public_name(type(value)), **encode(fields)}
    if isinstance(value, BasePolicy) and public_name(type(value)):
        arguments, state = encode(value._get_constructor_parameters()), value.state_dict()
        return {POLICY: public_name(type(value)), "arguments": arguments, "state": state}
    return value.item() if isinstance(value, np.generic) else _map(encode, value)


def decode(value: Any) -> Any:
    """The inverse of ``encode``. It leaves decoded values as they are."""
    if type(value) is dict:
        if CLASS in value:
            return public_class(value[CLASS])
        if OBJECT in value:
            return public_class(value[OBJECT])(**{k: decode(v) for k, v in value.items() if k != OBJECT})
        if POLICY in value:
            policy = public_class(value[POLICY])(**decode(value["arguments"]))
            policy.load_state_dict(value["state"])
            return policy
    return _map(decode, value)


def _map(function: Any, value: Any) -> Any:
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


def tuples_as_lists(value: Any) -> Any:
    """``value`` as it comes back from JSON."""
    return _map(tuples_as_lists, list(value) if type(value) is tuple else value)


def check_version(version: Any, path: Any) -> None:
    if version is None:
        raise ValueError(f"{path} was not saved by sb3_pda. Load it with the class that saved it.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, but this release reads up to {FORMAT_VERSION}. Upgrade sb3_pda."
        )
