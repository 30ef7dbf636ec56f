"""
What wrote this folder, with ``python -m tests.saving.format_1.write``.

Do not run it to make a test pass: the files stand for those on users' disks. Raise ``FORMAT_VERSION``, teach ``load``
to convert the old format, and give the new one a folder of its own.
"""

import json
from pathlib import Path

import numpy as np

import sb3_pda as pda
from benchmarks.reach import Reach, with_states
from tests.robustness.small_models import ITERATION, small

FOLDER = Path(__file__).parent
POSITIONS = np.linspace(-1, 1, 9)[:, None]
MODELS = {
    "pda_box": (pda.PDA, Reach(), {"action_set": pda.Bounds(-0.2, 1), "step_rule": pda.Polynomial()}),
    "pda_linear": (pda.PDA, Reach(), {"policy": "LinearPolicy"}),
    "pda_start": (pda.PDA, Reach(), {"start_policy": FOLDER / "pda_box.zip"}),
    "pmd_states": (pda.PMD, with_states(5), {"prox": pda.Tsallis(0.7), "step_size": "lin_2"}),
    "reinforce_finite": (pda.REINFORCE, Reach().finite(), {}),
}


def behaviour(policy, task):
    """Deterministic actions, with their log-probabilities and the values, which show smaller changes."""
    observations = task.observe(POSITIONS, 0).astype(task.dtype)
    _, values, log_probs = policy(policy.obs_to_tensor(observations)[0], deterministic=True)
    actions = policy.predict(observations, deterministic=True)[0]
    return {"actions": actions.tolist(), "log_probs": log_probs.tolist(), "values": values.tolist()}


if __name__ == "__main__":
    expected = {}
    for name, (algorithm, task, settings) in MODELS.items():
        model = small(algorithm, task.env(4), learning_rate=0.05, **settings).learn(10 * ITERATION)
        model.save(FOLDER / name)
        model.policy.save(FOLDER / f"{name}.policy")
        expected[name] = behaviour(model.policy, task)
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
