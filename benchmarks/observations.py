"""Learning from pixels and from a Dict, beside SB3's PPO with the same layers."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.job import Agent
from benchmarks.threshold import TRANSITIONS, Goal, compare

CELLS, PIXELS = 9, 4
SCREEN = spaces.Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS, 1), np.uint8)


class Catch(gym.Env):
    """A ball falls down a random column of a 36×36 screen. The paddle moves a cell a step, and a catch pays 1."""

    observation_space = SCREEN
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, (self.column, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self.observe(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action - 1, 0), CELLS - 1)
        landed = self.row == CELLS - 1
        return self.observe(), float(landed and self.paddle == self.column), landed, False, {}

    def observe(self):
        return draw((self.row, self.column), (CELLS - 1, self.paddle))


class SplitCatch(Catch):
    """The screen shows only the ball, and the paddle's place is a number, so neither part is enough alone."""

    observation_space = spaces.Dict(screen=SCREEN, paddle=spaces.Box(-1, 1, (1,)))

    def observe(self):
        return {"screen": draw((self.row, self.column)), "paddle": np.float32([2 * self.paddle / (CELLS - 1) - 1])}


def draw(*cells: tuple[int, int]) -> np.ndarray:
    screen = np.zeros(SCREEN.shape, np.uint8)
    for row, column in cells:
        screen[row * PIXELS : (row + 1) * PIXELS, column * PIXELS : (column + 1) * PIXELS] = 255
    return screen


GOALS = {
    "CnnPolicy": Goal("Catch", Catch, 0.9, 20_480, 100),
    "MultiInputPolicy": Goal("SplitCatch", SplitCatch, 0.8, 20_480, 100),
}
PAIRS = [
    (goal, agent)
    for policy, goal in GOALS.items()
    for agent in (
        Agent("PPO", "stable_baselines3.PPO", {"n_steps": TRANSITIONS // 8}, policy),
        Agent("PDA", "sb3_pda.PDA", policy=policy),
    )
]
SUITES = {"observations": [run for goal, agent in PAIRS for run in goal.runs("observations", agent)]}
report = partial(compare, "observations", PAIRS)
