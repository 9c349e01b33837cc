"""Gradients and mixed precision. Recording and the autocast type belong to a thread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anydnn import _core
from anydnn._arguments import DTypeLike, as_dtype
from anydnn._tensor import Tensor

_NO_DTYPE = -1


@contextmanager
def no_grad() -> Iterator[None]:
    """Turns recording off, in a `with` block or as a decorator."""
    before = _core.is_grad_enabled()
    _core.set_grad_enabled(False)
    try:
        yield
    finally:
        _core.set_grad_enabled(before)


@contextmanager
def autocast(dtype: DTypeLike | None) -> Iterator[None]:
    """Runs products in float16 or bfloat16. None turns that off."""
    before = _core.autocast_type()
    _core.set_autocast_type(_NO_DTYPE if dtype is None else as_dtype(dtype))
    try:
        yield
    finally:
        _core.set_autocast_type(before)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor] = (),
    retain_graph: bool = False,
) -> tuple[Tensor | None, ...]:
    """The gradient for each input, or None where no output depends on it. Sets no `grad`."""
    return tuple(_core.gradients(_list(outputs), _list(inputs), _list(grad_outputs), retain_graph))


def _list(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)
