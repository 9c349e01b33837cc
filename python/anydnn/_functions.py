"""The operations that the table alone cannot describe to Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from anydnn import _operations as ops
from anydnn._arguments import (
    DeviceLike,
    DType,
    DTypeLike,
    Integers,
    as_device,
    as_dtype,
    as_integers,
)
from anydnn._core import Operation, random_key
from anydnn.errors import InvalidArgumentError

if TYPE_CHECKING:
    from anydnn._tensor import Tensor

__all__ = [
    "arange",
    "batch_norm",
    "channels_last",
    "clamp",
    "dropout",
    "full",
    "ones_like",
    "std",
    "zeros_like",
]

std = ops.stddev

_arange = Operation("arange")
_channels_last = Operation("channels_last")
_clamp = Operation("clamp")
_dropout = Operation("dropout")
_full = Operation("full")


def _type_for(dtype: DTypeLike | None, *numbers: Any) -> DType:
    if dtype is not None:
        return as_dtype(dtype)
    kinds = {np.asarray(number).dtype.kind for number in numbers}
    return DType.float32 if "f" in kinds else DType.bool if kinds == {"b"} else DType.int64


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """As `range`. The type is int64, or float32 if any argument is a float."""
    if end is None:
        start, end = 0, start
    return _arange(start, end, step, _type_for(dtype, start, end, step), as_device(device))


def full(
    shape: Integers, value: float, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Tensor:
    """The type is bool, int64 or float32, as `value` is."""
    return _full(as_integers(shape), value, _type_for(dtype, value), as_device(device))


def zeros_like(like: Tensor) -> Tensor:
    return ops.full_like(like, 0)


def ones_like(like: Tensor) -> Tensor:
    return ops.full_like(like, 1)


def channels_last(x: Tensor) -> Tensor:
    """A copy of [N, C, ...] with C innermost in memory, which convolution and pooling work in."""
    return _channels_last(x, x.dtype)


def clamp(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    if min is not None and max is not None:
        return _clamp(x, min, max)
    # minimum and maximum would halve the gradient where x is at the bound.
    if min is not None:
        return ops.where(ops.isnan(x) | (x >= min), x, min)
    if max is not None:
        return ops.where(ops.isnan(x) | (x <= max), x, max)
    raise InvalidArgumentError("clamp: give 'min', 'max' or both")


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if 0 <= p <= 1 and (p == 0 or not training):
        return x
    return _dropout(x, p, random_key())


def batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training, updates the running statistics in place."""
    if training:
        return ops.batch_norm_training(x, weight, bias, running_mean, running_var, momentum, eps)
    if running_mean is None or running_var is None:
        raise InvalidArgumentError("batch_norm: outside training it needs the running statistics")
    return ops.batch_norm_inference(x, running_mean, running_var, weight, bias, eps)
