import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_pda import DeterministicActor, Simplex
from tests.arrays import assert_alike
from tests.contract.support import CHOICE, IMAGE, VECTOR, noise, observations, small, tensors

OFF_CENTRE = spaces.Box(np.float32([100, -1, 0]), np.float32([101, 1, 1e-3]))
LOPSIDED = spaces.Box(np.float32([0, -5]), np.float32([1, 20]))
CASES = {
    "entropy": ("PDA", "MlpPolicy", OFF_CENTRE, CHOICE, {}),
    "tsallis": (
        "PMD",
        "MlpPolicy",
        spaces.Discrete(9, start=1),
        spaces.MultiDiscrete([3, 4], start=[1, 5]),
        {"prox": "tsallis"},
    ),
    "gaussian": ("REINFORCE", "MlpPolicy", OFF_CENTRE, LOPSIDED, {}),
    "dict": ("PDA", "MultiInputPolicy", spaces.Dict(image=IMAGE, vector=OFF_CENTRE), LOPSIDED, {}),
    "linear": ("PDA", "LinearPolicy", spaces.MultiDiscrete([3, 4]), LOPSIDED, {}),
}


def trained(case):
    algorithm, policy, observation_space, action_space, settings = CASES[case]
    model = small(algorithm, noise(observation_space, action_space), policy, **settings).learn(32)
    model.policy.score_net.matrix.normal_(std=0.3)  # so that actions vary, and some need clipping
    return model


def export(module, *inputs):
    batch = th.export.Dim.DYNAMIC
    shapes = [{key: {0: batch} for key in x} if isinstance(x, dict) else {0: batch} for x in inputs]
    return th.export.export(module, inputs, dynamic_shapes=shapes)


def onnx_session(program):
    onnxruntime = pytest.importorskip("onnxruntime")
    proto = th.onnx.export(program, verbose=False).model_proto
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return lambda *arrays: session.run(
        None, {x.name: array for x, array in zip(session.get_inputs(), arrays, strict=True)}
    )


@pytest.mark.parametrize("case", CASES)
def test_exported_actor_matches_predict_on_any_batch(case):
    model = trained(case)
    program = export(DeterministicActor(model), tensors(model))
    run = onnx_session(program)
    for rows in (1, 40):
        obs = observations(model, rows)
        expected = model.predict(obs, deterministic=True)[0]
        assert_alike(program.module()(tensors(model, rows)).detach(), expected, atol=1e-4)
        assert_alike(run(*obs.values() if case == "dict" else [obs])[0], expected, atol=1e-4)
    assert len(np.unique(expected)) > 2


def test_masks_are_an_input():
    model = trained("entropy")
    run = onnx_session(export(DeterministicActor(model), tensors(model), th.ones(6, 3, dtype=th.bool)))
    obs, masks = observations(model, 20), np.random.default_rng(0).integers(3, size=(20, 1)) != np.arange(3)
    np.testing.assert_array_equal(run(obs, masks)[0], model.predict(obs, deterministic=True, action_masks=masks)[0])


@pytest.mark.parametrize("case", ["tsallis", "gaussian"])
def test_recipe_of_sb3s_guide_exports_values_and_log_probs(case):
    class Whole(th.nn.Module):
        def __init__(self, policy):
            super().__init__()
            self.policy = policy

        def forward(self, obs):
            return self.policy(obs, deterministic=True)

    model = trained(case)
    outputs = onnx_session(export(Whole(model.policy), tensors(model)))(observations(model, 9))
    for output, expected in zip(outputs, model.policy(tensors(model, 9), deterministic=True), strict=True):
        np.testing.assert_allclose(output, expected.detach(), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"prox": "euclidean"},
        {"action_set": Simplex()},
        {"start_policy": lambda obs: 0 * obs},
        {"policy_kwargs": {"curvature": "full"}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_what_runs_outside_torch_says_that_it_cannot_be_exported(settings):
    model = small("PDA", noise(action_space=VECTOR), **settings)
    with pytest.raises(NotImplementedError, match="cannot be exported"):
        export(DeterministicActor(model), tensors(model))
