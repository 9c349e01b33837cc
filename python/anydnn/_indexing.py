"""What x[...] means."""

from __future__ import annotations

import operator
from types import EllipsisType
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias

from anydnn import _core
from anydnn import _operations as ops
from anydnn.errors import IndexOutOfRangeError

if TYPE_CHECKING:
    from anydnn._tensor import Tensor

Item: TypeAlias = SupportsIndex | slice | EllipsisType | None
Key: TypeAlias = Item | tuple[Item, ...]


def read(x: Tensor, key: Key) -> Tensor:
    items = key if isinstance(key, tuple) else (key,)
    rank = x.ndim
    unnamed = rank - sum(item is not None and item is not ... for item in items)
    if unnamed < 0:
        raise IndexOutOfRangeError(f"too many indices for a tensor of shape {x.shape}")
    dim = 0
    for item in items:
        if item is ...:
            dim += unnamed
        elif item is None:
            x, dim = ops.unsqueeze(x, dim), dim + 1
        elif isinstance(item, slice):
            x, dim = ops.slice(x, dim, *item.indices(x.shape[dim])), dim + 1
        else:
            x = ops.select(x, dim, operator.index(item))
    return x


def write(x: Tensor, key: Key, value: Tensor | float) -> None:
    target = read(x, key)
    if isinstance(value, _core.Tensor):
        target.copy_(value)
    else:
        target.fill_(value)
