import numpy as np
import pytest
from gymnasium import spaces

from sb3_pda import PDA, ActionPenalty, Ball, KLPenalty, Simplex, Tabular
from tests.bandits import Bandit, box

FINITE = spaces.Discrete(2)
STAY = KLPenalty(lambda observations: np.full((len(observations), 2), 0.5), 1.0)


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (FINITE, {"prox": "euclidean"}, "`prox`.*Box"),
        (box(2), {"prox": "tsallis"}, "`prox`.*finite"),
        (FINITE, {"action_set": Ball()}, "`action_set`.*Box"),
        (spaces.Box(0, 5, (2,), np.int64), {"action_set": Ball()}, "rounds"),
        (box(2), {"action_set": Simplex(5)}, "`total`"),
        (FINITE, {"regularizer": ActionPenalty(np.sum)}, "`regularizer`.*Box"),
        (FINITE, {"policy_kwargs": {"curvature": "full"}}, "`curvature`.*Box"),
        (box(2), {"prox": "euclidean", "policy_kwargs": {"curvature": "full"}}, "no curvature"),
        (box(2), {"prox": "euclidean", "ent_coef": 0.1}, "no entropy"),
        (FINITE, {"prox": "tsallis", "regularizer": STAY}, "closed form"),
        (FINITE, {"regularizer": [STAY, STAY]}, "one of each"),
        (FINITE, {"noise_correlation": 0.9}, "`noise_correlation`.*Box"),
        (box(2), {"use_sde": True}, "noise_correlation"),
        (FINITE, {"policy_kwargs": {"features_extractor_class": Tabular}}, "Discrete observations"),
    ],
)
def test_meaningless_combinations_are_refused_at_construction(space, settings, message):
    with pytest.raises(ValueError, match=message):
        PDA("MlpPolicy", Bandit(space, np.sum), **settings)
