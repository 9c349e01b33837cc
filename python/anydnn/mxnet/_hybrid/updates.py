"""The updates of Gluon's Trainer, for weights that lie on a device. It keeps all the settings."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import mxnet as mx
import numpy as np

from anydnn import Tensor
from anydnn.mxnet._hybrid import weights
from anydnn.mxnet._hybrid.arrays import mirror_of, release, upload
from anydnn.mxnet._hybrid.weights import Weight
from anydnn.mxnet._optimizers import AdaGrad, Adam, Nag, Optimizer, Sgd

# With their settings after the rate and the decay. A subclass may have a rule of its own.
_KINDS: dict[type, tuple[Any, Callable[[Any], tuple[Any, ...]]]] = {
    mx.optimizer.SGD: (Sgd, attrgetter("clip_gradient", "momentum")),
    mx.optimizer.NAG: (Nag, attrgetter("clip_gradient", "momentum")),
    mx.optimizer.Adam: (Adam, attrgetter("clip_gradient", "beta1", "beta2", "epsilon")),
    mx.optimizer.AdaGrad: (AdaGrad, attrgetter("clip_gradient", "float_stable_eps")),
}


def update(on_host: Callable[..., None], updater: Any, index: Any, grad: Any, weight: Any) -> None:
    kind, read_settings = _KINDS.get(type(updater.optimizer), (None, None))
    ours = read_settings and _optimizer(kind, read_settings(updater.optimizer))
    if not ours or not isinstance(index, (list, tuple)):
        return on_host(updater, index, grad, weight)
    here: list[Any] = []
    there: list[Any] = []
    for row in zip(index, grad, weight):
        mirror = mirror_of(row[2])
        # float16 may have a float32 copy in its state.
        (here if type(mirror) is Weight and mirror.dtype is not np.float16 else there).append(row)
    if here:
        _update_on_device(ours, updater, *zip(*here))
    if there:
        on_host(updater, *zip(*there))


def _update_on_device(
    ours: Optimizer, updater: Any, indices: Any, gradients: Any, arrays: Any
) -> None:
    theirs = updater.optimizer
    theirs._set_current_context(arrays[0].context.device_id)
    rates, decays = _count_step(theirs, indices), theirs._get_wds(indices)
    counts, size = theirs._index_update_count, ours.state_size

    updates, states, devices = [], [], set()
    for index, gradient, array, rate, decay in zip(indices, gradients, arrays, rates, decays):
        weight, state = array.mirror, []
        for item in _state(updater, index, array)[:size]:
            state.append(_state_tensor(item, weight))
            states.append((item, state[-1]))
        moved = mirror_of(gradient)
        found = moved.values() if moved else upload(gradient, weight.device)
        updates.append((weight.tensor, found, state, float(rate), float(decay), counts[index]))
        weight.has_changed = True
        devices.add(weight.device)
    ours.apply(updates, float(theirs.rescale_grad))
    for item, tensor in states:
        weights.write_back(item, tensor)
    for device in devices:
        device.flush()


def _count_step(theirs: Any, indices: Any) -> list[float]:
    """Gives the rates. MXNet counts a few weights at a time, and asks its scheduler after each few.
    So those that have missed a step may get the rate of the step before."""
    is_behind = theirs._index_update_count.get(indices[0], 0) < theirs.num_update
    size = max(theirs.aggregate_num, 1) if is_behind else len(indices)
    rates = []
    for start in range(0, len(indices), size):
        theirs._update_count(indices[start : start + size])
        rates += theirs._get_lrs(indices[start : start + size])
    return rates


@functools.lru_cache(16)
def _optimizer(kind: type[Optimizer], settings: tuple[Any, ...]) -> Optimizer | None:
    """None for values to which MXNet gives meanings of its own."""
    values = [float(value or 0) for value in settings]
    return None if min(values) < 0 or settings[0] == 0 else kind(0.0, 0.0, *values)


def _state(updater: Any, index: Any, array: Any) -> tuple[Any, ...]:
    if index not in updater.states:
        updater.states[index] = updater.optimizer.create_state(index, array)
        updater.states_synced[index] = True
    state = updater.states[index]
    return () if state is None else state if type(state) is tuple else (state,)


def _state_tensor(array: Any, weight: Weight) -> Tensor:
    moved: Weight | None = mirror_of(array)
    if moved and moved.device == weight.device:
        return moved.tensor
    release(array)
    tensor = weight.tensor.clone().copy_(upload(array, weight.device))  # for its strides
    weights.move(array, tensor)
    return tensor
