"""Print the tables of docs/results.md and redraw its picture, from the committed result files.

python -m benchmarks.report
"""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.job import RESULTS, Agent
from benchmarks.suites import CLASSIC, MUJOCO, PDA, PMD, PPO, RANDOM, SPARSE, SUITES, TSALLIS

PICTURE = Path(__file__).parents[1] / "docs" / "img" / "mujoco.png"


def curves(agent: Agent, task: str) -> np.ndarray:
    """(seeds, checkpoints, 3): steps, seconds and return of each finished run."""
    paths = [job.path for jobs in SUITES.values() for job in jobs if job.agent == agent and job.task == task]
    runs = [json.loads(path.read_text())["curve"] for path in paths if path.exists()]
    return np.array([[[point[key] for key in ("steps", "seconds", "return")] for point in run] for run in runs])


def final(agent: Agent, task: str) -> np.ndarray:
    runs = curves(agent, task)
    return runs[:, -1, 2] if runs.size else runs


def number(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.0f}"


def cell(returns: np.ndarray) -> str:
    if len(returns) < 2:
        return number(returns[0]) if len(returns) else "-"
    return f"{number(returns.mean())} ({', '.join(map(number, returns))})"


def table(header: list[str], rows: list[list]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def return_tables() -> None:
    cases = [(task, steps, (PDA, PMD)) for task, steps in (CLASSIC | dict.fromkeys(MUJOCO, 1_000_000)).items()]
    rows = []
    for task, steps, agents in [cases[0], ("CartPole-v1", 25_000, TSALLIS), *cases[1:]]:
        pda, pmd, floor = (final(agent, task) for agent in (*agents, RANDOM))
        share = f"{(pmd.mean() - floor.mean()) / (pda.mean() - floor.mean()):.0%}" if pda.size and pmd.size else "-"
        name = task + (", Tsallis" if agents is TSALLIS else "")
        rows.append([name, f"{steps:,}", cell(pda), cell(pmd), share, cell(floor)])
    table(["Task", "Steps", "PDA", "PMD", "PMD's share of PDA's gain", "Random"], rows)
    table(["Task", "Steps", "PDA"], [[task, f"{steps:,}", cell(final(PDA, task))] for task, steps in SPARSE.items()])

    rows = []
    for task in MUJOCO:
        ours, (steps, seconds, goal) = curves(PDA, task).mean(axis=0), curves(PPO, task).mean(axis=0)[-1]
        reached = ours[ours[:, 2] >= goal]
        lead = (
            [f"{reached[0, 0]:,.0f}", f"{steps / reached[0, 0]:.1f}x", f"{seconds / reached[0, 1]:.0f}x"]
            if len(reached)
            else ["not reached", "-", "-"]
        )
        rows.append([task, number(goal), *lead])
    table(["Task", "PPO at 1M steps", "PDA's first checkpoint above it", "Fewer steps", "Fewer seconds"], rows)


def speed_tables() -> None:
    for path in sorted((RESULTS / "speed").glob("*.json")):
        rates = json.loads(path.read_text())["rates"]
        sides = list(next(iter(rates.values())))
        peers = [side for side in sides if side.endswith("PPO")]
        rows = [
            [case, *(f"{row[side]:,}" for side in sides), *(f"{row['PDA'] / row[peer]:.1f}x" for peer in peers)]
            for case, row in rates.items()
        ]
        table(["Case", *sides, *(f"PDA / {peer}" for peer in peers)], rows)


def picture() -> None:
    figure, axes = plt.subplots(2, len(MUJOCO), figsize=(12, 5.2), sharey="col", layout="constrained")
    for column, task in zip(axes.T, MUJOCO, strict=True):
        for agent, name, colour in ((PDA, "PDA", "tab:blue"), (PPO, "SB3 PPO", "tab:orange")):
            runs = curves(agent, task)
            steps, seconds, mean = runs.mean(axis=0).T
            for axis, x in zip(column, (steps / 1e6, seconds), strict=True):
                axis.plot(x, mean, color=colour, label=f"{name}, {len(runs)} seed{'s' * (len(runs) > 1)}")
                axis.fill_between(x, runs[..., 2].min(axis=0), runs[..., 2].max(axis=0), color=colour, alpha=0.2, lw=0)
                axis.grid(alpha=0.3)
        column[0].set(title=task, xlabel="million steps")
        column[1].set(xlabel="CPU seconds")
    for axis in axes[:, 0]:
        axis.set_ylabel("return")
    axes[0, 0].legend()
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    return_tables()
    speed_tables()
    picture()
