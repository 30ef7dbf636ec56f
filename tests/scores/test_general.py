import numpy as np
import pytest
import scipy.optimize
import torch as th

from sb3_pda import PDA, PMD, Constant, Euclidean
from sb3_pda.prox.arrays import as_is
from sb3_pda.rollout.noise import NumpyNoise
from sb3_pda.scores.head import Context
from tests.bandits import Bandit, best_action, box


@pytest.mark.parametrize("scale", [0.3, 1.0, 2.0])
def test_predict_solves_the_prox_problem(scale):
    model = PDA("MlpPolicy", Bandit(box(3, 0, 4), np.sum), prox=Euclidean(200, 1e-6), seed=0)
    policy, observations = model.policy.requires_grad_(False), np.array([[-1.0], [0.3], [2.0]])
    policy.head.output_weight.normal_(std=0.05)
    policy.score_net.layers[-1].bias[:3] = th.tensor([1.5, 0.1, -0.2])
    policy.running_sum.log_scale.fill_(np.log(scale))
    inner, outer = policy.head.action_weight.double().numpy(), policy.head.output_weight.double().numpy()
    actions = model.predict(observations, deterministic=True)[0]
    for action, outputs in zip(actions, policy.scores(observations).numpy(), strict=True):
        oracle = scipy.optimize.minimize(
            lambda a, y=outputs: a @ a / 2 - scale * (y[:3] @ a + np.tanh(y[3:] + a @ inner) @ outer),
            np.zeros(3),
            bounds=[(-1, 1)] * 3,
            tol=1e-14,
        )
        np.testing.assert_allclose(action, 2 + 2 * oracle.x, atol=1e-4)


@pytest.mark.parametrize(("algorithm", "expected"), [(PMD, [0.5, 0.75, 0.875]), (PDA, [0.5, 2 / 3, 0.75])])
def test_dual_averaging_keeps_the_sum_and_mirror_descent_the_last_action(algorithm, expected):
    """With Q = −(a − 1)²/2 and η = 1, from samples and through Adam."""
    env = Bandit(box(1, -np.inf, np.inf), lambda a: -((a[0] - 1) ** 2) / 2)
    settings = {"n_steps": 512, "batch_size": 128, "gradient_steps": 200, "learning_rate": 0.01, "window": 1}
    settings |= {"step_rule": Constant(), "normalize_advantage": False, "policy_kwargs": {"net_arch": []}}
    model = algorithm("MlpPolicy", env, prox=Euclidean(hidden=16), critic_gradient_steps=1, seed=0, **settings)
    np.testing.assert_allclose([best_action(model.learn(1))[0] for _ in range(3)], expected, atol=0.05)
    logged = model.logger.name_to_value
    assert logged["train/solver_residual"] <= 1e-3
    assert logged["train/std"] == pytest.approx(0.5 * 4**-0.25)


def test_centring_is_unbiased():
    policy = PDA("MlpPolicy", Bandit(box(3), np.sum), prox=Euclidean(1, hidden=4), seed=0).policy.requires_grad_(False)
    head, state, outputs = policy.head, policy.running_sum, th.randn(1, 7).expand(20_000, 7)
    head.output_weight.normal_()
    head.action_weight.mul_(3)
    acting = head.prox(as_is, state)(outputs, Context())
    centred = head.centred(acting, acting.mean, NumpyNoise(np.random.default_rng(0)), state)
    at_mean, at_draws = (
        head.score(outputs, a, head.weights(as_is))[0] for a in (acting.mean, acting.sample(th.randn(20_000, 3)))
    )
    assert float(centred(outputs).mean()) == pytest.approx(float((at_mean - at_draws).mean()), rel=0.1)
