"""Nodes of MXNet's autograd, through its C interface.

`autograd.Function` would copy every gradient. It also drops all gradients after an input that needs
none, and ignores grad_req='add'.
"""

import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_int, c_void_p
from typing import Any, NamedTuple, TypeAlias

import mxnet as mx
from mxnet.base import _LIB, MXCallbackList, c_handle_array, check_call

from anydnn.errors import InvalidArgumentError
from anydnn.mxnet._hybrid import native

_NOT_WANTED, _ADDED = 0, 3  # of MXNet's OpReqType
_wait_for_engine = _LIB.MXNDArrayWaitAll  # before it is made to wait for the device too

# The functions that start a backward pass, and the place of `retain_graph` among their arguments.
BACKWARD_FUNCTIONS = {"MXAutogradBackwardEx": 5, "MXAutogradBackward": 3}
era = object()  # another as each of their passes starts, and as it ends

FREED = "an earlier backward pass has freed a part of this graph; give it retain_graph=True"


class Place(NamedTuple):
    """Where a gradient is to be written, or added."""

    array: Any
    adds: bool


# Takes the outputs' gradients, and a place for each input's if that is wanted.
Backward: TypeAlias = Callable[[list[Any], list[Place | None]], None]


def record(inputs: Sequence[Any], outputs: Sequence[Any], backward: Backward | None) -> None:
    """Tells autograd that the outputs come from the inputs. One of MXNet's threads runs `backward`,
    which is let go of as soon as no backward pass can come. None stands for one that is gone."""
    callbacks = ctypes.byref(_nodes().add(backward))
    arguments = len(inputs), c_handle_array(inputs), len(outputs), c_handle_array(outputs)
    with mx.autograd.record():
        check_call(_LIB.MXCustomFunctionRecord(*arguments, callbacks))


def run_backward_pass(start: Callable[..., int], *arguments: Any) -> int:
    global era
    era = object()
    try:
        return _run_and_wait(start, arguments)
    finally:
        era = object()


def _run_and_wait(start: Callable[..., int], arguments: Sequence[Any]) -> int:
    """Waits for the nodes, since MXNet's engine does not know what they read on the device."""
    nodes = _nodes()
    if not nodes.backwards:
        return start(*arguments)
    frees = not arguments[BACKWARD_FUNCTIONS[start.__name__]].value
    if native.is_within_operator():
        nodes.frees &= frees
        return start(*arguments)
    with nodes.lock:
        nodes.frees, nodes.error = frees, None
        try:
            status: int = start(*arguments) or _wait_for_engine()
        finally:
            nodes.frees = False
        if nodes.error is not None:  # MXNet's own error has no room for the reason
            error, nodes.error = nodes.error, None
            raise error
    return status


class _Nodes:
    """Holds what MXNet points to, under the key that it passes to the callbacks."""

    def __init__(self) -> None:
        self.backwards: dict[int, Backward | None] = {}
        self.lock = threading.Lock()
        self.frees = False  # whether the running pass frees its graph
        self.error: Exception | None = None
        self._callbacks: dict[int, Any] = {}
        self._keys = itertools.count(1)
        lists = POINTER(c_void_p), POINTER(c_int)
        functions = (
            CFUNCTYPE(c_int, c_int, c_int, *lists, c_int, c_void_p)(self._run),
            CFUNCTYPE(c_int, c_void_p)(self._forget),
        )
        any_function = CFUNCTYPE(c_int)
        self._functions = (any_function * 2)(*(ctypes.cast(f, any_function) for f in functions))

    def add(self, backward: Backward | None) -> Any:
        key = next(self._keys)
        self.backwards[key] = backward
        self._callbacks[key] = MXCallbackList(2, self._functions, (c_void_p * 2)(key, key))
        return self._callbacks[key]

    def _run(
        self, outputs: int, inputs: int, handles: Any, requests: Any, _: int, key: int
    ) -> bool:
        try:
            arrays = [mx.nd.NDArray(c_void_p(handle)) for handle in handles[: outputs + inputs]]
            places = [
                None if request == _NOT_WANTED else Place(array, request == _ADDED)
                for array, request in zip(arrays[outputs:], requests[:inputs])
            ]
            if (backward := self.backwards[key]) is None:
                raise InvalidArgumentError(FREED)
            if self.frees:  # MXNet keeps the node itself for as long as an output lives
                self.backwards[key] = None
            backward(arrays[:outputs], places)
        except Exception as error:  # noqa: BLE001 (the pass raises it)
            self.error = self.error or error
            return False
        return True

    def _forget(self, key: int) -> bool:
        del self.backwards[key], self._callbacks[key]
        return True


@functools.cache
def _nodes() -> _Nodes:
    nodes = _Nodes()
    # An NDArray may be freed after this module, as the interpreter ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(nodes))
    return nodes
