"""Safetensors files."""

import os
from collections.abc import Mapping
from typing import Any

from anydnn import _core
from anydnn._arguments import DeviceLike, as_device
from anydnn._tensor import Tensor


def save(contents: Mapping[str, Tensor | str], path: str | os.PathLike[str]) -> None:
    """Writes tensors, and text as metadata. `path` ends up whole, or as it was."""
    _core.save(os.fsencode(path), dict(contents))


def load(path: str | os.PathLike[str], device: DeviceLike = None) -> dict[str, Any]:
    """A file's tensors, on `device`, and its metadata."""
    return _core.load(os.fsencode(path), as_device(device))
