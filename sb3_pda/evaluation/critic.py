"""Policy evaluation: fit the critic to the window, and label the window with advantages."""

from typing import NamedTuple

import numpy as np

from sb3_pda.evaluation.advantages import traced_advantages
from sb3_pda.evaluation.batch import Batch
from sb3_pda.fitting.regression import Fitter, Regression

ROUNDS = 2  # of fitting and relabelling; each carries rewards one λ-return further back
# A table does not generalise, so a rarely visited state keeps an old value. If that is too low, the policy learns to
# stay away for good. So a table starts from the better rewards, and converges faster, which is cheap for it.
TABLE_ROUNDS = 5
TABLE_OPTIMISM = 0.9  # the quantile of the rewards that its first values assume


class Labels(NamedTuple):
    """Arrays of shape (steps, envs)."""

    values: np.ndarray
    advantages: np.ndarray
    value_targets: np.ndarray


def evaluate(
    batch: Batch, rewards: np.ndarray, fitter: Fitter, gamma: float, gae_lambda: float, newest: int, effort: float
) -> Labels:
    """
    Estimate the advantages of the present policy from transitions of recent ones.

    :param rewards: With the regulariser already taken off
    :param newest: How many of the last steps are new. Only they move the value statistics.
    """
    transitions, scale = batch.transitions, batch.policy.value_scale
    ratios = batch.importance_weights

    def label() -> Labels:
        values, final_values = batch.values()
        errors = transitions.errors(rewards, values, final_values, gamma)
        advantages = traced_advantages(errors, transitions.cuts, ratios, gamma, gae_lambda)
        return Labels(values, advantages, values + ratios * advantages)

    is_table = batch.policy.value_net.is_table
    scale.guess(np.quantile(rewards, [TABLE_OPTIMISM]) if is_table else rewards, transitions.terminated, gamma)
    labels = label()
    scale.update(labels.value_targets[-newest:], batch.policy.value_net.layers[-1])
    if scale.std:
        for _ in range(TABLE_ROUNDS if is_table else ROUNDS):
            targets = (labels.value_targets - float(scale.mean)) / float(scale.std)
            fitter.fit(Regression(batch.inputs, batch.tensor(targets)), effort)
            labels = label()
    return labels
