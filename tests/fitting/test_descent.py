import copy

import pytest
import torch as th
from torch import nn

from sb3_pda.fitting.descent import Descent
from sb3_pda.scores.gradient import by_autograd
from sb3_pda.scores.network import Network


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU, nn.ELU])
@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("adam", [{"fused": True}, {"fused": True, "weight_decay": 0.1}, {}])
def test_steps_equal_those_of_autograd_and_the_optimizer(activation, indexed, adam):
    th.manual_seed(0)
    network = Network([5, 20, 8, 3], activation, [1.0] * 3, indexed, orthogonal=False)
    twin = copy.deepcopy(network)
    descent = Descent(network, th.optim.Adam(network.parameters(), lr=0.01, **adam), max_grad_norm=0.5)
    optimizer = th.optim.Adam(twin.parameters(), lr=0.01, weight_decay=adam.get("weight_decay", 0))
    assert (descent.layers is None) == (activation is nn.ELU)

    def loss(outputs):
        return (outputs - th.arange(3)).square().mean()

    for step in range(6):
        if step == 3:  # by now Adam has its state, so a new fit calls the kernel itself
            descent = Descent(network, descent.optimizer, max_grad_norm=0.5)
        inputs = th.randint(5, (32,)) if indexed else th.randn(32, 5)
        descent.step(inputs, by_autograd(loss))
        optimizer.zero_grad()
        loss(twin(inputs)).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
    th.testing.assert_close(network.state_dict(), twin.state_dict(), atol=1e-5, rtol=1e-4)
    th.testing.assert_close(network.evaluate(inputs), twin(inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "register",
    [
        lambda network: network.register_forward_pre_hook,
        lambda network: network.layers[2].register_full_backward_hook,
        lambda network: network.layers[0].weight.register_hook,
    ],
)
def test_hooks_are_called(register):
    network, calls = Network([5, 8, 3], nn.Tanh, [1.0] * 3, False, orthogonal=False), []
    register(network)(lambda *arguments: calls.append(1))
    Descent(network, th.optim.Adam(network.parameters()), None).step(th.ones(4, 5), th.ones_like)
    assert calls == [1]
