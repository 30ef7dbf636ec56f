"""Exact regret of tabular REINFORCE, and the log barrier against entropy against neither."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.job import RESULTS, Call, finished
from benchmarks.tables import PICTURES, table
from sb3_pda import REINFORCE, EntropyBonus, LogBarrier, Phases
from sb3_pda.envs import FiniteMDP

BATCH_SIZES, EPISODES = (1, 8, 64), 4096
COMPARED_BATCH, COMPARED_EPISODES = 32, 2048
STRONG = 30  # times the paper's λ


class Family(NamedTuple):
    name: str
    gamma: float
    horizon: int
    seeds: range

    def make(self, seed: int) -> FiniteMDP:
        return chain() if self.name == "chain" else FiniteMDP.random(6, 3, seed)


RANDOM, CHAIN = Family("random", 0.8, 16, range(5)), Family("chain", 0.9, 24, range(10))


def chain(length: int = 6) -> FiniteMDP:
    """Action 0 pays 0.3 and leads back to the first state. Action 1 leads on, and pays 1 in the last state only."""
    states = np.arange(length)
    transitions, rewards = np.zeros((length, 2, length)), np.zeros((length, 2))
    transitions[:, 0, 0] = transitions[states, 1, np.minimum(states + 1, length - 1)] = 1
    rewards[:, 0], rewards[-1, 1] = 0.3, 1
    return FiniteMDP(transitions, rewards, start=np.where(states, 0.01, 1 - 0.01 * (length - 1)))


class Recorded(REINFORCE):
    """Keeps the policy behind each update's trajectories."""

    tables: list[np.ndarray]

    def train(self) -> None:
        self.tables.append(self.policy.scores(th.arange(self.observation_space.n)).softmax(-1).numpy(force=True))
        super().train()


def gaps(family: Family, seed: int, batch: int, episodes: int, **settings) -> np.ndarray:
    """F* − F(π) at each update, by linear solves. 2^n − 1 updates end with a phase, before its truncation."""
    env, mdp = DummyVecEnv([partial(family.make, seed)] * batch), family.make(seed)
    settings |= {"gamma": family.gamma, "horizon": family.horizon, "step_size": math.sqrt(batch)}
    model = Recorded.from_paper("LinearPolicy", env, n_trajectories=batch, seed=1000 * seed, **settings)
    model.tables = []
    model.learn((episodes - batch) * family.horizon, log_interval=None)
    best = mdp.solve(family.gamma)[0]
    return np.array([mdp.start @ (best - mdp.values(table, family.gamma)) for table in model.tables])


def measure(family: Family, batch: int, episodes: int, **settings) -> dict:
    runs = np.array([gaps(family, seed, batch, episodes, **settings) for seed in family.seeds])
    updates = np.unique(np.geomspace(1, runs.shape[1], 80).round().astype(int))
    regret, last_decade = batch * runs.mean(axis=0).cumsum()[updates - 1], updates >= updates[-1] / 10
    result = {"episodes": (batch * updates).tolist(), "regret": regret.round(2).tolist()}
    result["exponent"] = round(np.polyfit(np.log(updates[last_decade]), np.log(regret[last_decade]), 1)[0], 3)
    return result | {"final_gaps": (runs[:, -1] / runs[:, 0]).round(4).tolist()}


def call(name: str, family: Family, batch: int, episodes: int, **settings) -> Call:
    path = RESULTS / "regret" / f"{family.name}-{name.replace(', ', '-').replace(' ', '-')}.json"
    return Call(path, partial(measure, family, batch, episodes, **settings))


def regularizers(gamma: float) -> dict[str, dict]:
    coef = (1 - gamma) / 2
    return {
        "barrier": {"regularizer": LogBarrier(coef)},
        "entropy": {"regularizer": EntropyBonus(coef)},
        f"barrier x{STRONG}": {"regularizer": LogBarrier(STRONG * coef)},
        f"entropy x{STRONG}": {"regularizer": EntropyBonus(STRONG * coef)},
        "neither": {"regularizer": None},
        "neither, no truncation": {"regularizer": None, "phases": Phases(1, steps="paper")},
    }


def by_regularizer(family: Family) -> dict[str, Call]:
    choices = regularizers(family.gamma).items()
    return {name: call(name, family, COMPARED_BATCH, COMPARED_EPISODES, **settings) for name, settings in choices}


PANELS = {
    "Random MDPs, by batch size": {f"M = {batch}": call(f"M{batch}", RANDOM, batch, EPISODES) for batch in BATCH_SIZES},
    f"Random MDPs, by regulariser (M = {COMPARED_BATCH})": by_regularizer(RANDOM),
    f"Chain, by regulariser (M = {COMPARED_BATCH})": by_regularizer(CHAIN),
}
SUITES = {"regret": [run for runs in PANELS.values() for run in runs.values()]}


def report() -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    for axes, (title, runs) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        rows = []
        for name, result in zip(runs, finished(runs.values()), strict=True):
            axes.plot(result["episodes"], result["regret"], "--" if "neither" in name else "-", label=name)
            final = np.array(result["final_gaps"])
            gaps = [f"{final.mean():.3f}", f"{final.max():.3f}", f"{(final > 0.5).sum()} of {len(final)}"]
            rows.append([name, f"{result['regret'][-1]:.0f}", f"{result['exponent']:.2f}", *gaps])
        table([title, "Regret", "Exponent", "Final gap, mean", "Final gap, worst", "Stuck"], rows)
        axes.set(title=title, xlabel="episodes", ylabel="cumulative regret")
    ends = np.array([1, EPISODES])
    figure.axes[0].loglog(ends, 2 * ends ** (5 / 6), ":", color="gray", label="slope 5/6")
    for axes in figure.axes:
        axes.legend(frameon=False)
    figure.savefig(PICTURES / "regret.png", dpi=90)
