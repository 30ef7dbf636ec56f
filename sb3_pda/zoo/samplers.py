"""
What ``--optimize`` searches, around the defaults.

A sample replaces whole keys of the config entry, so none sets ``policy_kwargs``, which may hold the task's extractor.
"""

from collections.abc import Callable
from typing import Any

from optuna import Trial


def to_arguments(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments for a trial's parameters, of which the discounts are searched as 1 − x."""
    prefix = "one_minus_"
    return {
        name.removeprefix(prefix): 1 - value if name.startswith(prefix) else value
        for name, value in sampled_params.items()
    }


def _suggest_shared(trial: Trial) -> None:
    trial.suggest_float("one_minus_gamma", 1e-4, 0.1, log=True)
    trial.suggest_float("step_size", 0.2, 5.0, log=True)
    trial.suggest_float("critic_learning_rate", 3e-4, 1e-2, log=True)


def sample_prox(trial: Trial, n_actions: int, n_envs: int, additional_args: dict[str, Any]) -> dict[str, Any]:
    """For PDA and PMD."""
    _suggest_shared(trial)
    trial.suggest_float("one_minus_gae_lambda", 0.01, 0.3, log=True)
    trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True)
    trial.suggest_int("gradient_steps", 16, 128, log=True)
    trial.suggest_int("window", 1, 8, log=True)
    return to_arguments(trial.params)


def sample_reinforce(trial: Trial, n_actions: int, n_envs: int, additional_args: dict[str, Any]) -> dict[str, Any]:
    """``learning_rate`` is left alone, since setting it turns off the natural gradient."""
    _suggest_shared(trial)
    trial.suggest_int("n_trajectories", 4, 64, log=True)
    return to_arguments(trial.params)


SAMPLERS: dict[str, Callable[..., dict[str, Any]]] = {
    "pda": sample_prox,
    "pmd": sample_prox,
    "reinforce": sample_reinforce,
}
