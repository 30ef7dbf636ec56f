"""The Boeing 747 linear-quadratic regulator of Ju & Lan (arXiv:2211.16715), with the constants of their code."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from sb3_pda.envs._checks import as_array, check_gamma, check_render_mode

A = np.array(
    [
        [1, -1.1267, -0.6528, -8.0749, 1.5890],
        [0, 0.7741, 0.3176, -0.9772, -2.9690],
        [0, 0.1157, 0.0201, -0.0005, -0.3628],
        [0, 0.0111, 0.0033, -0.0349, -0.0447],
        [0, 0.1388, -0.0862, 0.2935, 0.7579],
    ]
)
B = np.array(
    [
        [89.1973, -50.1685, 1.1267, -19.3472],
        [5.2231, 6.3614, 0.2259, -0.3176],
        [-9.4731, 5.9294, -0.1157, 0.9799],
        [-0.3236, 0.3178, -0.0111, -0.0033],
        [-4.5318, 3.2146, -0.1388, 0.0862],
    ]
)
U = np.array(
    [
        [1, -0.01, 0.5, -0.5, -0.5],
        [0, 1, 0.1, -0.01, -0.01],
        [0, 0, 1, -0.5, -0.5],
        [0, 0, 0, 1, 0.5],
        [0, 0, 0, 0, 1],
    ]
)
START_STD = 0.1
ACTION_BOUND = 1e9
_STATES, _CONTROLS = B.shape
_DYNAMICS = np.hstack([A, B, U])  # one product per step
_MAX_RICCATI_STEPS = 10_000


class LQR(gym.Env):
    """
    Steer  x' = A x + B u + U w,  with w standard normal, at the cost |x|^2 + |u|^2 per step.

    The observation is x in float64, the reward is -cost, and no state is terminal.

    :param render_mode: None or "rgb_array"
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = check_render_mode(render_mode)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (_STATES,), np.float64)
        self.action_space = gym.spaces.Box(-ACTION_BOUND, ACTION_BOUND, (_CONTROLS,), np.float32)
        self._inputs = np.zeros(_DYNAMICS.shape[1])  # x, u, w

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._inputs[:_STATES] = START_STD * self.np_random.standard_normal(_STATES)
        return self._inputs[:_STATES].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        inputs = self._inputs
        inputs[_STATES:-_STATES] = action
        self.np_random.standard_normal(out=inputs[-_STATES:])
        charged = inputs[:-_STATES]
        cost = float(charged.dot(charged))
        inputs[:_STATES] = state = _DYNAMICS.dot(inputs)
        return state, -cost, False, False, {}

    def render(self) -> Any:
        """Draw one bar per coordinate of the state, on a signed logarithmic scale."""
        if self.render_mode is None:
            return None
        image = np.full((_STATES, 32, 320, 3), 255, np.uint8)
        ends = 160 + np.clip(16 * np.arcsinh(np.nan_to_num(self._inputs[:_STATES])), -160, 160).astype(int)
        for band, end in zip(image, ends, strict=True):
            band[6:-6, min(end, 160) : max(end, 160)] = (40, 90, 200)
        image[:, :, 160] = 0
        return image.reshape(-1, 320, 3)

    def optimal_gain(self, gamma: float = 0.99) -> np.ndarray:
        """
        Return the gain (4, 5) of the optimal controller ``u = gain @ x``, from the discounted Riccati equation.

        :param gamma: Discount factor
        """
        check_gamma(gamma)
        value = np.eye(_STATES)
        for _ in range(_MAX_RICCATI_STEPS):
            gain = -np.linalg.solve(np.eye(_CONTROLS) + gamma * B.T @ value @ B, gamma * B.T @ value @ A)
            loop = A + B @ gain
            previous, value = value, np.eye(_STATES) + gain.T @ gain + gamma * loop.T @ value @ loop
            if np.abs(value - previous).max() < 1e-12:
                break
        return gain

    def optimal_cost(self, gamma: float = 0.99) -> float:
        """
        Return the least expected discounted cost, without a time limit.

        :param gamma: Discount factor
        """
        return self.policy_cost(self.optimal_gain(gamma), gamma=gamma)

    def policy_cost(self, gain: ArrayLike, offset: ArrayLike = 0.0, gamma: float = 0.99) -> float:
        """
        Return the exact expected discounted cost of ``u = gain @ x + offset``, without a time limit.

        :param gain: Feedback matrix, (4, 5)
        :param offset: Constant part of the control, (4,)
        :param gamma: Discount factor
        :return: The cost; ``inf`` if the state grows too fast for the discounted sum to converge
        """
        check_gamma(gamma)
        # A constant 1 appended to the state makes the controller linear.
        control = np.column_stack([as_array("gain", gain, B.T.shape), as_array("offset", offset, (_CONTROLS,))])
        size = _STATES + 1
        embed, constant = np.eye(size, _STATES), np.diag(np.eye(size)[-1])
        loop = embed @ (A @ embed.T + B @ control) + constant
        if np.sqrt(gamma) * np.abs(np.linalg.eigvals(loop)).max() >= 1:
            return np.inf
        stage = embed @ embed.T + control.T @ control
        value = np.linalg.solve(np.eye(size**2) - gamma * np.kron(loop.T, loop.T), stage.ravel())
        moments = embed @ (START_STD**2 * np.eye(_STATES) + gamma / (1 - gamma) * U @ U.T) @ embed.T + constant
        return float(value @ moments.ravel())
