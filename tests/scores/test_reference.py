import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from sb3_pda import PDA, KLPenalty
from tests.bandits import Bandit, best_action, box

OBSERVATIONS = th.linspace(-1, 1, 5, dtype=th.float64)[:, None]


@pytest.mark.parametrize("teacher_class", [PPO, PDA])
@pytest.mark.parametrize(
    "space", [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), box(2, -1, 5)]
)
def test_starts_as_the_saved_model(space, teacher_class, tmp_path):
    env = Bandit(space, np.sum)
    teacher = teacher_class("MlpPolicy", env, seed=0, device="cpu")
    for parameter in teacher.policy.parameters():
        parameter.data.normal_(std=0.15)
    teacher.save(tmp_path / "teacher")
    model = PDA("MlpPolicy", env, start_policy=tmp_path / "teacher", seed=0)
    with th.no_grad():
        actions, _, log_probs = teacher.policy(OBSERVATIONS)
        th.testing.assert_close(model.policy.evaluate_actions(OBSERVATIONS, actions)[1], log_probs, atol=1e-4, rtol=0)


def test_tsallis_and_euclidean_start_at_a_function():
    model = PDA("MlpPolicy", Bandit(spaces.Discrete(2), np.sum), prox="tsallis", start_policy=lambda _: [0.9, 0.1])
    probs = model.policy.get_distribution(OBSERVATIONS).distribution.probs.detach()
    np.testing.assert_allclose(probs, [[0.9, 0.1]] * 5, atol=1e-6)
    model = PDA("MlpPolicy", Bandit(box(1, 0, 8), np.sum), prox="euclidean", start_policy=lambda x: 1 + np.tanh(x))
    assert best_action(model, 0.5) == pytest.approx(1 + np.tanh(0.5), abs=1e-3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda env: 3, "on-policy"),
        (lambda env: DQN("MlpPolicy", env, buffer_size=1), "on-policy"),
        (lambda env: PPO("MlpPolicy", Bandit(box(1), np.sum), device="cpu"), "model of this env"),
        (lambda env: lambda x: np.ones((len(x), 5)), "shapes"),
        (lambda env: lambda x: [1.5, -0.5], "negative"),
        (lambda env: lambda x: [0.0, 0.0], "sum to 1"),
    ],
)
def test_unusable_sources_are_refused(source, message, tmp_path):
    env = Bandit(spaces.Discrete(2), np.sum)
    source = source(env)
    if isinstance(source, DQN):
        source.save(tmp_path / "dqn")
        source = tmp_path / "dqn"
    with pytest.raises(ValueError, match=f"`start_policy`.*{message}"):
        PDA("MlpPolicy", env, start_policy=source)


def test_starts_as_a_saved_policy(tmp_path):
    env = Bandit(box(1), np.sum)
    teacher = PDA("MlpPolicy", env, n_steps=32, seed=0).learn(32)
    teacher.policy.save(tmp_path / "policy")
    assert best_action(PDA("MlpPolicy", env, start_policy=tmp_path / "policy")) == pytest.approx(best_action(teacher))


def test_a_compiled_model_is_a_start_like_any_other():
    teacher = PDA("MlpPolicy", "Pendulum-v1", seed=0)
    expected = teacher.predict(np.ones(3), deterministic=True)[0]
    teacher.policy = th.compile(teacher.policy, backend="eager")
    student = PDA("MlpPolicy", "Pendulum-v1", start_policy=teacher)
    np.testing.assert_allclose(student.predict(np.ones(3), deterministic=True)[0], expected, atol=1e-6)


def test_load_does_not_put_the_penalty_s_reference_in_the_place_of_the_start(tmp_path):
    start, other = (PDA("MlpPolicy", "Pendulum-v1", seed=seed) for seed in range(2))
    PDA("MlpPolicy", "Pendulum-v1", start_policy=start, regularizer=KLPenalty(other, 0.1)).save(tmp_path / "model")
    with pytest.raises(ValueError, match="saved with a `start_policy`"):
        PDA.load(tmp_path / "model", start_policy=None)
