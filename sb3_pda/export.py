"""Deterministic ``predict`` as a torch module, for ``torch.export`` and ONNX."""

from typing import Any

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_pda.prox.arrays import like


class DeterministicActor(nn.Module):
    """
    Maps a batch of observations, and optionally action masks, to the actions of ``predict(deterministic=True)``.

    The model's own normalisation, the prox and the clipping to the box are inside; ``VecNormalize`` is not. Images
    are channel-first. Dict and Tuple actions come flat, finite factors first.

    :param model: A PDA, PMD or REINFORCE model, or its policy
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.policy = getattr(model, "output_policy", getattr(model, "policy", model))
        self.eval()

    def forward(self, obs: PyTorchObs, action_masks: th.Tensor | None = None) -> th.Tensor:
        codec = self.policy.codec
        if any(getattr(head, "needs_projection", False) for head in self.policy.head.modules()):
            raise NotImplementedError(
                "A policy with an action set, or with full curvature in a bounded box, cannot be exported, because "
                "its projection runs outside torch. Deploy it with `load` and `predict`."
            )
        actions = self.policy.get_distribution(obs, action_masks).mode()
        if not codec.n_continuous:
            return actions
        finite, values = actions.reshape(-1, codec.n_columns).tensor_split([len(codec.choices)], dim=1)
        values = th.where(th.as_tensor(codec.is_integer, device=values.device), values.round(), values)
        values = th.minimum(th.maximum(values, like(codec.low, values)), like(codec.high, values))
        return (th.cat([finite, values], dim=1) if codec.choices else values).reshape(-1, *codec.shape)
