"""Runs an unchanged Gluon script on a device. Unlike its parent, this package imports MXNet.

Outputs, weights, gradients and the optimiser's state stay on the device until MXNet asks for them.
"""

import functools
from typing import Any

import mxnet as mx

from anydnn.mxnet._hybrid import blocks, losses, native, updates
from anydnn.mxnet._hybrid.arrays import DeviceArray
from anydnn.mxnet._hybrid.blocks import DeviceOp as DeviceOp


@functools.cache
def install() -> None:
    """Wraps some of MXNet's functions. Each does as before unless an array is on a device."""
    native.check_build()
    _wrap(mx.gluon.loss.Loss, "forward", losses.forward)
    _wrap(DeviceArray, "sum", losses.reduce)
    _wrap(DeviceArray, "mean", losses.reduce)
    _wrap(mx.optimizer.Updater, "__call__", updates.update)
    _wrap(mx.nd, "waitall", blocks.wait_for_all)


def _wrap(owner: object, name: str, wrapper: Any) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    setattr(owner, name, wrapped)
