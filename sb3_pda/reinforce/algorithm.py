"""Phased REINFORCE."""

import math
import sys
import warnings
from typing import Any, TypeVar

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import explained_variance, update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_pda import defaults, diagnostics, distributed
from sb3_pda.base import ScoreAlgorithm
from sb3_pda.evaluation.batch import Batch
from sb3_pda.evaluation.rewards import CURIOUS_KEEP
from sb3_pda.fitting.descent import Descent
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.policies import ProxPolicy
from sb3_pda.reinforce import gradient, paper
from sb3_pda.reinforce.baselines import Experience, Learned, make_baseline
from sb3_pda.reinforce.estimators import (
    ActorCritic,
    Estimator,
    RewardToGo,
    VisitationMeasure,
    ZerothOrder,
    make_estimator,
)
from sb3_pda.reinforce.natural import natural_step
from sb3_pda.reinforce.phases import LAST_UPDATE, LogHorizon, Phases, Stage, horizon_at
from sb3_pda.reinforce.regularizers import Bonus, Regularizer, make_regularizer
from sb3_pda.reinforce.trajectories import Trajectories, WholeTrajectories
from sb3_pda.reinforce.truncation import truncate
from sb3_pda.rollout import env_facts
from sb3_pda.rollout.stop_rules import StopRule
from sb3_pda.saving.snapshot import uncompiled
from sb3_pda.schedules import make_schedule
from sb3_pda.scores.encoders import FlatEncoder
from sb3_pda.validation import flag, instance, integer, number

Self = TypeVar("Self", bound="REINFORCE")

NATURAL_LENGTH = 0.5
OPTIMIZER_RATE = 1e-2
SLOW_RATE = 1e-3
LONGEST_START = 10_000  # of the default horizon, however long the env's time limit


