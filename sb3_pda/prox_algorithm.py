"""The iteration that PDA and PMD share."""

import math
from collections import deque
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_pda import defaults, diagnostics, distributed
from sb3_pda.base import ScoreAlgorithm
from sb3_pda.evaluation import critic
from sb3_pda.evaluation.advantages import standardize
from sb3_pda.evaluation.batch import Batch
from sb3_pda.evaluation.rewards import CURIOUS_KEEP
from sb3_pda.fitting.regression import Fitter, Regression
from sb3_pda.guard import BlowUpGuard
from sb3_pda.linear_policy import LinearPolicy
from sb3_pda.policies import ProxPolicy
from sb3_pda.prox.maps import Euclidean, Prox, make_prox
from sb3_pda.prox.sets import ActionSet
from sb3_pda.regularizers import Regularizer
from sb3_pda.rollout.noise import CorrelatedNoise, NumpyNoise
from sb3_pda.rollout.normalizer import checkpoint_statistics
from sb3_pda.rollout.transitions import Transitions
from sb3_pda.saving.snapshot import Snapshot, uncompiled
from sb3_pda.scores.codec import ActionCodec
from sb3_pda.scores.encoders import FlatEncoder
from sb3_pda.scores.head import Centred
from sb3_pda.scores.network import Network
from sb3_pda.scores.reference import freeze
from sb3_pda.step_rules import Annealed, Step, StepRule, log
from sb3_pda.validation import NonFiniteError, choice, flag, instance, integer, number

Self = TypeVar("Self", bound="ProxAlgorithm")

CURIOUS_STEP = Step(log_keep=math.log(CURIOUS_KEEP), log_add=math.log(0.8))
KEPT_AFTER_CURIOSITY = 0.25


