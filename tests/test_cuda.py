"""A GPU gives what a CPU does. Without one, these tests are skipped."""

import io

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import sb3_pda as ours
from tests.contract.support import CHOICE, IMAGE, VECTOR, Hooks, each_algorithm, noise, observations, small, tensors

pytestmark = pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")
GPU = "cuda"
STATES = spaces.Discrete(5)
FOURIER = {"policy": "LinearPolicy", "policy_kwargs": {"features_extractor_class": ours.RandomFourier}}
#: The observation space, the action space and the settings
FOR_ALL = {
    "finite": (VECTOR, CHOICE, {}),
    "box": (VECTOR, VECTOR, {"max_grad_norm": 0.5}),
    "multi": (spaces.MultiBinary(4), spaces.MultiDiscrete([2, 3]), {"ent_coef": 0.1}),
    "binary": (spaces.MultiDiscrete([4, 3]), spaces.MultiBinary(3), {}),
    "states": (STATES, CHOICE, {"policy_kwargs": {"net_arch": [8]}}),
    "table": (STATES, CHOICE, {"policy": "LinearPolicy"}),
    "fourier": (VECTOR, VECTOR, FOURIER),
    "image": (IMAGE, CHOICE, {"policy": "CnnPolicy"}),
    "dict": (spaces.Dict(image=IMAGE, vector=VECTOR, state=STATES), VECTOR, {"policy": "MultiInputPolicy"}),
}
FOR_PROX = {
    "tsallis": (VECTOR, CHOICE, {"prox": "tsallis"}),
    "euclidean": (VECTOR, VECTOR, {"prox": "euclidean"}),
    "full": (VECTOR, VECTOR, {"policy_kwargs": {"curvature": "full"}}),
    "linear full": (VECTOR, VECTOR, {"policy": "LinearPolicy", "policy_kwargs": {"curvature": "full"}}),
    "ball": (VECTOR, VECTOR, {"action_set": ours.Ball(0.5)}),
    "penalty": (VECTOR, VECTOR, {"regularizer": ours.ActionPenalty(lambda a: (a**2).sum(1), 0.1, lambda a: 2 * a)}),
    "guard": (VECTOR, VECTOR, {"guard": ours.BlowUpGuard(), "noise_correlation": 0.5, "iterate": "random"}),
}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(th.backends.cudnn, "allow_tf32", False)


def assert_agree(*models, tolerance):
    obs = observations(models[0], 20)
    actions = [model.predict(obs, deterministic=True)[0] for model in models]
    values = [model.policy.predict_values(tensors(model, 20)).detach().cpu() for model in models]
    assert np.isclose(*actions, atol=tolerance).mean() >= 0.9  # rounding can tip a near tie between finite actions
    np.testing.assert_allclose(*values, atol=tolerance)


def moved(model, device):
    model.save(file := io.BytesIO())
    return type(model).load(file, model.get_env(), device=device)


def assert_learns_as_on_a_cpu(algorithm, observation_space, action_space, settings, callback=None):
    on_cpu, on_gpu = (
        small(algorithm, noise(observation_space, action_space), device=device, **settings).learn(96, callback)
        for device in ("cpu", GPU)
    )
    assert {parameter.device.type for parameter in on_gpu.policy.parameters()} == {GPU}
    assert_agree(on_cpu, on_gpu, tolerance=0.03)
    for model, device in ((on_gpu, "cpu"), (on_cpu, GPU)):
        loaded = moved(model, device)
        assert_agree(model, loaded, tolerance=1e-3)
        assert loaded.learn(1, reset_num_timesteps=False).device.type == device
    assert action_space.contains(on_gpu.predict(observations(on_gpu))[0][0])


@each_algorithm
@pytest.mark.parametrize("case", FOR_ALL)
def test_spaces_and_policies(algorithm, case):
    assert_learns_as_on_a_cpu(algorithm, *FOR_ALL[case])


@pytest.mark.parametrize("algorithm", ["PDA", "PMD"])
@pytest.mark.parametrize("case", FOR_PROX)
def test_prox_problems(algorithm, case):
    assert_learns_as_on_a_cpu(algorithm, *FOR_PROX[case])


@pytest.mark.parametrize("estimator", [ours.GPOMDP, ours.ActorCritic, ours.VisitationMeasure, ours.ZerothOrder])
def test_estimators(estimator):
    assert_learns_as_on_a_cpu("REINFORCE", VECTOR, CHOICE, {"estimator": estimator()})


@each_algorithm
def test_a_callback_reads_tensors_on_the_device(algorithm):
    def step(callback):
        assert callback.locals["values"].device.type == callback.model.device.type

    assert_learns_as_on_a_cpu(algorithm, VECTOR, VECTOR, {}, Hooks(step))


@pytest.mark.parametrize("action_space", [CHOICE, VECTOR])
@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_reference_on_either_device(action_space, device):
    reference = PPO("MlpPolicy", noise(action_space=action_space), device=device, seed=0)
    assert_learns_as_on_a_cpu("PDA", VECTOR, action_space, {"regularizer": ours.KLPenalty(reference, 0.1)})


@each_algorithm
def test_auto_takes_the_gpu_for_images_alone(algorithm):
    models = small(algorithm, VecNormalize(noise())), small(algorithm, noise(IMAGE), "CnnPolicy")
    assert [moved(model.learn(1), "auto").device.type for model in models] == ["cpu", GPU]
