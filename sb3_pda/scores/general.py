"""Box actions with Ju & Lan's general score: a network on (s, a), under the Euclidean prox."""

import math

import numpy as np
import torch as th
from torch import nn

from sb3_pda.prox.arrays import Array, Reader, as_is, as_numpy, clip, like, namespace, refuse_export
from sb3_pda.prox.distributions import Curvature, Gaussian
from sb3_pda.prox.maps import Euclidean
from sb3_pda.scores.gaussian import LOG_STD_RANGE, BoxHead
from sb3_pda.scores.head import ALL, Centred, Context, NoiseSource, Opinion, ProxMap, Rows, take
from sb3_pda.scores.region import Region
from sb3_pda.scores.running_sum import RunningSum

START_DIRECTIONS = 2
SHORTEST_RADIUS = 0.1  # in σ; closer to the mean, a second difference is mostly rounding


class GeneralHead(BoxHead):
    """
    z(s, a) = ⟨b(s), a⟩ + ⟨w, tanh(u(s) + U·a)⟩, where the network outputs b(s) and u(s).

    The action meets the state in the last layer only, so the solver runs the rest of the network once.
    """

    def __init__(self, region: Region, log_std_init: np.ndarray, prox: Euclidean) -> None:
        super().__init__(region, log_std_init)
        self.settings = prox
        self.n_outputs = region.dims + prox.hidden
        self.action_weight = nn.Parameter(th.randn(region.dims, prox.hidden) / math.sqrt(region.dims))
        self.output_weight = nn.Parameter(th.zeros(prox.hidden))

    def output_gains(self) -> list[float]:
        return [0.01] * self.n_columns + [1.0] * self.settings.hidden

    def score(self, outputs: Array, actions: Array, weights: tuple[Array, Array]) -> tuple[Array, Array]:
        """z(s, a) and its hidden layer. ``actions`` may have leading axes beyond the batch."""
        hidden = namespace(outputs).tanh(outputs[:, self.n_columns :] + actions @ weights[0])
        return (outputs[:, : self.n_columns] * actions).sum(-1) + hidden @ weights[1], hidden

    def weights(self, read: Reader) -> tuple[Array, Array]:
        return read(self.action_weight), read(self.output_weight)

    def prox(self, read: Reader, running_sum: RunningSum) -> ProxMap:
        refuse_export("the Euclidean prox")
        noise = Curvature(read(self.log_std_init) + self._log_decay(running_sum))
        weights = self.weights(as_numpy)
        back = (weights[0] * weights[1]).T
        # The score need not be concave, so the solver starts from the best of a few points: the peak of the linear
        # part, and a half-width to either side of it in the directions in which the score bends most.
        bends = np.linalg.eigh(np.nan_to_num(weights[0] * np.abs(weights[1]) @ weights[0].T))[1].T[-START_DIRECTIONS:]
        offsets = np.concatenate([np.zeros_like(bends[:1]), bends, -bends])[:, None]
        # Minimise (‖a‖²/2 − z)/max(1, scale), which stays finite in the greedy limit.
        log_scale = float(running_sum.log_scale)
        gain, pull = math.exp(min(log_scale, 0.0)), math.exp(-max(log_scale, 0.0))
        weight = running_sum.penalty_weight(max(log_scale, 0.0))
        budget = self.settings.iterations, self.settings.tolerance

        def solve(outputs: Array, context: Context) -> Gaussian:
            state = as_numpy(outputs)
            linear = state[:, : self.n_columns]

            def objective(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                score, hidden = self.score(state, points.astype(state.dtype), weights)
                slope = linear + (1 - hidden * hidden) @ back
                return 0.5 * pull * (points * points).sum(-1) - gain * score, pull * points - gain * slope

            starts = clip(gain * linear + offsets, self.region.low, self.region.high).astype(state.dtype)
            costs = 0.5 * pull * (starts * starts).sum(-1) - gain * self.score(state, starts, weights)[0]
            start = starts[costs.argmin(0), np.arange(len(state))]
            mode, residual = self.region.minimize(objective, start, weight, context.raw_observations, budget)
            return Gaussian(like(mode, outputs), noise, residual)

        return solve

    def centred(self, policy: Gaussian, actions: th.Tensor, source: NoiseSource, running_sum: RunningSum) -> Centred:
        dims, mean = self.n_columns, policy.mean
        noise = like(source.normal((2, len(actions), dims + 2)), mean)
        radii = noise.norm(dim=-1).clamp(min=SHORTEST_RADIUS)
        draws = policy.curvature.colour(radii[..., None] * nn.functional.normalize(noise[..., :dims], dim=-1))
        points = th.cat([like(actions, mean)[None], mean[None], mean + draws, mean - draws])
        return _Centred(
            self, points, (dims / 4 / radii**2).repeat(2, 1), mean * math.exp(-float(running_sum.log_scale))
        )

    def imitate(self, opinion: Opinion) -> Array:
        padding = like(np.zeros((len(opinion.mean), self.settings.hidden)), opinion.mean)
        return namespace(padding).concatenate([opinion.mean, padding], axis=-1)

    def step_unit(self, running_sum: RunningSum) -> float:
        return math.exp(2 * (float(self.log_std_init.mean()) + self._log_decay(running_sum)))

    def _log_decay(self, running_sum: RunningSum) -> float:
        return max(-self.settings.noise_decay * math.log(running_sum.k + 1), LOG_STD_RANGE[0])

    def _metric(self, policy: Gaussian) -> np.ndarray:
        return np.ones(self.n_columns)


class _Centred(Centred):
    """
    E z = z(m) + Σ w·(z(m ± ρ·σ·v) − z(m)) over two mirrored pairs, with v a random direction, ρ ∼ χ(dims + 2) and
    w = dims/(4·ρ²). This is unbiased for any z, and exact for slopes and isotropic curvature. The noise of plain
    normal draws would shrink the fitted curvature by a third.
    """

    def __init__(self, head: GeneralHead, points: th.Tensor, weights: th.Tensor, slope: th.Tensor) -> None:
        self.head = head
        self.points = points.transpose(0, 1).contiguous()  # (rows, the action, the mean and the draws, dims)
        self.weights = th.cat([th.ones_like(weights[:1]), weights.sum(0, keepdim=True) - 1, -weights]).T.contiguous()
        self.slope = slope
        self.surprise = points[0] - points[1]

    def __call__(self, outputs: th.Tensor, rows: Rows = ALL) -> th.Tensor:
        scores, _ = self.head.score(outputs, take(self.points, rows).transpose(0, 1), self.head.weights(as_is))
        return (scores * take(self.weights, rows).T).sum(0)

    def start(self, outputs: th.Tensor) -> th.Tensor:
        return (outputs[:, : self.head.n_columns] * self.surprise).sum(-1)

    def mirror(self, outputs: th.Tensor) -> th.Tensor:
        return self.start(self.slope)

    def regressors(self, start_outputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return self.surprise, self.surprise[:, :0]
