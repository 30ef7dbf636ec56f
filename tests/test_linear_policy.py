import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from benchmarks import paper
from sb3_pda import PDA, PMD, Geometric, Monomials, Polynomial, RandomFourier
from sb3_pda.evaluation import critic
from tests.bandits import Bandit, best_action, box, tabular_policy


@pytest.mark.parametrize(
    ("algorithm", "rule", "weight", "ent_coef"),
    [
        (PDA, Polynomial(), lambda k: k + 1, 0.0),
        (PDA, Polynomial(), lambda k: k + 1, 0.3),
        (PDA, Geometric(0.8), lambda k: 0.8**-k, 0.0),
        (PMD, Polynomial(), lambda k: (k + 1) ** -0.5, 0.0),
    ],
)
@pytest.mark.parametrize("space", [spaces.Discrete(3), box(2)])
def test_weight_sum_equals_a_sum_kept_separately(monkeypatch, space, algorithm, rule, weight, ent_coef):
    """Each θ_k is found again from the advantages alone, by least squares on the centred features."""
    evaluate, thetas = critic.evaluate, []

    def spy(batch, *arguments, **settings):
        labels, actions = evaluate(batch, *arguments, **settings), batch.transitions.actions
        features = np.column_stack([batch.transitions.observations, np.ones(len(actions))])
        if isinstance(space, spaces.Discrete):
            surprise, squares = np.eye(3)[actions[:, 0]] - batch.distribution.log_probs[:, 0].exp().numpy(), []
        else:
            mean, variance = batch.distribution.mean.numpy(), batch.distribution.curvature.variances.numpy()
            surprise, squares = actions - mean, [actions**2 - mean**2 - variance]
        design = np.hstack([np.einsum("ni,nj->nij", surprise, features).reshape(len(actions), -1), *squares])
        theta = np.linalg.lstsq(design, labels.advantages.ravel(), rcond=1e-9)[0]
        thetas.append(theta[: 2 * surprise.shape[1]].reshape(-1, 2))
        return labels

    monkeypatch.setattr(critic, "evaluate", spy)
    settings = {"step_rule": rule, "step_size": 0.2, "ent_coef": ent_coef, "normalize_advantage": False}
    settings["policy_kwargs"] = {"ridge": 1e-10, "normalize_observations": False}
    env = Bandit(space, lambda a: -np.square(a - env.observation).sum(), contexts=(0, 1))
    model = algorithm("LinearPolicy", env, n_steps=64, seed=0, **settings).learn(5 * 64)
    expected = sum(0.2 * weight(k) * theta for k, theta in enumerate(thetas))
    np.testing.assert_allclose(model.policy.weight_sum, expected, atol=1e-4)


def build(name, **settings):
    study = next(study for study in paper.STUDIES if study.agent.name == name)
    return PDA("LinearPolicy", study.make_env(8, 0), seed=0, **study.agent.settings | settings), study.measure


def sampled(name, steps, **settings):
    model, measure = build(name, **settings)
    return measure(model.learn(steps))


def test_tabular_policy_closes_the_gap_from_samples():
    assert sampled("mdp", 60_000) > 0.99


@pytest.mark.parametrize("name", ["mdp-soft", "mdp-soft-terminations"])
def test_soft_optimum_is_far_from_uniform_and_from_greedy(name):
    model, _ = build(name)
    mdp = model.env.envs[0].unwrapped
    soft = mdp.solve(model.gamma, model.ent_coef)[1][~mdp.terminal]
    assert np.abs(soft - 1 / 3).sum(axis=1).mean() / 2 > 0.2 and 1 - soft.max(axis=1).mean() > 0.2


def test_soft_optimum_is_found_in_any_units_and_with_terminations():
    plain = sampled("mdp-soft", 4000)
    assert sampled("mdp-soft-x100", 4000) == pytest.approx(plain, abs=1e-4)
    assert sampled("mdp-soft-terminations", 50_000, step_size=10) < 0.1  # the benchmark runs eight times as long


class Magnitude(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 8)
        self.layers = th.nn.Sequential(th.nn.Linear(1, 8), th.nn.Dropout(), th.nn.Softplus())

    def forward(self, observations):
        return self.layers(observations)


@pytest.mark.parametrize("features", [Monomials, RandomFourier, Magnitude])
def test_fixed_features_learn_a_nonlinear_controller(features):
    env = Bandit(box(1), lambda a: -((a[0] - env.observation[0] ** 2 + 0.5) ** 2), contexts=(-1, 1))
    model = PDA("LinearPolicy", env, n_steps=256, seed=0, policy_kwargs={"features_extractor_class": features})
    before = {name: value.clone() for name, value in model.policy.features_extractor.state_dict().items()}
    model.learn(3000)
    np.testing.assert_allclose([best_action(model, x)[0] for x in (-0.8, 0, 0.8)], [0.14, -0.5, 0.14], atol=0.1)
    th.testing.assert_close(dict(model.policy.features_extractor.state_dict()), before)


def test_random_iterate_is_drawn_with_the_weights_beta():
    model = PDA("LinearPolicy", paper.ten_states(), n_steps=8, step_rule=Polynomial(), iterate="random", seed=0)
    start, counts = {name: value.clone() for name, value in model.policy.state_dict().items()}, np.zeros(3)
    for _ in range(100):
        model.policy.load_state_dict(start)
        iterates = [tabular_policy(model), *(tabular_policy(model.learn(1)) for _ in range(3))]
        drawn = model.output_policy.running_sum.k
        counts[drawn] += 1
        actions = model.predict(np.arange(10), deterministic=True)[0]
        np.testing.assert_allclose(iterates[drawn][np.arange(10), actions], iterates[drawn].max(axis=1))
    np.testing.assert_allclose(counts / 100, [1 / 6, 2 / 6, 3 / 6], atol=0.1)


def test_max_change_shortens_only_the_longer_steps():
    free, capped = (
        PDA("LinearPolicy", paper.ten_states(), seed=0, policy_kwargs={"max_change": cap})
        .learn(1)
        .policy.score_net.matrix.numpy()
        for cap in (None, 0.3)
    )
    lengths = np.ptp(free, axis=0)
    assert lengths.min() < 0.3 < lengths.max()
    np.testing.assert_allclose(capped, free * np.minimum(0.3 / lengths, 1))
    with pytest.raises(ValueError, match="`max_change`"):
        PDA("LinearPolicy", Bandit(box(1), np.sum), policy_kwargs={"max_change": 1})
