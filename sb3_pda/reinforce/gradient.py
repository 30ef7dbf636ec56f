"""From an estimator's terms to the ``.grad`` of the policy's parameters. Optimisers descend, so all is negated."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch as th

from sb3_pda import distributed
from sb3_pda.evaluation.batch import Batch, rows_of
from sb3_pda.fitting.descent import Descent
from sb3_pda.reinforce.baselines import Experience
from sb3_pda.reinforce.estimators import Terms
from sb3_pda.reinforce.regularizers import Bonus, is_table
from sb3_pda.scores.gradient import by_autograd
from sb3_pda.scores.head import Context

MOST_SCORES = 2**19  # in one piece of a batch, so that with thousands of actions it still stays in the cache
ROUNDING = 1e-12  # relative to the returns
# Of the values' recent spread. Once a task is solved, the advantages are only the critic's errors and must stay small.
LEAST_SPREAD = 0.3


def step_factors(terms: Terms, experience: Experience, normalize: bool) -> np.ndarray:
    """
    The factor on each step's ∇ln π.

    Normalised, the advantages have a weighted mean square of 1 and the weights sum to 1. A trajectory is centred by
    the mean of the others, because its own mean depends on its actions.
    """
    paths, (weights, advantages) = experience.trajectories, terms
    if not normalize:
        return weights * advantages / paths.count
    sums, masses = paths.totals(weights * advantages), paths.totals(weights)
    others = masses.sum() - masses
    advantages = advantages - paths.spread((sums.sum() - sums) / np.where(others > 0, others, np.inf))
    moments = np.array([masses.sum(), weights @ advantages**2, weights @ experience.returns**2])
    mass, square, size = distributed.average(moments)
    if square <= ROUNDING**2 * size:
        return 0 * weights
    scale = experience.batch.policy.value_scale
    least = LEAST_SPREAD * float(scale.std) if scale.adaptive else 0.0
    return weights * advantages / (mass * max(math.sqrt(square / mass), least))


def accumulate(descent: Descent, batch: Batch, factors: np.ndarray, bonus: Bonus, strength: float) -> float:
    """
    Add the gradient of −Σ factor·ln π − (the bonus averaged over states), and return that loss.

    For a table the average is over all states. Otherwise the visited states stand in for them.
    """
    policy, steps, weights = batch.policy, batch.transitions, batch.tensor(factors)
    tabular, losses = is_table(batch), []

    def visited(outputs: th.Tensor, rows: slice) -> th.Tensor:
        context = batch.context_of(rows)
        distribution = policy.solve(outputs, context)
        gain = weights[rows] @ distribution.log_prob(batch.actions[rows])
        if not tabular:
            observations = rows_of(steps.observations, rows)
            gain = gain + bonus(distribution, observations, outputs, context, strength).sum() / steps.size
        losses.append(-gain.detach())
        return -gain

    for rows in pieces(steps.size, 256 if descent.layers is None else 2048, policy.head.n_outputs):
        descent.accumulate(rows_of(batch.inputs, rows), by_autograd(lambda outputs, rows=rows: visited(outputs, rows)))  # type: ignore[misc]
    if tabular and (bonus.coef or bonus.ent_coef):
        space = policy.observation_space
        states = th.arange(int(space.n), device=weights.device)  # type: ignore[attr-defined]

        def everywhere(outputs: th.Tensor) -> th.Tensor:
            observations = states + int(space.start)  # type: ignore[attr-defined]
            gain = bonus(policy.solve(outputs, Context()), observations, outputs, Context(), strength).mean()
            losses.append(-gain.detach())
            return -gain

        descent.accumulate(states, by_autograd(everywhere))
    return float(sum(losses))


def accumulate_perturbation(
    parameters: Sequence[th.Tensor], noise: Sequence[th.Tensor], sides: Sequence[np.ndarray], width: float, unit: bool
) -> None:
    """
    Add −(F̂₊ − F̂₋)·u/width, from the returns of the trajectories on both ``sides``.

    :param unit: Whether the returns are standardised
    """
    slope = (sides[0].mean() - sides[1].mean()) / width
    if unit:
        mean, variance = distributed.moments(np.concatenate(sides))
        slope = slope / math.sqrt(variance) if variance > (ROUNDING * mean) ** 2 else 0.0
    for parameter, direction in zip(parameters, noise, strict=True):
        parameter.grad = -slope * direction if parameter.grad is None else parameter.grad - slope * direction


def pieces(rows: int, most: int, outputs: int) -> Iterator[slice]:
    """Of nearly equal size, since batch norm cannot train on a last piece of one row."""
    count = math.ceil(rows / max(min(most, MOST_SCORES // outputs), 16))
    return (slice(rows * piece // count, rows * (piece + 1) // count) for piece in range(count))
