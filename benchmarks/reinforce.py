"""Returns of REINFORCE under its defaults, on 5 seeds. Runs that already have a result file are skipped.

python -m benchmarks.reinforce [TASK ...]
"""

import argparse
import json

import numpy as np

from benchmarks.job import Job
from benchmarks.suites import REINFORCE

SEEDS = range(5)
STEPS = {
    "CartPole-v1": 100_000,
    "InvertedPendulum-v5": 200_000,
    "HalfCheetah-v5": 1_000_000,
    "Hopper-v5": 1_000_000,
    "Walker2d-v5": 1_000_000,
}


def jobs(task: str) -> list[Job]:
    return [Job(REINFORCE, task, seed, tuple(STEPS[task] * tenths // 10 for tenths in (5, 9, 10))) for seed in SEEDS]


def describe(task: str) -> str:
    """The returns at the last two checkpoints. An update ends with its trajectories, so the last one overshoots."""
    curves = [json.loads(job.path.read_text())["curve"] for job in jobs(task) if job.path.exists()]
    lines = []
    for points in list(zip(*curves, strict=True))[-2:]:
        returns, steps = [point["return"] for point in points], max(point["steps"] for point in points)
        lines.append(f"{task}, at most {steps:,} steps: mean {np.mean(returns):.0f} of {np.round(returns).tolist()}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(STEPS), help=", ".join(STEPS))
    tasks = parser.parse_args().tasks
    for same_seed in zip(*map(jobs, tasks), strict=True):  # so that a run that is cut short has every task
        for job in same_seed:
            if not job.path.exists():
                job.run()
    print("\n".join(map(describe, tasks)))


if __name__ == "__main__":
    main()
