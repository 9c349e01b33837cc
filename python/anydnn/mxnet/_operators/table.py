"""The table that the other modules of this folder fill."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from anydnn import Device, Tensor, int64
from anydnn.errors import InvalidArgumentError, UnsupportedError
from anydnn.mxnet._attributes import Attributes


@dataclass
class Context:
    device: Device
    training: bool


@dataclass
class Kernel:
    """`run` takes the node's inputs, and gives a tensor or a sequence of `outputs` of them."""

    run: Callable[..., Any]
    outputs: int = 1
    inputs_read: int | None = None  # if not all
    statistics: tuple[int, ...] = ()  # the inputs that it updates itself
    filters: tuple[int, ...] = ()  # the inputs that it convolves with
    is_loss: bool = False


Translator: TypeAlias = Callable[[Attributes, Context], Kernel | Callable[..., Any]]

_TRANSLATORS: dict[str, Translator] = {}


def operator(names: str) -> Callable[[Translator], Translator]:
    """Registers a translator under names that spaces separate."""

    def register(translator: Translator) -> Translator:
        _TRANSLATORS.update(dict.fromkeys(names.split(), translator))
        return translator

    return register


def plain(names: str, run: Callable[..., Any]) -> None:
    """Registers an operator that has no attributes."""
    operator(names)(lambda attributes, context: run)


def operators() -> list[str]:
    """The names of the supported operators."""
    return sorted(_TRANSLATORS, key=str.lower)


def translate(name: str, attributes: Attributes, input_count: int, context: Context) -> Kernel:
    if name not in _TRANSLATORS:
        raise UnsupportedError("this operator is not supported")
    result = _TRANSLATORS[name](attributes, context)
    attributes.refuse_unread()
    kernel = result if isinstance(result, Kernel) else Kernel(result)
    try:
        inspect.signature(kernel.run).bind(*range(input_count)[: kernel.inputs_read])
    except TypeError:
        raise InvalidArgumentError(f"it cannot take {input_count} inputs") from None
    return kernel


def axis_of(x: Tensor, axis: int) -> int:
    """Counts a negative axis from the end."""
    if not -x.ndim <= axis < x.ndim:
        raise InvalidArgumentError(f"there is no axis {axis} in the shape {x.shape}")
    return axis % x.ndim


def at_least_vector(x: Tensor) -> Tensor:
    """MXNet has no arrays without a dimension."""
    return x if x.ndim else x.reshape(1)


def clipped_index(index: Tensor, size: int) -> Tensor:
    """MXNet takes indices of any type, and moves those out of range to the nearer end."""
    return index.detach().to(int64).clamp(0, size - 1)


def check_size(what: str, x: Tensor, axis: int, size: int) -> None:
    if x.shape[axis_of(x, axis)] != size:
        raise InvalidArgumentError(f"{what} is {size}, which does not fit the shape {x.shape}")
