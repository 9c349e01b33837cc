"""Gluon's losses, hybridised ones, and their sum or mean, which run where the prediction lies."""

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
_Translation = tuple[DeviceOp, list[int]]  # with the place of each input among the arguments
# With the settings and the form of call that each was made for.
_translations: "weakref.WeakKeyDictionary[Any, tuple[object, _Translation | None]]" = (
    weakref.WeakKeyDictionary()
)


def forward(on_host: Callable[..., Any], loss: Any, *arguments: Any) -> Any:
    """MXNet takes whatever the device refuses, so its broadcasting and its errors still apply."""
    prediction = unshared_output(arguments[0]) if arguments else None
    if prediction and (translation := _translation(loss, arguments, prediction.tensor.device)):
        op, places = translation
        try:
            return op.run([arguments[place] for place in places], prediction.context)[0]
        except (InvalidArgumentError, UnsupportedError):
            pass
    return on_host(loss, *arguments)


def reduce(on_host: Callable[..., Any], array: Any, *arguments: Any, **named: Any) -> Any:
    output = unshared_output(array)
    if not output or arguments or named or not output.tensor.dtype.is_floating:
        return on_host(array, *arguments, **named)
    return _reduction(on_host.__name__, output.tensor.device).run([array], output.context)[0]


def _translation(loss: Any, arguments: Sequence[Any], device: Device) -> _Translation | None:
    places = [place for place, value in enumerate(arguments) if value is not None]
    if not all(isinstance(arguments[place], mx.nd.NDArray) for place in places):
        return None
    if loss._active:  # Gluon keeps its graph, whatever becomes of its settings
        graph = loss._get_graph(*arguments)
        settings = [id(graph), graph]  # symbols themselves cannot be compared
    elif type(loss).__module__ == mx.gluon.loss.__name__:
        settings = [
            None,
            *(value for name, value in vars(loss).items() if name not in _NO_SETTINGS),
        ]
    else:  # its Python may do something else in each call
        return None
    key = settings, places, len(arguments), device
    known, translation = _translations.get(loss, (None, None))
    if key != known:
        translation = None
        with contextlib.suppress(Exception):  # it has weights, say, or works on NDArrays alone
            translation = _translate(loss, arguments, places, device)
        _translations[loss] = key, translation
    return translation


def _translate(
    loss: Any, arguments: Sequence[Any], places: list[int], device: Device
) -> _Translation | None:
    if loss._active:
        _, form = mx.gluon.block._flatten(arguments, "input")
        if form != loss._in_format or loss._out_format != 0 or "_build_cache" in vars(loss):
            return None
        inputs, output = loss._cached_graph
    else:
        symbols = [None if x is None else mx.sym.var(str(i)) for i, x in enumerate(arguments)]
        inputs, output = [symbols[place] for place in places], loss.hybrid_forward(mx.sym, *symbols)
    op = DeviceOp(loss.name, output, {}, device)
    place_of = {symbol.name: place for symbol, place in zip(inputs, places)}
    return op, [place_of[name] for name in op.names]


@functools.cache
def _reduction(name: str, device: Device) -> DeviceOp:
    return DeviceOp(name, getattr(mx.sym, name)(mx.sym.var("x")), {}, device)
