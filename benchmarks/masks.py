"""Steps and seconds to a threshold on tasks with action masks, beside sb3-contrib's MaskablePPO."""

from functools import partial

import gymnasium as gym
from sb3_contrib.common import envs
from sb3_contrib.common.wrappers import ActionMasker

from benchmarks.job import Agent
from benchmarks.threshold import TRANSITIONS, Goal, compare


def masked_taxi() -> gym.Env:
    return ActionMasker(gym.make("Taxi-v4"), lambda env: env.unwrapped.action_mask(env.unwrapped.s))


GOALS = [
    Goal("Discrete", partial(envs.InvalidActionEnvDiscrete, 70, n_invalid_actions=55), 90, 30_720, 5),
    Goal("MultiDiscrete", partial(envs.InvalidActionEnvMultiDiscrete, [10, 10], n_invalid_actions=8), 90, 30_720, 5),
    Goal("MultiBinary", partial(envs.InvalidActionEnvMultiBinary, 8, n_invalid_actions=3), 90, 30_720, 5),
    Goal("Taxi", masked_taxi, 0, 81_920, 20, updates=4),
]
AGENTS = [
    Agent("MaskablePPO", "sb3_contrib.MaskablePPO", {"n_steps": TRANSITIONS // 8}),
    Agent("PDA", "sb3_pda.PDA"),
]
PAIRS = [(goal, agent) for goal in GOALS for agent in AGENTS]
SUITES = {"masks": [run for goal, agent in PAIRS for run in goal.runs("masks", agent)]}
report = partial(compare, "masks", PAIRS)
