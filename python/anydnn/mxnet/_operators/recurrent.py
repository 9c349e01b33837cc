"""The fused RNN operator, and those on sequences."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import anydnn
from anydnn import Tensor
from anydnn.errors import InvalidArgumentError
from anydnn.mxnet._attributes import Attributes
from anydnn.mxnet._operators.table import Context, Kernel, axis_of, clipped_index, operator

Run = Callable[..., Tensor]

# By MXNet's mode: the library's kind, and its number of gates.
_CELLS: dict[str, tuple[Any, int]] = {
    "rnn_tanh": ("tanh", 1),
    "rnn_relu": ("relu", 1),
    "lstm": ("lstm", 4),
    "gru": ("gru", 3),
}


@operator("_rnn_param_concat")
def _pack_weights(attributes: Attributes, context: Context) -> Callable[..., Any]:
    """Gluon joins a layer's weights only for RNN to cut them apart, so they stay apart."""
    attributes.integer("num_args", None)
    attributes.word("dim", "0")
    return lambda first, *others: [[first, *others]]


def _unpacked(packed: Tensor | Sequence[Tensor], shapes: list[tuple[int, ...]]) -> list[Tensor]:
    sizes = [math.prod(shape) for shape in shapes]
    if isinstance(packed, Tensor):
        if packed.numel() != sum(sizes):
            raise InvalidArgumentError(f"it needs {sum(sizes)} weights, and got {packed.numel()}")
        ends = itertools.accumulate(sizes)
        packed = [packed.flatten()[end - size : end] for size, end in zip(sizes, ends)]
    if len(packed) != len(shapes):
        raise InvalidArgumentError(f"it needs {len(shapes)} weights, and got {len(packed)}")
    return [piece.reshape(shape) for piece, shape in zip(packed, shapes)]


@operator("RNN")
def _rnn(attributes: Attributes, context: Context) -> Kernel:
    attributes.refuse_flags("use_sequence_length", "lstm_state_clip_nan")
    kind, gates = _CELLS[attributes.word("mode", " ".join(_CELLS))]
    width, layers = attributes.count("state_size"), attributes.count("num_layers")
    directions = 2 if attributes.flag("bidirectional") else 1
    dropout = attributes.real("p", 0.0) * context.training
    state_count = 2 if kind == "lstm" else 1
    if layers > 1024:
        raise InvalidArgumentError(f"num_layers is {layers}, and the limit is 1024")

    def run(x: Tensor, packed: Any, hidden: Tensor, cell: Tensor | None) -> Sequence[Tensor]:
        if x.ndim != 3:
            raise InvalidArgumentError(f"the input must be [steps, batch, features], got {x.shape}")
        # Each layer and direction has two matrices. All the biases follow, two for each.
        rows, count = gates * width, layers * directions
        features = [x.shape[2] if i < directions else directions * width for i in range(count)]
        shapes: list[tuple[int, ...]] = [(rows, size) for f in features for size in (f, width)]
        pieces = _unpacked(packed, shapes + [(rows,)] * (2 * count))
        matrices, biases = pieces[: 2 * count], pieces[2 * count :]
        weights = [
            w for i in range(0, 2 * count, 2) for w in matrices[i : i + 2] + biases[i : i + 2]
        ]

        shape = (count, x.shape[1], width)  # the zeros that Gluon starts from have no batch size
        hidden, cell = hidden.expand(shape), None if cell is None else cell.expand(shape)
        return x.rnn(kind, weights, hidden, cell, bidirectional=directions == 2, dropout=dropout)

    return Kernel(
        run if kind == "lstm" else lambda x, packed, hidden: run(x, packed, hidden, None),
        outputs=1 + state_count * attributes.flag("state_outputs"),
    )


def _on_sequences(attributes: Attributes, whole: Run, by_length: Run, keeps_time: bool) -> Run:
    """The two functions take time first, and the second takes each sample's length."""
    axis = int(attributes.word("axis", "0 1", "0"))
    has_lengths = attributes.flag("use_sequence_length")

    def run(x: Tensor, lengths: Tensor | None) -> Tensor:
        x = x.transpose(0, axis_of(x, axis))
        if lengths is None:
            y = whole(x)
        else:
            trailing = [1] * (x.ndim - 2)
            time = anydnn.arange(len(x), device=x.device).reshape(-1, 1, *trailing)
            y = by_length(x, time, lengths.detach().to(anydnn.int64).reshape(1, -1, *trailing))
        return y.transpose(0, axis) if keeps_time else y

    return run if has_lengths else lambda x: run(x, None)


@operator("SequenceLast")
def _sequence_last(attributes: Attributes, context: Context) -> Run:
    def last(x: Tensor, time: Tensor, lengths: Tensor) -> Tensor:
        return x.gather(0, clipped_index(lengths - 1, len(x)).expand(1, *x.shape[1:]))[0]

    return _on_sequences(attributes, lambda x: x[-1], last, keeps_time=False)


@operator("SequenceMask")
def _sequence_mask(attributes: Attributes, context: Context) -> Run:
    value = attributes.real("value", 0.0)

    def masked(x: Tensor, time: Tensor, lengths: Tensor) -> Tensor:
        return anydnn.where(time < lengths, x, value).to(x.dtype)

    return _on_sequences(attributes, lambda x: x, masked, keeps_time=True)


@operator("SequenceReverse")
def _sequence_reverse(attributes: Attributes, context: Context) -> Run:
    def backwards(x: Tensor, time: Tensor, lengths: Tensor) -> Tensor:
        return x.gather(0, anydnn.where(time < lengths, lengths - 1 - time, time).expand(x.shape))

    return _on_sequences(attributes, lambda x: x.flip(0), backwards, keeps_time=True)
