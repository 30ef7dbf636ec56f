"""The noise of ``predict``."""

import numpy as np
import torch as th


class GlobalNoise:
    """NumPy arrays from torch's global generator, which SB3's ``predict`` uses too and no training run reads."""

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return th.randn(*shape).numpy()

    def gumbel(self, shape: tuple[int, ...]) -> np.ndarray:
        return -np.log(-np.log(th.rand(*shape).numpy() + np.float32(1e-30)))
