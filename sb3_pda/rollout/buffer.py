"""SB3's ``rollout_buffer``, filled once for each rollout so that callbacks find in it what they would with PPO."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer

from sb3_pda.evaluation.advantages import traced_advantages
from sb3_pda.evaluation.batch import Batch
from sb3_pda.observations import apply
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.rollout.checks import check_finite
from sb3_pda.rollout.transitions import Transitions
from sb3_pda.scores.codec import ActionCodec

if TYPE_CHECKING:
    from sb3_pda.policies import ProxPolicy


def stored_action_space(codec: ActionCodec) -> spaces.Space:
    """The action space itself if SB3's buffers can hold its unclipped actions, and a flat Box otherwise."""
    space: Any = codec.space
    fits = not codec.is_nested and (space.dtype.kind == "f" if codec.n_continuous else len(space.shape) <= 1)
    if fits and not isinstance(getattr(space, "n", 0), tuple):
        return space
    return spaces.Box(-np.inf, np.inf, (codec.n_columns,), np.float32)


class BufferWriter:
    """Writes ``rollout`` to ``buffer``, and its behaviour log-probabilities to ``rollout``."""

    def __init__(self, buffer: RolloutBuffer, rollout: Transitions, policy: "ProxPolicy", starts: np.ndarray) -> None:
        self.buffer = buffer
        self.rollout = rollout
        batch, shape = Batch(rollout, policy), rollout.rewards.shape
        rollout.log_probs = batch.log_probs
        values, final_values = (own + float(policy.reward_history.offset.worth) for own in batch.values())
        if policy.acts_through_subclass:
            with th.no_grad():
                values = as_numpy(policy(batch.observations)[1]).reshape(shape)

        # As in SB3, the stored reward of a truncated step includes the value of what would have followed.
        self.bootstrap = np.zeros(shape)
        self.bootstrap.flat[rollout.final_rows] = buffer.gamma * final_values
        self.bootstrap *= rollout.ended & ~rollout.terminated
        errors = rollout.errors(rollout.rewards, values, final_values, buffer.gamma)
        advantages = traced_advantages(errors, rollout.cuts, np.ones(shape), buffer.gamma, buffer.gae_lambda)
        numbers = {
            "rewards": rollout.rewards + self.bootstrap,
            "episode_starts": np.vstack([starts, rollout.ended[:-1]]),
            "values": values,
            "log_probs": rollout.log_probs - policy.codec.log_volume,
            "advantages": advantages,
            "returns": advantages + values,
        }
        self.columns = {name: column.astype(np.float32) for name, column in numbers.items()}
        self.columns["actions"] = policy.codec.to_values(rollout.actions).reshape(*shape, -1)
        self.columns["actions"] = self.columns["actions"].astype(buffer.action_space.dtype)
        self.columns["observations"] = apply(
            lambda x, own: x.reshape(*shape, *own), rollout.observations, buffer.obs_shape
        )
        last_values = np.zeros(shape)
        last_values.flat[rollout.final_rows] = final_values
        self.last_values = th.as_tensor(last_values[-1, :, None], dtype=th.float32, device=buffer.device)
        self._write()
        self.written = buffer.rewards.copy()
        self.written_advantages = np.sort(buffer.advantages, axis=None)  # sorted, because `buffer.get` reorders them

    def adopt_edits(self, step: int) -> None:
        """Train on the rewards that a callback has changed in the buffer, such as by adding an intrinsic bonus."""
        rewards = self.buffer.rewards
        check_finite("reward", rewards.T, step)
        unchanged = rewards == self.written
        edited = np.where(unchanged, self.rollout.rewards, rewards - self.bootstrap)
        self.rollout.raw_rewards += edited - self.rollout.rewards
        self.rollout.rewards = edited
        if unchanged.all() and not np.array_equal(np.sort(self.buffer.advantages, axis=None), self.written_advantages):
            warnings.warn(
                "A callback changed `rollout_buffer.advantages`, which has no effect: each update estimates its own. "
                "Add your bonus to `rollout_buffer.rewards`.",
                stacklevel=2,
            )

    def _write(self) -> None:
        buffer, columns = self.buffer, self.columns
        buffer.buffer_size = len(self.rollout.rewards)
        if type(buffer) in (RolloutBuffer, DictRolloutBuffer):
            vars(buffer).update(columns, pos=buffer.buffer_size, full=True)
            return
        buffer.reset()  # a user's class sees each call that it would see with PPO
        for step in range(buffer.buffer_size):
            arrays = (columns[name][step] for name in ("actions", "rewards", "episode_starts"))
            tensors = th.as_tensor(columns["values"][step, :, None]), th.as_tensor(columns["log_probs"][step])
            buffer.add(apply(lambda x, step=step: x[step], columns["observations"]), *arrays, *tensors)  # type: ignore[arg-type, call-arg]
        buffer.compute_returns_and_advantage(self.last_values, self.rollout.ended[-1])
