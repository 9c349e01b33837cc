"""Forward and backward passes that are lowered once, so that a call runs no Python for each layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import anydnn
from anydnn import Tensor, _core

# An output's number, and its gradient. None stands for ones.
Seed = tuple[int, Tensor | None]


class Saved(NamedTuple):
    """What a backward pass needs of its forward pass."""

    tensors: list[Tensor]
    keys: list[int]


class Passes:
    """Of `function`, for inputs of one layout. It has gradients for those at the places `tracked`."""

    def __init__(
        self,
        function: Callable[[list[Tensor]], list[Tensor]],
        inputs: Sequence[Tensor],
        tracked: Sequence[int],
    ) -> None:
        stand_ins = [_stand_in_for(tensor) for tensor in inputs]
        self._leaves = [stand_ins[place].requires_grad_() for place in tracked]
        start = _core.random_state()
        with _recording(stand_ins):
            try:
                # A result might be a view of a weight, which the next step changes.
                self._results = [result.clone() for result in function(stand_ins)]
                draws = _core.random_state()[1] - start[1]
                _core.set_random_state(start)
                self._keys = [_core.random_key() for _ in range(draws)]
            finally:
                _core.set_random_state(start)
            held = _core.held_by_recording() if tracked else []
            self._forward = _core.end_recording(self._results + held, self._keys)
        self._saved = stand_ins + held
        self._backwards: dict[object, _core.Function] = {}

    def forward(self, inputs: list[Tensor]) -> tuple[list[Tensor], Saved] | None:
        """None if the inputs have another layout."""
        keys = [_core.random_key() for _ in self._keys]
        outputs = self._forward(inputs, keys)
        if outputs is None:
            return None
        count = len(self._results)
        return outputs[:count], Saved(inputs + outputs[count:], keys)

    def backward(self, saved: Saved, seeds: Sequence[Seed]) -> list[Tensor]:
        """A gradient for each tracked input. An output may have any number of seeds."""
        given = [seed for _, seed in seeds if seed is not None]
        key = tuple((index, None if seed is None else seed.strides) for index, seed in seeds)
        function = self._backwards.get(key)
        found = function(saved.tensors + given, saved.keys) if function else None
        if found is None:
            function = self._backwards[key] = self._record_backward(seeds)
            found = function(saved.tensors + given, saved.keys)
        assert found is not None
        return found

    def _record_backward(self, seeds: Sequence[Seed]) -> _core.Function:
        seeds = [(index, None if seed is None else _stand_in_for(seed)) for index, seed in seeds]
        with _recording(self._saved + [seed for _, seed in seeds if seed is not None]):
            pairs = [
                (self._results[i], seed) for i, seed in seeds if self._results[i].requires_grad
            ]
            outputs = [y for y, _ in pairs]
            weights = [anydnn.ones_like(y) if dy is None else dy for y, dy in pairs]
            found: Sequence[Tensor | None] = [None] * len(self._leaves)
            if pairs:
                found = anydnn.grad(outputs, self._leaves, weights, retain_graph=True)
            gradients = [
                anydnn.zeros_like(x) if dx is None else dx for x, dx in zip(self._leaves, found)
            ]
            return _core.end_recording(gradients, self._keys)


def _stand_in_for(tensor: Tensor) -> Tensor:
    """It has no values, and takes no memory."""
    return anydnn.empty_strided(tensor.shape, tensor.strides, tensor.dtype, tensor.device)


@contextmanager
def _recording(inputs: list[Tensor]) -> Iterator[None]:
    was_enabled = _core.is_grad_enabled()
    _core.begin_dry_recording(inputs)
    _core.set_grad_enabled(True)  # MXNet's own switch decides what is tracked
    try:
        yield
    finally:
        _core.set_grad_enabled(was_enabled)
        _core.cancel_recording()
