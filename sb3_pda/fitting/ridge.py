"""Ridge regression, which adds to a linear model's weights exactly: equation (4.25) of Ju & Lan."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch as th

from sb3_pda import distributed
from sb3_pda.fitting.regression import Regression
from sb3_pda.fitting.statistics import spread
from sb3_pda.prox.arrays import as_numpy, like
from sb3_pda.scores.head import Head
from sb3_pda.scores.network import Network, in_pieces

PIECE = 1024  # rows of the design matrix that exist at a time


def solve_dense(
    features: np.ndarray, multipliers: np.ndarray, shared: np.ndarray, targets: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """
    Fit targets ≈ ⟨multipliers, W·(features, 1)⟩ + ⟨shared, v⟩, and return W and v.

    The penalty falls on the weights of standardised features, so it does not depend on their units.
    """
    mean, variance = distributed.moments(features)
    std = spread(mean, variance)
    gain = (std > 0) / np.where(std > 0, std, 1.0)
    features = np.column_stack([(features - mean) * gain, np.ones(len(features))])
    gram, moment = 0.0, 0.0
    for start in range(0, len(targets), PIECE):
        rows = slice(start, start + PIECE)
        products = multipliers[rows, :, None] * features[rows, None, :]
        design = np.hstack([products.reshape(len(products), -1), shared[rows]])
        gram, moment = gram + design.T @ design, moment + design.T @ targets[rows]
    matrix, vector = distributed.average(gram / len(targets)), distributed.average(moment / len(targets))
    solution = scipy.linalg.lu_solve(
        scipy.linalg.lu_factor(matrix + ridge * np.eye(len(vector)), check_finite=False), vector, check_finite=False
    )
    weights, rest = _split(solution, shared)
    weights = weights.reshape(multipliers.shape[1], -1)
    slopes = weights[:, :-1] * gain
    return np.column_stack([slopes, weights[:, -1] - slopes @ mean]), rest


def solve_tabular(
    states: np.ndarray, n_states: int, multipliers: np.ndarray, shared: np.ndarray, targets: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same for one-hot features and no intercept, with a sparse system over the visited states alone."""
    rows, outputs = multipliers.shape
    columns = (states[:, None] * outputs + np.arange(outputs)).ravel()
    table = scipy.sparse.csr_array(
        (multipliers.ravel(), columns, np.arange(rows + 1) * outputs), shape=(rows, n_states * outputs)
    )
    design = scipy.sparse.hstack([table, scipy.sparse.csr_array(shared)], format="csr") if shared.size else table
    gram, moment = distributed.average(design.T @ design / rows), distributed.average(design.T @ targets / rows)
    seen = np.flatnonzero(gram.diagonal())
    solution = np.zeros(len(moment))
    if len(seen):
        system = gram[:, seen][seen] + ridge * scipy.sparse.identity(len(seen))
        solution[seen] = scipy.sparse.linalg.spsolve(system.tocsc(), moment[seen])
    weights, rest = _split(solution, shared)
    return np.column_stack([weights.reshape(n_states, outputs).T, np.zeros(outputs)]), rest


def _split(solution: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    own = len(solution) - shared.shape[1]
    return solution[:own], solution[own:]


def _root_mean_square(columns: np.ndarray) -> np.ndarray:
    size = np.sqrt(distributed.average(np.square(columns).mean(axis=0)))
    return np.where(size > 0, size, 1.0)


def linear_weights(network: Network) -> th.Tensor:
    """A copy of a linear network's weights, (outputs, features + 1), with the intercept last."""
    layer: Any = network.layers[-1]
    return th.column_stack([network.matrix, layer.bias.data])


class RidgeFitter:
    """Blends the weights as the step rule says, regresses what is left of the targets, and adds that."""

    def __init__(self, network: Network, head: Head, ridge: float, max_change: float | None = None) -> None:
        self.network = network
        self.head = head
        self.ridge = ridge
        self.max_change = max_change  # of the difference between two outputs, in any one column of a table

    @th.no_grad()
    def fit(self, problem: Regression, effort: float = 1.0) -> None:
        weights, shared = self.head.to_natural(linear_weights(self.network))
        if problem.blend is not None:
            weights = problem.blend.carry * weights
            shared = problem.blend.carry * shared + problem.blend.start * like(self.head.start_shared(), shared)
            self._store(weights, shared)
        more_weights, more_shared = (like(part, weights) for part in self._regress(problem))
        if self.max_change is not None:
            more_weights *= (self.max_change / (more_weights.amax(0) - more_weights.amin(0))).clamp(max=1)
        if more_weights.isfinite().all() and more_shared.isfinite().all():
            share = self.head.safe_share(shared, more_shared)
            self._store(weights + share * more_weights, shared + share * more_shared)
        else:  # the update's own check reports it and rolls back
            self.network.matrix.fill_(th.nan)

    def _regress(self, problem: Regression) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.network.evaluate(problem.inputs)
        if problem.centred is None:
            predictions, regressors = outputs[:, 0], (th.ones_like(outputs), outputs[:, :0])
        else:
            start = th.zeros_like(outputs) if problem.start_outputs is None else problem.start_outputs
            predictions, regressors = problem.centred(outputs + start), problem.centred.regressors(start)
        multipliers, shared = map(as_numpy, regressors)
        # Continuous regressors shrink with σ and are rescaled. A rare finite action's are small for lack of evidence.
        sizes, shared_sizes = _root_mean_square(multipliers), _root_mean_square(shared)
        sizes[: self.head.n_masks] = 1.0
        system = (multipliers / sizes, shared / shared_sizes, as_numpy(problem.targets - predictions), self.ridge)
        if self.network.is_table:
            weights, rest = solve_tabular(as_numpy(problem.inputs), self.network.matrix.shape[1], *system)
        else:
            weights, rest = solve_dense(as_numpy(in_pieces(self.network.features, problem.inputs, PIECE)), *system)
        return weights / sizes[:, None], rest / shared_sizes

    def _store(self, weights: th.Tensor, shared: th.Tensor) -> None:
        weights = self.head.from_natural(weights, shared)
        layer: Any = self.network.layers[-1]
        self.network.matrix.copy_(weights[:, :-1])
        layer.bias.copy_(weights[:, -1])
