"""What x[...] means: as in PyTorch, numbers and slices make a view, and tensors then select."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import anydnn
from anydnn import _operations as ops
from anydnn.errors import IndexOutOfRangeError


def read(x: anydnn.Tensor, key: Any) -> anydnn.Tensor:
    view, indices = _resolve(x, key)
    return ops.index(view, indices) if indices else view


def write(x: anydnn.Tensor, key: Any, value: Any) -> None:
    view, indices = _resolve(x, key)
    if isinstance(value, int | float):
        value = anydnn.full((), value, dtype=x.dtype, device=x.device)
    elif not isinstance(value, anydnn.Tensor):
        value = anydnn.tensor(value, x.dtype, x.device)
    if indices:
        ops.index_put_(view, value.to(x.dtype), indices)
    else:
        while value.ndim > view.ndim and value.shape[0] == 1:
            value = value[0]
        view.copy_(value)


def _resolve(x: anydnn.Tensor, key: Any) -> tuple[anydnn.Tensor, list[anydnn.Tensor | None]]:
    """The view, and the indices for its leading dimensions if the key holds any tensors."""
    items = [_as_index(item, x) for item in (key if isinstance(key, tuple) else (key,))]
    unnamed = x.ndim - sum(map(_dimensions_of, items))
    if unnamed < 0 or sum(item is ... for item in items) > 1:
        raise IndexOutOfRangeError(f"too many indices for a tensor of shape {x.shape}")
    indices: list[anydnn.Tensor | None] = []
    dim = covered = 0
    for item in items:
        if item is ...:
            dim += unnamed
        elif item is None:
            x, dim = ops.unsqueeze(x, dim), dim + 1
        elif isinstance(item, slice):
            x, dim = ops.slice(x, dim, *item.indices(x.shape[dim])), dim + 1
        elif isinstance(item, anydnn.Tensor):
            indices += [None] * (dim - covered) + [item]
            dim = covered = dim + _dimensions_of(item)
        else:
            x = ops.select(x, dim, operator.index(item))
    return x, indices


def _as_index(item: Any, x: anydnn.Tensor) -> Any:
    if isinstance(item, bool):  # which NumPy reads as a mask, and Python as 0 or 1
        raise TypeError(f"an index cannot be {item}")
    if isinstance(item, list | tuple | range | np.ndarray):
        return anydnn.tensor(item, None if np.size(item) else anydnn.int64, x.device)
    return item.to(x.device) if isinstance(item, anydnn.Tensor) else item


def _dimensions_of(item: Any) -> int:
    if isinstance(item, anydnn.Tensor) and item.dtype is anydnn.bool:
        return item.ndim
    return int(item is not None and item is not ...)
