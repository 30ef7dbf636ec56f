"""The experiments of Ju & Lan under their protocol: the discounted cost of training episodes, against steps."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
from gymnasium import spaces
from matplotlib.figure import Figure
from scipy import stats
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from benchmarks.job import RESULTS, Agent, finished
from benchmarks.returns import PDA, PMD, PPO, REINFORCE
from benchmarks.tables import PICTURES, table
from benchmarks.tasks import make_task
from sb3_pda import RandomFourier

GAMMA = 0.99
POINTS = 10  # on each curve
SEEDS, OFF_POLICY_SEEDS = 10, 3
DQN = Agent("dqn", "stable_baselines3.DQN", n_envs=1)
DDPG = Agent("ddpg", "benchmarks.costs.exploring_ddpg", n_envs=1)
PLAIN_PPO = replace(PPO, name="ppo-plain", vec_normalize=False)
WIDEST_BOX = 10.0  # for DDPG. The LQR's optimal controls stay well inside it.
NAMES = ("PDA", "PPO", "PDA, Tsallis", "PDA, linear", "PMD", "REINFORCE", "DQN", "DDPG", "PPO, plain")
COLOURS = {name: f"C{index}" for index, name in enumerate(NAMES)}
FOURIER = {"features_extractor_class": RandomFourier}
# κ is the authors'. Their SGD hardly fits the small directions of 100 features, so an exact fit needs a strong ridge.
PAPER_FOURIER = FOURIER | {"features_extractor_kwargs": {"kappa": 1.0}, "ridge": 0.1}


def exploring_ddpg(policy: str, env: VecEnv, seed: int) -> sb3.DDPG:
    """With the noise of the authors' code. DDPG spreads its actions over the whole box, and the LQR's is ±1e9."""
    box = env.action_space
    env.action_space = spaces.Box(box.low.clip(min=-WIDEST_BOX), box.high.clip(max=WIDEST_BOX), dtype=box.dtype)
    noise = NormalActionNoise(np.zeros(box.shape), np.full(box.shape, 0.1))
    return sb3.DDPG(policy, env, action_noise=noise, seed=seed)


class CostRecorder(VecEnvWrapper):
    """Notes each episode's discounted cost, and the step at which it ended."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__(env)
        self.steps, self.episodes = 0, []

    def reset(self):
        self.costs, self.discounts = np.zeros(self.num_envs), np.ones(self.num_envs)
        return self.venv.reset()

    def step_wait(self):
        _, rewards, dones, _ = result = self.venv.step_wait()
        self.steps += self.num_envs
        self.costs -= self.discounts * rewards
        self.discounts *= GAMMA
        if dones.any():
            self.episodes += [(self.steps, cost) for cost in self.costs[dones]]
            self.costs[dones], self.discounts[dones] = 0, 1
        return result

    def curve(self, checkpoints: np.ndarray) -> list[float]:
        """The mean cost of the episodes that ended since the checkpoint before, or failing any, of the next to end."""
        ends, costs = np.array(self.episodes).T
        edges = np.searchsorted(ends, [0, *checkpoints], side="right")
        starts = np.minimum(edges[:-1], len(costs) - 1)
        return [costs[start : max(stop, start + 1)].mean() for start, stop in zip(starts, edges[1:], strict=True)]


@dataclass(frozen=True)
class CostRun:
    agent: Agent
    task: str
    seed: int
    steps: int

    @property
    def path(self) -> Path:
        return RESULTS / "costs" / f"{self.task.split('/')[-1]}-{self.agent.name}-{self.steps}-{self.seed}.json"

    @property
    def checkpoints(self) -> np.ndarray:
        return np.arange(1, POINTS + 1) * self.steps // POINTS

    def result(self) -> dict[str, Any]:
        recorder = CostRecorder(make_task(self.task, self.agent.n_envs, self.seed))
        self.agent.make(VecNormalize(recorder) if self.agent.vec_normalize else recorder, self.seed).learn(self.steps)
        return asdict(self) | {"costs": [float(f"{cost:.5g}") for cost in recorder.curve(self.checkpoints)]}


