"""Operators that rearrange, join, cut or select."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import anydnn
from anydnn import Tensor
from anydnn.errors import InvalidArgumentError, UnsupportedError
from anydnn.mxnet._attributes import Attributes
from anydnn.mxnet._operators.table import (
    Context,
    Kernel,
    at_least_vector,
    axis_of,
    clipped_index,
    operator,
    plain,
)
from anydnn.mxnet._params import TYPES

Run = Callable[..., Tensor]

plain("Flatten", lambda x: x.reshape(*x.shape[:1], math.prod(x.shape[1:])))
plain("reshape_like", lambda x, like: x.reshape(like.shape))
plain("broadcast_like", lambda x, like: x.expand(like.shape))


def _decoded(codes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """0 keeps a size, -1 infers one, -2 keeps all the rest, -3 merges two, and -4 splits one."""
    result: list[int] = []
    codes_left, sizes = iter(codes), iter(shape)
    for code in codes_left:
        if code == 0:
            result.append(next(sizes))
        elif code == -2:
            result.extend(sizes)
        elif code == -3:
            result.append(next(sizes) * next(sizes))
        elif code == -4:
            size, first, second = next(sizes), next(codes_left), next(codes_left)
            result += [size // second if first == -1 else first]
            result += [size // first if second == -1 else second]
        else:
            result.append(code)
            next(sizes, None)
    return result


@operator("Reshape")
def _reshape(attributes: Attributes, context: Context) -> Run:
    attributes.refuse_flags("keep_highest")
    codes, order = attributes.integers("shape"), -1 if attributes.flag("reverse") else 1
    if not codes:
        raise InvalidArgumentError("the attribute shape is missing")

    def run(x: Tensor) -> Tensor:
        try:
            return x.reshape(_decoded(codes[::order], x.shape[::order])[::order])
        except (StopIteration, ZeroDivisionError):
            raise InvalidArgumentError(f"the shape {codes} does not fit {x.shape}") from None

    return run


@operator("transpose")
def _transpose(attributes: Attributes, context: Context) -> Run:
    axes = attributes.integers("axes")
    return lambda x: x.permute(axes) if axes else x.T


@operator("SwapAxis")
def _swap_axes(attributes: Attributes, context: Context) -> Run:
    first, second = attributes.integer("dim1", 0), attributes.integer("dim2", 0)
    return lambda x: x.transpose(first, second)


@operator("expand_dims")
def _expand_dims(attributes: Attributes, context: Context) -> Run:
    axis: int = attributes.integer("axis")
    return lambda x: x.unsqueeze(axis)


@operator("squeeze")
def _squeeze(attributes: Attributes, context: Context) -> Run:
    axes = attributes.integers("axis")

    def run(x: Tensor) -> Tensor:
        dims = {axis_of(x, axis) for axis in axes} or {d for d, n in enumerate(x.shape) if n == 1}
        return x.reshape([size for dim, size in enumerate(x.shape) if dim not in dims] or [1])

    return run


@operator("broadcast_to")
def _broadcast_to(attributes: Attributes, context: Context) -> Run:
    shape = [size or -1 for size in attributes.integers("shape")]
    return lambda x: x.expand(shape)


@operator("broadcast_axis")
def _broadcast_axis(attributes: Attributes, context: Context) -> Run:
    axes, sizes = attributes.integers("axis"), attributes.integers("size")

    def run(x: Tensor) -> Tensor:
        wanted = {axis_of(x, axis): size for axis, size in zip(axes, sizes)}
        return x.expand([wanted.get(dim, size) for dim, size in enumerate(x.shape)])

    return run


@operator("tile")
def _tile(attributes: Attributes, context: Context) -> Run:
    counts = attributes.integers("reps")
    return lambda x: x.repeat((1,) * (x.ndim - len(counts)) + counts)


@operator("reverse")
def _reverse(attributes: Attributes, context: Context) -> Run:
    axes = attributes.integers("axis")
    return lambda x: x.flip(axes)


@operator("Concat")
def _concat(attributes: Attributes, context: Context) -> Run:
    attributes.integer("num_args", None)
    dim = attributes.integer("dim", 1)
    return lambda first, *others: anydnn.cat([first, *others], dim)


@operator("stack")
def _stack(attributes: Attributes, context: Context) -> Run:
    attributes.integer("num_args", None)
    dim = attributes.integer("axis", 0)
    return lambda first, *others: anydnn.stack([first, *others], dim)


@operator("SliceChannel")
def _split(attributes: Attributes, context: Context) -> Kernel:
    count, axis = attributes.count("num_outputs"), attributes.integer("axis", 1)
    squeezes = attributes.flag("squeeze_axis")

    def run(x: Tensor) -> Sequence[Tensor]:
        size = x.shape[axis_of(x, axis)]
        if size == 0 or size % count or (squeezes and size != count):
            raise InvalidArgumentError(f"axis {axis} of {x.shape} does not make {count} parts")
        return x.unbind(axis) if squeezes and x.ndim > 1 else x.split(size // count, axis)

    return Kernel(run, outputs=count)


def _sliced(x: Tensor, dim: int, begin: int | None, end: int | None, step: int = 1) -> Tensor:
    if step < 0:
        last = x.shape[dim] - 1
        start, stop, _ = slice(begin, end, step).indices(x.shape[dim])
        return x.flip(dim).slice(dim, last - start, last - stop, -step)
    return x.slice(dim, *slice(begin, end, step).indices(x.shape[dim]))


@operator("slice")
def _slice(attributes: Attributes, context: Context) -> Run:
    begins, ends, steps = map(attributes.optional_integers, ("begin", "end", "step"))
    if len(begins) != len(ends) or (steps and len(steps) != len(ends)) or 0 in steps:
        raise InvalidArgumentError(f"cannot slice from {begins} to {ends} in steps of {steps}")

    def run(x: Tensor) -> Tensor:
        for dim, (begin, end) in enumerate(zip(begins, ends)):
            x = _sliced(x, axis_of(x, dim), begin, end, (steps and steps[dim]) or 1)
        return x

    return run


@operator("slice_axis")
def _slice_axis(attributes: Attributes, context: Context) -> Run:
    axis: int = attributes.integer("axis")
    begin, end = attributes.integer("begin", None), attributes.integer("end", None)
    return lambda x: _sliced(x, axis_of(x, axis), begin, end)


@operator("Pad")
def _pad(attributes: Attributes, context: Context) -> Run:
    modes: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}
    mode = modes[attributes.word("mode", " ".join(modes))]
    value, widths = attributes.real("constant_value", 0.0), attributes.integers("pad_width")
    if len(widths) not in (8, 10) or any(widths[:4]):
        raise UnsupportedError(f"pad_width={widths} must cover 4 or 5 axes, and skip the first two")
    # The library takes the last dimension first.
    amounts = [width for i in range(len(widths) - 2, 2, -2) for width in widths[i : i + 2]]
    return lambda x: x.pad(amounts, mode, value)


@operator("pick")
def _pick(attributes: Attributes, context: Context) -> Run:
    attributes.word("mode", "clip", None)
    axis, keep = attributes.integer("axis", -1), attributes.flag("keepdims")

    def run(x: Tensor, index: Tensor) -> Tensor:
        dim = axis_of(x, axis)
        shape = [1 if d == dim else size for d, size in enumerate(x.shape)]
        places = clipped_index(index, x.shape[dim]).reshape(shape)
        if x.ndim == 2 and dim == 1 and x.requires_grad:  # a gradient that fuses, unlike a scatter
            picked = -x.nll_loss(places.flatten(), "none").reshape(shape)
        else:
            picked = x.gather(dim, places)
        return picked if keep else at_least_vector(picked.squeeze(dim))

    return run


@operator("take")
def _take(attributes: Attributes, context: Context) -> Run:
    attributes.word("mode", "clip", None)
    axis = attributes.integer("axis", 0)

    def run(x: Tensor, index: Tensor) -> Tensor:
        dim = axis_of(x, axis)
        taken = x.index_select(dim, clipped_index(index, x.shape[dim]).flatten())
        return taken.reshape(*x.shape[:dim], *index.shape, *x.shape[dim + 1 :])

    return run


@operator("one_hot")
def _one_hot(attributes: Attributes, context: Context) -> Run:
    depth, dtype = attributes.count("depth"), attributes.word("dtype", " ".join(TYPES), "float32")
    on, off = attributes.real("on_value", 1.0), attributes.real("off_value", 0.0)

    def run(index: Tensor) -> Tensor:
        classes = anydnn.arange(depth, device=index.device)
        is_hot = index.detach().to(anydnn.int64).unsqueeze(-1) == classes
        return anydnn.where(is_hot, on, off).to(dtype)

    return run


def _constant(names: str, value: float) -> None:
    @operator(names)
    def translator(attributes: Attributes, context: Context) -> Run:
        attributes.word("ctx", "cpu(0)", "")
        dtype = attributes.word("dtype", " ".join(TYPES), "float32")
        # MXNet infers a size of 0, which is the batch of a recurrent state. One row broadcasts.
        shape = [size or 1 for size in attributes.integers("shape", (1,))]
        return lambda: anydnn.full(shape, value, dtype=dtype, device=context.device)


_constant("_zeros", 0)
_constant("_ones", 1)
