"""The zoo has no hook for plugins, so this adds the algorithms to its tables."""

from functools import cache

from sb3_pda import PDA, PMD, REINFORCE
from sb3_pda.base import ScoreAlgorithm

ALGORITHMS: dict[str, type[ScoreAlgorithm]] = {"pda": PDA, "pmd": PMD, "reinforce": REINFORCE}


@cache
def register() -> None:
    """Give the zoo the three algorithms with their configs and samplers. Its own algorithms run as before."""
    # Imported late because importing the zoo patches Gymnasium's TimeLimit.
    try:
        from rl_zoo3 import ALGOS, exp_manager, hyperparams_opt
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. Install the `zoo` extra: in the checkout, pip install '.[zoo]'") from error
    from sb3_pda.zoo import entries, masks, samplers

    ALGOS.update(ALGORITHMS)
    for name, sampler in samplers.SAMPLERS.items():
        hyperparams_opt.HYPERPARAMS_SAMPLER[name] = sampler
        hyperparams_opt.HYPERPARAMS_CONVERTER[name] = samplers.to_arguments
    manager = exp_manager.ExperimentManager
    manager.read_hyperparameters = entries.extend(manager.read_hyperparameters, ALGORITHMS)  # type: ignore[assignment]
    for name in ("EvalCallback", "TrialEvalCallback"):
        setattr(exp_manager, name, masks.evaluating(getattr(exp_manager, name)))
