"""How much of PDA's lead over PPO comes from its update, and how much from its critic and window."""

from dataclasses import replace

import numpy as np
import torch as th

import sb3_pda
from benchmarks.job import Agent, Job, finished
from benchmarks.returns import PDA, PPO, TO_1M
from benchmarks.tables import cell, table

CLIP_RANGE = 0.2


class Clipped(sb3_pda.PDA):
    """
    PDA's networks, critic, window and gradient steps, with PPO's clipped loss in place of the regression. Older
    rollouts count with the truncated importance weights that the critic gives them.
    """

    def train(self) -> None:
        policy = self.policy
        with self._all_or_nothing():
            batch = self._add_to_window(self._rollout)
            before = batch.tensor(batch.log_probs)
            _, effort = self._begin_step()
            labels = self._evaluate(batch, self._rewards(batch), effort)
            advantages = batch.tensor(batch.importance_weights * self._scale(labels)[0])
            for rows in self._fitter(policy.score_net, self.gradient_steps).minibatches(len(before), effort):
                with th.enable_grad():
                    distribution = policy.solve(policy.score_net(batch.inputs[rows]), batch.context)
                    ratios = (distribution.log_prob(batch.actions[rows]) - before[rows]).exp()
                    clipped = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
                    loss = -th.minimum(ratios * advantages[rows], clipped * advantages[rows]).mean()
                policy.optimizer.zero_grad()
                loss.backward()
                policy.optimizer.step()
            policy.running_sum.advance(self._step(), 1.0, 0.0, 0.0)


CLIPPED = Agent("clipped", "benchmarks.ablation.Clipped")
#: By the update, and by what gives it its advantages
ARMS = {
    ("PDA's", "PDA's, 4 rollouts"): PDA,
    ("clipped", "PDA's, 4 rollouts"): CLIPPED,
    ("PDA's", "PDA's, 1 rollout"): replace(PDA, name="pda-window-1", settings={"window": 1}),
    ("clipped", "PDA's, 1 rollout"): replace(CLIPPED, name="clipped-window-1", settings={"window": 1}),
    ("SB3's PPO", "PPO's, 1 rollout"): PPO,
}
TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5")
CHECKPOINTS = tuple(steps for steps in TO_1M if steps <= 200_000)


def jobs(agent: Agent, task: str) -> list[Job]:
    """PDA and PPO have longer runs already, which pass through the same checkpoints."""
    return [Job(agent, task, seed, TO_1M if agent in (PDA, PPO) else CHECKPOINTS, 5) for seed in range(3)]


SUITES = {
    "ablation": [
        job for task in TASKS for agent in ARMS.values() if agent not in (PDA, PPO) for job in jobs(agent, task)
    ]
}


def report() -> None:
    rows = []
    for arm, agent in ARMS.items():
        results = (finished(jobs(agent, task)) for task in TASKS)
        returns = (np.array([run["curve"][len(CHECKPOINTS) - 1]["return"] for run in runs]) for runs in results)
        rows.append([*arm, *map(cell, returns)])
    table(["Update", "Critic and window", *TASKS], rows)
