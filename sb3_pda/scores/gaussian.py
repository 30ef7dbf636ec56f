"""Box actions with a quadratic score, z(s, a) = −(a − m(s))ᵀ·P·(a − m(s))/2, whose entropy prox is N(m, P⁻¹)."""

import math
from functools import cached_property

import numpy as np
import torch as th
from torch import nn

from sb3_pda.prox.arrays import Array, Reader, as_is, as_numpy, clip, like, refuse_export
from sb3_pda.prox.distributions import Curvature, Gaussian
from sb3_pda.scores.gradient import error_slopes
from sb3_pda.scores.head import ALL, Centred, Context, Head, NoiseSource, Opinion, ProxMap, Rows, take
from sb3_pda.scores.region import Region
from sb3_pda.scores.running_sum import RunningSum

PACE = 3.0  # the curvature has one parameter where the mean has thousands, so it learns this much faster
LOG_STD_RANGE = (-math.log(500), 3.0)  # of exploration, relative to the first σ
USUAL_DIMS, MOST_STEP_UNIT = 8, 1.5  # with a longer step, σ collapses
PENALTY_BUDGET = (200, 1e-5)  # iterations and tolerance of the solver, when a penalty rules out the closed form


class BoxHead(Head):
    """What both continuous heads share: Gaussian noise, and a feasible region."""

    log_std_init: th.Tensor

    def __init__(self, region: Region, log_std_init: np.ndarray, full: bool = False) -> None:
        super().__init__()
        self.region = region
        # Clipping is the projection only onto a box, and only in a diagonal metric.
        self.needs_projection = region.action_set is not None or (full and region.codec.is_bounded)
        self.n_columns = self.n_noises = region.dims
        self.register_buffer("log_std_init", th.tensor(log_std_init, dtype=th.float32))

    def noise(self, source: NoiseSource, shape: tuple[int, ...]) -> Array:
        return source.normal((*shape, self.n_noises))

    def restrict(self, actions: np.ndarray, policy: Gaussian, context: Context) -> np.ndarray:
        if not self.needs_projection:
            return actions
        return self.region.project(actions, self._metric(policy), context.raw_observations)

    def _metric(self, policy: Gaussian) -> np.ndarray:
        return policy.curvature.precision


