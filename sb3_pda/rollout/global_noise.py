"""The noise of ``predict``."""

import numpy as np
import torch as th

from sb3_pda.prox.arrays import as_numpy


class GlobalNoise:
    """NumPy arrays from torch's global generator, which SB3's ``predict`` uses too and no training run reads."""

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return as_numpy(th.randn(*shape))

    def gumbel(self, shape: tuple[int, ...]) -> np.ndarray:
        return -np.log(-np.log(as_numpy(th.rand(*shape)) + np.float32(1e-30)))
