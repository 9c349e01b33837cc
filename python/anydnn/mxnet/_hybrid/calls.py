"""Calls of blocks, and their backward passes.

MXNet's autograd learns of a call only when it gets hold of an output. Until then, a backward pass
can go from call to call without it.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx
from mxnet.autograd import is_recording

import anydnn
from anydnn import Tensor
from anydnn._arguments import NUMPY_TYPES
from anydnn.mxnet._hybrid import native, nodes
from anydnn.mxnet._hybrid.arrays import DeviceArray, Mirror, download, mirror_of, new_array, upload
from anydnn.mxnet._hybrid.weights import Gradient, Weight

_numbers = itertools.count()


class Call:
    """`sources` holds, for each of the `leaves`, its NDArray or its Output."""

    def __init__(
        self, results: list[Tensor], leaves: list[Tensor], sources: list[Any], context: Any
    ) -> None:
        self.results, self.leaves, self.sources, self.context = results, leaves, sources, context
        self.number = next(_numbers)
        self.is_recorded = bool(leaves)  # as in MXNet, until a backward pass frees the graph
        self.host_outputs: list[Any] = []  # once MXNet knows of it

    def outputs(self) -> list[DeviceArray]:
        return [new_array(Output(self, index)) for index in range(len(self.results))]

    def hand_over(self) -> list[Any]:
        """Records it in MXNet's autograd. The arrays have their values only once they are read."""
        for call in reversed(self._history()):
            if not call.host_outputs:
                call._record()
        return self.host_outputs

    def backward(self, index: int, retain_graph: bool) -> bool:
        calls = self._history()
        if not self.is_recorded or any(call.host_outputs for call in calls):
            return False
        places = [
            [source if type(source) is Output else _gradient_of(source) for source in call.sources]
            for call in calls
        ]
        if any(None in row for row in places):
            return False

        seeds = {self: [(index, anydnn.ones_like(self.results[index]))]}
        totals: dict[Any, Tensor] = {}
        for call, row in zip(calls, places):
            pairs = [(call.results[i], seed) for i, seed in seeds.pop(call)]
            for place, found in zip(row, _gradients(pairs, call.leaves, retain_graph)):
                if type(place) is Output:
                    seeds.setdefault(place.call, []).append((place.index, found))
                else:
                    totals[place] = totals[place] + found if place in totals else found
            call.is_recorded = retain_graph
        for gradient, total in totals.items():
            gradient.set(total)
        return True

    def _history(self) -> list["Call"]:
        """This call and those that led to it, the latest first. It stops at any that MXNet has."""
        found, pending = {self}, [self]
        while pending:
            call = pending.pop()
            for source in () if call.host_outputs else call.sources:
                if type(source) is Output and source.call not in found:
                    found.add(source.call)
                    pending.append(source.call)
        return sorted(found, key=lambda call: -call.number)

    def _record(self) -> None:
        inputs = [_known_to_mxnet(source) for source in self.sources]
        gradients = [_gradient_of(source) for source in self.sources]
        outputs = [_empty_like(result, self.context) for result in self.results]
        backward = functools.partial(_backward_for_mxnet, self.results, self.leaves, gradients)
        nodes.record(inputs, outputs, backward)
        self.host_outputs = outputs


class Output(Mirror):
    def __init__(self, call: Call, index: int) -> None:
        self.call, self.index, self.tensor = call, index, call.results[index]
        self.shape, self.context = self.tensor.shape, call.context
        self.dtype = NUMPY_TYPES[self.tensor.dtype].type

    def values(self) -> Tensor:
        return self.tensor

    def to_host(self) -> Any:
        if self.call.is_recorded:
            host = native.alias_of(self.call.hand_over()[self.index])
        else:
            host = _empty_like(self.tensor, self.context)
        download(self.tensor, host)
        return host

    def backward(self, retain_graph: bool) -> bool:
        return self.call.backward(self.index, retain_graph)

    def reduced(self, function: Callable[[Tensor], Tensor]) -> DeviceArray | None:
        if self.call.host_outputs or not self.tensor.dtype.is_floating:
            return None
        leaf = self.tensor.detach()
        leaves = [leaf.requires_grad_()] if self.call.is_recorded and is_recording() else []
        return Call(
            [function(leaf).reshape(1)], leaves, [self][: len(leaves)], self.context
        ).outputs()[0]


def _empty_like(tensor: Tensor, context: Any) -> Any:
    return mx.nd.empty(tensor.shape, context, tensor.dtype.name)


def _known_to_mxnet(source: Any) -> Any:
    if type(source) is Output:
        return source.call.host_outputs[source.index]
    weight = mirror_of(source)
    return weight.host if type(weight) is Weight else source


def _gradient_of(source: Any) -> Gradient | None:
    weight = mirror_of(source)
    return weight.gradient() if type(weight) is Weight else None


def _gradients(
    pairs: list[tuple[Tensor, Tensor]], leaves: Sequence[Tensor], retain_graph: bool
) -> list[Tensor]:
    """From pairs of a result and its gradient."""
    pairs = [pair for pair in pairs if pair[0].requires_grad]
    found: Sequence[Tensor | None] = [None] * len(leaves)
    if pairs and leaves:
        found = anydnn.grad([y for y, _ in pairs], leaves, [dy for _, dy in pairs], retain_graph)
    return [anydnn.zeros_like(x) if dx is None else dx for x, dx in zip(leaves, found)]


def _backward_for_mxnet(
    results: list[Tensor],
    leaves: list[Tensor],
    gradients: list[Gradient | None],
    seeds: list[Any],
    places: list[nodes.Place | None],
) -> None:
    device = results[0].device
    pairs = [(y, upload(dy, device)) for y, dy in zip(results, seeds)]
    wanted = [
        (x, gradient, place) for x, gradient, place in zip(leaves, gradients, places) if place
    ]
    found = _gradients(pairs, [x for x, _, _ in wanted], retain_graph=True)
    # Everything is recorded before the first read, so that it all runs as one plan.
    copies = []
    for (_, gradient, (array, adds)), total in zip(wanted, found):
        if adds:
            copies.append(((upload(array, device) + total).contiguous(), array))
        elif not (gradient and gradient.withhold(total, array)):
            copies.append((total.contiguous(), array))
    del found
    for total, array in copies:
        download(total, array)
