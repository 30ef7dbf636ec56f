"""What PDA, PMD and REINFORCE share: set-up, collecting, acting, and updates that are all or nothing."""

import math
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np
import psutil
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_pda import defaults, distributed
from sb3_pda.evaluation.batch import Batch
from sb3_pda.evaluation.rewards import novelty
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, ProxPolicy
from sb3_pda.ppo_arguments import refuse_unknown
from sb3_pda.rollout import env_facts
from sb3_pda.rollout.buffer import BufferWriter, stored_action_space
from sb3_pda.rollout.checks import check_finite
from sb3_pda.rollout.collector import Collector
from sb3_pda.rollout.episode_lengths import episode_lengths
from sb3_pda.rollout.noise import NumpyNoise
from sb3_pda.rollout.normalizer import keeping_statistics
from sb3_pda.rollout.raw_observations import unnormalize
from sb3_pda.rollout.stop_rules import AfterSteps, StopRule
from sb3_pda.rollout.transitions import Transitions
from sb3_pda.saving.mixin import SafelySaved
from sb3_pda.saving.snapshot import Snapshot
from sb3_pda.schedules import make_schedule
from sb3_pda.scores.observations import check_observation_space, check_states, has_image, named_arrays
from sb3_pda.signatures import constructor_arguments
from sb3_pda.validation import NonFiniteError, flag, instance, integer, number, positive, subclass

Self = TypeVar("Self", bound="ScoreAlgorithm")
SMALL_LAYER = 2**15  # weights, below which a second thread costs more than it gains


