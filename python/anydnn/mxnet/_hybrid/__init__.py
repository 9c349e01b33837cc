"""Runs an unchanged Gluon script on a device. Unlike its parent, this package imports MXNet.

Outputs, weights, gradients and the optimiser's state stay on the device until MXNet asks for them.
"""

import functools
import os
from typing import Any

import mxnet as mx

from anydnn.mxnet._hybrid import arrays, blocks, losses, native, nodes, updates
from anydnn.mxnet._hybrid.blocks import DeviceOp as DeviceOp


@functools.cache
def install() -> None:
    """Wraps some of MXNet's functions. Each does as before unless an array is on a device."""
    native.check_build()
    _wrap(mx.gluon.loss.Loss, "forward", losses.forward)
    _wrap(arrays.DeviceArray, "sum", losses.reduce)
    _wrap(arrays.DeviceArray, "mean", losses.reduce)
    _wrap(mx.optimizer.Updater, "__call__", updates.update)
    _wrap(mx.base._LIB, "MXNDArrayWaitAll", blocks.wait_for_all)  # scripts may import `waitall`
    for name in nodes.BACKWARD_FUNCTIONS:
        _wrap(mx.base._LIB, name, nodes.run_backward_pass)
    # A loader's worker cannot reach a GPU.
    os.register_at_fork(before=arrays.release_all, after_in_child=blocks.devices.clear)


def _wrap(owner: object, name: str, wrapper: Any) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    setattr(owner, name, wrapped)
