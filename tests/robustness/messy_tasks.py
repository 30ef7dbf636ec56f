"""One task in many disguises, each of which should be learned as well as the clean one."""

import numpy as np
from gymnasium import spaces

from benchmarks.reach import Reach, with_late_feature

LARGEST = float(np.finfo(np.float32).max)


def spoiled(kind, value, at):
    """Env 2 gives ``value`` as its observation or its reward, at step ``at`` of all envs together."""

    def spoil(values, steps):
        values = values.copy()
        if steps == at:
            values[2] = value
        return values

    return Reach(**{"observe" if kind == "observation" else "pay": spoil})


def bounded(low, high, center=0.0, unit=1.0):
    """The first action, measured from ``center`` in ``unit``, is the move."""
    box = spaces.Box(np.array(low, np.float32, ndmin=1), np.array(high, np.float32, ndmin=1))
    return Reach(actions=box, push=lambda actions: (actions[:, :1] - center) / unit)


OBSERVATIONS = {
    "around 1e6": Reach(observe=lambda x, steps: 1e6 + 1e-2 * x, dtype=np.float64),
    "around 1e6 in float32": Reach(observe=lambda x, steps: 1e6 + 4 * x),
    "of size 1e-6": Reach(observe=lambda x, steps: 1e-6 * x),
    "of size 1e3": Reach(observe=lambda x, steps: 1e3 * x),
    "integers": Reach(observe=lambda x, steps: np.rint(100 * x), dtype=np.int32),
    "one glitch": spoiled("observation", 1e9, 4160),
}
REWARDS = {
    "of size 1e-8": Reach(pay=lambda r, steps: 1e-8 * r),
    "of size 1e8": Reach(pay=lambda r, steps: 1e8 * r),
    "offset": Reach(pay=lambda r, steps: r + 1000),
    "early outlier": spoiled("reward", 1e9, 64),
    "later outlier": spoiled("reward", -1e9, 4160),
}
BOUNDS = {
    "asymmetric": bounded(100, 700, 400, 300),
    "equal": bounded([-1, 5], [1, 5]),
    "half-infinite": bounded(0, np.inf, 1),
    "largest float32": bounded(-LARGEST, LARGEST),
}
CHANGES = {
    "constant feature moves": with_late_feature(6144),
    "nearly constant feature moves": with_late_feature(6144, 1e-5),
}
