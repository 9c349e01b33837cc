"""Element types, and the forms that a type, a device or a list of integers may be given in."""

import builtins
import enum
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from anydnn._core import Device
from anydnn.errors import InvalidArgumentError, UnsupportedError


class DType(enum.IntEnum):
    """The element types, with the values of anydnn_dtype."""

    bool = 0
    uint8 = 1
    int8 = 2
    int16 = 3
    int32 = 4
    int64 = 5
    float16 = 6
    bfloat16 = 7
    float32 = 8
    float64 = 9

    @property
    def is_floating(self) -> builtins.bool:
        return self >= DType.float16

    def __repr__(self) -> str:
        return f"anydnn.{self.name}"

    __str__ = __repr__


DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]
DeviceLike: TypeAlias = Device | str | None
Integers: TypeAlias = int | Sequence[int]

# Calling an enum, and asking NumPy for a type's name, each take longer than recording an operation.
DTYPES = tuple(DType)
NUMPY_TYPES: dict[DType, np.dtype[Any]] = {
    dtype: np.dtype(dtype.name) for dtype in DType if dtype is not DType.bfloat16
}
_FROM_NUMPY = {numpy_type: dtype for dtype, numpy_type in NUMPY_TYPES.items()}
_SEQUENCES = (tuple, list, np.ndarray, Sequence)


def as_dtype(given: DTypeLike) -> DType:
    if isinstance(given, DType):
        return given
    if isinstance(given, np.dtype) and given in _FROM_NUMPY:
        return _FROM_NUMPY[given]
    if given is None:  # which NumPy would read as float64
        raise TypeError("expected an element type, got None")
    name = given if isinstance(given, str) else np.dtype(given).name
    if name not in DType.__members__:
        known = ", ".join(DType.__members__)
        raise UnsupportedError(f"there is no element type {name!r}; choose one of {known}")
    return DType[name]


def host_type(dtype: DType) -> DType:
    """The type that holds these values in NumPy, which has no bfloat16."""
    return DType.float32 if dtype is DType.bfloat16 else dtype


def as_device(given: DeviceLike) -> Device:
    return given if isinstance(given, Device) else Device(given)


def as_integers(given: Integers | None) -> Sequence[int]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, _SEQUENCES) else (given,)


def as_spread_integers(given: Sequence[Integers]) -> Sequence[Integers]:
    """Takes the arguments of both f(2, 3) and f((2, 3))."""
    return as_integers(given[0]) if len(given) == 1 else given


def as_choice(operation: str, parameter: str, given: str, words: Sequence[str]) -> int:
    if given not in words:
        raise InvalidArgumentError(
            f"{operation}: '{parameter}' must be one of {', '.join(words)}, got {given!r}"
        )
    return words.index(given)