class ScoreAlgorithm(SafelySaved):
    """
    An on-policy algorithm whose policy is the prox of a score. A subclass stores its arguments under their own names,
    checks them in ``_read_settings`` (which ``load`` runs too), and reads ``self._rollout`` in ``train``.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
        "LinearPolicy": LinearPolicy,
    }
    policy: ProxPolicy  # type: ignore[assignment]
    max_grad_norm: Any  # None means no clipping
    batch_size: Any
    step_size: Any
    critic_learning_rate: Any
    critic_gradient_steps: Any
    normalize_advantage: bool
    curiosity: bool | None
    cap_freak_rewards: bool
    _rollout: Transitions
    _episode_lengths: np.ndarray  # of the episodes that ended in it

    def __init__(self, policy: Any, env: GymEnv | str | None, unknown: dict[str, Any], **settings: Any) -> None:
        refuse_unknown(self.algorithm, unknown, constructor_arguments(type(self)))
        distributed.join()
        settings["verbose"] = _verbosity(settings["verbose"])
        _check_device(settings["device"])
        # The env is attached below, because SB3's constructor would refuse unbounded actions.
        fixed: dict[str, Any] = {"vf_coef": 1.0, "use_sde": False, "sde_sample_freq": -1, "_init_setup_model": False}
        super().__init__(policy, None, **fixed, **settings)  # type: ignore[arg-type]
        self._requested_device = settings["device"]
        self._use_masks = False
        self._saved_normalizer: VecNormalize | None = None
        if env is not None:
            env = maybe_make_env(env, self.verbose)
            if not hasattr(env, "observation_space"):
                raise ValueError(f"`env` is {env!r}. Pass an env, a VecEnv or a Gymnasium id.")
            check_observation_space(env.observation_space)
            self.env = self._wrap_env(env, self.verbose)
            self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
            self.n_envs = self.env.num_envs
            self._vec_normalize_env = unwrap_vec_normalize(self.env)
            if policy in ("MlpPolicy", "CnnPolicy") and isinstance(self.observation_space, spaces.Dict):
                raise ValueError(f"`policy` is {policy!r}, but the observations are a Dict. Use 'MultiInputPolicy'.")
            if policy == "MultiInputPolicy" and not isinstance(self.observation_space, spaces.Dict):
                raise ValueError(f"`policy` is {policy!r}, but the observations are not a Dict. Use 'MlpPolicy'.")

    def _get_policy_from_name(self, policy_name: str) -> type[BasePolicy]:
        if policy_name not in self.policy_aliases:
            raise ValueError(f"`policy` is {policy_name!r}. Pass one of {', '.join(map(repr, self.policy_aliases))}.")
        return self.policy_aliases[policy_name]

    def _setup_model(self) -> None:
        if not hasattr(self, "observation_space"):
            raise ValueError("`env` is None. Pass an env, or use `load` for a saved model.")
        self._derived: list[str] = []
        self._decode_settings()
        self._read_settings()
        self.set_random_seed(self.seed)
        self.policy = self._make_policy()
        self.device = self.policy.fastest_device(self._requested_device)
        self.policy.to(self.device)
        distributed.copy_from_first(self.policy.state_dict().values())
        if self.env is not None:  # a model that is loaded only to act may be on a smaller machine
            self._check_memory()
        is_dict = isinstance(self.observation_space, spaces.Dict)
        self.rollout_buffer = (self.rollout_buffer_class or (DictRolloutBuffer if is_dict else RolloutBuffer))(
            self.n_steps,
            self.observation_space,  # type: ignore[arg-type]
            stored_action_space(self.policy.codec),
            device=self.device,
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
            n_envs=self.n_envs,
            **self.rollout_buffer_kwargs,
        )
        self._ages = np.full(self.n_envs, np.nan)
        if self.ep_info_buffer is not None and self.ep_success_buffer is not None:
            self.ep_info_buffer = deque(self.ep_info_buffer, self._stats_window_size)
            self.ep_success_buffer = deque(self.ep_success_buffer, self._stats_window_size)
        self._forget_data()

    def _read_settings(self) -> None:
        """Check and convert the settings. This can run again on its own results."""
        subclass("policy", self.policy_class, ProxPolicy, "sb3_pda.MlpPolicy or a subclass of it")
        self._setup_lr_schedule()
        self._step_size_schedule = make_schedule("step_size", self.step_size)
        self._critic_schedule = make_schedule("critic_learning_rate", self.critic_learning_rate)
        for name in ("n_steps", "batch_size", "critic_gradient_steps"):
            setattr(self, name, integer(name, getattr(self, name)))
        for name in ("normalize_advantage", "cap_freak_rewards"):
            setattr(self, name, flag(name, getattr(self, name)))
        self.gamma = number("gamma", self.gamma, 0, 1)
        self.gae_lambda = number("gae_lambda", self.gae_lambda, 0, 1)
        self.ent_coef = number("ent_coef", self.ent_coef)
        self.seed = None if self.seed is None else integer("seed", self.seed, 0, 2**32 - 1)
        self.verbose = _verbosity(self.verbose)
        if self.rollout_buffer_class is not None:
            subclass("rollout_buffer_class", self.rollout_buffer_class, RolloutBuffer, "RolloutBuffer")
        self.rollout_buffer_kwargs = instance("rollout_buffer_kwargs", self.rollout_buffer_kwargs or {}, dict, "{}")
        self._stats_window_size = integer("stats_window_size", self._stats_window_size)
        self.tensorboard_log = None if self.tensorboard_log is None else str(self.tensorboard_log)
        if self.max_grad_norm is not None:
            self.max_grad_norm = None if self.max_grad_norm == np.inf else positive("max_grad_norm", self.max_grad_norm)
        if not isinstance(self.policy_kwargs, dict):
            raise ValueError(f"`policy_kwargs` is {self.policy_kwargs!r}. Pass a dict such as dict(net_arch=[64, 64]).")
        for name in self._policy_settings().keys() & self.policy_kwargs.keys():
            raise ValueError(f"`policy_kwargs` has {name!r}, which the algorithm sets. Pass it to {self.algorithm}.")

    def _fill(self, values: dict[str, Any]) -> None:
        """Give each of these settings its value here, if it is None."""
        for name, value in values.items():
            if getattr(self, name) is None:
                setattr(self, name, value)

    def _derive(self, name: str, value: Any) -> None:
        """The same for a setting that follows from others. It is saved as None, so ``load`` works it out anew."""
        if getattr(self, name) is None:
            setattr(self, name, value)
            self._derived.append(name)

    def _fit_defaults(self) -> dict[str, Any]:
        normalize_images = not isinstance(self.policy_kwargs, dict) or self.policy_kwargs.get("normalize_images", True)
        return defaults.FOR_IMAGES if has_image(self.observation_space, normalize_images) else defaults.FOR_VECTORS

    def _setup_lr_schedule(self) -> None:
        self.lr_schedule = make_schedule("learning_rate", self.learning_rate)

    def _policy_settings(self) -> dict[str, Any]:
        """The algorithm's arguments that the policy needs in order to act."""
        return {}

    def _make_policy(self) -> ProxPolicy:
        arguments = (self.observation_space, self.action_space, self.lr_schedule)
        return self.policy_class(*arguments, **self._policy_settings(), **self.policy_kwargs)  # type: ignore[return-value]

    def _kept_transitions(self) -> int:
        """The most transitions that are in memory at a time."""
        return self.n_steps * self.n_envs

    def _check_memory(self) -> None:
        rows, parts = self._kept_transitions(), named_arrays(self.observation_space)
        row_bytes = sum(np.dtype(part.dtype).itemsize * int(np.prod(part.shape)) for _, part in parts)
        if not isinstance(self.observation_space, spaces.Discrete):  # any other finite part is read as one-hot floats
            finite = (part for _, part in parts if isinstance(part, spaces.Discrete | spaces.MultiDiscrete))
            row_bytes += 2 * sum(map(spaces.flatdim, finite))
        # Stored, joined and collected anew; all but images are also standardised in float64.
        data, fit = rows * (row_bytes * (3 if self.policy.has_image else 6) + 200), self.policy.fit_bytes(rows)
        if data + fit > psutil.virtual_memory().total:
            raise ValueError(
                f"These settings need about {(data + fit) / 2**30:,.1f} GiB: {data / 2**30:,.1f} for {rows:,} "
                f"transitions and {fit / 2**30:,.1f} to fit them. This machine has "
                f"{psutil.virtual_memory().total / 2**30:,.1f}. Lower `n_steps`, `window` or the number of envs, "
                "or give LinearPolicy fewer features."
            )

    def _forget_data(self) -> None:
        """Drop whatever was collected with another env or other weights."""

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None:
            seed += distributed.rank() * self.n_envs  # env i of a VecEnv gets seed + i
        super().set_random_seed(seed)
        # Private, so that evaluations and callbacks that draw numbers do not change the run.
        self._rng = np.random.default_rng([np.random.randint(2**31) if seed is None else seed, self._n_updates])
        self._noise = self._make_noise()

    def _make_noise(self) -> NumpyNoise:
        return NumpyNoise(self._rng)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        is_first = self.env is None
        super().set_env(env, force_reset or is_first)
        if is_first:  # finish what `load` does when it is given the env
            self._check_memory()
            self.set_random_seed(self.seed)
        self._forget_data()

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        super().set_parameters(load_path_or_dict, exact_match, device)
        self._forget_data()

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["lr_schedule", "_requested_device", "_rng", "_noise", "_use_masks"]
        return [
            *super()._excluded_save_params(),
            "_derived",
            "_step_size_schedule",
            "_critic_schedule",
            *rebuilt,
            "_rollout",
            "_episode_lengths",
            "_ages",
        ]

    def _saved_settings(self) -> dict[str, Any]:
        normalizer = self._normalizer() if self.policy.reads_raw_observations else None
        return super()._saved_settings() | dict.fromkeys(self._derived) | {"_saved_normalizer": normalizer}

    def _normalizer(self) -> VecNormalize | None:
        return self._saved_normalizer if self.env is None else self._vec_normalize_env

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
        try:
            with keeping_statistics(self._vec_normalize_env):
                yield
        except NonFiniteError:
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
            rollout = Collector(self, env, self._noise, self._use_masks).run(callback, self._stop_rule(n_rollout_steps))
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
        self._rollout = rollout
        return True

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
        if self.curiosity and history.note_signal(rollout):
            policy.value_scale.reset()
            policy.running_sum.restart()
        if self.cap_freak_rewards:
            rollout.rewards = history.cap_freak(rollout.rewards)
        if may_shift and history.offset.update(rollout, episode_lengths):
            policy.value_scale.reset()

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


def _verbosity(verbose: Any) -> int:
    return int(verbose) if isinstance(verbose, bool) else integer("verbose", verbose, -1)


def _check_device(device: Any) -> None:
    try:
        th.device("cpu" if device == "auto" else device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"`device` is {device!r}. Pass 'auto', 'cpu', 'cuda' or a torch.device.") from error
