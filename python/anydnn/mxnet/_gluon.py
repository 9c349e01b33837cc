"""Gluon blocks. MXNet is imported only when one is at hand."""

import functools
import itertools
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np

import anydnn
from anydnn import Tensor
from anydnn._arguments import DeviceLike, as_device
from anydnn.errors import InvalidArgumentError, UnsupportedError
from anydnn.mxnet._program import Program
from anydnn.mxnet._symbol import Symbol

Block = TypeVar("Block")


def hybridize(block: Block, device: DeviceLike = None) -> Block:
    """In place of `block.hybridize()`: the block's forward and backward passes run on `device`.

    The rest of the script stays as it is, so the weights cross to the device in every call.
    """
    name, gluon_block = as_device(device).id, _checked(block)
    gluon_block.hybridize()
    # Unlike a closure, this follows the block into a deep copy.
    gluon_block._build_cache = functools.partial(_build_cache, gluon_block, name)
    return block


def _build_cache(block: Any, device_name: str, *arguments: Any) -> None:
    type(block)._build_cache(block, *arguments)
    block._cached_op = None  # so that a refusal comes again in the next call
    block._cached_op = _DeviceOp(block, anydnn.Device(device_name))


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
        array = tensor.numpy()
        parameters[name].set_data(mx.nd.array(array, dtype=array.dtype))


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


class _DeviceOp:
    """Takes the place of the CachedOp through which a hybridised block runs its graph."""

    def __init__(self, block: Any, device: anydnn.Device) -> None:
        graph = block._cached_graph[1]
        symbol = Symbol(graph.tojson(), block.name)
        self._names = graph.list_inputs()
        self._parameters = block.collect_params()
        self._device = device
        self._programs = {mode: Program(symbol, device, mode) for mode in (False, True)}

    def __deepcopy__(self, memo: object) -> None:
        """A copy of the block builds its own."""

    def _register_op_hook(self, *_: object) -> None:
        raise UnsupportedError("register_op_hook is not supported")

    def __call__(self, *arrays: Any) -> Any:
        import mxnet as mx

        training, recording = mx.autograd.is_training(), mx.autograd.is_recording()
        program = self._programs[training]
        if program.losses and (training or recording):
            raise UnsupportedError(f"{program.losses[0].operator} needs anydnn.mxnet.Trainer")
        named = dict(zip(self._names, arrays))
        for name, array in named.items():
            if array.stype != "default":
                raise UnsupportedError(f"{name} is sparse ({array.stype})")

        # MXNet's Function drops all gradients after an input that needs none, and ignores
        # grad_req='add'. So it gets a single input, and MXNet's own concat shares that gradient out.
        tracked = [name for name in named if recording and self._needs_gradient(name, named[name])]
        call = _function_class()(program, named, tracked, self._device, training)
        if not tracked:
            return list(call(*arrays))
        wide = np.result_type(np.float32, *(named[name].dtype for name in tracked))
        pieces = [named[name].astype(wide, copy=False).reshape(-1) for name in tracked]
        outputs = call(mx.nd.concat(*pieces, dim=0))
        # A Function lies in a cycle of references, and would hold device memory until a full
        # collection. MXNet drops this entry as soon as no backward pass can come.
        entries = call._registry.ref_holder
        release: Any = weakref.finalize(entries[call._registry.counter - 1], vars(call).clear)
        release.atexit = False  # a backward pass may still be queued then
        return list(outputs)

    def _needs_gradient(self, name: str, array: Any) -> bool:
        import mxnet as mx

        if np.dtype(array.dtype).kind != "f":
            return False
        if name in self._parameters.keys():  # noqa: SIM118 (it is no mapping)
            return bool(self._parameters[name].grad_req != "null")
        try:
            mx.autograd.get_symbol(array)  # the only way to ask whether autograd knows it
        except mx.MXNetError:
            return False
        return True


@functools.cache
def _function_class() -> Any:
    import mxnet as mx

    class DeviceCall(mx.autograd.Function):  # type: ignore[misc]
        def __init__(
            self,
            program: Program,
            arrays: dict[str, Any],
            tracked: list[str],
            device: anydnn.Device,
            training: bool,
        ) -> None:
            super().__init__()
            self._program, self._arrays, self._tracked = program, arrays, tracked
            self._device, self._training = device, training

        def forward(self, first: Any, *_: Any) -> list[Any]:
            variables = {name: self._upload(array) for name, array in self._arrays.items()}
            self._leaves = [variables[name].requires_grad_() for name in self._tracked]
            self._packed_type, self._context = first.dtype, first.context
            with nullcontext() if self._tracked else anydnn.no_grad():
                self._outputs = self._program.run(variables)
            outputs = [self._download(output) for output in self._outputs]
            for name in self._program.statistics if self._training else ():
                self._arrays[name][:] = variables[name].numpy()
            return outputs

        def backward(self, *output_gradients: Any) -> Any:
            pairs = [(y, dy) for y, dy in zip(self._outputs, output_gradients) if y.requires_grad]
            found: Sequence[Tensor | None] = [None] * len(self._leaves)
            if pairs:
                outputs, weights = [y for y, _ in pairs], [self._upload(dy) for _, dy in pairs]
                found = anydnn.grad(outputs, self._leaves, weights, retain_graph=True)
            pieces = [
                (anydnn.zeros_like(leaf) if gradient is None else gradient).flatten()
                for leaf, gradient in zip(self._leaves, found)
            ]
            return self._download(anydnn.cat(pieces).to(self._packed_type))

        def _upload(self, array: Any) -> Tensor:
            return anydnn.tensor(array.asnumpy(), device=self._device)

        def _download(self, tensor: Tensor) -> Any:
            values = tensor.numpy()
            return mx.nd.array(values, self._context, values.dtype)

    return DeviceCall
