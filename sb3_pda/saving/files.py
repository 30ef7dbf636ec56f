"""Writing a file without risking the old one, and checking one before anything in it is unpickled."""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sb3_pda.saving.plain_data import check_version


@contextmanager
def replacing(path: Any, suffix: str = "") -> Iterator[IO[bytes]]:
    """A file whose contents reach ``path``, a path or an open file, only once they are complete."""
    if not isinstance(path, str | os.PathLike):
        buffer = io.BytesIO()
        yield buffer
        path.write(buffer.getbuffer())
        path.flush()
        return
    target = Path(path).expanduser()
    target = Path(f"{target}{suffix}") if not target.suffix else target
    if target.is_dir():  # as in SB3: the end of a long run is no time for an error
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


def read_model(path: Any, algorithms: tuple[str, ...] | None = None) -> io.BytesIO:
    """The contents of a saved model, once they have proved whole and written by one of ``algorithms``."""
    if isinstance(path, str | os.PathLike):
        file = Path(path).expanduser()
        contents = io.BytesIO((file if file.is_file() or file.suffix == ".zip" else Path(f"{file}.zip")).read_bytes())
    else:
        if path.seekable():
            path.seek(0)
        contents = io.BytesIO(path.read())
    try:
        with zipfile.ZipFile(contents) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
            data = json.loads(archive.read("data"))
    except (zipfile.BadZipFile, KeyError, EOFError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a saved model ({error}). Copy it again, or load an earlier "
            "checkpoint. What `policy.save` wrote is read by the policy's own `load`."
        ) from error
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
