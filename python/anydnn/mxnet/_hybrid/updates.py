"""The updates of Gluon's Trainer, for weights that lie on a device. It keeps all the settings."""

import dataclasses
from collections.abc import Callable
from typing import Any

import mxnet as mx
import numpy as np

from anydnn import Tensor
from anydnn.mxnet import _optimizers
from anydnn.mxnet._hybrid import weights
from anydnn.mxnet._hybrid.arrays import mirror_of, release, upload
from anydnn.mxnet._hybrid.weights import Gradient, Weight

# A subclass may have a rule of its own, so it is not among them.
_KINDS = {
    mx.optimizer.Optimizer.opt_registry[name]: k for name, k in _optimizers.OPTIMIZERS.items()
}
_RENAMED = {"eps": "float_stable_eps"}


def update(on_host: Callable[..., None], updater: Any, index: Any, grad: Any, weight: Any) -> None:
    if type(updater.optimizer) not in _KINDS or not isinstance(index, list | tuple):
        return on_host(updater, index, grad, weight)
    here: list[Any] = []
    there: list[Any] = []
    for row in zip(index, grad, weight):
        mirror = mirror_of(row[2])
        # float16 may have a float32 copy in its state.
        (here if type(mirror) is Weight and mirror.dtype is not np.float16 else there).append(row)
    if here:
        _update_on_device(updater, *zip(*here))
    if there:
        on_host(updater, *zip(*there))


def _update_on_device(updater: Any, indices: Any, gradients: Any, arrays: Any) -> None:
    theirs = updater.optimizer
    ours = _translated(theirs)
    theirs._set_current_context(arrays[0].context.device_id)
    theirs._update_count(indices)
    rates, decays = theirs._get_lrs(indices), theirs._get_wds(indices)
    counts = theirs._index_update_count

    changed: list[tuple[Any, Tensor]] = []
    with ours.step(float(theirs.rescale_grad)) as apply:
        for index, gradient, array, rate, decay in zip(indices, gradients, arrays, rates, decays):
            weight = array.mirror
            state = _state(updater, index, array)[: ours.state_size]
            tensors = [_state_tensor(item, weight) for item in state]
            found = _gradient_tensor(gradient, weight)
            apply(weight.tensor, found, tensors, float(rate), float(decay), counts[index])
            weight.has_changed = True
            changed += zip(state, tensors)
    for array, tensor in changed:
        weights.write_back(array, tensor)
    for device in {array.mirror.device for array in arrays}:
        device.flush()


def _translated(optimizer: Any) -> _optimizers.Optimizer:
    """Without the rate, since each weight comes with its own."""
    kind = _KINDS[type(optimizer)]
    names = [field.name for field in dataclasses.fields(kind) if field.name != "learning_rate"]
    return kind(
        **{name: float(getattr(optimizer, _RENAMED.get(name, name)) or 0) for name in names}
    )


def _state(updater: Any, index: Any, array: Any) -> tuple[Any, ...]:
    if index not in updater.states:
        updater.states[index] = updater.optimizer.create_state(index, array)
        updater.states_synced[index] = True
    state = updater.states[index]
    return () if state is None else state if type(state) is tuple else (state,)


def _state_tensor(array: Any, weight: Weight) -> Tensor:
    mirror = mirror_of(array)
    if type(mirror) is Weight and mirror.device == weight.device:
        return mirror.tensor
    release(array)
    tensor = weight.tensor.detach().clone().copy_(upload(array, weight.device))  # for its strides
    weights.move(array, tensor)
    return tensor


def _gradient_tensor(array: Any, weight: Weight) -> Tensor:
    mirror = mirror_of(array)
    return mirror.values() if type(mirror) is Gradient else upload(array, weight.device)
