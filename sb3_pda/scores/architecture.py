"""From ``net_arch`` and the features extractors to a policy's encoder and its two networks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from torch import nn

from sb3_pda.observations import has_image
from sb3_pda.scores.encoders import ExtractorEncoder, FlatEncoder
from sb3_pda.scores.features import FixedFeatures, Identity
from sb3_pda.scores.network import Network
from sb3_pda.validation import integer

FLATTENERS = (FlattenExtractor, CombinedExtractor)


def read_net_arch(net_arch: Any) -> dict[str, list[int]]:
    """The hidden widths of the score ("pi") and the critic ("vf"), from any of SB3's forms."""
    is_wrapped = isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], dict)
    arch = net_arch[0] if is_wrapped else net_arch
    arch = arch if isinstance(arch, dict) else {"pi": arch, "vf": arch}
    if not arch.keys() <= {"pi", "vf"} or not all(isinstance(x, list | tuple | np.ndarray) for x in arch.values()):
        raise ValueError(f"`net_arch` is {net_arch!r}. Pass a list such as [64, 64], or dict(pi=[...], vf=[...]).")
    return {role: [integer("net_arch", width) for width in arch.get(role, [])] for role in ("pi", "vf")}


def initialize_convolutions(extractor: nn.Module) -> None:
    """Start each ``NatureCNN`` as PPO does; torch's own start lets little signal through. Other modules keep theirs."""
    for module in extractor.modules():
        if type(module) is NatureCNN:
            module.apply(partial(BasePolicy.init_weights, gain=math.sqrt(2)))


def build_encoder(
    space: spaces.Space, extractors: Sequence[BaseFeaturesExtractor], standardize: bool, scale_images: bool, dtype: str
) -> FlatEncoder | ExtractorEncoder:
    """The flat encoder, which NumPy can run, unless an extractor needs the observations in their own structure."""
    images = has_image(space, scale_images)
    if all(isinstance(e, FixedFeatures) or (type(e) in FLATTENERS and not images) for e in extractors):
        return FlatEncoder(space, standardize and not images, type(extractors[0]) in FLATTENERS, dtype)
    # An extractor with nothing to train was made for the observations as they are.
    trainable = any(parameter.requires_grad for parameter in extractors[0].parameters())
    return ExtractorEncoder(space, standardize and trainable, scale_images)


def build_network(
    encoder: FlatEncoder | ExtractorEncoder,
    extractor: BaseFeaturesExtractor,
    hidden: Sequence[int],
    activation: type[nn.Module],
    gains: Sequence[float],
    orthogonal: bool,
) -> Network:
    """A network on the output of ``encoder``. It leaves out an extractor whose work the encoder has done."""
    kind = type(extractor)
    only_flattens = kind in FLATTENERS or (
        issubclass(kind, Identity) and (kind.forward, kind.bind) == (Identity.forward, Identity.bind)
    )
    is_done = isinstance(encoder, FlatEncoder) and only_flattens
    indexed = is_done and isinstance(encoder.parts.get(None), spaces.Discrete)
    network = Network([int(extractor.features_dim), *hidden, len(gains)], activation, gains, indexed, orthogonal)
    network.extractor = None if is_done else extractor
    if isinstance(encoder, ExtractorEncoder):
        network.preprocess = encoder.preprocess
        if type(extractor) is CombinedExtractor and hidden:
            network.layers[0].weight.data.mul_(_part_gains(extractor))  # type: ignore[operator]
    return network


def _part_gains(extractor: CombinedExtractor) -> th.Tensor:
    """Factors on the first weights that give a Dict's few numbers as much say as the many features of its images."""
    parts = extractor.extractors.values()
    pictorial = sum(part.features_dim for part in parts if isinstance(part, NatureCNN))
    space: Any = extractor._observation_space
    gain = math.sqrt(extractor.features_dim / max(extractor.features_dim - pictorial, 1))
    return th.cat(
        [
            th.ones(part.features_dim) if isinstance(part, NatureCNN) else th.full((spaces.flatdim(space[key]),), gain)
            for key, part in extractor.extractors.items()
        ]
    )