class GaussianHead(BoxHead):
    """The network outputs m(s). The curvature P is shared by all states, and is diagonal or full."""

    def __init__(self, region: Region, log_std_init: np.ndarray, full: bool) -> None:
        super().__init__(region, log_std_init, full)
        self.n_outputs = region.dims
        self.log_std_change = nn.Parameter(th.zeros(region.dims))
        self.coupling = nn.Parameter(th.zeros(region.dims, region.dims)) if full else None

    def curvature(self) -> Curvature:
        """The model's own P, before the scale and the limits on σ."""
        return Curvature(th.add(self.log_std_init, self.log_std_change, alpha=PACE), self._mixing(as_is))

    def prox(self, read: Reader, running_sum: RunningSum) -> ProxMap:
        change = PACE * read(self.log_std_change)
        change = clip(change - like(read(running_sum.log_scale) / 2, change), *LOG_STD_RANGE)
        curvature = Curvature(read(self.log_std_init) + change, self._mixing(read))
        if self.region.penalty is None:
            return lambda outputs, context: Gaussian(outputs, curvature)
        refuse_export("an ActionPenalty")
        # Dividing the problem by its largest curvature gives the solver's tolerance the units of an action.
        model = self.curvature()
        shape = Curvature(as_numpy(model.log_std - model.log_std.min()), self._mixing(as_numpy))
        log_size = float(running_sum.log_scale - 2 * model.log_std.detach().min())
        weight = running_sum.penalty_weight(log_size)

        def solve(outputs: Array, context: Context) -> Gaussian:
            peak = as_numpy(outputs)

            def objective(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                slope = shape.times(points - peak)
                return 0.5 * (slope * (points - peak)).sum(-1), slope

            mode, residual = self.region.minimize(objective, peak, weight, context.raw_observations, PENALTY_BUDGET)
            return Gaussian(like(mode, outputs), curvature, residual)

        return solve

    def centred(self, policy: Gaussian, actions: th.Tensor, source: NoiseSource, running_sum: RunningSum) -> Centred:
        return (_DiagonalCentred if self.coupling is None else _Centred)(self, policy, actions)

    def imitate(self, opinion: Opinion) -> Array:
        return opinion.mean

    def distribution(self, opinion: Opinion, context: Context) -> Gaussian:
        return Gaussian(opinion.mean, Curvature(opinion.log_std))

    def step_unit(self, running_sum: RunningSum) -> float:
        """All dimensions share one advantage, so each of many would move less."""
        return min(math.sqrt(max(self.n_outputs / USUAL_DIMS, 1)), MOST_STEP_UNIT)

    def keep_in_range(self, running_sum: RunningSum) -> None:
        if float(running_sum.log_scale) == 0:
            self.log_std_change.data.clamp_(*(limit / PACE for limit in LOG_STD_RANGE))

    def to_natural(self, weights: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        curvature = self.curvature()
        return curvature.times(weights.T).T, curvature.precision.flatten()

    def from_natural(self, weights: th.Tensor, shared: th.Tensor) -> th.Tensor:
        if self.coupling is None:
            self.log_std_change.copy_((-0.5 * shared.log() - self.log_std_init) / PACE)
            return weights / shared[:, None]
        root = th.linalg.cholesky(self._matrix(shared))
        self.log_std_change.copy_((-root.diagonal().log() - self.log_std_init) / PACE)
        self.coupling.copy_((root / root.diagonal()).tril(-1) / PACE)
        return th.cholesky_solve(weights, root)

    def start_shared(self) -> th.Tensor:
        diagonal = Curvature(self.log_std_init).precision
        return diagonal if self.coupling is None else diagonal.diag().flatten()

    def safe_share(self, shared: th.Tensor, increment: th.Tensor) -> float:
        """At least half of the curvature stays in every direction."""
        if self.coupling is None:
            loss = -(increment / shared).min()
        else:
            whiten = th.linalg.inv(th.linalg.cholesky(self._matrix(shared)))
            loss = -th.linalg.eigvalsh(whiten @ self._matrix(increment) @ whiten.T).min()
        return 0.5 / max(float(loss), 0.5)

    def _matrix(self, shared: th.Tensor) -> th.Tensor:
        matrix = shared.reshape(self.n_outputs, self.n_outputs)
        return (matrix + matrix.T) / 2

    def _mixing(self, read: Reader) -> Array | None:
        if self.coupling is None:
            return None
        return read(PACE * self.coupling.tril(-1) + th.ones_like(self.log_std_change).diag())


class _Centred(Centred):
    """With π_k = N(m̄, Σ̄), c[z](s, a) = (a − m̄)ᵀ·P·(m − (a + m̄)/2) + tr(P·Σ̄)/2."""

    def __init__(self, head: GaussianHead, policy: Gaussian, actions: th.Tensor) -> None:
        self.head = head
        self.policy = policy
        self.surprise = like(actions, policy.mean) - policy.mean
        self.midpoint = policy.mean + self.surprise / 2

    def __call__(self, outputs: th.Tensor, rows: Rows = ALL) -> th.Tensor:
        return self._centre(outputs, self.head.curvature(), rows)

    def start(self, outputs: th.Tensor) -> th.Tensor:
        return self._centre(outputs, Curvature(self.head.log_std_init), ALL)

    def mirror(self, outputs: th.Tensor) -> th.Tensor:
        return self(self.policy.mean)

    def reference(self, distribution: Gaussian) -> th.Tensor:
        return self._centre(distribution.mean, distribution.curvature, ALL)

    def regressors(self, start_outputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        lever, covariance = start_outputs - self.midpoint, self.policy.curvature.covariance
        if self.head.coupling is None:
            return self.surprise, self.surprise * lever + covariance / 2
        product = self.surprise[:, :, None] * lever[:, None, :]
        return self.surprise, ((product + product.mT + covariance) / 2).flatten(1)

    def _centre(self, mean: th.Tensor, curvature: Curvature, rows: Rows) -> th.Tensor:
        linear = (curvature.times(take(self.surprise, rows)) * (mean - take(self.midpoint, rows))).sum(-1)
        return th.add(linear, curvature.expected_square(self.policy.curvature), alpha=0.5)


class _DiagonalCentred(_Centred):
    """The default head's gradient in closed form: through autograd it costs as much as the whole network."""

    def error_gradient(self, outputs: th.Tensor, rows: Rows, targets: th.Tensor) -> th.Tensor:
        precision, surprise = self.head.curvature().precision, take(self.surprise, rows)
        by_precision = th.addcmul(self._half_variances, surprise, outputs - take(self.midpoint, rows))
        slopes = error_slopes(by_precision.mv(precision), targets)
        if self.head.log_std_change.requires_grad:
            self.head.log_std_change.grad = by_precision.t().mv(slopes).mul_(precision).mul_(-2 * PACE)
        return th.outer(slopes, precision).mul_(surprise)

    @cached_property
    def _half_variances(self) -> th.Tensor:
        return self.policy.curvature.variances / 2
