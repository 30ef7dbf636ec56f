"""A task that costs almost nothing to step, with seams for spoiling its observations, rewards and actions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

SPEED = 0.25
EVALUATION_EPISODES = 64


def _unchanged(values: np.ndarray, steps: int = 0) -> np.ndarray:
    return values


@dataclass(frozen=True)
class Reach:
    """
    A point starts anywhere in [−1, 1]^dims and moves by up to ``SPEED`` along each axis. Each step costs its mean
    distance from the origin. Finite actions move one axis back, not at all, or on.

    :param observe: From positions, and the steps of all envs so far, to observations
    :param pay: From rewards and those steps to what the agent is paid
    :param push: From actions to moves in [−1, 1]
    :param terminates: Whether the last step of an episode is terminal instead of truncated
    """

    dims: int = 1
    length: int = 8
    actions: spaces.Space | None = None
    observe: Callable[[np.ndarray, int], np.ndarray] = field(default=_unchanged)
    pay: Callable[[np.ndarray, int], np.ndarray] = field(default=_unchanged)
    push: Callable[[np.ndarray], np.ndarray] = field(default=_unchanged)
    dtype: Any = np.float32
    states: int | None = None  # makes the observation space Discrete
    terminates: bool = False

    def finite(self) -> "Reach":
        return replace(self, actions=spaces.Discrete(3), push=lambda actions: actions[:, None] - 1.0)

    def env(self, n_envs: int = 32) -> "ReachEnv":
        return ReachEnv(self, n_envs)

    def move(self, positions: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.clip(positions + SPEED * np.clip(self.push(actions), -1, 1), -1, 1)

    def score(self, model: Any) -> float:
        """The share of the distance that deterministic actions save: 0 for standing still, 1 for the optimum."""
        positions = np.random.default_rng(0).uniform(-1, 1, (EVALUATION_EPISODES, self.dims))
        start, steps, cost, least = np.abs(positions), min(self.length, 16), 0.0, 0.0
        for step in range(1, steps + 1):
            seen = self.observe(positions, model.num_timesteps).astype(self.dtype)
            if model.get_vec_normalize_env() is not None:
                seen = model.get_vec_normalize_env().normalize_obs(seen)
            positions = self.move(positions, model.predict(seen, deterministic=True)[0])
            cost += np.abs(positions).mean()
            least += np.maximum(start - SPEED * step, 0).mean()
        still = steps * start.mean()
        return float((still - cost) / (still - least))


class ReachEnv(VecEnv):
    """All envs in one NumPy array. It writes every observation into the same array, as some simulators do."""

    render_mode = None

    def __init__(self, task: Reach, n_envs: int) -> None:
        self.task, self.steps, self.age = task, 0, 0
        self.rng = np.random.default_rng(0)
        self.positions = np.zeros((n_envs, task.dims))
        self.seen = np.array(task.observe(self.positions, 0), dtype=task.dtype)
        limit = np.inf if self.seen.dtype.kind == "f" else np.iinfo(task.dtype).max
        box = spaces.Box(-limit, limit, self.seen.shape[1:], task.dtype)
        actions = spaces.Box(-1, 1, (task.dims,)) if task.actions is None else task.actions
        super().__init__(n_envs, spaces.Discrete(task.states) if task.states else box, actions)

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.rng = np.random.default_rng(seed)
        return [seed] * self.num_envs

    def reset(self) -> np.ndarray:
        self.positions, self.age = self.rng.uniform(-1, 1, self.positions.shape), 0
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        if not np.isfinite(actions).all():
            raise RuntimeError(f"The env was sent {actions}.")
        self.positions = self.task.move(self.positions, actions)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        self.steps, self.age = self.steps + self.num_envs, self.age + 1
        rewards = self.task.pay(-np.abs(self.positions).mean(axis=1), self.steps).astype(np.float32)
        seen, done = self._observe(), self.age == self.task.length
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        if done:
            truncated = not self.task.terminates
            infos = [{"terminal_observation": last, "TimeLimit.truncated": truncated} for last in seen.copy()]
            self.reset()
        return seen, rewards, np.full(self.num_envs, done), infos

    def _observe(self) -> np.ndarray:
        self.seen[...] = self.task.observe(self.positions, self.steps)
        return self.seen

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return [getattr(self, method_name)(*args, **kwargs)] * self.num_envs

    def close(self) -> None:
        pass


def with_late_feature(after: int, jitter: float = 0.0) -> Reach:
    """A second feature stays at 3, give or take ``jitter``, until it starts to swing by 100."""

    def observe(positions: np.ndarray, steps: int) -> np.ndarray:
        swing = np.sin(1e4 * positions + steps)
        return np.hstack([positions, 3 + swing * (100 if steps > after else jitter)])

    return Reach(observe=observe)


def with_late_reward(after: int) -> Reach:
    return Reach(pay=lambda rewards, steps: rewards * (steps > after))


def with_states(states: int) -> Reach:
    def observe(positions: np.ndarray, steps: int) -> np.ndarray:
        return np.rint((positions[:, 0] + 1) / 2 * (states - 1))

    return Reach(observe=observe, dtype=np.int64, states=states).finite()


def with_values(values: int) -> Reach:
    return Reach(observe=lambda positions, steps: positions * np.linspace(1, 2, values))


def with_choices(choices: int) -> Reach:
    return Reach(actions=spaces.Discrete(choices), push=lambda actions: 2 * actions[:, None] / choices - 1)


def with_actions(space: spaces.Space) -> Reach:
    """Only the first entry of an action moves the point."""
    return Reach(actions=space, push=lambda actions: actions[:, :1])


def with_action_dims(dims: int) -> Reach:
    return with_actions(spaces.Box(-1, 1, (dims,)))
