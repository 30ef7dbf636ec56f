"""No file names a module of this package, so the modules can move."""

import base64
import io
import json
import pickletools
import zipfile

import numpy as np
import pytest
from stable_baselines3 import PPO

import sb3_pda as pda
from benchmarks.reach import Reach
from sb3_pda.prox.maps import Prox
from sb3_pda.prox.sets import ActionSet
from sb3_pda.reinforce.estimators import Estimator
from sb3_pda.step_rules import StepRule
from tests.robustness.small_models import ITERATION, go_on, same, small, state


def teacher(**settings):
    return small(pda.PDA, **settings).learn(ITERATION)


def own_classes():
    """Local classes are pickled by value, like those of a script, but their bases by name."""

    class Policy(pda.MlpPolicy):
        pass

    class Rule(pda.Polynomial):
        pass

    return {"policy": Policy, "step_rule": Rule()}


def linear():
    features = {"features_extractor_class": pda.Monomials, "critic_features_class": pda.Monomials}
    return {"policy": "LinearPolicy", "policy_kwargs": features, "guard": pda.BlowUpGuard()}


BUILT_IN = {
    "defaults": (pda.PDA, dict),
    "rule and prox": (pda.PMD, lambda: {"step_rule": pda.Geometric(0.9), "prox": pda.Euclidean(5)}),
    "set": (pda.PDA, lambda: {"action_set": pda.Bounds(np.array([-0.5]), np.inf), "step_size": "lin_0.5"}),
    "linear": (pda.PDA, linear),
    "reinforce": (pda.REINFORCE, dict),
}
WITH_OBJECTS = {
    "start": (pda.PDA, lambda: {"start_policy": teacher(start_policy=teacher(**linear()))}),
    "penalty": (pda.PMD, lambda: {"regularizer": [pda.KLPenalty(teacher(action_set=pda.Ball(0.5)), 0.1)]}),
    "reinforce penalty": (pda.REINFORCE, lambda: {"regularizer": pda.KLPenalty(teacher(), 0.1)}),
    "ppo": (pda.PDA, lambda: {"start_policy": PPO("MlpPolicy", Reach().env(4), device="cpu")}),
    "function": (pda.PDA, lambda: {"action_set": pda.Projection(lambda action: np.clip(action, 0, 1))}),
    "own classes": (pda.PDA, own_classes),
}


def pickles(file):
    """Each pickle in a model's or a policy's file, by name."""
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if name == "data":
                for key, value in json.loads(archive.read(name)).items():
                    if isinstance(value, dict) and ":serialized:" in value:
                        yield key, base64.b64decode(value[":serialized:"])
            elif name.endswith(".pth"):
                yield from pickles(io.BytesIO(archive.read(name)))
            elif name.endswith(".pkl"):
                yield "tensors", archive.read(name)


@pytest.mark.parametrize("name", BUILT_IN | WITH_OBJECTS)
def test_files_name_no_module_of_the_package_and_restore_the_settings(name):
    algorithm, settings = (BUILT_IN | WITH_OBJECTS)[name]
    model, whole, alone = small(algorithm, **settings()).learn(ITERATION), io.BytesIO(), io.BytesIO()
    model.save(whole), model.policy.save(alone)
    for key, contents in (*pickles(whole), *pickles(alone)):
        words = [str(word) for _, word, _ in pickletools.genops(contents)]
        assert not [word for word in words if word.startswith(("sb3_pda.", "numpy.random", "numpy._core"))], key

    loaded, observations = algorithm.load(whole, Reach().env(4)), np.linspace(-1, 1, 9)[:, None]
    for other in (loaded, pda.MlpPolicy.load(alone)):
        np.testing.assert_array_equal(*(x.predict(observations, deterministic=True)[0] for x in (other, model)))
    assert same(state(loaded), state(model))
    go_on(loaded, ITERATION)
    if name in BUILT_IN:
        assert all(getattr(loaded, key) == getattr(model, key) for key in settings().keys() - {"policy"})
        assert not any(b"cloudpickle" in contents for _, contents in pickles(whole))  # which would mean bytecode
        assert not {key for key, _ in pickles(whole)} & {*settings(), "policy_class", "step_rule", "prox", "phases"}


def test_every_settings_class_in_the_package_has_a_public_name():
    """One without a name in ``__all__`` would be pickled with its module's path."""
    kinds = [StepRule, Prox, ActionSet, Estimator]
    for kind in kinds:
        kinds += [own for own in kind.__subclasses__() if own.__module__.startswith("sb3_pda.")]
    names = {kind.__name__ for kind in kinds if not kind.__name__.startswith("_")}
    assert len(names) > 15
    assert names <= set(pda.__all__)
