"""Stop at the first NaN or infinity, and say where it is."""

import math

import numpy as np

from sb3_pda.observations import Observations
from sb3_pda.validation import NonFiniteError

REMEDIES = {
    "observation": "Fix the env, or replace such values in a wrapper.",
    "reward": "Fix the env, or replace such values in a wrapper. A VecEnv stores rewards as float32, up to 3e38.",
    "action": "The weights or the observations are too large: reload a checkpoint, or lower `learning_rate`.",
    "score": "Check your own modules, reload a checkpoint, or lower `learning_rate`.",
}


def check_finite(kind: str, values: Observations, step: int | None = None, first_env: int = 0, key: str = "") -> None:
    """Raise ``NonFiniteError`` unless ``values``, with one row for each env, is finite. ``step`` is None in predict."""
    if isinstance(values, dict):
        for name, part in values.items():
            check_finite(kind, part, step, first_env, f"[{name!r}]")
        return
    # One dot product is the fastest test. It can overflow, so it only raises the suspicion.
    if values.dtype.kind != "f" or math.isfinite(np.vdot(values, values)) or np.isfinite(values).all():
        return
    row, *entry = np.argwhere(~np.isfinite(values))[0].tolist()
    where = f"row {row} of the batch" if step is None else f"env {first_env + row} at step {step}"
    value = "NaN" if np.isnan(values[(row, *entry)]) else "infinite"
    raise NonFiniteError(f"The {kind}{key}{entry or ''} is {value} in {where}. {REMEDIES[kind]}")
