"""Steps and seconds until an agent first reaches a return, and a table that sets agents side by side."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import median

import gymnasium as gym
import torch as th
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.job import EVALUATION_SEED, RESULTS, Agent, write_result

TRANSITIONS = 2048  # in each update of every agent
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

    def pursue(self, agent: Agent, seed: int) -> list[dict[str, float]]:
        """The learning curve up to the threshold. Seconds are CPU time on one thread, less evaluation."""
        th.set_num_threads(1)
        model = agent.make(make_vec_env(self.make_env, agent.n_envs, seed=seed), seed)
        curve, seconds = [], 0.0
        while model.num_timesteps < self.most_steps and not (curve and curve[-1]["return"] >= self.threshold):
            start = time.process_time()
            model.learn(self.updates * TRANSITIONS, reset_num_timesteps=False)
            seconds += time.process_time() - start
            env = make_vec_env(self.make_env, min(self.episodes, 20), seed=EVALUATION_SEED + 100 * seed)
            score, _ = evaluate_policy(model, env, self.episodes, use_masking=env.has_attr("action_masks"))
            curve.append({"steps": model.num_timesteps, "seconds": round(seconds, 2), "return": round(score, 3)})
        return curve


def compare(suite: str, goal: Goal, agents: Sequence[Agent]) -> None:
    """Run the seeds that have no result file yet, and print a table row of medians for each agent."""
    for agent in agents:
        ends = []
        for seed in SEEDS:
            path = RESULTS / suite / f"{goal.name}-{agent.name}-{seed}.json"
            if not path.exists():
                curve = goal.pursue(agent, seed)
                write_result(path, {"agent": asdict(agent), "threshold": goal.threshold, "curve": curve})
            ends.append(json.loads(path.read_text())["curve"][-1])
        steps, seconds, score = (median(end[key] for end in ends) for key in ("steps", "seconds", "return"))
        reached = sum(end["return"] >= goal.threshold for end in ends)
        pace = 1e6 * sum(end["seconds"] for end in ends) / sum(end["steps"] for end in ends)
        print(
            f"| {goal.name} | {agent.name} | {reached} of {len(ends)} reached | {steps:,} steps | {seconds:.1f} s "
            f"| {pace:.0f} µs a step | return {score:.2f} |",
            flush=True,
        )
