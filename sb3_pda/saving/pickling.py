"""Pickling for what is not plain data: spaces, arrays and users' objects. It is also a module for ``torch.save``."""

import base64
import copyreg
import io
import json
import pkgutil
from pickle import dump as dump  # torch.save writes its header with this
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from sb3_pda.saving.plain_data import public_name


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and public_name(value):  # such as the base of a user's class
            return pkgutil.resolve_name, (f"sb3_pda:{public_name(value)}",)
        # NumPy 1 cannot read NumPy 2's own pickles of arrays, scalars and a space's generator.
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return np.ndarray, (value.shape, value.dtype, bytearray(value.tobytes()))
        if isinstance(value, np.integer | np.float16 | np.float32 | np.float64):
            return type(value), (value.item(),)
        if isinstance(value, spaces.Space):
            return copyreg.__newobj__, (type(value),), vars(value) | {"_np_random": None}  # type: ignore[attr-defined]
        return super().reducer_override(value)


def as_json(name: str, value: Any) -> Any:
    """An attribute of a model as SB3's ``load`` reads it: itself if JSON can hold it, and otherwise its pickle."""
    try:
        json.dumps(value)
        return value
    except (TypeError, ValueError):
        pickled = io.BytesIO()
    try:
        Pickler(pickled).dump(value)
    except Exception as error:  # a __reduce__ may raise anything
        raise ValueError(
            f"The model's `{name}` cannot be pickled ({error}). Leave it out with `save(path, exclude=[{name!r}])`."
        ) from error
    return {":type:": type(value).__name__, ":serialized:": base64.b64encode(pickled.getvalue()).decode()}
