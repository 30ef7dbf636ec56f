"""What PDA, PMD and REINFORCE share in a run: collecting, acting, and updates that are all or nothing."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_pda import distributed
from sb3_pda.configuration import Configured
from sb3_pda.evaluation.batch import Batch
from sb3_pda.evaluation.rewards import novelty
from sb3_pda.observations import check_states
from sb3_pda.policies import ProxPolicy
from sb3_pda.rollout import env_facts
from sb3_pda.rollout.buffer import BufferWriter
from sb3_pda.rollout.checks import check_finite
from sb3_pda.rollout.collector import Collector
from sb3_pda.rollout.episode_lengths import episode_lengths
from sb3_pda.rollout.normalizer import checkpoint_statistics
from sb3_pda.rollout.raw_observations import unnormalize
from sb3_pda.rollout.stop_rules import AfterSteps, StopRule
from sb3_pda.rollout.transitions import Transitions
from sb3_pda.saving.snapshot import Snapshot
from sb3_pda.validation import NonFiniteError, flag, integer, number

Self = TypeVar("Self", bound="ScoreAlgorithm")
SMALL_LAYER = 2**15  # weights, below which a second thread costs more than it gains


class ScoreAlgorithm(Configured):
    """An on-policy algorithm whose policy is the prox of a score. A subclass reads ``self._rollout`` in ``train``."""

    _rollout: Transitions
    _episode_lengths: np.ndarray  # of the episodes that ended in it

    def learn(  # type: ignore[override]
        self: Self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        use_masking: bool | None = None,
    ) -> Self:
        """
        Train as SB3 does. The iteration counter belongs to the policy, and no call resets it.

        :param use_masking: Whether to obey the env's ``action_masks()``. By default, whenever it has them.
        """
        if self.env is None:
            raise ValueError("The model has no env. Pass `env` to `load`, or call `set_env`.")
        has_masks = env_facts.has_masks(self.env)
        use_masks = (
            has_masks and bool(self.policy.codec.choices) if use_masking is None else flag("use_masking", use_masking)
        )
        if use_masks and not has_masks:
            raise ValueError("`use_masking` is True, but the env has no `action_masks()`. Add it, or use ActionMasker.")
        if use_masks != self._use_masks:
            self._forget_data()
        self._use_masks = use_masks
        if distributed.rank():
            self.set_logger(Logger(None, []))
        steps = sys.maxsize if total_timesteps == math.inf else math.ceil(number("total_timesteps", total_timesteps))
        log_interval = log_interval if log_interval is None else integer("log_interval", log_interval)
        name, show_bar = tb_log_name or self.algorithm, progress_bar and not distributed.rank()
        with self._threads():
            try:
                return super().learn(steps, callback, log_interval, name, reset_num_timesteps, show_bar)
            finally:
                self._roll_back()  # Ctrl-C can also land on the way into or out of `_all_or_nothing`

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        with self._checked_env():
            prepared = super()._setup_learn(*args, **kwargs)
            self._check_start()
        return prepared

    @contextmanager
    def _checked_env(self) -> Iterator[None]:
        """If the env gives a NaN, nothing keeps it: the next ``learn`` resets the env and has clean statistics."""
        restore_statistics = checkpoint_statistics(self._vec_normalize_env)
        try:
            yield
        except NonFiniteError:
            restore_statistics()
            self._last_obs = None
            raise

    def _check_start(self) -> None:
        normalizer = self._vec_normalize_env
        # A normaliser that was loaded and not yet reset has no raw observation.
        raw = self._last_obs if normalizer is None else getattr(normalizer, "old_obs", self._last_obs)
        check_finite("observation", raw, self.num_timesteps)

    @contextmanager
    def _threads(self) -> Iterator[None]:
        threads, layers = th.get_num_threads(), self.policy.score_net.plain_layers()
        if layers is not None and all(layer.is_lookup or layer.weight.numel() < SMALL_LAYER for layer in layers):
            th.set_num_threads(1)
        try:
            yield
        finally:
            th.set_num_threads(threads)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # The last rollout overshoots, and a linear schedule would turn negative.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def _acting_policy(self) -> ProxPolicy:
        """The policy that collects the next rollout."""
        return self.policy

    def _stop_rule(self, n_rollout_steps: int) -> StopRule:
        return AfterSteps(n_rollout_steps)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect ``self._rollout`` and fill ``rollout_buffer``. Return False if a callback on any rank says stop."""
        self.policy.set_training_mode(False)
        steps_before, ages = self.num_timesteps, self._ages
        self._ages = np.full(env.num_envs, np.nan)  # unless the rollout is completed
        with self._checked_env():
            if self._last_obs is None:
                self._last_obs = env.reset()  # type: ignore[assignment]
                self._last_episode_starts = np.ones(env.num_envs, dtype=bool)
                self._check_start()
            starts = np.array(self._last_episode_starts)
            rollout_buffer.reset()
            callback.on_rollout_start()
            collector = Collector(self, env, self._noise, self._use_masks)
            rollout = collector.run(callback, self._stop_rule(n_rollout_steps))
        steps, stopped = zip(*distributed.gather((self.num_timesteps - steps_before, rollout is None)), strict=True)
        self.num_timesteps = steps_before + sum(steps)  # so that all ranks stop together
        if rollout is None or any(stopped):
            return False
        distributed.pool_statistics(self._vec_normalize_env)
        self._episode_lengths, self._ages = episode_lengths(np.where(starts, 0, ages), rollout.ended)
        check_states(rollout.observations, self.observation_space)
        writer = BufferWriter(rollout_buffer, rollout, self.policy, starts)
        callback.update_locals({"values": writer.last_values})
        callback.on_rollout_end()
        writer.adopt_edits(self.num_timesteps)
        if collector.drift is not None:
            rollout.rewards += collector.drift.corrections()
            self._rescale_rewards(collector.drift.factor())
        self._rollout = rollout
        return True

    def _rescale_rewards(self, factor: float) -> None:
        """Put all that is remembered of earlier rewards into new units."""
        history, scale = self.policy.reward_history, self.policy.value_scale
        fitted = (scale.mean, scale.std) if scale.adaptive else ()
        for amount in (*fitted, history.record, history.offset.value, history.offset.worth):
            amount.mul_(factor)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[Snapshot]:
        """Run an update. After Ctrl-C, an error or a NaN, the model is as it was before."""
        snapshot = Snapshot(list(self._policies().values()))
        self._before_update = before = snapshot, self._n_updates
        try:
            with th.no_grad(), np.errstate(over="ignore", invalid="ignore"):
                yield snapshot
            if self.policy.score_net.extractor is not None:
                distributed.copy_from_first(self.policy.buffers())  # batch norm has seen each rank's own data
            if not snapshot.is_finite_now():
                raise NonFiniteError(
                    f"The loss became NaN or infinite in the update at step {self.num_timesteps}. The model keeps its "
                    "last good weights. Lower `learning_rate`, or check your own modules and the size of the rewards."
                )
            self._n_updates += 1
            self.policy.set_training_mode(False)
            self._before_update = None
        finally:
            if self._before_update is before:
                self._roll_back()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _roll_back(self) -> None:
        """Undo an update that has begun and not ended."""
        if self._before_update is not None:
            snapshot, self._n_updates = self._before_update
            snapshot.restore()
            self._forget_data()
            self.policy.set_training_mode(False)
            self._before_update = None

    def _screen_rewards(self, rollout: Transitions, episode_lengths: np.ndarray, may_shift: bool) -> None:
        """Note a first signal, cap a freak reward in place, and find an offset that favours no policy."""
        policy, history = self.policy, self.policy.reward_history
        if not history.rollouts and policy.score_net.layers[-1].bias.any():  # type: ignore[operator]
            history.informed.fill_(1)  # biases start at 0, so it has been taught, and curiosity would undo that
        if history.note_signal(rollout) and self.curiosity:
            self._end_curiosity()
        if self.cap_freak_rewards:
            rollout.rewards = history.cap_freak(rollout.rewards)
        if may_shift and history.offset.update(rollout, episode_lengths, self.gamma):
            policy.value_scale.reset()
            self._forget_data()

    def _end_curiosity(self) -> None:
        self.policy.value_scale.reset()
        self.policy.running_sum.restart()

    def _rewards(self, batch: Batch) -> np.ndarray:
        """The rewards to learn from."""
        if self._is_curious:
            return novelty(batch.inputs).reshape(batch.shape)
        return batch.transitions.rewards - float(self.policy.reward_history.offset.value)

    @property
    def _is_curious(self) -> bool:
        return bool(self.curiosity) and not self.policy.reward_history.informed

    def _scheduled(self, schedule: Schedule) -> float:
        return schedule(self._current_progress_remaining)

    def predict(  # type: ignore[override]
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
        raw_observation: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """See ``ProxPolicy.predict``. Under ``VecNormalize``, an action set is given the unnormalised observation."""
        policy = vars(self).get("output_policy", self.policy)
        if policy.reads_raw_observations and raw_observation is None:
            raw_observation = unnormalize(observation, self._normalizer())
        given = {"action_masks": action_masks, "raw_observation": raw_observation}
        extras = {name: value for name, value in given.items() if value is not None}
        return policy.predict(observation, state, episode_start, deterministic, **extras)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rollout", "_episode_lengths"]
