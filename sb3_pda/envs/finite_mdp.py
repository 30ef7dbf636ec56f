"""A finite Markov decision process given by arrays, with exact evaluation."""

from bisect import bisect_right
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from sb3_pda.envs._checks import as_array, as_distributions, check_action, check_gamma

_MAX_IMPROVEMENTS = 1000


class FiniteMDP(gym.Env):
    """
    A finite MDP whose observation is the state. It has no time limit of its own.

    :param transitions: Probability of each next state, (S, A, S); the rows of terminal states are ignored
    :param rewards: Reward of each action in each state, (S, A)
    :param start: Distribution of the first state, (S,); by default uniform over the non-terminal states
    :param terminal: Whether entering a state ends the episode, (S,); such a state has value 0
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
    ) -> None:
        table = np.array(transitions, np.float64)
        if table.ndim != 3 or table.shape[0] != table.shape[2] or not table.size:
            raise ValueError(f"`transitions` must have shape (states, actions, states), got {table.shape}.")
        self.n_states, self.n_actions = table.shape[:2]
        flags = as_array("terminal", False if terminal is None else terminal, (self.n_states,))
        if not np.isin(flags, (0, 1)).all() or flags.all():
            raise ValueError(f"`terminal` must hold one boolean per state, at least one of them False, got {flags}.")
        self.terminal = flags.astype(bool)
        table[self.terminal] = np.eye(self.n_states)[self.terminal, None]
        self.transitions = as_distributions("transitions", table, table.shape)
        self.rewards = as_array("rewards", rewards, table.shape[:2])
        self.start = as_distributions("start", (1 - flags) / (1 - flags).sum() if start is None else start, flags.shape)
        if self.start[self.terminal].any():
            raise ValueError(f"`start` must give terminal states probability 0, got {self.start}.")

        self.observation_space = gym.spaces.Discrete(self.n_states)
        self.action_space = gym.spaces.Discrete(self.n_actions)
        # Lists, because indexing and bisecting them is several times faster than NumPy on one item.
        self._start_cdf, self._next_cdf = _cumulative(self.start), _cumulative(self.transitions)
        self._rewards, self._terminal = self.rewards.tolist(), self.terminal.tolist()
        self._state = 0

    @classmethod
    def random(cls, n_states: int, n_actions: int, seed: int | None = None) -> "FiniteMDP":
        """
        Draw an MDP with Dirichlet(1) transitions and rewards uniform in [0, 1].

        :param n_states: Number of states
        :param n_actions: Number of actions
        :param seed: Seed of the arrays, not of the episodes
        """
        rng = np.random.default_rng(seed)
        return cls(rng.dirichlet(np.ones(n_states), (n_states, n_actions)), rng.random((n_states, n_actions)))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = bisect_right(self._start_cdf, self.np_random.random())
        return self._state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        state, index = self._state, check_action(action, self.n_actions)
        self._state = bisect_right(self._next_cdf[state][index], self.np_random.random())
        return self._state, self._rewards[state][index], self._terminal[self._state], False, {}

    def values(self, policy: ArrayLike, gamma: float, penalty: ArrayLike = 0.0) -> np.ndarray:
        """
        Solve  V(s) = sum_a policy(a|s) * Q(s, a) - penalty(s),  with Q as in :meth:`q_values`.

        :param policy: Probability of each action, (S, A)
        :param gamma: Discount factor
        :param penalty: Subtracted from the reward at each step, (S,)
        :return: The values, 0 at terminal states, (S,)
        """
        check_gamma(gamma)
        policy = as_distributions("policy", policy, self.rewards.shape)
        gains = (policy * self.rewards).sum(axis=1) - as_array("penalty", penalty, (self.n_states,))
        return np.linalg.solve(np.eye(self.n_states) - gamma * self._chain(policy), gains * ~self.terminal)

    def q_values(self, policy: ArrayLike, gamma: float, penalty: ArrayLike = 0.0) -> np.ndarray:
        """
        Return  Q(s, a) = r(s, a) + gamma * E V(s'),  so the penalty counts from the second step on.

        The arguments are those of :meth:`values`; the result is (S, A), and 0 at terminal states.
        """
        return self._backup(self.values(policy, gamma, penalty), gamma)

    def visitation(self, policy: ArrayLike, gamma: float) -> np.ndarray:
        """
        Return  (1 - gamma) * sum_t gamma^t * P(acting in s at step t)  from the start distribution.

        It is 0 at terminal states, so it sums to less than 1 if episodes end.

        :param policy: Probability of each action, (S, A)
        :param gamma: Discount factor
        """
        check_gamma(gamma)
        return (1 - gamma) * np.linalg.solve(np.eye(self.n_states) - gamma * self._chain(policy).T, self.start)

    def stationary(self, policy: ArrayLike) -> np.ndarray:
        """
        Return the long-run share of steps taken in each state, beginning each episode from the start distribution.

        :param policy: Probability of each action, (S, A)
        """
        policy = as_distributions("policy", policy, self.rewards.shape)
        ending = (policy * (self.transitions @ self.terminal)).sum(axis=1)
        chain = self._chain(policy) + np.outer(ending, self.start)
        # Squaring the lazy chain reaches the limit even if the chain is periodic or has several closed classes.
        chain += np.eye(self.n_states)
        for _ in range(64):
            chain = chain @ chain
            chain /= chain.sum(axis=1, keepdims=True)
        return self.start @ chain

    def solve(self, gamma: float, ent_coef: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """
        Maximize the discounted sum of  reward + ent_coef * entropy.

        Policy iteration finds the fixed point of (soft) value iteration, in few steps at any ``gamma``.

        :param gamma: Discount factor
        :param ent_coef: Weight of the entropy bonus; 0 gives a deterministic policy
        :return: The optimal values, bonus included, (S,), and policy (S, A)
        """
        if not 0 <= ent_coef < np.inf:
            raise ValueError(f"`ent_coef` must be finite and at least 0, got {ent_coef}. Pass 0 for no entropy bonus.")
        values = np.zeros(self.n_states)
        for count in range(_MAX_IMPROVEMENTS):
            q_values = self._backup(values, gamma)
            if ent_coef > 0:
                logits = (q_values - q_values.max(axis=1, keepdims=True)) / ent_coef
                logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
                policy = np.exp(logits)
                penalty = ent_coef * (policy * logits).sum(axis=1)
            else:
                policy, penalty = np.eye(self.n_actions)[q_values.argmax(axis=1)], np.zeros(self.n_states)
            previous, values = values, self.values(policy, gamma, penalty)
            if count and (values - previous).max() <= 1e-13 * np.abs(values).max():
                break
        return values, policy

    def _backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        return (self.rewards + gamma * self.transitions @ values) * ~self.terminal[:, None]

    def _chain(self, policy: ArrayLike) -> np.ndarray:
        """Return the probabilities of moving between states without ending the episode, (S, S)."""
        policy = as_distributions("policy", policy, self.rewards.shape)
        return np.einsum("sa,sat->st", policy, self.transitions) * ~self.terminal


def _cumulative(probabilities: np.ndarray) -> list[Any]:
    """Return cumulative sums that end at exactly 1, so that no draw picks an impossible state."""
    sums = probabilities.cumsum(axis=-1)
    return (sums / sums[..., -1:]).tolist()
