"""Files that an earlier release wrote still act and train."""

import json

import numpy as np
import pytest

from sb3_pda import MlpPolicy
from tests.robustness.small_models import go_on
from tests.saving.format_1.write import FOLDER, MODELS, behaviour


@pytest.mark.parametrize("name", MODELS)
def test_a_file_of_format_1_gives_its_actions_and_trains_on(name):
    algorithm, task, settings = MODELS[name]
    model = algorithm.load(FOLDER / name, task.env(2), device="cpu")
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    for policy in (model.policy, MlpPolicy.load(FOLDER / f"{name}.policy", "cpu")):
        for key, values in behaviour(policy, task).items():
            np.testing.assert_allclose(values, expected[key], atol=1e-5, err_msg=key)
    assert all(getattr(model, key) == settings[key] for key in settings.keys() - {"policy", "start_policy"})
    assert go_on(model, 1).policy.running_sum.k == 11
