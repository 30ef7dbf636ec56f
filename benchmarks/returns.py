"""Returns under default settings, beside PPO and published scores."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.job import Agent, Job, finished
from benchmarks.tables import PICTURES, cell, span, table

MUJOCO = ("Walker2d-v5", "Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5")
BESIDE_PPO = MUJOCO[:4]
TO_1M = (25_000, 50_000, 100_000, 150_000, 200_000, 300_000, 400_000, 600_000, 800_000, 1_000_000)
CLASSIC = {
    "CartPole-v1": 25_000,
    "InvertedPendulum-v5": 30_000,
    "Acrobot-v1": 100_000,
    "Pendulum-v1": 100_000,
    "LunarLander-v3": 300_000,
}
SPARSE = {"MountainCar-v0": 200_000, "FrozenLake8x8-v1": 200_000, "Taxi-v4": 150_000}
FOR_REINFORCE = {"CartPole-v1": 100_000, "InvertedPendulum-v5": 200_000} | dict.fromkeys(MUJOCO[:3], 1_000_000)
#: Tianshou's PPO at its peak within 1M steps, and its SAC: examples/mujoco/README.md of thu-ml/tianshou
PUBLISHED = {
    "Walker2d-v5": (3589, 5007),
    "Hopper-v5": (2609, 3542),
    "HalfCheetah-v5": (5784, 12139),
    "Ant-v5": (3258, 5850),
    "Humanoid-v5": (787, 5489),
}

PDA = Agent("pda", "sb3_pda.PDA")
PMD = Agent("pmd", "sb3_pda.PMD")
REINFORCE = Agent("reinforce", "sb3_pda.REINFORCE")
TSALLIS = [Agent(f"{agent.name}-tsallis", agent.build, {"prox": "tsallis"}) for agent in (PDA, PMD)]
PPO = Agent("ppo", "stable_baselines3.PPO", {"n_steps": 256}, vec_normalize=True)
SBX = replace(PPO, name="sbx", build="sbx.PPO")
RANDOM = Agent("random", "benchmarks.random_agent.RandomAgent")

SUITES = {
    "classic": [
        *(Job(agent, task, seed, (n,)) for agent in (PDA, PMD) for task, n in CLASSIC.items() for seed in range(3)),
        *(Job(agent, "CartPole-v1", seed, (25_000,)) for agent in TSALLIS for seed in range(3)),
    ],
    "sparse": [
        Job(agent, task, seed, (n,), final_episodes=500)
        for agent in (PDA, PMD, REINFORCE)
        for task, n in SPARSE.items()
        for seed in range(5)
    ],
    "mujoco-pda": [Job(PDA, task, seed, TO_1M) for seed in range(5) for task in MUJOCO],
    "mujoco-pmd": [Job(PMD, task, seed, (1_000_000,)) for seed in range(3) for task in BESIDE_PPO],
    "mujoco-ppo": [Job(PPO, task, seed, TO_1M) for seed in range(3) for task in BESIDE_PPO],
    "mujoco-sbx": [Job(SBX, task, seed, TO_1M) for seed in range(3) for task in BESIDE_PPO],
    "reinforce": [
        Job(REINFORCE, task, seed, tuple(n * tenths // 10 for tenths in (5, 9, 10)))
        for seed in range(5)
        for task, n in FOR_REINFORCE.items()
    ],
    "random": [Job(RANDOM, task, 0, (0,)) for task in (*CLASSIC, *MUJOCO)],
}


def curves(agent: Agent, task: str) -> np.ndarray:
    """(seeds, checkpoints, 3): steps, seconds and return of each finished run."""
    jobs = [job for jobs in SUITES.values() for job in jobs if job.agent == agent and job.task == task]
    runs = [result["curve"] for result in finished(jobs)]
    return np.array([[[point[key] for key in ("steps", "seconds", "return")] for point in run] for run in runs])


def final(agent: Agent, task: str) -> np.ndarray:
    runs = curves(agent, task)
    return runs[:, -1, 2] if runs.size else runs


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
    for agent, name in ((PDA, "PDA"), (PMD, "PMD"), (PPO, "SB3 PPO"), (SBX, "SBX PPO")):
        shares, interval = [final(agent, task) / PUBLISHED[task][0] for task in BESIDE_PPO], "-"
        if min(map(len, shares)) > 1:
            drawn = stats.bootstrap(shares, interquartile_mean, method="percentile", random_state=0)
            interval = "{:.2f} to {:.2f}".format(*drawn.confidence_interval)
        rows.append([name, min(map(len, shares)), f"{interquartile_mean(*shares):.2f}", interval])
    table(["Algorithm", "Seeds", "Interquartile mean", "95% interval"], rows)


def first_reach(runs: np.ndarray, goal: float) -> np.ndarray:
    """
    The steps and seconds at which the mean curve of ``runs`` first passes ``goal``, straight between checkpoints.
    They are NaN if it never does.
    """
    curve = runs.mean(axis=0)
    above = np.flatnonzero(curve[:, 2] >= goal)
    if not above.size:
        return np.full(2, np.nan)
    around = curve[max(above[0] - 1, 0) : above[0] + 1]
    return np.array([np.interp(goal, around[:, 2], around[:, column]) for column in (0, 1)])


def published_table() -> None:
    rows = []
    for task, (ppo, sac) in PUBLISHED.items():
        runs = curves(PDA, task)
        reached, mean, last = first_reach(runs, ppo), runs[..., 2].mean(axis=0), runs[:, -1, 2]
        shares = (mean[-1] / sac, mean[-1] / mean.max(), last.min() / np.median(last))
        steps = "not reached" if np.isnan(reached[0]) else f"{reached[0] / 1000:.0f}k"
        rows.append([task, ppo, steps, sac, *(f"{share:.0%}" for share in shares)])
    header = ["PPO's peak", "PDA's steps to it", "SAC", "PDA at 1M / SAC", "Last / best checkpoint"]
    table(["Task", *header, "Worst / median seed"], rows)


def ppo_table() -> None:
    """How many times more the peers spend than PDA to get to PPO's last score. SBX's whole run counts if it fails."""
    rows, leads = [], []
    for task in BESIDE_PPO:
        *whole_run, goal = curves(PPO, task).mean(axis=0)[-1]
        ours, ppo, sbx = (first_reach(curves(agent, task), goal) for agent in (PDA, PPO, SBX))
        sbx = np.fmin(sbx, curves(SBX, task).mean(axis=0)[-1, :2])
        leads.append((np.array([whole_run, ppo, sbx]) / ours).ravel())
        rows.append([task, cell(final(PPO, task)), cell(final(SBX, task)), f"{ours[0] / 1000:.0f}k, {ours[1]:.0f} s"])
    rows.append(["Geometric mean", "", "", ""])
    for row, lead in zip(rows, [*leads, stats.gmean(leads)], strict=True):
        row += [f"{steps:.1f}x, {seconds:.1f}x" for steps, seconds in lead.reshape(-1, 2)]
    peers = ["SB3's whole run", "SB3's first time", "SBX's first time"]
    table(["Task", "SB3 PPO at 1M", "SBX PPO at 1M", "PDA gets to SB3's in", *peers], rows)


def picture() -> None:
    figure = Figure(figsize=(14, 5.2), layout="constrained")
    axes = figure.subplots(2, len(MUJOCO), sharey="col")
    for column, task in zip(axes.T, MUJOCO, strict=True):
        for agent, name, colour in ((PDA, "PDA", "tab:blue"), (PPO, "SB3 PPO", "tab:orange")):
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
        column[0].set(title=task, xlabel="million steps")
        column[1].set(xlabel="CPU seconds")
    for axis in axes[:, 0]:
        axis.set_ylabel("return")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(PICTURES / "mujoco.png", dpi=90)


def reinforce_table() -> None:
    """An update ends with its trajectories, so the last checkpoint overshoots. The one before it does not."""
    rows = []
    for task in FOR_REINFORCE:
        steps, _, returns = curves(REINFORCE, task).T
        rows += [[task, f"{steps[point].max():,.0f}", span(returns[point])] for point in (-2, -1)]
    table(["Task", "Most steps", "REINFORCE"], rows)


def report() -> None:
    return_tables()
    ppo_table()
    published_table()
    aggregate_table()
    reinforce_table()
    picture()
