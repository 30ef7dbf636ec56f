"""Writing a file without risking the old one, and checking one before anything in it is unpickled."""

import io
import json
import os
import shutil
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sb3_pda.saving.plain_data import check_version


@contextmanager
def replacing(path: Any, suffix: str = "") -> Iterator[IO[bytes]]:
    """A file whose contents reach ``path``, a path or an open file, only once they are complete."""
    if not isinstance(path, str | os.PathLike):
        _check_open(path, "write")
        buffer = io.BytesIO()
        yield buffer
        path.write(buffer.getbuffer())
        path.flush()
        return
    target = _candidates(path, suffix)[0]
    if target.is_dir():  # as in SB3: the end of a long run is no time for an error
        warnings.warn(f"{target} is a folder, so the file is saved as {target}_2.", stacklevel=4)
        target = Path(f"{target}_2")
    target = target.resolve()  # write through a link instead of replacing it
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _candidates(path: str | os.PathLike[str], suffix: str) -> list[Path]:
    """The file that a save to ``path`` writes, then the other one that a load accepts. As in SB3, ".5" is a suffix."""
    given = Path(path).expanduser()
    extended = Path(f"{given}{suffix}")
    return [given, extended] if given.suffix and not given.is_dir() else [extended, given]


def _read(path: Any, suffix: str) -> tuple[io.BytesIO, dict[str, Any] | None]:
    """The contents of a zip file whose checksums hold, and its settings if it is a whole model."""
    if isinstance(path, str | os.PathLike):
        files = _candidates(path, suffix)
        contents = io.BytesIO(next(filter(Path.is_file, files), files[0]).read_bytes())
    else:
        _check_open(path, "read")
        if path.seekable():
            path.seek(0)
        contents = io.BytesIO(path.read())
    try:
        with zipfile.ZipFile(contents) as archive:
            if any(member.header_offset for member in archive.infolist()[:1]):
                raise zipfile.BadZipFile("its end is missing")  # and zipfile has found the weights' own archive
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
            data = json.loads(archive.read("data")) if "data" in archive.namelist() else None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a saved model ({error}). Copy it again, or load an earlier one."
        ) from error
    contents.seek(0)
    return contents, data


def _check_open(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise ValueError(f"`path` is {file!r}. Pass a string, a Path, or a file opened with '{method[0]}b'.")


def read_policy(path: Any) -> io.BytesIO:
    """The contents of what ``policy.save`` wrote, once they have proved whole."""
    contents, data = _read(path, "")
    if data is not None:
        raise ValueError(f"{path} holds a whole model. Use the algorithm's `load`, and take its `policy`.")
    return contents


def read_model(path: Any, algorithms: tuple[str, ...] | None = None) -> io.BytesIO:
    """The contents of a saved model, once they have proved whole and written by one of ``algorithms``."""
    contents, data = _read(path, ".zip")
    if data is None:
        raise ValueError(f"{path} is not a saved model. If `policy.save` wrote it, use `MlpPolicy.load`.")
    if "algorithm" not in data:
        raise ValueError(
            f"{path} was saved by another algorithm, such as PPO. Load it with that class, "
            "or pass it as `start_policy` to go on training from it."
        )
    check_version(data.get("format_version"), path)
    if algorithms is not None and data["algorithm"] not in algorithms:
        raise ValueError(
            f"{path} was saved by {data['algorithm']}. Use `{data['algorithm']}.load`, "
            "or take over its weights with `set_parameters`."
        )
    return contents
