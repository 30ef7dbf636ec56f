"""Each setting of docs/paper.md and docs/actions.md saves, loads and resumes."""

import numpy as np
import pytest
from gymnasium import spaces

import sb3_pda
from sb3_pda import PDA, PMD
from tests.bandits import Bandit, box

FINITE = spaces.Discrete(3)
SETTINGS = {
    "fourier": (
        FINITE,
        {"policy": "LinearPolicy", "policy_kwargs": {"features_extractor_class": sb3_pda.RandomFourier}},
    ),
    "lqr": (
        box(2, -np.inf, np.inf),
        {
            "policy": "LinearPolicy",
            "guard": sb3_pda.BlowUpGuard(),
            "policy_kwargs": {"curvature": "full", "critic_features_class": sb3_pda.Monomials},
        },
    ),
    "ramps": (FINITE, {"ent_coef": 0.1, "policy_kwargs": {"features_extractor_class": sb3_pda.Ramps}}),
    "geometric": (FINITE, {"step_rule": sb3_pda.Geometric(0.5), "prox": sb3_pda.Tsallis(0.7)}),
    "custom": (FINITE, {"step_rule": sb3_pda.Custom(beta=lambda k: k + 1, eta=0.5), "iterate": "random"}),
    "kl": (box(2), {"regularizer": sb3_pda.KLPenalty(lambda x: np.tanh(x) * [1, -1], 0.5)}),
    "penalty": (box(2), {"regularizer": sb3_pda.ActionPenalty(lambda a: np.cosh(a).sum(axis=1))}),
    "euclidean": (box(2), {"prox": "euclidean", "action_set": sb3_pda.Ball(0.5)}),
    "projection": (box(2), {"action_set": sb3_pda.Projection(lambda a, obs: np.minimum(a, obs))}),
    "mixed": (spaces.Dict(gear=FINITE, mix=box(2, 0, 1)), {"action_set": sb3_pda.Simplex()}),
    "correlated": (box(2), {"noise_correlation": 0.9, "policy_kwargs": {"curvature": "full"}}),
    "from_paper": (box(2), {}),
}


@pytest.mark.parametrize("algorithm", [PDA, PMD])
@pytest.mark.parametrize("name", SETTINGS)
def test_loaded_model_acts_and_learns_as_the_saved_one(name, algorithm, tmp_path):
    space, settings = SETTINGS[name]
    env = Bandit(space, lambda a: spaces.flatten(space, a)[0] - 2, contexts=(-1, 1))
    small = {"policy": "MlpPolicy", "n_steps": 8, "batch_size": 8, "gradient_steps": 2, "critic_gradient_steps": 1}
    build = algorithm.from_paper if name == "from_paper" else algorithm
    model = build(env=env, seed=0, **small | settings).learn(16)
    model.save(tmp_path / "model")
    results = []
    for twin in (model, algorithm.load(tmp_path / "model", env)):
        before = [spaces.flatten(space, a) for a in twin.predict(np.array([[-0.5], [0.7]]), deterministic=True)[0]]
        twin.set_env(env)  # a file does not hold the window
        twin.set_random_seed(1)
        twin.learn(16, reset_num_timesteps=False)
        assert twin.policy.running_sum.k == 4
        results.append((before, twin.policy.parameters_to_vector()))
    np.testing.assert_equal(*results)


def test_correlated_noise_reaches_the_env():
    env = Bandit(box(1, -np.inf, np.inf), np.sum)
    PDA("LinearPolicy", env, n_steps=4000, noise_correlation=0.9, seed=0).learn(1)
    actions = np.array([action[0] for _, action in env.history])
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(0.9, abs=0.03)
    assert actions.std() == pytest.approx(0.5, rel=0.15)
