"""Choose the heads for an action space, and refuse the combinations that have no meaning."""

from itertools import groupby

import numpy as np

from sb3_pda.prox.maps import Entropy, Euclidean, Prox, SimplexProx
from sb3_pda.prox.penalty import ActionPenalty
from sb3_pda.prox.sets import ActionSet
from sb3_pda.scores.codec import ActionCodec
from sb3_pda.scores.finite import FiniteHead
from sb3_pda.scores.gaussian import GaussianHead
from sb3_pda.scores.general import GeneralHead
from sb3_pda.scores.head import Head
from sb3_pda.scores.product import ProductHead
from sb3_pda.scores.region import Region


def build_head(
    codec: ActionCodec,
    prox: Prox,
    log_std_init: np.ndarray,
    full_curvature: bool,
    action_set: ActionSet | None,
    penalty: ActionPenalty | None,
) -> Head:
    """One head for each run of equally large finite factors, then one for all continuous columns."""
    needs_box = {"action_set": action_set, "regularizer": penalty, "curvature": "full" if full_curvature else None}
    for name, value in needs_box.items():
        if value is not None and not codec.n_continuous:
            raise ValueError(
                f"`{name}` is {value!r}, which needs Box actions, but the action space is {codec.space}. "
                "Leave it out; finite actions are restricted by action masks and priced by the reward."
            )
    if action_set is not None and codec.is_integer.any():
        raise ValueError(f"`action_set` is {action_set!r}, but {codec.space} rounds its actions. Use a float Box.")
    if isinstance(prox, SimplexProx):
        if not isinstance(prox, Entropy) and not codec.choices:
            raise ValueError(f"`prox` is {prox}, which needs finite actions. For {codec.space}, use 'entropy'.")
        runs = [(len(list(run)), choices) for choices, run in groupby(codec.choices)]
        heads: list[Head] = [FiniteHead(factors, choices, prox) for factors, choices in runs]
        if codec.n_continuous:
            heads.append(GaussianHead(Region(codec, action_set, penalty), log_std_init, full_curvature))
        return heads[0] if len(heads) == 1 else ProductHead(heads)
    if not isinstance(prox, Euclidean) or codec.choices:
        raise ValueError(f"`prox` is {prox}, which needs Box actions. For {codec.space}, use 'entropy' or 'tsallis'.")
    if full_curvature:
        raise ValueError("`curvature` is 'full', but the Euclidean prox has no curvature to learn. Leave it out.")
    return GeneralHead(Region(codec, action_set, penalty), log_std_init, prox)
