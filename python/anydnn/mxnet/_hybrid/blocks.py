"""The forward passes of Gluon's blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mxnet as mx

from anydnn import Device, Tensor, _core
from anydnn._arguments import host_type
from anydnn.errors import UnsupportedError
from anydnn.mxnet._hybrid import native, weights
from anydnn.mxnet._hybrid.arrays import mirror_of, new_array, release, upload
from anydnn.mxnet._hybrid.calls import Call, Output
from anydnn.mxnet._hybrid.passes import Passes, Saved
from anydnn.mxnet._hybrid.weights import Weight
from anydnn.mxnet._operators.table import at_least_vector
from anydnn.mxnet._program import Program
from anydnn.mxnet._symbol import Symbol

_MOST_PASSES = 256  # of one block, each for other shapes
devices: set[Device] = set()  # that have run a block


class DeviceOp:
    """Takes the place of the CachedOp through which a hybridised block runs its graph."""

    def __init__(
        self, name: str, graph: Any, parameters: Mapping[str, Any], device: Device
    ) -> None:
        symbol = Symbol(graph.tojson(), name)
        self.names = graph.list_inputs()
        self._parameters = dict(parameters.items())
        self._data = [i for i, name in enumerate(self.names) if name not in self._parameters]
        self._device = device
        self._programs = {mode: Program(symbol, device, mode) for mode in (False, True)}
        statistics = self._programs[True].statistics
        self._statistics = [i for i, name in enumerate(self.names) if name in statistics]
        self._passes: dict[object, Passes] = {}
        devices.add(device)

    def __deepcopy__(self, memo: object) -> None:
        """A copy of the block builds its own."""

    def _register_op_hook(self, *_: object) -> None:
        raise UnsupportedError("register_op_hook is not supported")

    def __call__(self, *arrays: Any) -> list[Any]:
        return self.run(arrays, mx.current_context())  # which Gluon has set to the inputs'

    def run(self, arrays: Sequence[Any], context: Any) -> list[Any]:
        training, recording = mx.autograd.is_training(), mx.autograd.is_recording()
        program = self._programs[training]
        if program.losses and (training or recording):
            raise UnsupportedError(f"{program.losses[0].operator} needs anydnn.mxnet.Trainer")
        inputs, tracked, sources = [], [], []
        for place, array in enumerate(arrays):
            mirror = mirror_of(array)
            if type(mirror) is Weight and mirror.device == self._device:
                tensor, source = mirror.tensor, array if mirror.is_variable else None
            else:
                tensor, source = self._argument(self.names[place], array, program)
            inputs.append(tensor)
            if recording and source is not None:
                tracked.append(place)
                sources.append(source)

        call = Call(*self._forward(training, inputs, tracked), sources, context)
        for place in self._statistics if training else ():
            weights.write_back(arrays[place], inputs[place])
        if any(type(source) is mx.nd.NDArray for source in sources):
            call.hand_over()  # now, while they are in MXNet's graph as they were at the call
        return [new_array(Output(call, index)) for index in range(len(call.results))]

    def _argument(self, name: str, array: Any, program: Program) -> tuple[Tensor, Any]:
        """Its tensor, and where its gradient would go: to an NDArray, to an Output or nowhere."""
        is_statistic = name in program.statistics
        output = None if is_statistic else unshared_output(array)
        if output and output.tensor.device == self._device:
            return output.tensor, output if output.call.saved else None
        release(array)
        tensor = program.laid_out(name, upload(array, self._device))
        if name in self._parameters and weights.move_parameter(
            array, tensor, self._parameters[name]
        ):
            return tensor, array if array.mirror.is_variable else None
        is_variable = not is_statistic and native.is_recorded(array) and tensor.dtype.is_floating
        return tensor, array if is_variable else None

    def _forward(
        self, training: bool, inputs: list[Tensor], tracked: list[int]
    ) -> tuple[Passes, list[Tensor], Saved]:
        def function(tensors: list[Tensor]) -> list[Tensor]:
            results = self._programs[training].run(dict(zip(self.names, tensors)))
            return [at_least_vector(y).to(host_type(y.dtype)) for y in results]

        shapes = [inputs[place].shape for place in self._data]
        key = training, _core.autocast_type(), tuple(tracked), *shapes
        passes = self._passes.pop(key, None)
        outcome = passes and passes.forward(inputs)
        if not (passes and outcome):
            passes = Passes(function, inputs, tracked)
            outcome = passes.forward(inputs)
        if not outcome:
            raise UnsupportedError("a running statistic is also another input of the block")
        self._passes[key] = passes  # last, as the latest
        if len(self._passes) > _MOST_PASSES:
            del self._passes[next(iter(self._passes))]
        return passes, *outcome


def unshared_output(array: Any) -> Output | None:
    """The mirror of an output, unless MXNet's autograd has its call."""
    mirror = mirror_of(array)
    return mirror if type(mirror) is Output and not mirror.call.host_outputs else None


def wait_for_all(on_host: Callable[[], int]) -> int:
    status = on_host()
    for device in devices:
        device.synchronize()
    return status
