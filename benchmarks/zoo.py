"""The shipped zoo entries, trained through the command line, beside the zoo's own PPO."""

import contextlib
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import sb3_pda
import sb3_pda.zoo
from benchmarks.job import EVALUATION_SEED, RESULTS, Call, finished
from benchmarks.tables import cell, table

ALGORITHMS = ("PDA", "PMD")
EPISODES = 50
#: The return of the zoo's PPO, and its steps: benchmark.md of DLR-RM/rl-baselines3-zoo, on the tasks' older versions
PUBLISHED = {
    "CartPole-v1": (500, 100_000),
    "Pendulum-v1": (-172, 100_000),
    "MountainCarContinuous-v0": (88.3, 20_000),
    "MountainCar-v0": (-110, 1_000_000),
    "Acrobot-v1": (-73.5, 1_000_000),
    "LunarLander-v3": (242, 1_000_000),
    "LunarLanderContinuous-v3": (271, 1_000_000),
    "Swimmer-v5": (282, 1_000_000),
    "HalfCheetah-v5": (5819, 1_000_000),
    "Hopper-v5": (2410, 1_000_000),
    "Walker2d-v5": (3479, 1_000_000),
    "Ant-v5": (1327, 1_000_000),
    "BipedalWalker-v3": (288, 5_000_000),
}
MOST_STEPS = 1_000_000


def steps_for(task: str) -> int:
    return min(PUBLISHED[task][1] // 2, MOST_STEPS)


def command(algorithm: str, task: str, steps: int, folder: str, *flags: str) -> None:
    """Run ``sb3_pda train`` in this process, without its printing."""
    arguments = f"train --algo {algorithm.lower()} --env {task} -n {steps} --verbose 0".split()
    with contextlib.redirect_stdout(None):
        sb3_pda.zoo.main([*arguments, "-f", folder, *flags])


def train(algorithm: str, task: str, seed: int = 0) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        command(algorithm, task, steps_for(task), folder, f"--seed={seed}", "--eval-freq=-1")
        seconds = time.process_time() - start
        model = getattr(sb3_pda, algorithm).load(next(Path(folder).rglob(f"{task}.zip")))
    env = make_vec_env(task, 10, EVALUATION_SEED, env_kwargs={"render_mode": None})
    score = float(evaluate_policy(model, env, EPISODES)[0])
    return {"seed": seed, "steps": model.num_timesteps, "seconds": round(seconds, 2), "return": round(score, 3)}


def run(algorithm: str, task: str) -> Call:
    return Call(RESULTS / "zoo" / f"{task}-{algorithm}-{steps_for(task)}.json", partial(train, algorithm, task))


SUITES = {f"zoo-{algorithm.lower()}": [run(algorithm, task) for task in PUBLISHED] for algorithm in ALGORITHMS}


def report() -> None:
    rows = []
    for task, (score, steps) in PUBLISHED.items():
        ours = (cell([result["return"] for result in finished([run(name, task)])]) for name in ALGORITHMS)
        rows.append([task, f"{steps:,}", score, f"{steps_for(task):,}", *ours])
    table(["Task", "PPO's steps", "PPO", "Steps", *ALGORITHMS], rows)
