"""NDArrays whose values lie on a device.

MXNet reaches an array's memory only through its `handle`. So asking a DeviceArray for that brings
its values to the host, and makes it a plain NDArray again.
"""

import gc
import threading
from typing import Any

import mxnet as mx

import anydnn
from anydnn import Device, Tensor
from anydnn.mxnet._hybrid import native

_releasing = threading.RLock()


class Mirror:
    """What a DeviceArray has in place of a handle."""

    shape: Any
    dtype: Any
    context: Any

    def values(self) -> Tensor:
        raise NotImplementedError

    def to_host(self) -> Any:
        """A plain NDArray with the values, whose handle the DeviceArray then takes."""
        raise NotImplementedError

    def backward(self, retain_graph: bool) -> bool:
        """Runs a backward pass from here, if that needs nothing of MXNet's."""
        return False

    def has_fresh_gradient(self) -> bool:
        return False

    def set_fresh_gradient(self, is_fresh: bool) -> None:
        raise NotImplementedError


class _EqualToNDArray(type):
    """An assignment to an NDArray compares the value's class with its own."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is mx.nd.NDArray

    def __hash__(cls) -> int:
        return hash(mx.nd.NDArray)


def _from_mirror(name: str) -> property:
    # Here and below, another thread may have just made a plain NDArray of it.
    return property(lambda self: getattr(self.mirror if type(self) is DeviceArray else self, name))


class DeviceArray(mx.nd.NDArray, metaclass=_EqualToNDArray):  # type: ignore[misc]
    __slots__ = ()  # so that an NDArray can become one in place, for all who hold it
    mirror = mx.nd.NDArray.handle  # the same slot

    @property
    def handle(self) -> Any:
        with _releasing:
            if mirror := mirror_of(self):
                host = mirror.to_host()
                self.mirror, self.__class__, host.handle = host.handle, mx.nd.NDArray, None
        return self.handle

    def __del__(self) -> None:
        """There is no handle to free."""

    shape, dtype = _from_mirror("shape"), _from_mirror("dtype")
    context = ctx = _from_mirror("context")
    stype = "default"
    _fresh_grad = property(
        lambda self: self.mirror.has_fresh_gradient(),
        lambda self, is_fresh: self.mirror.set_fresh_gradient(is_fresh),
    )

    def asnumpy(self) -> Any:
        mirror = mirror_of(self)
        return mirror.values().numpy() if mirror else self.asnumpy()

    def wait_to_read(self) -> None:
        if mirror := mirror_of(self):
            mirror.values().device.synchronize()

    def backward(
        self, out_grad: Any = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        if out_grad is not None or not self.mirror.backward(bool(retain_graph)):
            super().backward(out_grad, retain_graph, train_mode)


def new_array(mirror: Mirror) -> DeviceArray:
    array: DeviceArray = object.__new__(DeviceArray)
    array.mirror, array.writable = mirror, True
    return array


def mirror_of(array: Any) -> Any:
    return array.mirror if type(array) is DeviceArray else None


def release(*arrays: Any) -> None:
    """Makes plain NDArrays of any DeviceArrays."""
    for array in arrays:
        if type(array) is DeviceArray:
            _ = array.handle


def release_all() -> None:
    release(*gc.get_objects())


def upload(array: Any, device: Device) -> Tensor:
    return anydnn.tensor(native.memory_of(array), device=device)


def download(tensor: Tensor, array: Any) -> None:
    tensor._read(tensor.dtype, native.memory_of(array))
