"""The policy that holds the exact running sum of weights."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_pda.fitting.regression import Fitter
from sb3_pda.fitting.ridge import RidgeFitter, linear_weights
from sb3_pda.policies import ProxPolicy
from sb3_pda.prox.arrays import as_numpy
from sb3_pda.prox.maps import Euclidean, make_prox
from sb3_pda.scores.features import FixedFeatures, Identity, Tabular
from sb3_pda.scores.head import Head
from sb3_pda.scores.network import Network
from sb3_pda.validation import positive, subclass


class LinearPolicy(ProxPolicy):
    """
    A score and a critic that are linear in fixed features, in float64, fitted by ridge regression.

    ``features_extractor_class`` is ``Tabular`` for Discrete observations and ``Identity`` otherwise. ``Monomials``,
    ``RandomFourier`` and any SB3 extractor work too; an extractor's weights are frozen.

    :param ridge: α in (ΦᵀΦ + N·α·Id)·θ = Φᵀy, on standardised features
    :param max_change: For a table of finite actions: the most that one iteration's advantages may move two scores of a
        state apart. Longer steps are shortened state by state, so one lucky trajectory cannot settle a rare state.
    :param critic_features_class: Features for the critic, if it needs richer ones than the score
    :param critic_features_kwargs: Their arguments
    """

    default_extractor = Identity
    dtype = "float64"

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *args: Any,
        ridge: float = 1e-4,
        max_change: float | None = None,
        critic_features_class: type[FixedFeatures] | None = None,
        critic_features_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("net_arch"):
            raise ValueError(f"`net_arch` is {kwargs['net_arch']}, but LinearPolicy has no layers. Use 'MlpPolicy'.")
        prox = make_prox(kwargs.get("prox", "entropy"))
        if isinstance(prox, Euclidean):  # a linear model has no hidden layer in which state and action could meet
            kwargs["prox"] = Euclidean(prox.iterations, prox.tolerance, 0, prox.noise_decay)
        if isinstance(observation_space, spaces.Discrete) and not kwargs.get("features_extractor_class"):
            kwargs["features_extractor_class"] = Tabular
        self.ridge = positive("ridge", ridge)
        self.max_change = None if max_change is None else positive("max_change", max_change)
        self._critic_features = critic_features_class, critic_features_kwargs or {}
        super().__init__(observation_space, action_space, *args, **kwargs)
        if self.max_change is not None and (self.codec.n_continuous or not self.score_net.is_table):
            raise ValueError(
                f"`max_change` is {max_change!r}, which needs Tabular features and finite actions. "
                "Leave it out, and lower `step_size` for shorter steps."
            )
        self._arguments.update(ridge=ridge, max_change=max_change)
        self._arguments.update(
            critic_features_class=critic_features_class, critic_features_kwargs=critic_features_kwargs
        )

    @property
    def weight_sum(self) -> np.ndarray:
        """
        Σ β_k·θ_k for PDA and Σ η_k·θ_k for PMD, where θ_k are the ridge weights of iteration k's advantages.

        Its shape is (outputs, features + 1), with the intercept last. For Box actions, a row holds the weights of
        the coefficient of that action in the score. β_k and η_k include ``step_size``.
        """
        state = self.running_sum
        with th.no_grad():
            weights, _ = self.head.to_natural(linear_weights(self.score_net))
            return as_numpy(weights * (state.log_scale + state.log_damping + state.log_lambda).exp())

    def fitter(self, network: Network, steps: int, batch_size: int, max_grad_norm: float | None, rng: Any) -> Fitter:
        if network is self.score_net:
            return RidgeFitter(network, self.head, self.ridge, self.max_change)
        return RidgeFitter(network, Head(), self.ridge)

    def fit_bytes(self, rows: int) -> int:
        outputs, shared = self.head.n_outputs, len(self.head.start_shared())
        features, critic_features = (network.matrix.shape[1] for network in (self.score_net, self.value_net))
        if self.score_net.is_table:
            entries = min(rows, features) * (outputs**2 + 2 * outputs * shared) + shared**2 + rows * (outputs + shared)
        else:
            unknowns = max(outputs * (features + 1) + shared, critic_features)
            entries = unknowns**2 + rows * (max(features, critic_features) + outputs + shared)
        return 5 * 8 * entries

    def train(self, mode: bool = True) -> "LinearPolicy":
        """The features are fixed, so dropout and batch norm in them stay in evaluation mode."""
        return super().train(False)

    def _default_net_arch(self) -> list[int]:
        return []

    def _make_extractors(self) -> tuple[BaseFeaturesExtractor, BaseFeaturesExtractor]:
        score = self.make_features_extractor().requires_grad_(False)
        kind, settings = self._critic_features
        if kind is None:
            return score, score
        if not isinstance(score, FixedFeatures):
            raise ValueError(
                f"`critic_features_class` is {kind}, but it cannot join an extractor of your own. Drop it."
            )
        return score, subclass("critic_features_class", kind, FixedFeatures, "Monomials")(
            self.observation_space, **settings
        )

    def _build_networks(self, standardize: bool) -> None:
        super()._build_networks(standardize)
        for module in (self.head, self.score_net.layers, self.value_net.layers):
            module.double()
        for network in (self.score_net, self.value_net):
            network.matrix.zero_()
            if network.is_table:  # a table has no intercept
                network.layers[0].bias.requires_grad_(False)
        self.eval()
