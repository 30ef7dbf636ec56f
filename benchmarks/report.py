"""Print the tables of docs/results.md and redraw its picture, from the committed result files.

python -m benchmarks.report
"""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from benchmarks.job import RESULTS, Agent
from benchmarks.suites import BESIDE_PPO, CLASSIC, MUJOCO, PDA, PMD, PPO, RANDOM, REINFORCE, SPARSE, SUITES, TSALLIS

PICTURE = Path(__file__).parents[1] / "docs" / "img" / "mujoco.png"
#: Tianshou's PPO at its peak within 1M steps, and its SAC: examples/mujoco/README.md of thu-ml/tianshou
PUBLISHED = {
    "Walker2d-v5": (3589, 5007),
    "Hopper-v5": (2609, 3542),
    "HalfCheetah-v5": (5784, 12139),
    "Ant-v5": (3258, 5850),
    "Humanoid-v5": (787, 5489),
}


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


def span(returns: np.ndarray) -> str:
    return f"{number(returns.mean())} ({number(returns.min())} to {number(returns.max())})"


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
    agents = (PDA, PMD, REINFORCE)
    rows = [[task, f"{steps:,}", *(span(final(agent, task)) for agent in agents)] for task, steps in SPARSE.items()]
    table(["Task", "Steps", "PDA", "PMD", "REINFORCE"], rows)


def interquartile_mean(*tasks: np.ndarray) -> float:
    return stats.trim_mean(np.concatenate(tasks), 0.25)


def aggregate_table() -> None:
    """Over all runs, each as a share of the published PPO's peak. The bootstrap draws seeds within each task."""
    rows = []
    for agent, name in ((PDA, "PDA"), (PMD, "PMD"), (PPO, "SB3 PPO")):
        shares, interval = [final(agent, task) / PUBLISHED[task][0] for task in BESIDE_PPO], "-"
        if len(shares[0]) > 1:
            drawn = stats.bootstrap(shares, interquartile_mean, method="percentile", random_state=0)
            interval = "{:.2f} to {:.2f}".format(*drawn.confidence_interval)
        rows.append([name, len(shares[0]), f"{interquartile_mean(*shares):.2f}", interval])
    table(["Algorithm", "Seeds", "Interquartile mean", "95% interval"], rows)


def published_table() -> None:
    rows = []
    for task, (ppo, sac) in PUBLISHED.items():
        steps, _, mean = curves(PDA, task).mean(axis=0).T
        reached = f"{steps[mean >= ppo][0]:,.0f}" if mean.max() >= ppo else "not reached"
        rows.append([task, ppo, reached, sac, f"{mean[-1] / sac:.0%}", f"{mean[-1] / mean.max():.0%}"])
    header = ["PPO's peak", "PDA's first checkpoint above it", "SAC", "PDA at 1M / SAC", "PDA's last / best checkpoint"]
    table(["Task", *header], rows)


def ppo_table() -> None:
    rows = []
    for task in BESIDE_PPO:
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
        sides = list(max(rates.values(), key=len))
        peers = [side for side in sides if side.endswith(("PPO", "pdarl"))]
        rows = [
            [
                case,
                *(f"{row[side]:,}" if side in row else "-" for side in sides),
                *(f"{row['PDA'] / row[peer]:.1f}x" if peer in row else "-" for peer in peers),
            ]
            for case, row in rates.items()
        ]
        table(["Case", *sides, *(f"PDA / {peer}" for peer in peers)], rows)


def picture() -> None:
    figure, axes = plt.subplots(2, len(MUJOCO), figsize=(14, 5.2), sharey="col", layout="constrained")
    for column, task in zip(axes.T, MUJOCO, strict=True):
        for agent, name, colour in ((PDA, "PDA", "tab:blue"), (PPO, "SB3 PPO, 1 seed", "tab:orange")):
            runs = curves(agent, task)
            if not runs.size:
                continue
            steps, seconds, mean = runs.mean(axis=0).T
            for axis, x in zip(column, (steps / 1e6, seconds), strict=True):
                axis.plot(x, mean, color=colour, label=name)
                axis.fill_between(x, runs[..., 2].min(axis=0), runs[..., 2].max(axis=0), color=colour, alpha=0.2, lw=0)
                axis.grid(alpha=0.3)
        for axis in column:
            axis.axhline(PUBLISHED[task][0], color="grey", ls=":", label="PPO's published peak")
        seeds = len(curves(PDA, task))
        column[0].set(title=f"{task}, {seeds} seeds", xlabel="million steps")
        column[1].set(xlabel="CPU seconds")
    for axis in axes[:, 0]:
        axis.set_ylabel("return")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    return_tables()
    aggregate_table()
    published_table()
    ppo_table()
    speed_tables()
    picture()