class REINFORCE(ScoreAlgorithm):
    """
    Ascend F + λ·R with one gradient estimate from each batch of whole trajectories, while λ falls in doubling phases:
    the method of Zhang, Kim, O'Donoghue and Boyd (arXiv:2010.11364).

    :param policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy", "LinearPolicy", or a subclass of one
    :param env: An env, a VecEnv or a Gymnasium id
    :param learning_rate: A number or a schedule for the policy's optimiser. None takes natural-gradient steps instead.
    :param n_steps: Without ``n_trajectories``, an update takes each trajectory that starts within this many steps of
        each env. By default, as many as give 2048 transitions.
    :param batch_size: Of the critic's fit
    :param n_trajectories: M, the trajectories in an update
    :param horizon: H, the most steps in a trajectory: a number or a ``LogHorizon``, by default from the time limit
    :param gamma: The discount factor
    :param gae_lambda: Below 1, short for ``estimator=ActorCritic(gae_lambda, discounted=False)``
    :param estimator: An ``Estimator`` or its name; by default ``RewardToGo(discounted=False)``
    :param baseline: "learned", "leave_one_out", "per_time_step", None, a number, or a function of (observations, times)
    :param regularizer: R and λ₀: a ``LogBarrier``, an ``EntropyBonus``, a ``KLPenalty``, or None
    :param phases: By default ``Phases()``
    :param step_size: The free scale on the step, of either kind; a number or a schedule
    :param ent_coef: An entropy bonus in the loss, as in PPO, which does not fall with the phases
    :param critic_learning_rate: A number or a schedule
    :param critic_gradient_steps: Minibatches in the critic's fit
    :param normalize_advantage: Whether the gradient is freed of the rewards' units and of the trajectories' length
    :param max_grad_norm: For the optimisers. None for no clipping.
    :param curiosity: Whether to seek unusual states until any reward differs from another
    :param cap_freak_rewards: Whether the first reward ever to dwarf all others 500 times is capped
    """

    algorithm = "REINFORCE"
    _batches: list[Trajectories]  # one, or one for each side of a perturbation
    _warns_of_cuts: bool
    _default_start = LogHorizon.start  # of the default horizon

    def __init__(
        self,
        policy: str | type[ProxPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | str | None = None,
        n_steps: int | None = None,
        batch_size: int | None = None,
        *,
        n_trajectories: int | None = None,
        horizon: int | LogHorizon | None = None,
        gamma: float = 0.993,
        gae_lambda: float = 1.0,
        estimator: Estimator | str | None = None,
        baseline: Any = "learned",
        regularizer: Regularizer | str | None = "log_barrier",
        phases: Phases | None = None,
        step_size: float | Schedule | str = 1.0,
        ent_coef: float = 0.0,
        critic_learning_rate: float | Schedule | str | None = None,
        critic_gradient_steps: int | None = None,
        normalize_advantage: bool = True,
        max_grad_norm: float | None = None,
        curiosity: bool | None = None,
        cap_freak_rewards: bool = True,
        rollout_buffer_class: type[RolloutBuffer] | None = None,
        rollout_buffer_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        **unknown: Any,
    ) -> None:
        super().__init__(
            policy,
            env,
            unknown,
            learning_rate=learning_rate,
            n_steps=n_steps,
            gamma=gamma,
            gae_lambda=gae_lambda,
            ent_coef=ent_coef,
            max_grad_norm=max_grad_norm,
            rollout_buffer_class=rollout_buffer_class,
            rollout_buffer_kwargs=rollout_buffer_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
        )
        self.batch_size = batch_size
        self.n_trajectories = n_trajectories
        self.horizon: Any = horizon
        self.estimator: Any = estimator
        self.baseline = baseline
        self.regularizer: Any = regularizer
        self.phases: Any = phases
        self.step_size = step_size
        self.critic_learning_rate = critic_learning_rate
        self.critic_gradient_steps = critic_gradient_steps
        self.normalize_advantage = normalize_advantage
        self.curiosity = curiosity
        self.cap_freak_rewards = cap_freak_rewards
        #: The part of ``num_timesteps`` that lay in the trajectories of an update
        self.used_timesteps = 0
        self._time_limit: int | None = None
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def from_paper(cls: type[Self], policy: str | type[ProxPolicy], env: GymEnv | str, **kwargs: Any) -> Self:
        """
        The algorithm that Zhang et al. analyse, which is tabular with "LinearPolicy" on Discrete observations: plain
        SGD, the barrier, the truncation, and their schedules. ``step_size`` scales the step, and ``kwargs`` override
        the rest.
        """
        policy_kwargs = paper.POLICY | (kwargs.pop("policy_kwargs", None) or {})
        return cls(policy, env, policy_kwargs=policy_kwargs, **paper.paper_settings(kwargs.get("gamma", 0.99)) | kwargs)

    @property
    def stage(self) -> Stage:
        """Where the next update stands. It follows from the policy's counter, so it always matches the weights."""
        return self.phases(self.policy.running_sum.k)

    @property
    def current_lambda(self) -> float:
        """The regulariser's weight in the next update."""
        return self._bonus.coef * self.stage.strength

    @property
    def current_horizon(self) -> int:
        """H in the next update."""
        return horizon_at(self.horizon, self.stage.update)

    def train(self) -> None:
        """Take one step along the gradient estimated from the last trajectories."""
        policy, paths = self.policy, Trajectories.join(self._batches)
        with self._all_or_nothing():
            experience = self._take_in(paths)
            stage = self._begin_step(paths)
            probe = diagnostics.Probe(experience.batch)

            descent = Descent(policy.score_net, policy.optimizer, self.max_grad_norm)
            self._estimate_gradient(descent, experience, stage)
            self._ascend(descent, probe)
            if stage.ends_phase and self.phases.mixing:
                truncate(experience.batch, self.phases.mixing)
            probe.record(self.logger)

            critic = policy.fitter(
                policy.value_net, self.critic_gradient_steps, self.batch_size, self.max_grad_norm, self._rng
            )
            self.estimator.learn(experience, self._baseline, critic)
            if self._is_perturbed:  # new statistics would have changed what the perturbed weights stood for
                policy.observe(paths.transitions.observations)
            policy.running_sum.iteration += 1
        if self._warns_of_cuts and not (paths.terminated.any() or paths.time_limit() or self.ep_info_buffer):
            warnings.warn(
                f"No episode ended within the default horizon of {paths.horizons.max()} steps, and REINFORCE never "
                "sees what comes later. Pass `horizon`: the episodes' length, or any number if they never end.",
                stacklevel=2,
            )
        self._warns_of_cuts = False
        self._time_limit = paths.time_limit() or self._time_limit
        self.used_timesteps += sum(distributed.gather(paths.transitions.size))
        self.logger.record("time/used_timesteps", self.used_timesteps)

    def _take_in(self, paths: Trajectories) -> Experience:
        """Update the statistics, and settle the rewards to learn from."""
        policy, steps = self.policy, paths.transitions
        if not self._is_perturbed:
            policy.observe(steps.observations)
        self._screen_rewards(steps, paths.episode_lengths(), may_shift=self._is_scale_free)
        batch = Batch(steps, policy)
        steps.rewards = self._rewards(batch)
        return Experience(paths, batch, self.gamma, self._time_limit or math.inf)

    def _begin_step(self, paths: Trajectories) -> Stage:
        """Set the learning rates, and log where this update stands."""
        policy, stage = self.policy, self.stage
        rate = self._scheduled(self.lr_schedule) * self._scheduled(self._step_size_schedule) * stage.step
        update_learning_rate(policy.optimizer, rate)
        update_learning_rate(policy.critic_optimizer, self._scheduled(self._critic_schedule))
        for name, value in {
            "learning_rate": rate,
            "iteration": policy.running_sum.k,
            "phase": stage.phase,
            "lambda": self.current_lambda,
            "horizon": self.current_horizon,
            "n_trajectories": paths.count,
            "trajectory_return": float(paths.transitions.raw_rewards.sum() / paths.count),
        }.items():
            self.logger.record(f"train/{name}", value)
        return stage

    def _estimate_gradient(self, descent: Descent, experience: Experience, stage: Stage) -> None:
        factors = np.zeros_like(experience.returns)
        if not self._is_perturbed:
            terms = self.estimator.terms(experience, self._baseline, self.current_horizon)
            factors = gradient.step_factors(terms, experience, self.normalize_advantage)
            baseline = experience.returns - terms.advantages
            self.logger.record("train/value_loss", float(np.square(terms.advantages).mean()))
            self.logger.record("train/explained_variance", explained_variance(baseline, experience.returns))
        self._bonus.ent_coef = number("ent_coef", self.ent_coef)  # a callback may anneal it
        descent.clear()
        self.policy.set_training_mode(True)
        self.logger.record(
            "train/loss", gradient.accumulate(descent, experience.batch, factors, self._bonus, stage.strength)
        )
        self.policy.set_training_mode(False)
        if self._is_perturbed:
            returns = np.split(experience.returns[experience.trajectories.times == 0], [self._batches[0].count])
            gradient.accumulate_perturbation(
                _trainable(self.policy), self._perturbation, returns, 2 * self.estimator.sigma, self.normalize_advantage
            )

    def _ascend(self, descent: Descent, probe: diagnostics.Probe) -> None:
        rate = self.policy.optimizer.param_groups[0]["lr"]
        if self.learning_rate is None:
            natural_step(descent.parameters, probe, rate, self._rng)
        else:
            descent.apply()
        descent.clear()
        if self._is_curious and rate:
            self.policy.forget(CURIOUS_KEEP)
        self.policy.head.keep_in_range(self.policy.running_sum)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect whole trajectories: one rollout, or one on each side of a perturbation of the weights."""
        self._batches = []
        if not np.all(self._last_episode_starts):  # the last rollout was stopped in mid-trajectory
            self._last_obs = None
        if self._is_perturbed:
            draws = ((self._rng.standard_normal(weights.shape), weights) for weights in _trainable(self.policy))
            self._perturbation = [th.as_tensor(draw).to(weights) for draw, weights in draws]
        for side in (1, -1) if self._is_perturbed else (0,):
            if side:
                self._perturb(side * self.estimator.sigma)
            if not super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps):
                return False
            self._batches.append(Trajectories.select(self._rollout, self._admitted.spans))
        return True

    def _rescale_rewards(self, factor: float) -> None:
        super()._rescale_rewards(factor)
        self._baseline.rescale(factor)
        for paths in self._batches:
            paths.transitions.rewards *= factor

    def _stop_rule(self, n_rollout_steps: int) -> StopRule:
        horizon = self.current_horizon
        self._admitted = WholeTrajectories(
            self.n_envs,
            self.n_trajectories,
            n_rollout_steps,
            lambda: self.estimator.trajectory_horizon(horizon, self.gamma, self._rng),
        )
        return self._admitted

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        """An idle env finishes only its short episodes, so its own would bias the logged means."""
        if dones is not None and np.count_nonzero(dones):
            admitted = list(self._admitted.running)
            super()._update_info_buffer([infos[env] for env in admitted], dones[admitted])

    @property
    def _is_perturbed(self) -> bool:
        return isinstance(self.estimator, ZerothOrder)

    @property
    def _is_scale_free(self) -> bool:
        """Whether no setting is in the rewards' units, so that the rewards may be shifted or replaced."""
        is_learned = isinstance(self._baseline, Learned) and self.policy.value_scale.adaptive
        return self.normalize_advantage and is_learned and not self._is_perturbed

    def _perturb(self, distance: float) -> None:
        """A copy acts, so that callbacks evaluate and save the weights themselves."""
        self._perturbed.load_state_dict(uncompiled(self.policy).state_dict())
        for weights, direction in zip(_trainable(self._perturbed), self._perturbation, strict=True):
            weights.data.add_(direction, alpha=distance)

    def _acting_policy(self) -> ProxPolicy:
        return self._perturbed if self._is_perturbed else self.policy

    def _forget_data(self) -> None:
        self._baseline = make_baseline(self.baseline)

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        if reset_num_timesteps:
            self.used_timesteps = 0
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self._bonus = Bonus(self.policy, self.regularizer, self.ent_coef)
        can_be_curious = self._is_scale_free and isinstance(self.policy.encoder, FlatEncoder)
        self._derive("curiosity", can_be_curious and not isinstance(self.policy, LinearPolicy))
        self.curiosity = flag("curiosity", self.curiosity)
        if self.curiosity and not can_be_curious:
            raise ValueError(
                "`curiosity` is True, which needs normalised advantages and the learned baseline, and rules out "
                "images, extractors and ZerothOrder. Pass False."
            )
        if self._is_perturbed:
            self._perturbed = self._make_policy().to(self.device).eval()

    def _make_policy(self) -> ProxPolicy:
        """The critic gets an extractor of its own, or its fit would move the policy."""
        settings = {"share_features_extractor": False} | self.policy_kwargs
        return self.policy_class(self.observation_space, self.action_space, self.lr_schedule, **settings)  # type: ignore[return-value]

    def _setup_lr_schedule(self) -> None:
        self.lr_schedule = make_schedule(
            "learning_rate", NATURAL_LENGTH if self.learning_rate is None else self.learning_rate
        )

    def _read_settings(self) -> None:
        self._fill_defaults()
        super()._read_settings()
        if self.n_trajectories is not None:
            self.n_trajectories = integer("n_trajectories", self.n_trajectories)
        if not isinstance(self.horizon, LogHorizon):
            self.horizon = integer("horizon", self.horizon)
        instance("phases", self.phases, Phases, "Phases(first=100)")
        self.regularizer = make_regularizer(self.regularizer)
        self._read_estimator()
        if self.normalize_advantage and self.learning_rate is not None and 0 < self.lr_schedule(1) < SLOW_RATE:
            warnings.warn(
                f"`learning_rate` is {self.lr_schedule(1):g}, which suits PPO's hundreds of steps for each rollout. "
                "REINFORCE takes one, and will learn very slowly. Leave it out.",
                stacklevel=2,
            )
        # A chosen optimiser is meant to be used, and a random direction has no use for the policy's metric.
        if self._is_perturbed or "optimizer_class" in self.policy_kwargs:
            self._derive("learning_rate", OPTIMIZER_RATE)
            self._setup_lr_schedule()

    def _read_estimator(self) -> None:
        with_critic = ActorCritic(self.gae_lambda, discounted=False)
        self._derive("estimator", RewardToGo(discounted=False) if self.gae_lambda == 1 else with_critic)
        self.estimator = make_estimator(self.estimator)
        if self.gae_lambda != 1 and self.estimator != with_critic:
            raise ValueError(
                f"`gae_lambda` is {self.gae_lambda}, but `estimator` is {self.estimator}. Leave it out, and pass "
                f"`estimator=ActorCritic({self.gae_lambda})` if you want a critic's estimates."
            )
        if not isinstance(make_baseline(self.baseline), Learned) and isinstance(self.estimator, ActorCritic):
            raise ValueError(f"`baseline` is {self.baseline!r}, but ActorCritic has its critic for one. Leave it out.")
        if self.gamma == 1 and isinstance(self.estimator, VisitationMeasure):
            raise ValueError("`gamma` is 1, for which there is no visitation measure. Lower it, or use RewardToGo.")

    def _fill_defaults(self) -> None:
        self._derive("n_steps", math.ceil(defaults.TRANSITIONS / self.n_envs))
        table = defaults.FOR_IMAGES if self._reads_images() else defaults.FOR_VECTORS
        self._fill({name: table[name] for name in ("batch_size", "critic_learning_rate", "critic_gradient_steps")})
        self._fill({"phases": Phases()})
        self._cover_time_limit()

    def _cover_time_limit(self) -> None:
        """A horizon that the user did not choose grows to the time limit of each env that the model is given."""
        self._warns_of_cuts = self.horizon in (None, LogHorizon(self._default_start))
        if self._warns_of_cuts:
            self._default_start = min(max(env_facts.time_limit(self.env) or 0, self._default_start), LONGEST_START)
            self.horizon = LogHorizon(self._default_start)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self._cover_time_limit()

    def _kept_transitions(self) -> int:
        horizon = min(horizon_at(self.horizon, LAST_UPDATE), env_facts.time_limit(self.env) or sys.maxsize)
        steps = self.n_steps if self.n_trajectories is None else (self.n_trajectories - 1) // self.n_envs * horizon
        return (steps + horizon) * self.n_envs

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["_batches", "_admitted", "_baseline", "_bonus", "_perturbed", "_perturbation", "_warns_of_cuts"]
        return [*super()._excluded_save_params(), *rebuilt]


def _trainable(policy: ProxPolicy) -> list[th.Tensor]:
    return [weights for group in policy.optimizer.param_groups for weights in group["params"] if weights.requires_grad]
