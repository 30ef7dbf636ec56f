"""What an update writes to the logger."""

import numpy as np
import torch as th
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import explained_variance

from sb3_pda.evaluation.batch import Batch
from sb3_pda.evaluation.critic import Labels
from sb3_pda.fitting.regression import Regression
from sb3_pda.prox.distributions import Distribution, Gaussian, parts_of


class Probe:
    """A few hundred states, spread over a batch, on which the policy is compared before and after an update."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        stride = batch.transitions.size // 512
        self.rows = slice(None, None, stride + (stride % 2 == 0))  # odd, so as not to follow one env of 2^n
        self.context = batch.context_of(self.rows)
        self.before = batch.policy.solve(batch.outputs[self.rows], self.context)

    def record(self, logger: Logger, problem: Regression | None = None, added: th.Tensor | None = None) -> None:
        """Log the new policy, and how well ``problem`` was fitted, whose targets contain the advantages ``added``."""
        outputs = self.batch.outputs_now(self.rows)
        after = self.batch.policy.solve(outputs, self.context)
        logger.record("train/approx_kl", float(self.before.kl(after).mean()))
        record_policy(logger, after)
        if problem is not None and problem.centred is not None and added is not None:
            error, added = problem.centred(outputs, self.rows) - problem.targets[self.rows], added[self.rows]
            logger.record("train/loss", float(error.square().mean()))
            if added.any():
                logger.record("train/step_realized", 1 + float(error @ added / (added @ added)))


def record_policy(logger: Logger, distribution: Distribution) -> None:
    logger.record("train/entropy_loss", -float(distribution.entropy().mean()))
    last = parts_of(distribution)[-1]
    if isinstance(last, Gaussian):
        logger.record("train/std", float(last.curvature.variances.sqrt().mean()))
        if last.residual is not None:
            logger.record("train/solver_residual", float(last.residual.mean()))


def record_critic(logger: Logger, labels: Labels) -> None:
    values, targets = labels.values.ravel(), labels.value_targets.ravel()
    logger.record("train/value_loss", float(np.square(values - targets).mean()))
    logger.record("train/explained_variance", explained_variance(values, targets))
    logger.record("train/advantage_std", float(labels.advantages.std()))
