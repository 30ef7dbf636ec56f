"""The wheel, built from the source archive and installed in an environment that cannot see the checkout."""

import re
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, folder):
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build_wheel(folder):
    for name in ("sb3_pda", "zoo_configs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    run(sys.executable, "-m", "build", "--no-isolation", folder=folder)
    return next(folder.glob("dist/*.whl"))


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def install(wheel, folder):
    venv.create(folder, symlinks=True)
    # This lends the dependencies. Python reads no .pth file in a folder added so, which hides an editable install.
    (next(folder.glob("lib/*/site-packages")) / "lent.pth").write_text("\n".join(site.getsitepackages()))
    pip = [folder / "bin/python", "-m", "pip"]
    run(*pip, "install", "--no-deps", "--no-index", "--ignore-installed", wheel, folder=folder)


def test_the_wheel_is_complete_and_runs_the_quick_start_and_the_zoo(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    wheel = build_wheel(source)
    expected = {f"sb3_pda/{name}" for name in files_in(source / "sb3_pda")}
    expected |= {f"sb3_pda/zoo_configs/{name}" for name in files_in(source / "zoo_configs")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    install(wheel, environment)

    output = run(environment / "bin/python", ROOT / "examples/quickstart.py", folder=tmp_path)
    assert float(re.search(r"Score on InvertedPendulum-v5: (\d+)", output)[1]) >= 900  # random gets about 5
    assert list(tmp_path.glob("runs/PDA_1/events.*"))

    train = ["train", "--algo", "reinforce", "--env", "CartPole-v1", "-n", "100"]
    output = run(environment / "bin/sb3_pda", *train, folder=tmp_path)
    assert f"Loading hyperparameters from: {environment}" in output
    assert (tmp_path / "logs/reinforce/CartPole-v1_1/CartPole-v1.zip").exists()
