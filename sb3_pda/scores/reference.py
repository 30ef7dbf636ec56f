"""Another policy, to start from or to stay close to."""

import copy
import os
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import obs_as_tensor

from sb3_pda.observations import Observations, apply, count_rows
from sb3_pda.prox.arrays import Array, as_numpy, like, refuse_export
from sb3_pda.saving.snapshot import uncompiled
from sb3_pda.scores.codec import ActionCodec
from sb3_pda.scores.head import Opinion

LEAST_PROBABILITY = 1e-12  # a zero would make the KL divergence infinite
DEFAULT_STD = 0.5  # in half-widths, for a function that gives only a mean
PIECE = 1024

Source = BasePolicy | Callable[[Observations], Any]


def freeze(name: str, source: Any) -> Source:
    """A private copy of an SB3 model's policy, from the model, its policy or its file. A function is kept as it is."""
    if isinstance(source, str | os.PathLike):
        source = _load_policy(os.fspath(source))
    if isinstance(source, BaseAlgorithm):
        source = getattr(source, "output_policy", source.policy)
    if isinstance(uncompiled(source), BasePolicy):
        source = uncompiled(source)
    if isinstance(source, BasePolicy) and hasattr(source, "get_distribution"):
        # deepcopy fails on the distribution that an SB3 policy keeps from its last call.
        policy = cloudpickle.loads(cloudpickle.dumps(source)).cpu().eval().requires_grad_(False)
        policy.optimizer.state.clear()
        return policy
    if callable(source) and not isinstance(source, BasePolicy):
        return source
    raise ValueError(
        f"`{name}` is a {type(source).__name__}. Pass an on-policy SB3 model, the path of one, or a function from "
        "a batch of observations to probabilities (finite actions) or to a mean or (mean, std) (Box actions)."
    )


def _load_policy(path: str) -> BasePolicy | BaseAlgorithm:
    import sb3_pda  # the algorithms import this module

    data, parameters, _ = load_from_zip_file(path, device="cpu")
    if data is None:  # what `policy.save` wrote
        with th.random.fork_rng(devices=[]):
            return sb3_pda.MlpPolicy.load(path, device="cpu")
    if "algorithm" in data:
        with th.random.fork_rng(devices=[]):
            return getattr(sb3_pda, data["algorithm"]).load(path, device="cpu", seed=None)
    spaces, settings = (data["observation_space"], data["action_space"]), dict(data["policy_kwargs"])
    if data.get("use_sde"):
        settings["use_sde"] = True
    policy = data["policy_class"](*spaces, BasePolicy._dummy_schedule, **settings)
    policy.load_state_dict(parameters["policy"])
    return policy


class Reference:
    """Reads a frozen ``source`` in the units of flat actions. It sees the observations that the model sees."""

    def __init__(self, name: str, source: Source, observation_space: Any, codec: ActionCodec) -> None:
        self.name = name
        self.source = source
        self.codec = codec
        if isinstance(source, BasePolicy) and (
            source.action_space != codec.space or source.observation_space.shape != observation_space.shape
        ):
            raise ValueError(
                f"`{name}` maps {source.observation_space} to {source.action_space}, but the env has "
                f"{observation_space} and {codec.space}. Pass a model of this env, or a function."
            )
        space = copy.deepcopy(observation_space)
        space.seed(0)
        probe = apply(lambda values: np.array(values)[None], space.sample())
        self.typical_log_std = self.opinion(probe, np.zeros(0)).log_std[0]

    def opinion(self, observations: Observations, model: Array) -> Opinion:
        """Its distribution on a batch, in the library and dtype of ``model``."""
        refuse_export("a start policy")
        observations, codec = apply(as_numpy, observations), self.codec
        rows = count_rows(observations)
        pieces = [
            self._ask(apply(lambda x, start=start: x[start : start + PIECE].copy(), observations))
            for start in range(0, rows, PIECE)
        ]
        probs, mean, std = (np.concatenate(column) for column in zip(*pieces, strict=True))
        if not (np.isfinite(probs).all() and np.isfinite(mean).all() and (probs >= 0).all() and (std > 0).all()):
            raise ValueError(f"`{self.name}` gave NaN, a negative probability or a std of 0 or less. Fix it.")
        if codec.choices:
            totals = np.add.reduceat(probs, np.cumsum([0, *codec.choices[:-1]]), axis=1)
            if np.abs(totals - 1).max() > 1e-3:
                raise ValueError(
                    f"`{self.name}` gave probabilities that add up to {totals.flat[np.abs(totals - 1).argmax()]:g}. "
                    "Make those of each action factor sum to 1; for logits, take their softmax."
                )
        flat = np.log(np.maximum(probs, LEAST_PROBABILITY)), codec.box_points(mean)
        return Opinion(*(like(part, model) for part in (*flat, np.log(std / codec.half_width))))

    def _ask(self, observations: Observations) -> list[np.ndarray]:
        """Probabilities, mean and std in the env's units, each with the right width even if that is 0."""
        codec, rows = self.codec, count_rows(observations)
        if isinstance(self.source, BasePolicy):
            with th.no_grad():
                distribution = self.source.get_distribution(obs_as_tensor(observations, self.source.device))  # type: ignore[operator]
            answer = _parameters(distribution.distribution)
        else:
            answer = self.source(observations)
            answer = [as_numpy(part) for part in (answer if isinstance(answer, tuple) else (answer,))]
        widths = [sum(codec.choices), codec.n_continuous, codec.n_continuous]
        defaults = [np.zeros(0), np.zeros(0), DEFAULT_STD * codec.half_width]
        given = answer if codec.choices else [defaults[0], *answer]
        try:
            parts = [np.asarray(part, dtype=np.float64) for part in (*given, *defaults[len(given) :])]
            parts = [
                part.reshape(rows, -1) if part.size == rows * w > 0 else part
                for part, w in zip(parts, widths, strict=True)
            ]
            return [np.broadcast_to(part, (rows, width)) for part, width in zip(parts, widths, strict=True)]
        except ValueError as error:
            raise ValueError(
                f"`{self.name}` returned shapes {[np.shape(part) for part in answer]} for {rows} observations. For "
                f"each, return {widths[0]} probabilities (if any), then {widths[1]} means (if any) and optionally stds."
            ) from error


def _parameters(distribution: Any) -> list[np.ndarray]:
    parts = distribution if isinstance(distribution, list) else [distribution]
    probs, normal = [], []
    for part in parts:
        if isinstance(part, th.distributions.Bernoulli):
            probs.append(th.stack([1 - part.probs, part.probs], dim=-1).flatten(1))
        elif isinstance(part, th.distributions.Categorical):
            probs.append(part.probs)
        else:
            normal = [part.mean, part.stddev]
    return [as_numpy(tensor) for tensor in ([th.cat(probs, dim=1)] if probs else []) + normal]
