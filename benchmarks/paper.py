"""The tasks of Ju & Lan, and others that need the settings of docs/paper.md."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.job import EVALUATION_SEED, RESULTS, Agent, Call, finished
from benchmarks.tables import table
from benchmarks.tasks import make_task
from sb3_pda import BlowUpGuard, Monomials, Ramps
from sb3_pda.envs import LQR, FiniteMDP, GridWorld

MDP_GAMMA = 0.9


@dataclass(frozen=True)
class Study:
    """Train ``agent`` for at most ``steps`` on ``make_env(n_envs, seed)``, and ``measure`` the last iterate."""

    agent: Agent
    make_env: Callable[[int, int], VecEnv]
    steps: int
    seeds: int
    measure: Callable[..., float]

    def runs(self) -> list[Call]:
        name = self.agent.name
        return [Call(RESULTS / "paper" / f"{name}-{seed}.json", partial(self.run, seed)) for seed in range(self.seeds)]

    def run(self, seed: int) -> dict:
        model = self.agent.make(self.make_env(self.agent.n_envs, seed), seed)
        start = time.process_time()
        model.learn(self.steps - self.steps % (model.n_steps * model.n_envs))
        seconds = time.process_time() - start
        result = {"steps": model.num_timesteps, "seconds": round(seconds, 2), "value": float(self.measure(model))}
        return {"settings": self.agent.settings, "seed": seed, **result}


def ten_states(terminations: bool = False, scale: float = 1.0) -> FiniteMDP:
    mdp = FiniteMDP.random(10, 3, seed=0)
    return FiniteMDP(mdp.transitions, scale * mdp.rewards, terminal=terminations & (np.arange(10) == 9))


def tabular_policy(model) -> np.ndarray:
    with th.no_grad():
        return model.policy.get_distribution(th.arange(model.observation_space.n)).distribution.probs.numpy()


def gap_closed(mdp: FiniteMDP, model) -> float:
    """The share of the uniform policy's gap that the exploring policy has closed."""
    uniform = np.full(mdp.rewards.shape, 1 / mdp.n_actions)
    policies = (uniform, tabular_policy(model), mdp.solve(model.gamma)[1])
    worst, found, best = (mdp.start @ mdp.values(policy, model.gamma) for policy in policies)
    return (found - worst) / (best - worst)


def distance_to_soft_optimum(mdp: FiniteMDP, model) -> float:
    """Total variation, in the state where it is largest."""
    return np.abs(tabular_policy(model) - mdp.solve(model.gamma, model.ent_coef)[1]).sum(axis=1).max() / 2


def lqr_cost(model) -> float:
    """Exact for a linear controller, whose gain is read off its actions at 0 and at the unit vectors."""
    actions = model.predict(np.eye(6, 5, -1), deterministic=True)[0].astype(np.float64)
    return LQR().policy_cost((actions[1:] - actions[0]).T, actions[0])


def grid_cost(model) -> float:
    return GridWorld().policy_cost(lambda observations: np.eye(4)[model.predict(observations, deterministic=True)[0]])


def mean_return(task: str, model) -> float:
    return evaluate_policy(model, make_task(task, 10, EVALUATION_SEED + 100 * model.seed), 20)[0]


def on_mdp(name: str, measure: Callable, ent_coef: float = 0.0, **variant) -> Study:
    def make_env(n_envs: int, seed: int) -> VecEnv:
        return make_vec_env(lambda: gym.wrappers.TimeLimit(ten_states(**variant), 1000), n_envs, seed)

    agent = Agent(name, "sb3_pda.PDA", {"gamma": MDP_GAMMA, "ent_coef": ent_coef}, "LinearPolicy")
    return Study(agent, make_env, 400_000 if ent_coef else 200_000, 1, partial(measure, ten_states(**variant)))


def on_task(agent: Agent, task: str, steps: int, seeds: int, measure: Callable | None = None) -> Study:
    return Study(agent, partial(make_task, task), steps, seeds, measure or partial(mean_return, task))


LQR_SETTINGS = {
    "gamma": 0.99,
    "guard": BlowUpGuard(),
    "policy_kwargs": {"curvature": "full", "critic_features_class": Monomials},
}
GRID_SETTINGS = {
    "gamma": 0.99,
    "gae_lambda": 0.5,
    "ent_coef": 0.2,
    "window": 8,
    "learning_rate": 3e-3,
    "critic_learning_rate": 5e-3,
    "policy_kwargs": {"activation_fn": th.nn.ReLU, "features_extractor_class": Ramps},
}
STUDIES = [
    on_mdp("mdp", gap_closed),
    # Each ent_coef puts the soft optimum at least 0.2 from both the uniform and the greedy policy.
    on_mdp("mdp-soft", distance_to_soft_optimum, 0.2),
    on_mdp("mdp-soft-terminations", distance_to_soft_optimum, 0.7, terminations=True),
    on_mdp("mdp-soft-x100", distance_to_soft_optimum, 20.0, scale=100.0),
    on_task(Agent("lqr", "sb3_pda.PDA", LQR_SETTINGS, "LinearPolicy"), "sb3_pda/LQR-v0", 500_000, 10, lqr_cost),
    on_task(Agent("grid", "sb3_pda.PDA", GRID_SETTINGS), "sb3_pda/GridWorld-v0", 200_000, 10, grid_cost),
    on_task(Agent("mountain-car", "sb3_pda.PDA", {"noise_correlation": 0.9}), "MountainCarContinuous-v0", 50_000, 5),
    on_task(Agent("euclidean", "sb3_pda.PDA", {"prox": "euclidean"}), "InvertedPendulum-v5", 30_000, 3),
]
SUITES = {"paper": [run for study in STUDIES for run in study.runs()]}


def report() -> None:
    rows = []
    for study in STUDIES:
        values = [result["value"] for result in finished(study.runs())]
        rows.append([study.agent.name, len(values), *(f"{of(values):.5g}" for of in (np.mean, min, max))])
    table(["Study", "Seeds", "Mean", "Least", "Most"], rows)
