"""Acting on NumPy observations, without torch wherever the policy's modules allow."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from stable_baselines3.common.utils import obs_as_tensor

from sb3_pda.observations import Observations, as_tensors
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.prox.distributions import Distribution
from sb3_pda.rollout.checks import check_finite
from sb3_pda.scores.head import Context
from sb3_pda.scores.network import Network, in_pieces

if TYPE_CHECKING:
    from sb3_pda.policies import ProxPolicy

MOST_NUMPY_ROWS = 256  # beyond this, torch's faster activations outweigh its overhead


class Actor:
    """The policy as it is now, for batches of about ``rows``. Build another after the policy has changed."""

    def __init__(self, policy: "ProxPolicy", rows: int) -> None:
        self.policy = policy
        self.rows = rows
        self.head = policy.head
        self.codec = policy.codec
        self.start = policy.start
        self.outputs = self._bind(policy.score_net)
        self.prox = self.head.prox(as_numpy, policy.running_sum)
        self.overridden = policy.acts_through_subclass

    def choose(self, obs: Observations, context: Context, noise: np.ndarray | None) -> tuple[np.ndarray, Distribution]:
        """Flat actions, drawn with ``noise`` or else the mode, and the distribution that they come from."""
        outputs = self.outputs(obs)
        if self.start is not None:
            outputs = outputs + self.head.imitate(self.start.opinion(obs, outputs))
        if self.codec.choices:  # argmax would turn NaN into action 0
            check_finite("score", outputs)
        distribution = self.prox(outputs, context)
        if self.overridden:
            return self._ask_subclass(obs, context, deterministic=noise is None), distribution
        return (distribution.mode() if noise is None else distribution.sample(noise)), distribution

    def to_env(self, flat: np.ndarray, distribution: Distribution, context: Context) -> np.ndarray:
        return self.codec.to_env(self.head.restrict(flat, distribution, context))

    def torch_locals(self, obs: Observations, flat: np.ndarray, distribution: Distribution) -> dict[str, Any]:
        """The tensors that PPO shows its callbacks at each step."""
        log_probs = distribution.log_prob(flat) - self.codec.log_volume
        numbers = {"values": self._values(obs), "log_probs": log_probs}
        tensors = {name: th.as_tensor(x.astype(np.float32), device=self._device) for name, x in numbers.items()}
        return tensors | {"obs_tensor": obs_as_tensor(obs, self._device)}

    @cached_property
    def _device(self) -> th.device:
        return self.policy.device

    @cached_property
    def _values(self) -> Callable[[Observations], np.ndarray]:
        if self.overridden:
            return th.no_grad()(lambda obs: as_numpy(self.policy(obs_as_tensor(obs, self._device))[1]))
        outputs, scale = self._bind(self.policy.value_net), self.policy.value_scale
        mean, std = as_numpy(scale.mean + self.policy.reward_history.offset.worth), as_numpy(scale.std)
        return lambda obs: mean + std * outputs(obs)

    def _bind(self, network: Network) -> Callable[[Observations], np.ndarray]:
        forward = network.bind_numpy() if self.rows <= MOST_NUMPY_ROWS else None
        if forward is None:

            def evaluate(piece: Observations) -> th.Tensor:
                return network.evaluate(self.policy.encode(as_tensors(piece, self._device)))

            return lambda obs: as_numpy(in_pieces(evaluate, obs, self.policy.encoder.rows_at_once))
        encode = self.policy.encoder.bind(as_numpy)
        return lambda obs: forward(encode(obs))

    @th.no_grad()
    def _ask_subclass(self, obs: Observations, context: Context, deterministic: bool) -> np.ndarray:
        masks = {} if context.masks is None else {"action_masks": context.masks}
        values = self.policy._predict(as_tensors(obs, self._device), deterministic, **masks)
        return self.codec.from_values(as_numpy(values)).astype(np.float32 if self.codec.n_continuous else np.int64)
