"""A save never costs the earlier file, and a wrong file is refused with the reason."""

import errno
import json
import multiprocessing
import os
import signal
import threading
import zipfile

import pytest
from stable_baselines3 import PPO

from sb3_pda import PDA, PMD, MlpPolicy
from sb3_pda.saving.files import replacing
from tests.robustness.small_models import ITERATION, each_algorithm, same, small, state


@pytest.fixture
def saved(tmp_path):
    model = small(PDA).learn(ITERATION)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    return model, tmp_path / "model.zip", tmp_path / "policy"


@each_algorithm
def test_an_unpicklable_attribute_is_named_and_costs_nothing(algorithm, tmp_path):
    model, path = small(algorithm), tmp_path / "model.zip"
    model.save(path)
    before, model.lock = path.read_bytes(), threading.Lock()
    with pytest.raises(ValueError, match=r"`lock` cannot be pickled.*exclude=\['lock'\]"):
        model.save(path)
    assert path.read_bytes() == before
    model.save(path, exclude=["lock"])


def test_a_full_disk_leaves_the_earlier_files_and_no_litter(saved, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    model, *paths = saved
    before = {path: path.read_bytes() for path in paths}
    model.learn(ITERATION)
    monkeypatch.setattr(os, "fsync", full)
    for owner, path in zip((model, model.policy), paths, strict=True):
        with pytest.raises(OSError, match="No space"):
            owner.save(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def die_while_writing(path):
    with replacing(path, ".zip") as file:
        file.write(b"half a model")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_sigkill_in_a_save_leaves_the_earlier_file(saved):
    model, path, _ = saved
    writer = multiprocessing.get_context("fork").Process(target=die_while_writing, args=(path,))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert same(state(PDA.load(path)), state(model))


@pytest.mark.parametrize("name", ["model", "model.zip", "model_0.5", "new/folder/model", "lr_0.1", "taken"])
@pytest.mark.parametrize("kind", [str, lambda path: path], ids=["str", "Path"])
def test_what_is_saved_under_a_name_loads_under_it(tmp_path, name, kind):
    (tmp_path / "lr_0.1").mkdir()
    (tmp_path / "taken").write_text("another file")
    model = small(PDA)
    model.save(kind(tmp_path / name))
    assert same(state(PDA.load(kind(tmp_path / name))), state(model))


def test_a_folder_in_the_way_does_not_lose_the_run(tmp_path):
    (tmp_path / "model.zip").mkdir()
    with pytest.warns(UserWarning, match=r"model\.zip_2"):
        small(PDA).save(tmp_path / "model")
    PDA.load(tmp_path / "model.zip_2")


def test_a_save_writes_through_a_link_and_keeps_permissions(saved, tmp_path):
    model, path, _ = saved
    path.chmod(0o600)
    (tmp_path / "latest.zip").symlink_to(path)
    model.learn(ITERATION).save(tmp_path / "latest")
    assert (PDA.load(path)._n_updates, path.stat().st_mode & 0o777) == (2, 0o600)


def test_open_files_work_and_stay_open(saved, tmp_path):
    model = saved[0]
    with (tmp_path / "a").open("w+b") as whole, (tmp_path / "b").open("w+b") as alone:
        model.save(whole), model.policy.save(alone)
        assert same(state(PDA.load(whole)), state(model))
        assert same(MlpPolicy.load(alone).state_dict(), model.policy.state_dict())
        small(PMD).set_parameters(whole)
    with (tmp_path / "a").open() as text, pytest.raises(ValueError, match="opened with 'rb'"):
        PDA.load(text)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:200] + b"\0" * 50 + data[250:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_refused(saved, damage):
    model, whole, alone = saved
    for path, read in ((whole, PDA.load), (whole, model.set_parameters), (alone, MlpPolicy.load)):
        path.write_bytes(damage(path.read_bytes()))
        with pytest.raises(ValueError, match="truncated, damaged or not a saved model"):
            read(path)


def test_a_file_of_another_kind_is_refused_with_the_way_to_open_it(saved, tmp_path):
    _, whole, alone = saved
    ppo = PPO("MlpPolicy", "CartPole-v1", device="cpu")
    ppo.save(tmp_path / "ppo"), ppo.policy.save(tmp_path / "ppo_policy")
    for read, path, advice in [
        (PMD.load, whole, "Use `PDA.load`"),
        (PDA.load, tmp_path / "ppo", "another algorithm"),
        (PDA.load, alone, "use `MlpPolicy.load`"),
        (MlpPolicy.load, whole, "holds a whole model"),
        (MlpPolicy.load, tmp_path / "ppo_policy", "not saved by sb3_pda"),
    ]:
        with pytest.raises(ValueError, match=advice):
            read(path)
    with pytest.raises(FileNotFoundError, match=r"missing\.zip"):
        PDA.load(tmp_path / "missing")


@pytest.mark.parametrize("change", [{"format_version": 2}, {"prox": {"sb3_pda object": "Renyi"}}])
def test_a_file_of_a_newer_release_asks_for_an_upgrade(saved, change):
    path = saved[1]
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(members["data"])
    assert (data["algorithm"], data["format_version"]) == ("PDA", 1)
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in (members | {"data": json.dumps(data | change)}).items():
            archive.writestr(name, contents)
    with pytest.raises(ValueError, match="Upgrade sb3_pda"):
        PDA.load(path)
