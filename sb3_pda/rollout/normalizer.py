"""What ``VecNormalize`` needs: its statistics kept from a bad rollout, and the drift of its rewards' unit undone."""

import copy
from collections.abc import Callable

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from sb3_pda import distributed


def checkpoint_statistics(normalizer: VecNormalize | None) -> Callable[[], None]:
    """A function that puts back the present statistics, for an env that is then reset."""
    if normalizer is None:
        return lambda: None
    before = copy.deepcopy({name: value for name, value in vars(normalizer).items() if name in ("obs_rms", "ret_rms")})
    return lambda: vars(normalizer).update(before, returns=np.zeros(normalizer.num_envs))


class RewardDrift:
    """
    ``VecNormalize`` divides each step's rewards by another number. Where they have a large offset, the change of that
    number dwarfs the signal, so one rollout is put into the units of its last step.
    """

    def __init__(self, normalizer: VecNormalize) -> None:
        self.normalizer = normalizer
        self.first_unit = self._unit()
        self.steps: list[tuple[np.ndarray, np.ndarray]] = []

    def note_step(self) -> None:
        raw = self.normalizer.get_original_reward()
        self.steps.append((raw, self.normalizer.normalize_reward(raw)))

    def corrections(self) -> np.ndarray:
        """What to add to the rewards, (steps, envs). Adding keeps whatever outer wrappers and callbacks changed."""
        raw, given = np.stack(self.steps, axis=1)
        return self.normalizer.normalize_reward(raw).astype(np.float64) - given

    def factor(self) -> float:
        """From the units before the rollout to the present ones."""
        return distributed.average(self.first_unit / self._unit())

    def _unit(self) -> float:
        return float(np.sqrt(self.normalizer.ret_rms.var + self.normalizer.epsilon))
