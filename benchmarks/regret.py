"""Exact regret of tabular REINFORCE, and the log barrier against entropy against neither. Finished parts are skipped.

python -m benchmarks.regret
"""

import json
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.job import RESULTS, write_result
from sb3_pda import REINFORCE, EntropyBonus, LogBarrier, Phases
from sb3_pda.envs import FiniteMDP

PLOT = Path(__file__).parents[1] / "docs" / "img" / "regret.png"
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


def measure(name: str, family: Family, batch: int, episodes: int, **settings) -> dict:
    path = RESULTS / "regret" / f"{family.name}-{name.replace(', ', '-').replace(' ', '-')}.json"
    if not path.exists():
        runs = np.array([gaps(family, seed, batch, episodes, **settings) for seed in family.seeds])
        updates = np.unique(np.geomspace(1, runs.shape[1], 80).round().astype(int))
        regret, last_decade = batch * runs.mean(axis=0).cumsum()[updates - 1], updates >= updates[-1] / 10
        result = {"episodes": (batch * updates).tolist(), "regret": regret.round(2).tolist()}
        result["exponent"] = round(np.polyfit(np.log(updates[last_decade]), np.log(regret[last_decade]), 1)[0], 3)
        write_result(path, result | {"final_gaps": (runs[:, -1] / runs[:, 0]).round(4).tolist()})
    result = json.loads(path.read_text())
    final = np.array(result["final_gaps"])
    print(
        f"{family.name:7}{name:24} regret {result['regret'][-1]:7.0f}  exponent {result['exponent']:.2f}  final gap / "
        f"uniform's: mean {final.mean():.3f}, worst {final.max():.3f}, over 0.5 in {(final > 0.5).sum()}/{len(final)}"
    )
    return result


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


def main() -> None:
    th.set_num_threads(1)
    figure = Figure(figsize=(13, 4), layout="constrained")
    by_batch, *compared = figure.subplots(1, 3)
    for batch in BATCH_SIZES:
        result = measure(f"M{batch}", RANDOM, batch, EPISODES)
        by_batch.loglog(result["episodes"], result["regret"], label=f"M = {batch}, exponent {result['exponent']:.2f}")
    ends = np.array([1, EPISODES])
    by_batch.loglog(ends, 2 * ends ** (5 / 6), ":", color="gray", label="slope 5/6")
    by_batch.set_title("Random MDPs, by batch size")
    for axes, family, title in zip(compared, (RANDOM, CHAIN), ("Random MDPs", "Chain"), strict=True):
        for name, settings in regularizers(family.gamma).items():
            result = measure(name, family, COMPARED_BATCH, COMPARED_EPISODES, **settings)
            axes.plot(result["episodes"], result["regret"], "--" if "neither" in name else "-", label=name)
        axes.set_title(f"{title}, by regulariser (M = {COMPARED_BATCH})")
    for axes in figure.axes:
        axes.set(xlabel="episodes", ylabel="cumulative regret")
        axes.legend(frameon=False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=90)


if __name__ == "__main__":
    main()
