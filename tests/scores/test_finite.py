import numpy as np
import pytest
import torch as th

from sb3_pda import Entropy, Tsallis
from sb3_pda.prox.arrays import as_is, as_numpy
from sb3_pda.scores.finite import FiniteHead
from sb3_pda.scores.head import Context
from sb3_pda.scores.running_sum import RunningSum


@pytest.mark.parametrize("prox", [Entropy(), Tsallis()], ids=str)
def test_greedy_limit_splits_ties_among_allowed_actions(prox):
    state = RunningSum()
    state.log_scale.fill_(1e5)
    outputs, masks = np.tile(np.float32([2, 3, 3, 9]), (2000, 1)), np.tile([True, True, True, False], (2000, 1))
    policy = FiniteHead(1, 4, prox).prox(as_numpy, state)(outputs, Context(masks))
    actions = policy.sample(np.random.default_rng(0).gumbel(size=outputs.shape).astype(np.float32))
    np.testing.assert_allclose(np.bincount(actions[:, 0], minlength=4) / 2000, [0, 0.5, 0.5, 0], atol=0.03)


def test_centring_subtracts_the_policys_mean_score():
    head, state = FiniteHead(2, 3, Entropy()), RunningSum()
    old, new = th.randn(2, 1, 6, generator=th.Generator().manual_seed(0))
    centred = head.centred(head.prox(as_is, state)(old, Context()), th.tensor([[2, 0]]), None, state)
    mean = old[0, :3].softmax(0) @ new[0, :3] + old[0, 3:].softmax(0) @ new[0, 3:]
    th.testing.assert_close(centred(new)[0], new[0, 2] + new[0, 3] - mean)
