"""Steps and seconds to a threshold on tasks with action masks, beside sb3-contrib's MaskablePPO.

python -m benchmarks.masks [TASK ...]
"""

import sys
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

if __name__ == "__main__":
    for goal in GOALS:
        if goal.name in sys.argv[1:] or not sys.argv[1:]:
            compare("masks", goal, AGENTS)
