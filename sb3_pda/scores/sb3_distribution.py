"""What ``get_distribution`` returns: the policy's distribution with the methods of SB3's, in the env's units."""

from typing import Any

import torch as th
from gymnasium import spaces

from sb3_pda.prox.arrays import like
from sb3_pda.prox.distributions import Categorical, Distribution, parts_of
from sb3_pda.rollout.noise import TorchNoise
from sb3_pda.scores.codec import ActionCodec
from sb3_pda.scores.head import Head


class ActionDistribution:
    """Actions are shaped like the space and unclipped. Those of a Dict or Tuple are flat, finite factors first."""

    def __init__(self, flat: Distribution, head: Head, codec: ActionCodec, outputs: th.Tensor) -> None:
        self.flat = flat
        self.head = head
        self.codec = codec
        self.outputs = outputs

    def sample(self) -> th.Tensor:
        noise = self.head.noise(TorchNoise(self.outputs.device), (self.outputs.shape[0],))
        return self._values(self.flat.sample(like(noise, self.outputs)))

    def mode(self) -> th.Tensor:
        return self._values(self.flat.mode())

    def get_actions(self, deterministic: bool = False) -> th.Tensor:
        return self.mode() if deterministic else self.sample()

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        flat = self.codec.from_values(actions).to(self.outputs.dtype)
        return (self.flat.log_prob(flat) - self.codec.log_volume).float()

    def entropy(self) -> th.Tensor:
        return (self.flat.entropy() + self.codec.log_volume).float()

    @property
    def distribution(self) -> Any:
        """The ``torch.distributions`` object that SB3 has for this space, or a list with one for each factor."""
        factors = [factor for part in parts_of(self.flat) for factor in self._factors(part)]
        if isinstance(self.codec.space, spaces.MultiBinary):
            return th.distributions.Bernoulli(probs=th.stack([factor.probs[:, 1] for factor in factors], dim=1))
        return factors[0] if isinstance(self.codec.space, spaces.Box | spaces.Discrete) else factors

    def _factors(self, part: Any) -> list[Any]:
        if isinstance(part, Categorical):
            return [th.distributions.Categorical(logits=logits.float()) for logits in part.log_probs.unbind(1)]
        width, curvature = like(self.codec.half_width, part.mean), part.curvature
        mean = (part.mean * width + like(self.codec.center, part.mean)).float()
        if curvature.mixing is None:
            return [th.distributions.Normal(mean, (curvature.std * width).float())]
        return [th.distributions.MultivariateNormal(mean, (curvature.covariance * width * width[:, None]).float())]

    def _values(self, flat: th.Tensor) -> th.Tensor:
        values = self.codec.to_values(flat)
        return values.float() if self.codec.n_continuous else values
