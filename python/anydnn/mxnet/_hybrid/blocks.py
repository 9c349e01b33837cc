"""The forward passes of Gluon's blocks and losses."""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx
import numpy as np

import anydnn
from anydnn import Device, Tensor
from anydnn.errors import InvalidArgumentError, UnsupportedError
from anydnn.mxnet._hybrid import native, weights
from anydnn.mxnet._hybrid.arrays import mirror_of, release, upload
from anydnn.mxnet._hybrid.calls import Call, Output
from anydnn.mxnet._hybrid.weights import Weight
from anydnn.mxnet._operators.table import at_least_vector
from anydnn.mxnet._program import Program
from anydnn.mxnet._symbol import Symbol

_SETTINGS = (int, float, np.number, np.bool_)
_devices: set[Device] = set()
_losses: "weakref.WeakKeyDictionary[Any, tuple[object, DeviceOp | None]]" = (
    weakref.WeakKeyDictionary()
)


class DeviceOp:
    """Takes the place of the CachedOp through which a hybridised block runs its graph."""

    def __init__(self, graph: Any, block: Any, device: Device) -> None:
        symbol, parameters = (
            Symbol(graph.tojson(), block.name),
            dict(block.collect_params().items()),
        )
        self.names = graph.list_inputs()
        self._parameters = parameters
        self._device = device
        self._programs = {mode: Program(symbol, device, mode) for mode in (False, True)}
        _devices.add(device)

    def __deepcopy__(self, memo: object) -> None:
        """A copy of the block builds its own."""

    def _register_op_hook(self, *_: object) -> None:
        raise UnsupportedError("register_op_hook is not supported")

    def __call__(self, *arrays: Any) -> list[Any]:
        training, recording = mx.autograd.is_training(), mx.autograd.is_recording()
        program = self._programs[training]
        if program.losses and (training or recording):
            raise UnsupportedError(f"{program.losses[0].operator} needs anydnn.mxnet.Trainer")
        variables: dict[str, Tensor] = {}
        leaves: dict[int, Tensor] = {}
        sources = []
        for name, array in zip(self.names, arrays):
            tensor, source = self._argument(name, array, program)
            if recording and source is not None:
                if id(source) not in leaves:  # else the call has it twice
                    leaves[id(source)] = tensor if tensor.requires_grad else tensor.requires_grad_()
                    sources.append(source)
                tensor = leaves[id(source)]
            variables[name] = tensor
        with contextlib.nullcontext() if recording else anydnn.no_grad():
            # A result might be a view of a weight, which the next step changes.
            results = [at_least_vector(result).clone() for result in program.run(variables)]

        if training and program.statistics:
            with mx.autograd.pause():
                for name, array in zip(self.names, arrays):
                    if name in program.statistics:
                        weights.write_back(array, variables[name])
        call = Call(results, list(leaves.values()), sources, arrays[0].context)
        if any(type(source) is mx.nd.NDArray for source in sources):
            call.hand_over()  # now, while they are in MXNet's graph as they were at the call
        return call.outputs()

    def _argument(self, name: str, array: Any, program: Program) -> tuple[Tensor, Any]:
        """Its tensor, and where its gradient would go: to an NDArray, to an Output or nowhere."""
        mirror = mirror_of(array)
        if type(mirror) is Weight and mirror.device == self._device:
            return mirror.tensor, array if mirror.tensor.requires_grad else None
        if type(mirror) is Output and self._follows(mirror) and name not in program.statistics:
            return mirror.tensor.detach(), mirror if mirror.call.is_recorded else None

        release(array)
        tensor = program.laid_out(name, upload(array, self._device))
        if name in self._parameters:
            weights.move_parameter(array, tensor, self._parameters[name])
            if mirror_of(array):
                return tensor, array if tensor.requires_grad else None
        may_vary = tensor.dtype.is_floating and name not in program.statistics
        return tensor, array if may_vary and native.is_recorded(array) else None

    def _follows(self, output: Output) -> bool:
        return output.tensor.device == self._device and not output.call.host_outputs


def forward_loss(on_host: Callable[..., Any], loss: Any, *arguments: Any) -> Any:
    """One of Gluon's own losses runs where the prediction lies. MXNet takes what is refused there."""
    prediction = mirror_of(arguments[0]) if arguments else None
    is_gluons = type(loss).__module__ == mx.gluon.loss.__name__
    if is_gluons and type(prediction) is Output and not prediction.call.host_outputs:
        op = _translation(loss, arguments, prediction.tensor.device)
        if op is not None:
            with contextlib.suppress(InvalidArgumentError, UnsupportedError):
                return op(*[arguments[int(name)] for name in op.names])[0]
    return on_host(loss, *arguments)


def _translation(loss: Any, arguments: Sequence[Any], device: Device) -> DeviceOp | None:
    if not all(value is None or isinstance(value, mx.nd.NDArray) for value in arguments):
        return None
    settings = [value for value in vars(loss).values() if isinstance(value, _SETTINGS)]
    key = settings, [value is None for value in arguments], device
    if loss not in _losses or _losses[loss][0] != key:
        _losses[loss] = key, None
        symbols = [
            None if value is None else mx.sym.var(str(i)) for i, value in enumerate(arguments)
        ]
        with contextlib.suppress(Exception):  # some losses work on NDArrays alone
            _losses[loss] = key, DeviceOp(loss.hybrid_forward(mx.sym, *symbols), loss, device)
    return _losses[loss][1]


def wait_for_all(on_host: Callable[[], None]) -> None:
    on_host()
    for device in _devices:
        device.synchronize()
