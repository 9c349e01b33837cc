"""Gluon blocks. MXNet is imported only when one is at hand."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import anydnn
from anydnn import Tensor
from anydnn._arguments import DeviceLike, as_device
from anydnn.errors import InvalidArgumentError, UnsupportedError

Block = TypeVar("Block")


def hybridize(block: Block, device: DeviceLike = None) -> Block:
    """In place of `block.hybridize()`: the block runs and trains on `device`.

    The rest of the script stays as it is. Arrays come to the host when it needs them there.
    """
    name, gluon_block = as_device(device).id, _checked(block)
    gluon_block.hybridize()
    # Unlike a closure, this follows the block into a deep copy.
    gluon_block._build_cache = functools.partial(_build_cache, gluon_block, name)
    return block


def _build_cache(block: Any, device_name: str, *arguments: Any) -> None:
    from anydnn.mxnet import _hybrid

    type(block)._build_cache(block, *arguments)
    block._cached_op = None  # so that a refusal comes again in the next call
    _hybrid.install()
    graph, device = block._cached_graph[1], anydnn.Device(device_name)
    block._cached_op = _hybrid.DeviceOp(block.name, graph, block.collect_params(), device)


def trace(block: Any, example: Sequence[Any]) -> tuple[str, list[str], dict[str, Any]]:
    """A block's symbol as JSON, the names of its inputs, and the parameters that it uses."""
    import mxnet as mx

    def as_array(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [as_array(item) for item in value]
        return value if value is None or isinstance(value, mx.nd.NDArray) else mx.nd.array(value)

    _checked(block)
    if not example:
        raise InvalidArgumentError("give an example of the block's inputs")
    arrays = as_array(example)
    numbers = itertools.count()

    def as_symbol(value: Any) -> Any:
        if isinstance(value, list):
            return [as_symbol(item) for item in value]
        return None if value is None else mx.sym.var(names[next(numbers)])

    flat = list(_flattened(arrays))
    names = ["data"] if len(flat) == 1 else [f"data{number}" for number in range(len(flat))]
    symbol = mx.sym.Group(list(_flattened([block(*as_symbol(arrays))])))
    parameters = {p.name: p for p in block.collect_params().values()}
    if any(parameter._deferred_init for parameter in parameters.values()):
        with mx.autograd.pause():
            block(*arrays)
    used = {name: parameters[name] for name in symbol.list_inputs() if name in parameters}
    return symbol.tojson(), names, used


def set_parameters(block: Any, tensors: Mapping[str, Tensor]) -> None:
    import mxnet as mx

    parameters = block.collect_params()
    for name, tensor in tensors.items():
        values = tensor.numpy()
        parameters[name].set_data(mx.nd.array(values, mx.cpu(), values.dtype))


def _checked(block: Any) -> Any:
    import mxnet as mx

    if not isinstance(block, mx.gluon.HybridBlock):
        raise UnsupportedError(
            f"{type(block).__name__} is not a HybridBlock; for a Sequential use HybridSequential"
        )
    if mx.util.is_np_array():
        raise UnsupportedError("MXNet's NumPy mode (npx.set_np) is not supported")
    return block


def _flattened(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _flattened(value)
        elif value is not None:
            yield value
