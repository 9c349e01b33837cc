"""Gluon's own losses, and their sum or mean, which run where the prediction lies."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx

from anydnn import Device
from anydnn.errors import InvalidArgumentError, UnsupportedError
from anydnn.mxnet._hybrid.blocks import DeviceOp, unshared_output

_NO_SETTINGS = {*vars(mx.gluon.HybridBlock(prefix="")), "_cached_op_args"}
# With the settings and the form of call that each was made for.
_translations: "weakref.WeakKeyDictionary[Any, tuple[object, DeviceOp | None]]" = (
    weakref.WeakKeyDictionary()
)


def forward(on_host: Callable[..., Any], loss: Any, *arguments: Any) -> Any:
    """MXNet takes whatever the device refuses, so its broadcasting and its errors still apply."""
    prediction = unshared_output(arguments[0]) if arguments else None
    is_gluons = type(loss).__module__ == mx.gluon.loss.__name__
    if prediction and is_gluons and (op := _translation(loss, arguments, prediction.tensor.device)):
        try:
            return op.run([arguments[int(name)] for name in op.names], prediction.context)[0]
        except (InvalidArgumentError, UnsupportedError):
            pass
    return on_host(loss, *arguments)


def reduce(on_host: Callable[..., Any], array: Any, *arguments: Any, **named: Any) -> Any:
    output = unshared_output(array)
    if not output or arguments or named or not output.tensor.dtype.is_floating:
        return on_host(array, *arguments, **named)
    return _reduction(on_host.__name__, output.tensor.device).run([array], output.context)[0]


def _translation(loss: Any, arguments: Sequence[Any], device: Device) -> DeviceOp | None:
    is_array = [isinstance(value, mx.nd.NDArray) for value in arguments]
    if sum(is_array) < sum(value is not None for value in arguments):  # a number, say
        return None
    settings = [value for name, value in vars(loss).items() if name not in _NO_SETTINGS]
    key = settings, is_array, device
    known, op = _translations.get(loss, (None, None))
    if key != known:
        op = None
        symbols = [
            mx.sym.var(str(place)) if given else None for place, given in enumerate(is_array)
        ]
        with contextlib.suppress(Exception):  # some losses work on NDArrays alone
            op = DeviceOp(loss.name, loss.hybrid_forward(mx.sym, *symbols), {}, device)
        _translations[loss] = key, op
    return op


@functools.cache
def _reduction(name: str, device: Device) -> DeviceOp:
    return DeviceOp(name, getattr(mx.sym, name)(mx.sym.var("x")), {}, device)
