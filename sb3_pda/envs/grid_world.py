"""The GridWorld task of Ju & Lan (arXiv:2211.16715, section 5.1), with the constants of their code."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from sb3_pda.envs._checks import as_distributions, check_action, check_render_mode
from sb3_pda.envs.finite_mdp import FiniteMDP

SIZE = 10
TRAPS = ((1, 0), (1, 8), (3, 0), (5, 2), (7, 0), (7, 1), (7, 4), (7, 7), (8, 5), (9, 2))
MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))
_CELL_PIXELS = 32


class GridWorld(gym.Env):
    """
    Walk to a goal on a 10x10 grid with traps. Start and goal are redrawn each episode.

    The observation is (agent x, agent y, goal x, goal y), the actions are +x, +y, -x, -y, and the reward is -cost.

    :param render_mode: None or "rgb_array"
    :param slip: Probability that a uniformly drawn action replaces the chosen one
    :param trap_cost: Cost of a step that ends on a trap; any other step costs 1
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, slip: float = 0.05, trap_cost: float = 5.0) -> None:
        if not 0 <= slip <= 1:
            raise ValueError(f"`slip` is a probability, got {slip}. Pass a number from 0 to 1.")
        if not np.isfinite(trap_cost):
            raise ValueError(f"`trap_cost` must be finite, got {trap_cost}. The default is 5.")
        self.render_mode = check_render_mode(render_mode)
        self.observation_space = gym.spaces.Box(0, SIZE - 1, (4,), np.float32)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self._slip = slip

        cells = [(x, y) for x in range(SIZE) for y in range(SIZE)]  # cell SIZE * x + y
        self._free = [index for index, cell in enumerate(cells) if cell not in TRAPS]
        self._rewards = [-float(trap_cost) if cell in TRAPS else -1.0 for cell in cells]
        self._next = (np.clip(np.array(cells)[:, None] + MOVES, 0, SIZE - 1) @ (SIZE, 1)).tolist()
        self._cells = np.array(cells, np.float32)
        self._agent, self._goal = self._free[:2]
        self._observations = self._observe_all(self._goal)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        count = len(self._free)
        agent, offset = divmod(int(self.np_random.integers(count * (count - 1))), count - 1)
        self._agent, self._goal = self._free[agent], self._free[(agent + 1 + offset) % count]
        self._observations = self._observe_all(self._goal)
        return self._observations[self._agent].copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        move = check_action(action, len(MOVES))
        if self.np_random.random() < self._slip:
            move = int(self.np_random.integers(len(MOVES)))
        self._agent = agent = self._next[self._agent][move]
        return self._observations[agent].copy(), self._rewards[agent], agent == self._goal, False, {}

    def render(self) -> Any:
        """Draw traps in red, the goal in green and the agent in blue, with x to the right and y downwards."""
        if self.render_mode is None:
            return None
        image = np.full((SIZE, _CELL_PIXELS, SIZE, _CELL_PIXELS, 3), 200, np.uint8)  # y, row, x, column, color
        image[:, 1:-1, :, 1:-1] = 255
        for x, y in TRAPS:
            image[y, 1:-1, x, 1:-1] = (200, 60, 50)
        image[self._goal % SIZE, 1:-1, self._goal // SIZE, 1:-1] = (60, 170, 90)
        image[self._agent % SIZE, 7:-7, self._agent // SIZE, 7:-7] = (40, 90, 200)
        return image.reshape(SIZE * _CELL_PIXELS, SIZE * _CELL_PIXELS, 3)

    def optimal_cost(self, gamma: float = 0.99) -> float:
        """
        Return the least expected discounted cost, over random starts and goals and without a time limit.

        :param gamma: Discount factor
        """
        return -float(np.mean([mdp.start @ mdp.solve(gamma)[0] for mdp in map(self._mdp, self._free)]))

    def policy_cost(self, probabilities: Callable[[np.ndarray], ArrayLike], gamma: float = 0.99) -> float:
        """
        Return a policy's exact expected discounted cost, comparable with :meth:`optimal_cost`.

        :param probabilities: Maps observations (batch, 4) to the probability of each action (batch, 4)
        :param gamma: Discount factor
        """
        observations = np.concatenate([self._observe_all(goal) for goal in self._free])
        policies = as_distributions(
            "probabilities(observations)", probabilities(observations), (len(observations), len(MOVES))
        )
        pairs = zip(map(self._mdp, self._free), np.split(policies, len(self._free)), strict=True)
        return -float(np.mean([mdp.start @ mdp.values(policy, gamma) for mdp, policy in pairs]))

    def _observe_all(self, goal: int) -> np.ndarray:
        """Return the observation of every cell for one goal."""
        observations = np.empty((len(self._cells), 4), np.float32)
        observations[:, :2], observations[:, 2:] = self._cells, self._cells[goal]
        return observations

    def _mdp(self, goal: int) -> FiniteMDP:
        """Return the task for one goal."""
        cells = np.eye(len(self._cells))
        intended = cells[self._next]
        transitions = (1 - self._slip) * intended + self._slip * intended.mean(axis=1, keepdims=True)
        start = (cells[self._free].sum(axis=0) - cells[goal]) / (len(self._free) - 1)
        return FiniteMDP(transitions, transitions @ self._rewards, start, cells[goal])