@dataclass(frozen=True)
class Task:
    """``network_step`` and ``linear_step`` are the ``step_size`` of ``from_paper``."""

    name: str
    steps: int
    network_step: float
    linear_step: float
    off_policy: Agent
    off_policy_steps: int
    scale: str = "linear"  # of the plot's costs
    more_peers: tuple[tuple[str, Agent], ...] = ()

    def agents(self) -> dict[str, Agent]:
        finite = self.off_policy is DQN
        variants = {"": {}} | ({", Tsallis": {"prox": "tsallis"}} if finite else {})
        variants[", linear"] = {"policy_kwargs": FOURIER}
        agents = {}
        for variant, settings in variants.items():
            linear, suffix = "policy_kwargs" in settings, variant.replace(", ", "-").lower()
            ours = replace(PDA, name=f"pda{suffix}", settings=settings, policy="LinearPolicy" if linear else PDA.policy)
            theirs = settings | {"step_size": self.linear_step if linear else self.network_step}
            if linear and finite:
                theirs["policy_kwargs"] = PAPER_FOURIER
            agents[f"PDA{variant}"] = ours
            agents[f"from_paper{variant}"] = Agent(f"paper{suffix}", f"{PDA.build}.from_paper", theirs, ours.policy)
        peers = {"PPO": PPO, **dict(self.more_peers), self.off_policy.name.upper(): self.off_policy}
        return agents | {"PMD": PMD, "REINFORCE": REINFORCE} | peers

    def runs(self, agent: Agent) -> list[CostRun]:
        seeds, steps = (OFF_POLICY_SEEDS, self.off_policy_steps) if agent is self.off_policy else (SEEDS, self.steps)
        return [CostRun(agent, self.name, seed, steps) for seed in range(seeds)]


# The step sizes are those of the authors' code. On the pendulum it has λ = 0, the limit of long steps. It has no linear
# scores for Box actions, so those two are the best of four on seed 100.
TASKS = {
    "grid": Task("sb3_pda/GridWorld-v0", 100_000, 0.1, 0.01, DQN, 50_000, more_peers=(("PPO, plain", PLAIN_PPO),)),
    "lander": Task("LunarLander-v3", 100_000, 1.0, 0.1, DQN, 50_000),
    "pendulum": Task("InvertedPendulum-v5", 40_000, 1e4, 0.01, DDPG, 8000),
    "lqr": Task("sb3_pda/LQR-v0", 80_000, 1e-4, 1e-10, DDPG, 8000, "log"),
}
SUITES = {
    f"costs-{name}": sorted((run for agent in task.agents().values() for run in task.runs(agent)), key=lambda r: r.seed)
    for name, task in TASKS.items()
}


def mean_and_band(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the seeds on the first axis, and its 95% interval. Student's would make the LQR's negative."""
    low, high = stats.bootstrap([costs], np.mean, method="percentile", random_state=0).confidence_interval
    return costs.mean(axis=0), low, high


def report() -> None:
    figure, rows = Figure(figsize=(14, 5), layout="constrained"), {}
    for axes, (key, task) in zip(figure.subplots(1, len(TASKS)), TASKS.items(), strict=True):
        for name, agent in task.agents().items():
            runs = task.runs(agent)
            costs = np.array([result["costs"] for result in finished(runs)])
            if len(costs) < 2:
                continue
            mean, low, high = mean_and_band(costs)
            steps, colour = runs[0].checkpoints / 1000, COLOURS[name.replace("from_paper", "PDA")]
            axes.plot(steps, mean, "--" if "paper" in name else "-", color=colour, label=name)
            axes.fill_between(steps, low, high, color=colour, alpha=0.12, lw=0)
            budget = "" if runs[0].steps == task.steps else f" at {steps[-1]:.0f}k"
            rows.setdefault(name, {})[key] = f"{mean[-1]:.3g} ({low[-1]:.3g} to {high[-1]:.3g}){budget}"
        axes.set(title=task.name.split("/")[-1], xlabel="thousand steps", yscale=task.scale)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("discounted cost")
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(PICTURES / "costs.png", dpi=90)
    table(["Algorithm", *TASKS], [[name, *(row.get(key, "-") for key in TASKS)] for name, row in rows.items()])
