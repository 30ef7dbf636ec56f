"""``learn`` obeys an env's action masks, but the zoo calls ``predict`` without them. This supplies them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_pda.base import ScoreAlgorithm
from sb3_pda.rollout.env_facts import has_masks


class MaskedModel:
    """Stands in for ``model``, and predicts under the present masks of ``env``."""

    def __init__(self, model: ScoreAlgorithm, env: VecEnv) -> None:
        self._model = model
        self._env = env

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["action_masks"] = np.stack(self._env.env_method("action_masks"))
        return self._model.predict(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def _acting_in(env: VecEnv, model: Any) -> Any:
    obeys = isinstance(model, ScoreAlgorithm) and model.policy.codec.choices and has_masks(env)
    return MaskedModel(model, env) if obeys else model


def evaluating(callback_class: type) -> Callable[..., Any]:
    """A constructor like that of ``callback_class``, an ``EvalCallback``, whose evaluations obey masks."""

    class MaskedEvaluation(callback_class):
        def init_callback(self, model: Any) -> None:
            super().init_callback(_acting_in(self.eval_env, model))

    def build(eval_env: VecEnv, *args: Any, **kwargs: Any) -> Any:
        # The collector is fastest with callback classes that it knows.
        return (MaskedEvaluation if has_masks(eval_env) else callback_class)(eval_env, *args, **kwargs)

    return build


@contextmanager
def playing(algorithms: Mapping[str, type[ScoreAlgorithm]]) -> Iterator[None]:
    """While this lasts, a model that the zoo loads obeys the masks of the test env that it made just before."""
    import rl_zoo3

    create, envs = rl_zoo3.create_test_env, []

    def create_and_keep(*args: Any, **kwargs: Any) -> VecEnv:
        envs.append(create(*args, **kwargs))
        return envs[-1]

    def load(algorithm: type[ScoreAlgorithm], *args: Any, **kwargs: Any) -> Any:
        return _acting_in(envs[-1], algorithm.load(*args, **kwargs))

    loaders = {name: SimpleNamespace(load=partial(load, algorithm)) for name, algorithm in algorithms.items()}
    with (
        patch("rl_zoo3.create_test_env", create_and_keep),  # where `enjoy` finds it
        patch("rl_zoo3.utils.create_test_env", create_and_keep),  # and `record_video`
        patch.dict(rl_zoo3.ALGOS, loaders),
    ):
        yield
