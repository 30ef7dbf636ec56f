"""The policies. There is no actor: a network holds the running sum, and acting solves the prox problem on it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import get_device
from torch import nn

from sb3_pda import distributed
from sb3_pda.evaluation.rewards import RewardHistory
from sb3_pda.fitting.descent import GradientFitter
from sb3_pda.fitting.regression import Fitter
from sb3_pda.fitting.statistics import ValueScale
from sb3_pda.observations import (
    Observations,
    apply,
    as_batch,
    check_observation_space,
    check_states,
    count_rows,
    has_image,
)
from sb3_pda.ppo_arguments import refuse_unknown
from sb3_pda.prox.arrays import as_is, as_numpy, refuse_export
from sb3_pda.prox.distributions import Distribution
from sb3_pda.prox.maps import Prox, make_prox
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.prox.sets import ActionSet
from sb3_pda.rollout.actor_cache import ActorCache
from sb3_pda.rollout.checks import check_finite
from sb3_pda.rollout.noise import TorchNoise
from sb3_pda.saving.policy_file import load_policy, save_policy
from sb3_pda.scores.architecture import build_encoder, build_network, initialize_convolutions, read_net_arch
from sb3_pda.scores.build import build_head
from sb3_pda.scores.codec import ActionCodec
from sb3_pda.scores.head import Context
from sb3_pda.scores.network import Network
from sb3_pda.scores.reference import Reference, freeze
from sb3_pda.scores.running_sum import RunningSum
from sb3_pda.scores.sb3_distribution import ActionDistribution
from sb3_pda.signatures import constructor_arguments
from sb3_pda.validation import choice, flag, instance, number, read_numbers, subclass


class ProxPolicy(BasePolicy):
    """
    ``MlpPolicy``, and the base of the other policies.

    :param net_arch: Hidden widths, for both networks or as ``dict(pi=[...], vf=[...])``, where ``pi`` is the score's
    :param activation_fn: Tanh and ReLU run on the fast path
    :param ortho_init: Whether hidden weights start orthogonal instead of N(0, 1/fan_in)
    :param log_std_init: ln σ₀ in half-widths of the box. By default the start policy's, or else ln 0.5.
    :param curvature: "diagonal" or "full", for Box actions
    :param share_features_extractor: Whether score and critic train one extractor. By default, only on images.
    :param normalize_observations: Whether Box observations are standardised
    :param normalize_values: Whether the critic predicts standardised values
    :param prox: Set by the algorithm, as are ``action_set``, ``penalty`` and ``start_policy``
    """

    default_extractor: type[BaseFeaturesExtractor] = FlattenExtractor
    dtype = "float32"

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule = BasePolicy._dummy_schedule,
        net_arch: Sequence[int] | dict[str, Sequence[int]] | None = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        ortho_init: bool = False,
        log_std_init: float | None = None,
        curvature: str = "diagonal",
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        share_features_extractor: bool | None = None,
        normalize_images: bool = True,
        normalize_observations: bool = True,
        normalize_values: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        prox: str | Prox = "entropy",
        action_set: ActionSet | None = None,
        penalty: ActionPenalty | None = None,
        start_policy: Any = None,
        **unknown: Any,
    ) -> None:
        arguments = dict(locals())
        refuse_unknown("`policy_kwargs`", unknown, constructor_arguments(type(self)))
        check_observation_space(observation_space)
        extractor = features_extractor_class or self.default_extractor
        optimizer_kwargs = read_numbers(optimizer_kwargs or {})
        if "lr" in optimizer_kwargs:
            raise ValueError("`optimizer_kwargs` has 'lr'. Pass `learning_rate` or `critic_learning_rate` instead.")
        if subclass("optimizer_class", optimizer_class, th.optim.Optimizer, "torch.optim.Adam") is th.optim.Adam:
            optimizer_kwargs = {"betas": (0.9, 0.99), "fused": not optimizer_kwargs.get("foreach")} | optimizer_kwargs
        super().__init__(
            observation_space,
            action_space,
            subclass("features_extractor_class", extractor, BaseFeaturesExtractor, "NatureCNN"),
            dict(features_extractor_kwargs or {}),
            normalize_images=flag("normalize_images", normalize_images),
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        self.has_image = has_image(observation_space, self.normalize_images)
        self.net_arch = read_net_arch(self._default_net_arch() if net_arch is None else net_arch)
        self.activation_fn = subclass("activation_fn", activation_fn, nn.Module, "torch.nn.ReLU")
        self.ortho_init = flag("ortho_init", ortho_init)
        share = self.has_image if share_features_extractor is None else share_features_extractor
        self.share_features_extractor = flag("share_features_extractor", share)
        self.codec = ActionCodec(action_space)
        self.start = None
        if start_policy is not None:
            arguments["start_policy"] = source = freeze("start_policy", start_policy)
            self.start = Reference("start_policy", source, observation_space, self.codec)
            # The network then holds a difference. This entry keeps its weights from being taken for a whole score's.
            self.register_buffer("adds_to_start_policy", th.ones(()))
        if action_set is not None:
            instance("action_set", action_set, ActionSet, "Simplex() or Projection(function)")
        self.reads_raw_observations = action_set is not None and action_set.uses_observations
        full = choice("curvature", curvature, {"diagonal": False, "full": True})
        self.head = build_head(self.codec, make_prox(prox), self._log_std(log_std_init), full, action_set, penalty)
        self.running_sum = RunningSum()
        self.value_scale = ValueScale(flag("normalize_values", normalize_values))
        self.reward_history = RewardHistory()
        self._build_networks(flag("normalize_observations", normalize_observations))
        score_parameters = [*self.score_net.parameters(), *self.head.parameters()]
        self.optimizer, self.critic_optimizer = (
            optimizer_class(parameters, lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
            for parameters in (score_parameters, self.value_net.parameters())
        )
        self._actors = ActorCache()
        self._arguments = {
            name: arguments[name] for name in sorted(constructor_arguments(ProxPolicy) - {"lr_schedule"})
        }

    def _default_net_arch(self) -> list[int]:
        return [] if self.features_extractor_class is NatureCNN else [64, 64]

    def _log_std(self, log_std_init: float | None) -> np.ndarray:
        if log_std_init is None and self.start is not None:
            return self.start.typical_log_std
        log_std = math.log(0.5) if log_std_init is None else number("log_std_init", log_std_init, -20, 20)
        return np.full(self.codec.n_continuous, log_std)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        try:
            extractor = super().make_features_extractor()
        except AssertionError as error:
            raise ValueError(
                f"{self.features_extractor_class.__name__} cannot read {self.observation_space}. Use 'CnnPolicy' for "
                f"images, 'MultiInputPolicy' for a Dict, and 'MlpPolicy' otherwise. It says: {error}"
            ) from error
        initialize_convolutions(extractor)
        return extractor

    def _make_extractors(self) -> tuple[BaseFeaturesExtractor, BaseFeaturesExtractor]:
        first = self.make_features_extractor()
        return first, first if self.share_features_extractor else self.make_features_extractor()

    def _build_networks(self, standardize: bool) -> None:
        if hasattr(self, "_build_mlp_extractor"):
            raise ValueError(
                f"{type(self).__name__} defines `_build_mlp_extractor`, which only SB3's own policies call. Pass your "
                "layers as `features_extractor_class`, with `net_arch=[]`."
            )
        extractors = self._make_extractors()
        self.encoder = build_encoder(self.observation_space, extractors, standardize, self.normalize_images, self.dtype)
        score_gains = self.head.output_gains()
        if self.start is not None:
            score_gains = [gain if gain == 1 else 0.0 for gain in score_gains]
        self.score_net, self.value_net = (
            build_network(self.encoder, extractor, self.net_arch[role], self.activation_fn, gains, self.ortho_init)
            for extractor, role, gains in zip(extractors, ("pi", "vf"), (score_gains, [0.1]), strict=True)
        )
        self.features_dim = extractors[0].features_dim
        # SB3's names for them. The networks own the modules, so these stay out of the state dict.
        vars(self).update(features_extractor=extractors[0], pi_features_extractor=extractors[0])
        vars(self).update(vf_features_extractor=extractors[1])

    @property
    def acts_through_subclass(self) -> bool:
        """Whether a subclass has its own way to choose actions, which the NumPy path must not bypass."""
        own, base = type(self), ProxPolicy
        return (own.forward, own._predict, own.get_distribution) != (base.forward, base._predict, base.get_distribution)

    def fitter(self, network: Network, steps: int, batch_size: int, max_grad_norm: float | None, rng: Any) -> Fitter:
        """What fits ``network``, which is ``score_net`` or ``value_net``, to targets."""
        optimizer = self.optimizer if network is self.score_net else self.critic_optimizer
        return GradientFitter(network, optimizer, steps, batch_size, max_grad_norm, rng)

    def fit_bytes(self, rows: int) -> int:
        """The memory that a fit on ``rows`` transitions needs, beyond the transitions themselves."""
        return 6 * 4 * rows * self.head.n_outputs

    def observe(self, observations: Observations) -> None:
        """Update the observation statistics, leaving the score and the values as they are."""
        self.encoder.update(observations, [self.score_net.layers[0], self.value_net.layers[0]])

    def forget(self, keep: float) -> None:
        """Shrink a finite or Gaussian score towards the start policy's at once, where a fit would take many updates."""
        for weights in (*self.score_net.layers[-1].parameters(), *self.head.parameters()):
            if weights.requires_grad:
                weights.data.mul_(keep)

    def encode(self, obs: PyTorchObs) -> Observations:
        """The inputs of both networks."""
        return self.encoder.bind(as_is)(obs)

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor | None = None) -> Any:
        """What the layers read, as in SB3: one tensor if the extractor is shared, else the score's and the critic's."""
        if features_extractor is not None and self.score_net.extractor is not None:
            return features_extractor(self.score_net.preprocess(self.encode(obs)))
        score, critic = (network.features(self.encode(obs)) for network in (self.score_net, self.value_net))
        return score if self.share_features_extractor or features_extractor is not None else (score, critic)

    def start_outputs(self, obs: Observations) -> th.Tensor | None:
        """The start policy's outputs, to which the network's are added."""
        return None if self.start is None else self.head.imitate(self.start.opinion(obs, self.score_net.matrix))

    def solve(self, outputs: th.Tensor, context: Context) -> Distribution:
        """The prox: from outputs to the distribution of flat actions."""
        return self.head.prox(as_is, self.running_sum)(outputs, context)

    def scores(self, obs: Any) -> th.Tensor:
        """
        The running sum on a batch of tensors, or on observations as ``predict`` takes them.

        Finite actions have a score for each choice. Box actions have the point at which the score peaks, in half-widths
        from the centre. With an averaging step rule, the prox multiplies the score by exp(running_sum.log_scale).
        """
        is_tensor = isinstance(next(iter(obs.values())) if isinstance(obs, dict) else obs, th.Tensor)
        obs = obs if is_tensor else self.obs_to_tensor(obs)[0]
        outputs, start = self.score_net(self.encode(obs)), self.start_outputs(obs)
        return outputs if start is None else outputs + start

    def get_distribution(self, obs: PyTorchObs, action_masks: Any = None) -> ActionDistribution:
        outputs, masks, raw = self.scores(obs), action_masks, None
        if masks is not None:
            if not (th.compiler.is_exporting() or th.jit.is_tracing()):
                masks = self.codec.read_masks(masks, len(outputs))
            masks = th.as_tensor(masks, device=outputs.device).bool()
        if self.reads_raw_observations:
            refuse_export("an action set")
            raw = apply(as_numpy, obs)
        return ActionDistribution(self.solve(outputs, Context(masks, raw)), self.head, self.codec, outputs)

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        values = self.value_scale.apply_to(self.value_net(self.encode(obs)))
        return (values + self.reward_history.offset.worth).float()

    def forward(
        self, obs: PyTorchObs, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """Unclipped actions, values and log-probabilities, as from SB3's ``ActorCriticPolicy``."""
        distribution = self.get_distribution(obs, **_if_given(action_masks))
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    def evaluate_actions(
        self, obs: PyTorchObs, actions: th.Tensor, action_masks: Any = None
    ) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """Values, log-probabilities and entropy."""
        distribution = self.get_distribution(obs, **_if_given(action_masks))
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()

    def _predict(self, observation: PyTorchObs, deterministic: bool = False, **masks: Any) -> th.Tensor:
        return self.forward(observation, deterministic, **masks)[0]

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
        raw_observation: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """
        Solve the prox problem for one observation or a batch, and return members of the action space.

        :param action_masks: True for each allowed choice, as for ``MaskablePPO``
        :param raw_observation: What the action set reads, if ``observation`` has been normalised
        """
        if self.training:
            self.set_training_mode(False)
        obs, is_batch = self._as_batch(observation)
        rows, raw = count_rows(obs), None
        if self.reads_raw_observations:
            raw = obs if raw_observation is None else self._as_batch(raw_observation)[0]
        context = Context(None if action_masks is None else self.codec.read_masks(action_masks, rows), raw)
        actor = self._actors.get(self, rows)
        noise = None if deterministic else actor.head.noise(TorchNoise(read=as_numpy), (rows,))
        flat, distribution = actor.choose(obs, context, noise)
        check_finite("action", flat)
        actions = actor.to_env(flat, distribution, context)
        return (actions if is_batch else actions[0] if self.codec.is_nested else actions[0, ...]), state

    def _as_batch(self, observation: Any) -> tuple[Observations, bool]:
        obs, is_batch = as_batch(observation, self.observation_space)
        check_finite("observation", obs)
        check_states(obs, self.observation_space)
        return obs, is_batch

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return dict(self._arguments)

    def save(self, path: Any) -> None:
        """Save the policy alone. A failure leaves an earlier file whole. Only rank 0 writes."""
        if not distributed.rank():
            save_policy(self, path)

    @classmethod
    def load(cls, path: Any, device: th.device | str = "auto") -> Any:
        """Load what ``save`` wrote. This unpickles, so load only files that you trust."""
        policy = load_policy(cls, path)
        return policy.to(policy.fastest_device(device))

    def fastest_device(self, device: th.device | str) -> th.device:
        """Resolve "auto": a GPU pays for its latency only on images and on networks of a million weights."""
        weights = sum(layer.weight.numel() for layer in self.modules() if isinstance(layer, nn.Linear))
        return get_device("cpu" if device == "auto" and not (self.has_image or weights > 1e6) else device)


class CnnPolicy(ProxPolicy):
    """For images, with SB3's ``NatureCNN``."""

    default_extractor = NatureCNN


class MultiInputPolicy(ProxPolicy):
    """For Dict observations, with SB3's ``CombinedExtractor``."""

    default_extractor = CombinedExtractor


MlpPolicy = ProxPolicy


def _if_given(action_masks: Any) -> dict[str, Any]:
    """A subclass may have SB3's signature, which has no masks."""
    return {} if action_masks is None else {"action_masks": action_masks}
