from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest

from tests.zoo import worker


@pytest.fixture(scope="session")
def in_zoo():
    """Call a function of ``worker`` in one subprocess that the tests share, since starting one takes seconds."""
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=worker.start) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


@pytest.fixture
def run(in_zoo, tmp_path):
    """Run a command line with ``tmp_path`` as its log folder, and return what it prints."""
    return lambda line, *more: in_zoo(worker.command, [*line.split(), *map(str, more), "-f", str(tmp_path)])


@pytest.fixture
def build(in_zoo, tmp_path):
    return lambda algo, env_id, **options: in_zoo(worker.build, algo, env_id, tmp_path, **options)


@pytest.fixture(scope="session")
def zoo_files():
    """The folder with the zoo's own configs."""
    return Path(find_spec("rl_zoo3").origin).parent / "hyperparams"
