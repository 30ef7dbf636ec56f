"""Actions with several factors, each of which has a head of its own."""

from collections.abc import Sequence

import numpy as np
import torch as th
from torch import nn

from sb3_pda.prox.arrays import Array, Reader, namespace
from sb3_pda.prox.distributions import Product
from sb3_pda.scores.head import ALL, Centred, Context, Head, NoiseSource, Opinion, ProxMap, Rows, consecutive
from sb3_pda.scores.running_sum import RunningSum


class ProductHead(Head):
    """One head for each factor of the action. Only the last may be continuous, so only it has shared parameters."""

    def __init__(self, heads: Sequence[Head]) -> None:
        super().__init__()
        self.registered = nn.ModuleList(heads)
        self.heads = list(heads)
        self.outputs = consecutive([head.n_outputs for head in heads])
        self.columns = consecutive([head.n_columns for head in heads])
        self.noises = consecutive([head.n_noises for head in heads])
        self.masks = consecutive([head.n_masks for head in heads])
        self.n_outputs, self.n_columns = self.outputs[-1].stop, self.columns[-1].stop
        self.n_noises, self.n_masks = self.noises[-1].stop, self.masks[-1].stop

    def prox(self, read: Reader, running_sum: RunningSum) -> ProxMap:
        maps = [head.prox(read, running_sum) for head in self.heads]

        def solve(outputs: Array, context: Context) -> Product:
            pieces = zip(maps, self.outputs, self._contexts(context), strict=True)
            return Product([prox(outputs[:, own], local) for prox, own, local in pieces], self.columns, self.noises)

        return solve

    def noise(self, source: NoiseSource, shape: tuple[int, ...]) -> Array:
        noises = [head.noise(source, shape) for head in self.heads]
        return namespace(noises[0]).concatenate(noises, axis=-1)

    def centred(self, policy: Product, actions: th.Tensor, source: NoiseSource, running_sum: RunningSum) -> Centred:
        pieces = zip(self.heads, policy.parts, self.columns, strict=True)
        return _Sum([head.centred(part, actions[:, own], source, running_sum) for head, part, own in pieces], self)

    def imitate(self, opinion: Opinion) -> Array:
        outputs = [head.imitate(own) for head, own in zip(self.heads, self._opinions(opinion), strict=True)]
        return namespace(outputs[0]).concatenate(outputs, axis=-1)

    def distribution(self, opinion: Opinion, context: Context) -> Product:
        pieces = zip(self.heads, self._opinions(opinion), self._contexts(context), strict=True)
        return Product([head.distribution(own, local) for head, own, local in pieces], self.columns, self.noises)

    def restrict(self, actions: np.ndarray, policy: Product, context: Context) -> np.ndarray:
        own = self.columns[-1]
        last = self.heads[-1].restrict(actions[:, own], policy.parts[-1], context)
        return np.concatenate([actions[:, : own.start], last], axis=1)

    def keep_in_range(self, running_sum: RunningSum) -> None:
        self.heads[-1].keep_in_range(running_sum)

    def to_natural(self, weights: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        last, shared = self.heads[-1].to_natural(weights[self.outputs[-1]])
        return th.cat([weights[: self.outputs[-1].start], last]), shared

    def from_natural(self, weights: th.Tensor, shared: th.Tensor) -> th.Tensor:
        last = self.heads[-1].from_natural(weights[self.outputs[-1]], shared)
        return th.cat([weights[: self.outputs[-1].start], last])

    def start_shared(self) -> th.Tensor:
        return self.heads[-1].start_shared()

    def safe_share(self, shared: th.Tensor, increment: th.Tensor) -> float:
        return self.heads[-1].safe_share(shared, increment)

    def _contexts(self, context: Context) -> list[Context]:
        return [context if context.masks is None else context._replace(masks=context.masks[:, m]) for m in self.masks]

    def _opinions(self, opinion: Opinion) -> list[Opinion]:
        return [opinion._replace(log_probs=opinion.log_probs[:, own]) for own in self.masks]


def factors_of(head: Head) -> list[Head]:
    return head.heads if isinstance(head, ProductHead) else [head]


class _Sum(Centred):
    def __init__(self, parts: Sequence[Centred], head: ProductHead) -> None:
        self.parts = list(zip(parts, head.outputs, strict=True))

    def __call__(self, outputs: th.Tensor, rows: Rows = ALL) -> Array:
        return sum(part(outputs[:, own], rows) for part, own in self.parts)

    def start(self, outputs: th.Tensor) -> Array:
        return sum(part.start(outputs[:, own]) for part, own in self.parts)

    def mirror(self, outputs: th.Tensor) -> Array:
        return sum(part.mirror(outputs[:, own]) for part, own in self.parts)

    def reference(self, distribution: Product) -> Array:
        return sum(part.reference(other) for (part, _), other in zip(self.parts, distribution.parts, strict=True))

    def regressors(self, start_outputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        per_output, shared = zip(*(part.regressors(start_outputs[:, own]) for part, own in self.parts), strict=True)
        return th.cat(per_output, dim=1), shared[-1]
