"""Transitions as the present policy sees them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from stable_baselines3.common.utils import obs_as_tensor

from sb3_pda.observations import Observations, apply
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.rollout.transitions import Transitions
from sb3_pda.scores.head import Context
from sb3_pda.scores.network import in_pieces

if TYPE_CHECKING:
    from sb3_pda.policies import ProxPolicy


class Batch:
    """
    Tensors built once for an update. The score and π_k are taken at first use and stay as they were then, so read
    ``distribution`` before any fit. ``values`` always asks the critic anew.
    """

    def __init__(self, transitions: Transitions, policy: "ProxPolicy") -> None:
        self.transitions = transitions
        self.policy = policy
        self.shape = transitions.rewards.shape
        device = policy.device
        self.observations = obs_as_tensor(transitions.observations, device)
        self.inputs = in_pieces(policy.encode, self.observations, policy.encoder.rows_at_once)
        self.final_inputs = policy.encode(obs_as_tensor(transitions.final_observations, device))
        self.actions = th.as_tensor(transitions.actions, device=device)
        masks = None if transitions.masks is None else th.as_tensor(transitions.masks, device=device)
        self.context = Context(masks, transitions.raw_observations)

    @cached_property
    def start_outputs(self) -> th.Tensor | None:
        """The start policy's outputs, or None for the uniform or centred one, whose outputs are 0."""
        return self.policy.start_outputs(self.transitions.observations)

    @cached_property
    def outputs(self) -> th.Tensor:
        return self.outputs_now(slice(None))

    @cached_property
    def distribution(self) -> Any:
        with th.no_grad():
            return self.policy.solve(self.outputs, self.context)

    @cached_property
    def log_probs(self) -> np.ndarray:
        return self.numbers(self.distribution.log_prob(self.actions))

    @cached_property
    def importance_weights(self) -> np.ndarray:
        """min(1, π_k/π_behaviour) of each action."""
        return np.exp(np.minimum(self.log_probs - self.transitions.log_probs, 0.0))

    def context_of(self, rows: Any) -> Context:
        return Context(*(rows_of(part, rows) for part in self.context))

    def outputs_now(self, rows: slice) -> th.Tensor:
        outputs = self.policy.score_net.evaluate(rows_of(self.inputs, rows))
        return outputs if self.start_outputs is None else outputs + self.start_outputs[rows]

    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """V on the observations, (steps, envs), and on the final observations, in float64."""
        network, scale = self.policy.value_net, self.policy.value_scale
        values, finals = (as_numpy(scale.apply_to(network.evaluate(x))) for x in (self.inputs, self.final_inputs))
        return values.reshape(self.shape), finals.ravel()

    def numbers(self, tensor: th.Tensor) -> np.ndarray:
        """One number for each row, as a float64 array (steps, envs)."""
        return as_numpy(tensor).astype(np.float64).reshape(self.shape)

    def tensor(self, numbers: np.ndarray) -> th.Tensor:
        """The inverse of ``numbers``, in the networks' dtype."""
        return th.as_tensor(numbers.ravel(), dtype=self.policy.score_net.matrix.dtype, device=self.actions.device)


def rows_of(batch: Observations | None, rows: Any) -> Observations | None:
    return None if batch is None else apply(lambda values: values[rows], batch)