class ProxAlgorithm(ScoreAlgorithm):
    """
    Collect with prox(z), estimate the advantages Â, and set z ← keep·carry + (1 − keep)·z₀ + add·Â.

    Arguments whose default is None depend on the task: see docs/api.md.

    :param policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy", "LinearPolicy", or a subclass of one
    :param env: An env, a VecEnv or a Gymnasium id
    :param learning_rate: The score's; a number, a function of the progress remaining, or "lin_1e-3"
    :param n_steps: Steps of each env in an iteration. By default, as many as give 2048 transitions.
    :param batch_size: Of both fits
    :param gamma: The discount factor
    :param gae_lambda: λ of the advantages; 1 gives Monte Carlo returns
    :param step_size: The free scale on the step rule's ``add``; a number or a schedule
    :param step_rule: The weights β_k and penalties λ_k; by default ``Annealed()``
    :param prox: "entropy", "tsallis", "euclidean", or a ``Prox`` such as ``Tsallis(0.8)``
    :param ent_coef: An entropy bonus in reward units, which enters the returns as in SAC
    :param regularizer: A ``KLPenalty``, an ``ActionPenalty``, or a list with one of each
    :param start_policy: π₀, in any form that ``KLPenalty`` takes as its reference
    :param action_set: A convex set that every Box action lies in
    :param window: How many of the last rollouts each update learns from
    :param gradient_steps: Minibatches in the score's fit
    :param critic_learning_rate: A number or a schedule
    :param critic_gradient_steps: Minibatches in each of the critic's two fits
    :param normalize_advantage: Whether advantages are standardised over the window
    :param max_grad_norm: None for no clipping
    :param noise_correlation: Between the exploration noise of consecutive steps, for Box actions
    :param guard: A ``BlowUpGuard``
    :param iterate: Which policy ``predict`` uses: the "last", or the theory's "random" one, drawn with weights β_k
    :param curiosity: Whether to seek unusual states until any reward differs from another
    :param cap_freak_rewards: Whether the first reward ever to dwarf all others 500 times is capped
    """

    paper_rule: ClassVar[StepRule]
    table_defaults = defaults.FOR_TABLES
    output_policy: ProxPolicy
    _last_safe: tuple[Snapshot, float] | None  # the model before its last update, and its mean cost

    def __init__(
        self,
        policy: str | type[ProxPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | str | None = None,
        n_steps: int | None = None,
        batch_size: int | None = None,
        *,
        gamma: float = 0.995,
        gae_lambda: float = 0.9,
        step_size: float | Schedule | str | None = None,
        step_rule: StepRule | None = None,
        prox: str | Prox = "entropy",
        ent_coef: float = 0.0,
        regularizer: Any = None,
        start_policy: Any = None,
        action_set: ActionSet | None = None,
        window: int | None = None,
        gradient_steps: int | None = None,
        critic_learning_rate: float | Schedule | str | None = None,
        critic_gradient_steps: int | None = None,
        normalize_advantage: bool = True,
        max_grad_norm: float | None = None,
        noise_correlation: float = 0.0,
        guard: BlowUpGuard | None = None,
        iterate: str = "last",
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
        self.step_size = step_size
        self.step_rule: Any = step_rule
        self.prox: Any = prox
        self.regularizer = regularizer
        self.start_policy = start_policy
        self.action_set = action_set
        self.window: Any = window
        self.gradient_steps: Any = gradient_steps
        self.critic_learning_rate = critic_learning_rate
        self.critic_gradient_steps = critic_gradient_steps
        self.normalize_advantage = normalize_advantage
        self.noise_correlation = noise_correlation
        self.guard = guard
        self.iterate = iterate
        self.curiosity = curiosity
        self.cap_freak_rewards = cap_freak_rewards
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def from_paper(cls: type[Self], policy: str | type[ProxPolicy], env: GymEnv | str, **kwargs: Any) -> Self:
        """
        Ju & Lan's algorithm with none of this package's extensions: one rollout, Monte Carlo targets, no
        standardising, the paper's step rule, and AC-FGM for Box actions. ``kwargs`` override any of it.
        """
        env = maybe_make_env(env, 0)
        settings: dict[str, Any] = defaults.FROM_PAPER | {"step_rule": cls.paper_rule}
        settings["n_steps"] = math.ceil(defaults.PAPER_TRANSITIONS / getattr(env, "num_envs", 1))
        settings["prox"] = "euclidean" if isinstance(env.action_space, spaces.Box) else "entropy"
        policy_kwargs = defaults.PAPER_POLICY | (kwargs.pop("policy_kwargs", None) or {})
        return cls(policy, env, policy_kwargs=policy_kwargs, **settings | kwargs)

    def train(self) -> None:
        """Add the advantages of the present policy to the running sum."""
        policy = self.policy
        with self._all_or_nothing() as before:
            batch = self._add_to_window(self._rollout)
            centred = policy.head.centred(batch.distribution, batch.actions, NumpyNoise(self._rng), policy.running_sum)
            probe, carry = diagnostics.Probe(batch), self._carry(centred, batch.outputs)
            self._regularizer.ent_coef = number("ent_coef", self.ent_coef)  # a callback may anneal it
            cost, reference = self._regularizer.on(batch, centred)
            step, effort = self._begin_step()

            labels = self._evaluate(batch, self._rewards(batch) - cost, effort)
            advantages, unit = self._scale(labels)

            blend = policy.running_sum.advance(step, unit, self._regularizer.modulus, self._regularizer.kl_coef)
            start = th.zeros_like(batch.outputs) if batch.start_outputs is None else batch.start_outputs
            added = blend.advantage * batch.tensor(advantages)
            targets = blend.carry * carry + blend.start * centred.start(start) + blend.reference * reference + added
            problem = Regression(batch.inputs, targets, centred, batch.start_outputs, blend)
            self._fitter(policy.score_net, self.gradient_steps).fit(problem, effort)
            policy.head.keep_in_range(policy.running_sum)

            diagnostics.record_critic(self.logger, labels)
            probe.record(self.logger, problem, added)
        if self.guard is not None:
            self._last_safe = before, self._cost()

    def _carry(self, centred: Centred, outputs: th.Tensor) -> th.Tensor:
        """What is carried over from the present policy, centred, on the window."""
        raise NotImplementedError

    def _step(self) -> Step:
        """This iteration's keep and add, before ``step_size``."""
        return CURIOUS_STEP if self._is_curious else self.step_rule(self.policy.running_sum.k)

    def _add_to_window(self, rollout: Transitions) -> Batch:
        self.policy.observe(rollout.observations)
        self._screen_rewards(rollout, self._episode_lengths, may_shift=self.policy.value_scale.adaptive)
        self._window.append(rollout)
        return Batch(Transitions.join(self._window), self.policy)

    def _end_curiosity(self) -> None:
        # Novelty drives a network's policy to extremes, from which PMD, which never forgets, would hardly return.
        is_network = not isinstance(self.policy, LinearPolicy)
        if self.policy.running_sum.k and is_network and not isinstance(self.prox, Euclidean):
            self.policy.forget(KEPT_AFTER_CURIOSITY)
        super()._end_curiosity()

    def _begin_step(self) -> tuple[Step, float]:
        """Set the learning rates. Return the step, and the share of the usual gradient steps to take."""
        policy, k = self.policy, self.policy.running_sum.k
        step, decay = self._step(), self.step_rule.decay(k)
        step = step._replace(log_add=step.log_add + log(self._scheduled(self._step_size_schedule)))
        rate = decay * self._scheduled(self.lr_schedule)
        update_learning_rate(policy.optimizer, rate)
        update_learning_rate(policy.critic_optimizer, decay * self._scheduled(self._critic_schedule))
        for name, value in {
            "learning_rate": rate,
            "iteration": k,
            "step_keep": step.keep,
            "step_add": step.add,
        }.items():
            self.logger.record(f"train/{name}", min(value, 1e38))
        if self.iterate == "random":  # replacing with probability β_k/B_k leaves iterate t with probability β_t/B_k
            log_total = np.logaddexp(float(policy.running_sum.log_total_beta), step.log_beta)
            if distributed.gather(self._rng.random())[0] < math.exp(step.log_beta - log_total):
                self.output_policy.load_state_dict(uncompiled(policy).state_dict())
        # A loaded model starts with an empty window, and a full fit would overfit the little that it holds.
        return step, min(len(self._window) / min(k + 1, self.window), 1.0)

    def _evaluate(self, batch: Batch, rewards: np.ndarray, effort: float) -> critic.Labels:
        fitter = self._fitter(self.policy.value_net, self.critic_gradient_steps)
        return critic.evaluate(batch, rewards, fitter, self.gamma, self.gae_lambda, self.n_steps, effort)

    def _scale(self, labels: critic.Labels) -> tuple[np.ndarray, float]:
        """The advantages to add, and the reward that one unit of them stands for."""
        if not self.normalize_advantage:
            return labels.advantages, 1.0
        advantages, std = standardize(labels.advantages, rounding=1e-12 * abs(float(self.policy.value_scale.mean)))
        unit = self.policy.head.step_unit(self.policy.running_sum)
        return advantages * unit, std / unit

    def _fitter(self, network: Network, steps: int) -> Fitter:
        return self.policy.fitter(network, steps, self.batch_size, self.max_grad_norm, self._rng)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect a rollout. If the guard trips, undo the last update and collect another."""
        if self.guard is not None and self._last_safe is not None:
            (snapshot, cost_before), self._last_safe = self._last_safe, None
            restore_statistics = checkpoint_statistics(self._vec_normalize_env)
            try:
                going_on = super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
                if not (going_on and self.guard.trips(self._cost(), cost_before)):
                    return going_on
            except NonFiniteError:
                if distributed.size() > 1:
                    raise  # the other ranks have gone on
            snapshot.restore()
            restore_statistics()
            if self._vec_normalize_env is not None:
                self._forget_data()  # the window's rewards were put into the bad rollout's units
            self._last_obs = None
            self.logger.record("train/undone_at", self.num_timesteps)
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    def _rescale_rewards(self, factor: float) -> None:
        super()._rescale_rewards(factor)
        for rollout in self._window:
            rollout.rewards *= factor

    def _cost(self) -> float:
        return -distributed.average(float(self._rollout.raw_rewards.mean()))

    def _forget_data(self) -> None:
        self._window: deque[Transitions] = deque(maxlen=self.window)
        self._last_safe = None

    def _read_settings(self) -> None:
        self._fill_defaults()
        self.prox = make_prox(self.prox)
        self._regularizer = Regularizer(number("ent_coef", self.ent_coef), self.regularizer, self.prox)
        super()._read_settings()
        self.window, self.gradient_steps = (
            integer("window", self.window),
            integer("gradient_steps", self.gradient_steps),
        )
        instance("step_rule", self.step_rule, StepRule, "Polynomial() or Geometric(0.99)")
        self.noise_correlation = number("noise_correlation", self.noise_correlation, 0, 0.9999)
        self.iterate = choice("iterate", self.iterate, {"last": "last", "random": "random"})
        if self.guard is not None:
            instance("guard", self.guard, BlowUpGuard, "BlowUpGuard()")
        self._read_start_policy()

    def _read_start_policy(self) -> None:
        """The network holds only the difference from the start policy, so ``load`` may neither add nor drop one."""
        kl, had_start = self._regularizer.kl, vars(self).get("_has_start")
        if self.start_policy is not None:
            self.start_policy = freeze("start_policy", self.start_policy)
        elif kl is not None and had_start is None:
            self.start_policy = kl.reference
        self._has_start = self.start_policy is not None
        if had_start not in (None, self._has_start):
            saved, remedy = (
                ("with", "Give `load` that one, or no keyword") if had_start else ("without", "Leave it out")
            )
            raise ValueError(
                f"The model was saved {saved} a `start_policy`, and its weights depend on that. {remedy}. "
                "To start anew, pass the saved model as a new one's `start_policy`."
            )

    def _fill_defaults(self) -> None:
        if self._suits_a_table():
            self.policy_class, self.policy_kwargs = LinearPolicy, dict(self.table_defaults["policy_kwargs"])
            self._fill(self.table_defaults)
        table = defaults.FOR_IMAGES if self._reads_images() else defaults.for_vectors(self.observation_space)
        self._derive("n_steps", max(math.ceil(defaults.TRANSITIONS / self.n_envs), defaults.LEAST_STEPS))
        # So that all of a large rollout is used, the batches grow with it, or else there are more of them.
        growth = integer("n_steps", self.n_steps) * self.n_envs / defaults.TRANSITIONS
        self._derive("batch_size", max(int(growth), 1) * table["batch_size"])
        shortfall = growth * table["batch_size"] / integer("batch_size", self.batch_size)
        for name in ("gradient_steps", "critic_gradient_steps"):
            self._derive(name, min(max(int(shortfall), 1), defaults.MOST_STEP_GROWTH) * table[name])
        self._fill(table | {"step_rule": Annealed(), "step_size": 1.0})

    def _suits_a_table(self) -> bool:
        """
        Whether "MlpPolicy" meets Discrete observations with nothing said about a network. One-hot states have nothing
        to generalise over, and what hidden layers share between them only unlearns rare states and actions.
        """
        if self.policy_class is not ProxPolicy or not isinstance(self.observation_space, spaces.Discrete):
            return False
        codec = ActionCodec(self.action_space)
        is_small = not codec.n_continuous and sum(codec.choices) <= defaults.MOST_TABLE_ACTIONS
        return (
            is_small and not self.policy_kwargs and all(getattr(self, name) is None for name in defaults.FOR_NETWORKS)
        )

    def _setup_model(self) -> None:
        super()._setup_model()
        policy = self.policy
        self._regularizer.bind(policy)
        if self.noise_correlation and not policy.codec.n_continuous:
            raise ValueError(
                f"`noise_correlation` is {self.noise_correlation}, but it needs Box actions. Leave it out."
            )
        can_be_curious = isinstance(policy.encoder, FlatEncoder) and self._regularizer.is_empty
        is_plain = isinstance(self.step_rule, Annealed) and self.normalize_advantage and policy.start is None
        # Fixed features keep the statistics of the first rollout, and a novel state is just what they do not cover.
        covers_all = not isinstance(policy, LinearPolicy) or isinstance(self.observation_space, spaces.Discrete)
        self._derive("curiosity", can_be_curious and is_plain and covers_all)
        self.curiosity = flag("curiosity", self.curiosity)
        if self.curiosity and not can_be_curious:
            raise ValueError("`curiosity` is True, which rules out images, extractors and regularisers. Pass False.")
        if self.iterate == "random":
            self.output_policy = self._make_policy().to(self.device)
            self.output_policy.load_state_dict(policy.state_dict())

    def _policy_settings(self) -> dict[str, Any]:
        settings = {"prox": self.prox, "action_set": self.action_set, "penalty": self._regularizer.penalty}
        return settings | {"start_policy": self.start_policy}

    def _policies(self) -> dict[str, Any]:
        return super()._policies() | ({"output_policy": self.output_policy} if self.iterate == "random" else {})

    def _make_noise(self) -> NumpyNoise:
        return CorrelatedNoise(self._rng, self.noise_correlation) if self.noise_correlation else NumpyNoise(self._rng)

    def _kept_transitions(self) -> int:
        return self.window * super()._kept_transitions()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_window", "_last_safe", "_regularizer"]
