"""Refuse settings whose data cannot fit in memory, before any of it is collected."""

import numpy as np
import psutil
from gymnasium import spaces

from sb3_pda.observations import named_arrays
from sb3_pda.policies import ProxPolicy

GIB = 2**30


def check_memory(policy: ProxPolicy, rows: int) -> None:
    """:param rows: The most transitions that are kept at a time"""
    parts = [part for _, part in named_arrays(policy.observation_space)]
    row_bytes = sum(np.dtype(part.dtype).itemsize * int(np.prod(part.shape)) for part in parts)
    if not isinstance(policy.observation_space, spaces.Discrete):  # any other finite part is read as one-hot floats
        row_bytes += 2 * sum(spaces.flatdim(x) for x in parts if isinstance(x, spaces.Discrete | spaces.MultiDiscrete))
    # Stored, joined and collected anew; all but images are also standardised in float64.
    data, fit = rows * (row_bytes * (3 if policy.has_image else 6) + 200), policy.fit_bytes(rows)
    total = psutil.virtual_memory().total
    if data + fit > total:
        raise ValueError(
            f"These settings need about {(data + fit) / GIB:,.1f} GiB: {data / GIB:,.1f} for {rows:,} transitions "
            f"and {fit / GIB:,.1f} to fit them. This machine has {total / GIB:,.1f}. Lower `n_steps`, `window` "
            "(for REINFORCE, `horizon`) or the number of envs, or give LinearPolicy fewer features."
        )
