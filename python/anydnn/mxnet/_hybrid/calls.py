"""Calls of blocks, and their backward passes.

MXNet's autograd learns of a call only when it gets hold of an output. Until then, a backward pass
can go from call to call without it.
"""

import functools
import itertools
from typing import Any

import mxnet as mx

from anydnn import Tensor
from anydnn._arguments import NUMPY_TYPES
from anydnn.errors import InvalidArgumentError
from anydnn.mxnet._hybrid import native, nodes
from anydnn.mxnet._hybrid.arrays import Mirror, download, mirror_of, upload
from anydnn.mxnet._hybrid.passes import Passes, Saved, Seed
from anydnn.mxnet._hybrid.weights import Gradient, Weight

_numbers = itertools.count()


class Call:
    """`sources` holds the NDArray or the Output of each input that the passes track."""

    def __init__(
        self, passes: Passes, results: list[Tensor], saved: Saved, sources: list[Any], context: Any
    ) -> None:
        self.passes, self.results, self.sources, self.context = passes, results, sources, context
        self.number = next(_numbers)
        self.saved = saved if sources else None  # until a backward pass, or MXNet, takes it
        self.host_outputs: list[Any] = []  # once MXNet knows of the call

    def hand_over(self) -> list[Any]:
        """Records it in MXNet's autograd. The arrays have their values only once they are read."""
        for call in reversed(self._history()):
            if not call.host_outputs:
                call._record()
        return self.host_outputs

    def backward(self, index: int, retain_graph: bool) -> bool:
        steps = []
        for call in self._history():
            places = [s if type(s) is Output else _gradient_of(s) for s in call.sources]
            if call.host_outputs or None in places:
                return False
            if call.saved is None:
                raise InvalidArgumentError(nodes.FREED)
            steps.append((call, call.saved, places))

        seeds: dict[Call, list[Seed]] = {self: [(index, None)]}
        totals: dict[Any, Tensor] = {}
        for call, saved, places in steps:
            for place, found in zip(places, call.passes.backward(saved, seeds.pop(call))):
                if type(place) is Output:
                    seeds.setdefault(place.call, []).append((place.index, found))
                else:
                    totals[place] = totals[place] + found if place in totals else found
            if not retain_graph:
                call.saved, call.sources = None, []
        for gradient, total in totals.items():
            gradient.set(total)
        return True

    def _history(self) -> list["Call"]:
        """This call and those that led to it, the latest first."""
        found, pending = {self.number: self}, [self]
        while pending:
            call = pending.pop()
            for source in call.sources:
                if type(source) is Output and source.call.number not in found:
                    found[source.call.number] = source.call
                    pending.append(source.call)
        return [found[number] for number in sorted(found, reverse=True)]

    def _record(self) -> None:
        outputs = [_empty_like(result, self.context) for result in self.results]
        if self.saved:
            inputs = [_known_to_mxnet(source) for source in self.sources]
            gradients = [_gradient_of(source) for source in self.sources]
            backward = functools.partial(_backward_for_mxnet, self.passes, self.saved, gradients)
            nodes.record(inputs, outputs, backward)
        else:  # so that a backward pass comes here, and is refused
            variable = mx.nd.empty(1)
            variable.attach_grad()
            nodes.record([variable], outputs, None)
        self.host_outputs, self.saved, self.sources = outputs, None, []


class Output(Mirror):
    def __init__(self, call: Call, index: int) -> None:
        self.call, self.index, self.context = call, index, call.context
        self.tensor = call.results[index]

    shape = property(lambda self: self.tensor.shape)
    dtype = property(lambda self: NUMPY_TYPES[self.tensor.dtype].type)

    def values(self) -> Tensor:
        return self.tensor

    def to_host(self) -> Any:
        if self.call.saved or self.call.host_outputs:
            host = native.alias_of(self.call.hand_over()[self.index])
        else:
            host = _empty_like(self.tensor, self.context)
        download(self.tensor, host)
        return host

    def backward(self, retain_graph: bool) -> bool:
        return bool(self.call.saved) and self.call.backward(self.index, retain_graph)


def _empty_like(tensor: Tensor, context: Any) -> Any:
    return mx.nd.empty(tensor.shape, context, NUMPY_TYPES[tensor.dtype])


def _known_to_mxnet(source: Any) -> Any:
    if type(source) is Output:
        return source.call.host_outputs[source.index]
    weight = mirror_of(source)
    return weight.host if type(weight) is Weight else source


def _gradient_of(source: Any) -> Gradient | None:
    weight = mirror_of(source)
    return weight.gradient() if type(weight) is Weight else None


def _backward_for_mxnet(
    passes: Passes,
    saved: Saved,
    gradients: list[Gradient | None],
    seeds: list[Any],
    places: list[nodes.Place | None],
) -> None:
    device = saved.tensors[0].device
    found = passes.backward(saved, [(i, upload(seed, device)) for i, seed in enumerate(seeds)])
    # Everything is recorded before the first read, so that it all runs as one plan.
    copies = []
    for gradient, place, total in zip(gradients, places, found):
        if place and place.adds:
            copies.append(((upload(place.array, device) + total).contiguous(), place.array))
        elif place and not (gradient and gradient.withhold(total, place.array)):
            copies.append((total.contiguous(), place.array))
    del found
    for total, array in copies:
        download(total, array)
