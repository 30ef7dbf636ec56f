"""Training runs, and the result files that they write."""

import json
import pkgutil
import platform
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cpuinfo import get_cpu_info
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

from benchmarks.tasks import make_task

RESULTS = Path(__file__).parent / "results"
EVALUATION_SEED = 1_000_000


class Run(Protocol):
    """What ``benchmarks.run`` does, unless ``path`` exists."""

    @property
    def path(self) -> Path: ...

    def result(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Call:
    """A run that is any function."""

    path: Path
    result: Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class Agent:
    """An algorithm with its settings. ``build`` is the dotted path of a callable that takes (policy, env, ...)."""

    name: str
    build: str
    settings: dict[str, Any] = field(default_factory=dict)
    policy: str = "MlpPolicy"
    n_envs: int = 8
    vec_normalize: bool = False

    def make(self, env, seed: int):
        return pkgutil.resolve_name(self.build)(self.policy, env, seed=seed, **self.settings)


@dataclass(frozen=True)
class Job:
    """Train ``agent`` on ``task`` and evaluate it deterministically at each of ``checkpoints`` steps."""

    agent: Agent
    task: str
    seed: int
    checkpoints: tuple[int, ...]
    final_episodes: int = 20
    episodes: int = 5

    @property
    def path(self) -> Path:
        return RESULTS / self.agent.name / f"{self.task.split('/')[-1]}-{self.checkpoints[-1]}-{self.seed}.json"

    def curve(self) -> list[dict[str, float]]:
        """Steps, seconds and mean return at each checkpoint. Seconds are CPU time on one thread, less evaluation."""
        env = make_task(self.task, self.agent.n_envs, self.seed)
        if self.agent.vec_normalize:
            env = VecNormalize(env)
        model = self.agent.make(env, self.seed)
        points, seconds = [], 0.0
        for steps in self.checkpoints:
            start = time.process_time()
            model.learn(steps - model.num_timesteps, reset_num_timesteps=False)
            seconds += time.process_time() - start
            episodes = self.final_episodes if steps == self.checkpoints[-1] else self.episodes
            score = self._evaluate(model, episodes)
            points.append({"steps": model.num_timesteps, "seconds": round(seconds, 2), "return": round(score, 3)})
        return points

    def result(self) -> dict[str, Any]:
        return {**asdict(self), "curve": self.curve()}

    def _evaluate(self, model, episodes: int) -> float:
        env = make_task(self.task, 5, EVALUATION_SEED + 100 * self.seed)
        if self.agent.vec_normalize:
            env = VecNormalize(env, training=False, norm_reward=False)
            sync_envs_normalization(model.get_env(), env)
        return float(np.mean(evaluate_policy(model, env, episodes, return_episode_rewards=True)[0]))


def finished(runs: Iterable[Run]) -> list[dict[str, Any]]:
    """The results of those ``runs`` that have one."""
    return [json.loads(run.path.read_text()) for run in runs if run.path.exists()]


def write_result(path: Path, result: dict[str, Any]) -> None:
    """Write ``result`` with the versions and hardware behind it. A file that exists is complete."""
    packages = ("stable-baselines3", "torch", "gymnasium", "mujoco", "numpy", "sbx-rl")
    machine = {"cpu": get_cpu_info()["brand_raw"], "python": platform.python_version()}
    machine |= {package: version(package) for package in packages}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({**result, "machine": machine}, default=repr, allow_nan=False) + "\n")
    partial.replace(path)
