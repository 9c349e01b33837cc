"""What MXNet's Python classes do not tell about an NDArray, or tell only after copying it."""

import ctypes
import functools
import threading
from ctypes import POINTER, byref, c_bool, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.base import _LIB, check_call
from mxnet.ndarray.ndarray import _DTYPE_MX_TO_NP
from numpy.typing import NDArray

from anydnn.errors import UnsupportedError

_DENSE, _GPU = 0, mx.Context.devstr2type["gpu"]
_Bytes = ctypes.c_char * (1 << 48)  # one type for all sizes; a shape then limits it


class _Counts(ctypes.Structure):
    """The head of a shared_ptr's control block."""

    _fields_ = (("virtual_table", c_void_p), ("owners", c_int))


class _Array(ctypes.Structure):
    """The head of mxnet::NDArray, as in include/mxnet/ndarray.h of MXNet 1.9."""

    _fields_ = (
        ("chunk", c_void_p),
        ("chunk_counts", POINTER(_Counts)),
        ("ndim", c_int),
        ("large_capacity", c_int),
        ("small_shape", c_int64 * 4),
        ("large_shape", c_void_p),
        ("byte_offset", c_size_t),
        ("dtype", c_int),
        ("reuse", c_bool),
        ("storage_type", c_int),
        ("autograd_node", c_void_p),
    )


def check_build() -> None:
    if not mx.__version__.startswith("1.9."):
        raise UnsupportedError(f"hybridize needs MXNet 1.9, and this is {mx.__version__}")
    if "_ctypes" not in mx.nd.NDArray.__base__.__module__:
        raise UnsupportedError("hybridize needs MXNet without Cython: set MXNET_ENABLE_CYTHON=0")


def is_within_operator() -> bool:
    """Whether MXNet has called back into Python. Its later operations may then wait for this one."""
    return isinstance(threading.current_thread(), threading._DummyThread)


def address_of(array: Any) -> int:
    address = c_void_p()
    check_call(_LIB.MXNDArrayGetData(array.handle, byref(address)))
    return address.value or 0


def memory_of(array: Any) -> NDArray[Any]:
    """An NDArray's own elements, once they are computed. The caller keeps the NDArray alive."""
    head = _Array.from_address(array.handle.value)
    if head.storage_type != _DENSE:
        raise UnsupportedError(f"sparse arrays ({array.stype}) are not supported")
    kind = c_int()
    check_call(_LIB.MXNDArrayGetContext(array.handle, byref(kind), byref(c_int())))
    if kind.value == _GPU:
        raise UnsupportedError(f"an array lies on {array.context}; keep them all on mx.cpu()")
    array.wait_to_read()
    shape = head.small_shape[: head.ndim] if 0 < head.ndim <= 4 else array.shape
    return np.ndarray(shape, _DTYPE_MX_TO_NP[head.dtype], _Bytes.from_address(address_of(array)))


def is_alone(array: Any, role: str) -> bool:
    """Whether nothing shares the memory of a "constant", or of a "variable" or its "gradient"."""
    if _owners_of(array) > _fewest_owners()[role] and not is_within_operator():
        for _ in range(2):  # the engine lets go of an operation just after the wait for it ends
            check_call(_LIB.MXNDArrayWaitToWrite(array.handle))
    return _owners_of(array) == _fewest_owners()[role]


def _owners_of(array: Any) -> int:
    """Views, queued operations and autograd's records all count."""
    return int(_Array.from_address(array.handle.value).chunk_counts.contents.owners)


@functools.cache
def _fewest_owners() -> dict[str, int]:
    arrays = {role: mx.nd.empty(1) for role in ("constant", "variable", "gradient")}
    mx.autograd.mark_variables(arrays["variable"], arrays["gradient"])
    return {role: _owners_of(array) for role, array in arrays.items()}


def is_recorded(array: Any) -> bool:
    """Whether MXNet's autograd knows the array."""
    if not _Array.from_address(array.handle.value).autograd_node:
        return False
    try:
        mx.autograd.get_symbol(array)  # raises if a backward pass has emptied the node
    except mx.MXNetError:
        return False
    return True


def alias_of(array: Any) -> Any:
    """Another NDArray with the same memory and the same place in autograd's graph."""
    handle = c_void_p()
    check_call(_LIB.MXShallowCopyNDArray(array.handle, byref(handle)))
    return mx.nd.NDArray(handle)
