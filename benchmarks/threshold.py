"""Steps and seconds until an agent first reaches a return, and a table that sets agents side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.job import EVALUATION_SEED, RESULTS, Agent, Call, finished
from benchmarks.tables import table
from benchmarks.timing import TRANSITIONS

SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Goal:
    """Reach a mean deterministic return of ``threshold`` over ``episodes``, tested every ``updates`` updates."""

    name: str
    make_env: Callable[[], gym.Env]
    threshold: float
    most_steps: int
    episodes: int
    updates: int = 1

    def pursue(self, agent: Agent, seed: int) -> dict[str, Any]:
        """The learning curve up to the threshold. Seconds are CPU time on one thread, less evaluation."""
        model = agent.make(make_vec_env(self.make_env, agent.n_envs, seed=seed), seed)
        curve, seconds = [], 0.0
        while model.num_timesteps < self.most_steps and not (curve and curve[-1]["return"] >= self.threshold):
            start = time.process_time()
            model.learn(self.updates * TRANSITIONS, reset_num_timesteps=False)
            seconds += time.process_time() - start
            env = make_vec_env(self.make_env, min(self.episodes, 20), seed=EVALUATION_SEED + 100 * seed)
            score, _ = evaluate_policy(model, env, self.episodes, use_masking=env.has_attr("action_masks"))
            curve.append({"steps": model.num_timesteps, "seconds": round(seconds, 2), "return": round(score, 3)})
        return {"agent": asdict(agent), "threshold": self.threshold, "curve": curve}

    def runs(self, folder: str, agent: Agent) -> list[Call]:
        name = f"{self.name}-{agent.name}"
        return [Call(RESULTS / folder / f"{name}-{seed}.json", partial(self.pursue, agent, seed)) for seed in SEEDS]


def compare(folder: str, pairs: Sequence[tuple[Goal, Agent]]) -> None:
    """Print a row of medians for each pair."""
    rows = []
    for goal, agent in pairs:
        ends = [result["curve"][-1] for result in finished(goal.runs(folder, agent))]
        steps, seconds, score = (median(end[key] for end in ends) for key in ("steps", "seconds", "return"))
        reached = sum(end["return"] >= goal.threshold for end in ends)
        pace = 1e3 * sum(end["seconds"] for end in ends) / sum(end["steps"] for end in ends)
        figures = [f"{reached} of {len(ends)}", f"{steps:,}", f"{seconds:.1f}", f"{pace:.2f}", f"{score:.2f}"]
        rows.append([goal.name, agent.name, *figures])
    table(["Task", "Algorithm", "Reached", "Steps", "Seconds", "ms a step", "Return"], rows)
