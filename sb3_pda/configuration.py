"""From a user's arguments, or a saved file's, to a model that is ready to learn."""

from collections import deque
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_pda import distributed
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.memory import check_memory
from sb3_pda.observations import check_observation_space, has_image
from sb3_pda.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, ProxPolicy
from sb3_pda.ppo_arguments import refuse_unknown
from sb3_pda.rollout.buffer import stored_action_space
from sb3_pda.rollout.noise import NumpyNoise
from sb3_pda.saving.mixin import SafelySaved
from sb3_pda.schedules import make_schedule
from sb3_pda.signatures import constructor_arguments
from sb3_pda.validation import flag, instance, integer, number, positive, subclass


class Configured(SafelySaved):
    """A subclass stores its arguments under their own names, and checks them in ``_read_settings``."""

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
            self.env = self._wrap_env(env, self.verbose)
            self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
            self.n_envs = self.env.num_envs
            self._vec_normalize_env = unwrap_vec_normalize(self.env)
            if policy in ("MlpPolicy", "CnnPolicy") and isinstance(self.observation_space, spaces.Dict):
                raise ValueError(f"`policy` is {policy!r}, but the observations are a Dict. Use 'MultiInputPolicy'.")
            if policy == "MultiInputPolicy" and not isinstance(self.observation_space, spaces.Dict):
                raise ValueError(f"`policy` is {policy!r}, but the observations are not a Dict. Use 'MlpPolicy'.")

    @staticmethod
    def _wrap_env(env: GymEnv | str, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        """The constructor, ``load`` and ``set_env`` all pass through here."""
        env = maybe_make_env(env, verbose)
        if isinstance(env, VectorEnv):
            raise ValueError("`env` is a Gymnasium VectorEnv, which SB3 cannot step. Use SB3's `make_vec_env`.")
        if not hasattr(env, "observation_space"):
            raise ValueError(f"`env` is {env!r}. Pass an env, a VecEnv or a Gymnasium id.")
        check_observation_space(env.observation_space)
        return SafelySaved._wrap_env(env, verbose, monitor_wrapper)

    def _get_policy_from_name(self, policy_name: str) -> type[BasePolicy]:
        if policy_name not in self.policy_aliases:
            raise ValueError(f"`policy` is {policy_name!r}. Pass one of {', '.join(map(repr, self.policy_aliases))}.")
        return self.policy_aliases[policy_name]

    def _setup_model(self) -> None:
        if not hasattr(self, "observation_space"):
            raise ValueError("`env` is None. Pass an env, or use `load` for a saved model.")
        self._derived: dict[str, Any] = {}
        self._decode_settings()
        self._read_settings()
        self.set_random_seed(self.seed)
        self.policy = self._make_policy()
        self.device = self.policy.fastest_device(self._requested_device)
        self.policy.to(self.device)
        distributed.copy_from_first(self.policy.state_dict().values())
        if self.env is not None:  # a model that is loaded only to act may be on a smaller machine
            check_memory(self.policy, self._kept_transitions())
            self._check_raw_observations()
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

    def _check_raw_observations(self) -> None:
        normalizer = self._vec_normalize_env
        if normalizer is None or not self.policy.reads_raw_observations:
            return
        if spaces.flatdim(normalizer.observation_space) != spaces.flatdim(self.observation_space):
            raise ValueError(
                "The `action_set` reads observations, but a wrapper such as VecFrameStack changes them after "
                "VecNormalize. Drop VecNormalize, which the policy does not need, or apply it last."
            )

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
        for name in {"prox", "action_set", "penalty", "start_policy"} & self.policy_kwargs.keys():
            remedy = f"Pass it to {self.algorithm}" if self._policy_settings() else "Leave it out, or use PDA"
            raise ValueError(f"`policy_kwargs` has {name!r}, which only the algorithm sets. {remedy}.")

    def _fill(self, values: dict[str, Any]) -> None:
        """Give each of these settings its value here, if it is None."""
        for name, value in values.items():
            if getattr(self, name) is None:
                setattr(self, name, value)

    def _derive(self, name: str, value: Any) -> None:
        """The same for a setting that follows from others. Unless it is changed, ``load`` works it out anew."""
        if getattr(self, name) is None:
            setattr(self, name, value)
            self._derived[name] = value

    def _reads_images(self) -> bool:
        normalize_images = not isinstance(self.policy_kwargs, dict) or self.policy_kwargs.get("normalize_images", True)
        return has_image(self.observation_space, normalize_images)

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
        self._check_raw_observations()
        if is_first:  # finish what `load` does when it is given the env
            check_memory(self.policy, self._kept_transitions())
            self.set_random_seed(self.seed)
        self._forget_data()

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        super().set_parameters(load_path_or_dict, exact_match, device)
        self._forget_data()

    def _excluded_save_params(self) -> list[str]:
        schedules = ["lr_schedule", "_step_size_schedule", "_critic_schedule"]
        rebuilt = ["_derived", "_requested_device", "_rng", "_noise", "_use_masks", "_ages"]
        return [*super()._excluded_save_params(), *schedules, *rebuilt]

    def _saved_settings(self) -> dict[str, Any]:
        normalizer = self._normalizer() if self.policy.reads_raw_observations else None
        derived = {name: None for name, value in self._derived.items() if getattr(self, name) == value}
        return super()._saved_settings() | derived | {"_saved_normalizer": normalizer}

    def _normalizer(self) -> VecNormalize | None:
        return self._saved_normalizer if self.env is None else self._vec_normalize_env


def _verbosity(verbose: Any) -> int:
    return int(verbose) if isinstance(verbose, bool) else integer("verbose", verbose, -1)


def _check_device(device: Any) -> None:
    try:
        th.device("cpu" if device == "auto" else device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"`device` is {device!r}. Pass 'auto', 'cpu', 'cuda' or a torch.device.") from error
