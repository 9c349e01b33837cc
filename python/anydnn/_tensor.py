"""Tensors, and their exchange with NumPy and through DLPack."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from anydnn import _core, _functions, _indexing, _operations as ops
from anydnn._arguments import (
    DTYPES,
    NUMPY_TYPES,
    DeviceLike,
    DType,
    DTypeLike,
    as_device,
    as_dtype,
    host_type,
)
from anydnn.errors import InvalidArgumentError

_DLPACK_VERSION = (1, 0)
_DLPACK_CPU = (1, 0)
_DLPACK_PRIVATE_DEVICE = (12, 0)  # kDLExtDev: no other library can reach a GPU's buffers


def _reflected(function: Callable[[float, Tensor], Tensor]) -> Callable[[Tensor, float], Tensor]:
    return lambda self, other: function(other, self)


def _in_place(function: Callable[..., Tensor]) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        result = function(self.clone(), other)  # a gradient may read the old values
        if result.dtype.is_floating and not self.dtype.is_floating:
            raise InvalidArgumentError(f"a {result.dtype} result does not fit {self.dtype}")
        return self.copy_(result)

    return method


class Tensor(ops.Methods):
    """An n-dimensional array on a device. Every operation on a tensor is also its method."""

    __slots__ = ()
    __array_priority__ = 1000  # so that a NumPy number on the left leaves the operator to us

    def __init__(self, *args: object) -> None:
        raise TypeError("make a tensor with anydnn.tensor(data), or an operation such as zeros()")

    @property
    def dtype(self) -> DType:
        return DTYPES[self._dtype]

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def numel(self) -> int:
        return math.prod(self.shape)

    def requires_grad_(self, enabled: bool = True) -> Self:
        self.requires_grad = enabled
        return self

    def to(self, target: _core.Device | DTypeLike) -> Tensor:
        """This tensor on a device or in a type, which is itself if nothing changes."""
        if isinstance(target, _core.Device) or (
            isinstance(target, str) and target not in DType.__members__
        ):
            device = as_device(target)
            return self if device == self.device else self.transfer(device)
        dtype = as_dtype(target)
        return self if dtype is self.dtype else self.cast(dtype)

    channels_last = _functions.channels_last
    clamp = _functions.clamp
    dropout = _functions.dropout
    std = ops.stddev

    # Reading, which waits for the device.

    def numpy(self) -> NDArray[Any]:
        """A copy of the values. bfloat16 comes as float32."""
        dtype = host_type(self.dtype)
        array = np.empty(self.shape, NUMPY_TYPES[dtype])
        self._read(dtype, array)
        return array

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        if self.numel() != 1:
            raise InvalidArgumentError(f"a tensor of shape {self.shape} is not a single number")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), separator=", ", prefix="tensor(")
        gradient = ", requires_grad=True" if self.requires_grad else ""
        return f"tensor({values}, dtype={self.dtype!r}, device='{self.device}'{gradient})"

    # Exchange with other libraries.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("this would copy the tensor; numpy.from_dlpack shares one on the cpu")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU if self.device.id == "cpu" else _DLPACK_PRIVATE_DEVICE

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, _DLPACK_CPU):
            raise BufferError(f"a tensor leaves only for host memory, not for device {dl_device}")
        if self.__dlpack_device__() != _DLPACK_CPU:
            if copy is False or not (copy or dl_device):
                raise BufferError(f"memory on {self.device} cannot be shared; pass copy=True")
            copy = True
        if self.requires_grad and not copy:
            raise BufferError("autograd cannot see another library's writes; export x.detach()")
        versioned = max_version is not None and max_version >= _DLPACK_VERSION
        return _core.to_capsule(self, bool(copy), versioned)

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(), self.dtype.name, self.device.id, self.requires_grad)

    # Indexing.

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self.select(0, i) for i in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return _indexing.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _indexing.write(self, key, value)

    # Operators.

    __neg__, __abs__, __invert__ = ops.neg, ops.abs, ops.bitwise_not
    __add__, __radd__, __iadd__ = ops.add, _reflected(ops.add), ops.add_
    __sub__, __rsub__, __isub__ = ops.sub, _reflected(ops.sub), ops.sub_
    __mul__, __rmul__, __imul__ = ops.mul, _reflected(ops.mul), ops.mul_
    __truediv__, __rtruediv__, __itruediv__ = ops.div, _reflected(ops.div), ops.div_
    __floordiv__, __rfloordiv__ = ops.floor_divide, _reflected(ops.floor_divide)
    __mod__, __rmod__ = ops.remainder, _reflected(ops.remainder)
    __pow__, __rpow__ = ops.pow, _reflected(ops.pow)
    __and__, __rand__ = ops.bitwise_and, _reflected(ops.bitwise_and)
    __or__, __ror__ = ops.bitwise_or, _reflected(ops.bitwise_or)
    __xor__, __rxor__ = ops.bitwise_xor, _reflected(ops.bitwise_xor)
    __lshift__, __rlshift__ = ops.shift_left, _reflected(ops.shift_left)
    __rshift__, __rrshift__ = ops.shift_right, _reflected(ops.shift_right)
    __lt__, __le__, __gt__, __ge__ = ops.lt, ops.le, ops.gt, ops.ge
    __matmul__ = ops.matmul
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return ops.eq(self, other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return ops.ne(self, other) if _is_operand(other) else NotImplemented

    # Python would otherwise rebind the name, and leave views and other handles as they were.
    __ifloordiv__, __imod__ = _in_place(ops.floor_divide), _in_place(ops.remainder)
    __iand__, __ior__ = _in_place(ops.bitwise_and), _in_place(ops.bitwise_or)
    __ixor__, __ipow__ = _in_place(ops.bitwise_xor), _in_place(ops.pow)
    __ilshift__, __irshift__ = _in_place(ops.shift_left), _in_place(ops.shift_right)


_core.set_tensor_class(Tensor)


def _is_operand(value: object) -> TypeGuard[Any]:
    """Arrays count, so that comparing with one is an error and not a quiet False."""
    return isinstance(value, Tensor | int | float | np.generic | np.ndarray)


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Copies numbers, nested lists or an array. Python's floats become float32."""
    if dtype is None and isinstance(data, Tensor):
        dtype = data.dtype
    if dtype is None:
        array = np.asarray(data)
        from_python = array.dtype == np.float64 and not hasattr(data, "dtype")
        data, dtype = array, DType.float32 if from_python else array.dtype
    dtype = as_dtype(dtype)
    stored = host_type(dtype)
    array = np.asarray(data, NUMPY_TYPES[stored], order="C")
    result = _core.from_host(array, stored, as_device(device))
    if stored is not dtype:
        result = result.cast(dtype)
    return result.requires_grad_() if requires_grad else result


def from_dlpack(source: Any) -> Tensor:
    """A tensor on the `cpu` device that shares another library's host memory."""
    try:
        capsule = source.__dlpack__(max_version=_DLPACK_VERSION)
    except TypeError:  # how the protocol has a producer say that it knows no versions
        capsule = source.__dlpack__()
    return _core.from_capsule(capsule)
