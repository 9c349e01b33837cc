"""Arrays that MXNet made and that move to the device: weights, their gradients, optimisers' state.

One moves only while nothing else shares its memory, since a view would not see the device's values.
"""

import ctypes
from typing import Any

import mxnet as mx

from anydnn import Device, Tensor
from anydnn.mxnet._hybrid import native, nodes
from anydnn.mxnet._hybrid.arrays import DeviceArray, Mirror, download, mirror_of, release, upload

# Stands at the start of a gradient that was not copied to the host. In 16 and 32 bits it is a NaN.
_WITHHELD = bytes.fromhex("a57dd37f") * 2


class _Moved(Mirror):
    def __init__(self, array: Any) -> None:
        self.shape, self.dtype, self.context = array.shape, array.dtype, array.context
        self.host = mx.nd.NDArray(None)
        self.host.handle, array.handle, array.__class__ = array.handle, self, DeviceArray


class Weight(_Moved):
    """Or a running statistic, or an optimiser's state."""

    def __init__(self, array: Any, tensor: Tensor, is_variable: bool, gradient: Any) -> None:
        self.tensor, self.device, self.is_variable = tensor, tensor.device, is_variable
        self.has_changed = False
        self._gradient = gradient
        super().__init__(array)

    def values(self) -> Tensor:
        return self.tensor

    def to_host(self) -> Any:
        release(self._gradient)  # the handle leads to that too
        if self.has_changed:
            download(self.tensor, self.host)
        return self.host

    def gradient(self) -> "Gradient | None":
        """Moves the gradient too, if it can."""
        array = self._gradient
        moved: Gradient | None = mirror_of(array)
        if moved:
            return moved
        if array is None or not native.is_alone(array, "gradient"):
            return None
        return Gradient(array, self.host, self.device)

    def has_fresh_gradient(self) -> bool:
        moved = mirror_of(self._gradient)
        return bool((moved and moved.is_fresh) or self.host._fresh_grad)

    def set_fresh_gradient(self, is_fresh: bool) -> None:
        if moved := mirror_of(self._gradient):
            moved.catch_up()
            moved.is_fresh = is_fresh
        else:
            self.host._fresh_grad = is_fresh


class Gradient(_Moved):
    """MXNet's backward pass may still write to the host's copy, through a graph of its own."""

    def __init__(self, array: Any, weight: Any, device: Device) -> None:
        self.is_fresh = False
        self._tensor: Tensor | None = None  # while the host has the values
        self._withheld: Tensor | None = None
        self._weight, self._device = weight, device
        self._era: object = None  # in which it last caught up
        self._address: int | None = native.address_of(array)
        self._mark = _WITHHELD[: native.memory_of(array).nbytes]
        super().__init__(array)

    def values(self) -> Tensor:
        self.catch_up()
        return upload(self.host, self._device) if self._tensor is None else self._tensor

    def to_host(self) -> Any:
        self.catch_up()
        if self._tensor is not None:
            download(self._tensor, self.host)
        self._weight._fresh_grad = self.is_fresh
        self._tensor = self._address = None
        return self.host

    def set(self, tensor: Tensor) -> None:
        self.catch_up()
        self._tensor, self.is_fresh = tensor, True

    def withhold(self, tensor: Tensor, destination: Any) -> bool:
        """In MXNet's backward pass: keeps a result, unless it is meant for another array."""
        if native.address_of(destination) != self._address or not self._weight._fresh_grad:
            return False
        ctypes.memmove(self._address, self._mark, len(self._mark))
        self._withheld = tensor
        self._tensor = None
        return True

    def catch_up(self) -> None:
        """With any backward passes of MXNet's. Each flags the weight as it starts."""
        if self._era is nodes.era:
            return
        self._era = nodes.era
        if not self._weight._fresh_grad:
            return
        # A later pass may have written over the mark.
        if self._withheld is not None and not self._is_marked():
            self._withheld = None
        self._tensor, self._withheld = self._withheld, None
        self._weight._fresh_grad, self.is_fresh = False, True

    def _is_marked(self) -> bool:
        self.host.wait_to_read()
        return ctypes.string_at(native.address_of(self.host), len(self._mark)) == self._mark


def move_parameter(array: Any, tensor: Tensor, parameter: Any) -> bool:
    """Keeps the array on the device as `tensor`, which has its values. False if it cannot."""
    if parameter.grad_req == "null":
        return not native.is_recorded(array) and move(array, tensor)
    gradient = parameter.grad(array.context)
    if not (_is_gradient_of(array, gradient) and native.is_alone(array, "variable")):
        return False
    Weight(array, tensor, True, gradient if parameter.grad_req == "write" else None)
    return True


def move(array: Any, tensor: Tensor) -> bool:
    """The same for an array that has no gradient."""
    if not native.is_alone(array, "constant"):
        return False
    Weight(array, tensor, False, None)
    return True


def write_back(array: Any, tensor: Tensor) -> None:
    """To be called once an array's tensor has changed in place."""
    if moved := mirror_of(array):
        moved.has_changed = True
    else:
        with mx.autograd.pause():
            array[:] = tensor.numpy()  # in turn with whatever else uses its memory


def _is_gradient_of(array: Any, gradient: Any) -> bool:
    """Not so after the script's own `attach_grad`."""
    actual = array.grad
    if actual is None or actual.stype != "default":
        return False
    return native.address_of(actual) == native.address_of(gradient)
