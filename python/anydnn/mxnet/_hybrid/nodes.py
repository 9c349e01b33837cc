"""Nodes of MXNet's autograd, through its C interface.

`autograd.Function` would copy every gradient. It also drops all gradients after an input that needs
none, and ignores grad_req='add'.
"""

import ctypes
import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_int, c_void_p
from typing import Any, NamedTuple, TypeAlias

import mxnet as mx
from mxnet.base import _LIB, MXCallbackList, c_handle_array, check_call

_NOT_WANTED, _ADDED = 0, 3  # of MXNet's OpReqType


class Place(NamedTuple):
    """Where a gradient is to be written, or added."""

    array: Any
    adds: bool


# Takes the outputs' gradients, and a place for each input's if that is wanted.
Backward: TypeAlias = Callable[[list[Any], list[Place | None]], None]


def record(inputs: Sequence[Any], outputs: Sequence[Any], backward: Backward) -> None:
    """Tells autograd that the outputs come from the inputs. One of MXNet's threads runs `backward`,
    which is let go of as soon as no backward pass can come."""
    callbacks = ctypes.byref(_nodes().add(backward))
    arguments = len(inputs), c_handle_array(inputs), len(outputs), c_handle_array(outputs)
    with mx.autograd.record():
        check_call(_LIB.MXCustomFunctionRecord(*arguments, callbacks))


class _Nodes:
    """Holds what MXNet points to, under the key that it passes to the callbacks."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Backward, Any]] = {}
        self._keys = itertools.count(1)
        lists = POINTER(c_void_p), POINTER(c_int)
        functions = (
            CFUNCTYPE(c_int, c_int, c_int, *lists, c_int, c_void_p)(self._run),
            CFUNCTYPE(c_int, c_void_p)(self._forget),
        )
        any_function = CFUNCTYPE(c_int)
        self._functions = (any_function * 2)(*(ctypes.cast(f, any_function) for f in functions))

    def add(self, backward: Backward) -> Any:
        key = next(self._keys)
        callbacks = MXCallbackList(2, self._functions, (c_void_p * 2)(key, key))
        self._entries[key] = backward, callbacks
        return callbacks

    def _run(
        self, outputs: int, inputs: int, handles: Any, requests: Any, _: int, key: int
    ) -> bool:
        try:
            arrays = [mx.nd.NDArray(c_void_p(handle)) for handle in handles[: outputs + inputs]]
            places = [
                None if request == _NOT_WANTED else Place(array, request == _ADDED)
                for array, request in zip(arrays[outputs:], requests[:inputs])
            ]
            self._entries[key][0](arrays[:outputs], places)
        except Exception:  # MXNet raises an error of its own, which has no room for the reason
            logging.getLogger("anydnn").exception("a backward pass has failed")
            return False
        return True

    def _forget(self, key: int) -> bool:
        del self._entries[key]
        return True


@functools.cache
def _nodes() -> _Nodes:
    nodes = _Nodes()
    # An NDArray may be freed after this module, as the interpreter ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(nodes))
    return nodes
