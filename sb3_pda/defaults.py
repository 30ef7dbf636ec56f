"""The settings of PDA and PMD that depend on the task, and those of the published algorithm."""

import math
from typing import Any

from gymnasium import spaces

from sb3_pda.observations import named_arrays

TRANSITIONS = 2048  # in one iteration, whatever the number of envs
LEAST_STEPS = 32  # of each env in one iteration
MOST_STEP_GROWTH = 8  # of the gradient steps, to make up for a small batch size

FOR_VECTORS: dict[str, Any] = {
    "learning_rate": 1e-3,
    "gradient_steps": 32,
    "critic_learning_rate": 3e-3,
    "critic_gradient_steps": 32,
    "window": 4,
    "batch_size": 512,
}
USUAL_VALUES = 32  # in Box observations, up to which those learning rates hold
# A convolutional network makes each pass dear, so these make fewer passes than PPO's ten epochs.
FOR_IMAGES: dict[str, Any] = {
    "learning_rate": 1e-3,
    "gradient_steps": 96,
    "critic_learning_rate": 1e-3,
    "critic_gradient_steps": 24,
    "window": 2,
    "batch_size": 96,
}
# Ridge regression realises all of a step, so without a limit one lucky trajectory would fix a state's action.
FOR_TABLES: dict[str, Any] = {"policy_kwargs": {"max_change": 0.5}}
# PMD never forgets an early mistake, so it takes shorter steps, above all where it has little evidence.
FOR_PMD_TABLES: dict[str, Any] = {"policy_kwargs": {"max_change": 0.5, "ridge": 4e-4}, "step_size": 0.5}
MOST_TABLE_ACTIONS = 64  # a table's ridge system grows with the square of this
FOR_NETWORKS = ("learning_rate", "gradient_steps", "critic_learning_rate", "critic_gradient_steps", "max_grad_norm")

PAPER_TRANSITIONS = 1024
FROM_PAPER: dict[str, Any] = {
    "gamma": 0.99,
    "gae_lambda": 1.0,
    "window": 1,
    "batch_size": 64,
    "learning_rate": 1e-3,
    "gradient_steps": 160,  # ten epochs
    "critic_learning_rate": 1e-3,
    "critic_gradient_steps": 80,
    "max_grad_norm": 1.0,
    "normalize_advantage": False,
    "curiosity": False,
    "cap_freak_rewards": False,
}
PAPER_POLICY: dict[str, Any] = {"normalize_observations": False, "normalize_values": False, "ortho_init": True}


def for_vectors(space: spaces.Space) -> dict[str, Any]:
    """Adam moves every weight alike, so over many inputs one step changes a network more, and fits more noise."""
    values = sum(math.prod(part.shape) for _, part in named_arrays(space) if isinstance(part, spaces.Box))
    excess = max(values / USUAL_VALUES, 1)
    powers = {"learning_rate": 1 / 4, "critic_learning_rate": 1 / 2}
    return FOR_VECTORS | {name: FOR_VECTORS[name] / excess**power for name, power in powers.items()}
