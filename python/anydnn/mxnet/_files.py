"""Whole files, with the library's errors."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from anydnn.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]


def read_file(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def write_file(path: PathLike, pieces: Iterable[bytes]) -> None:
    """Afterwards `path` holds either the whole new file, or what it held before."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with draft.open("wb") as file:
            try:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error
