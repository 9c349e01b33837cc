"""Writes anydnn/_operations.py: a typed function for each operation in the library's table.

The table gives names and types. The dictionaries below add what Python has and C lacks: defaults,
PyTorch's keywords, and words for modes. An operation that they do not mention works without them.

The build runs this with the folder of the extension module on the path.
"""

import keyword
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import _core

T = TypeVar("T")

KEYWORDS = {
    "kernel": "kernel_size",
    "keep_dims": "keepdim",
    "padding_index": "padding_idx",
    "probability": "p",
    "slope": "negative_slope",
    "type": "dtype",
}

# By parameter, as Python source. Optional parameters default to None, and flags to False.
DEFAULTS = {
    "correction": "1.0",
    "count_include_pad": "True",
    "device": "None",
    "dilation": "1",
    "dropout": "0.0",
    "eps": "1e-5",
    "ignore_index": "-100",
    "label_smoothing": "0.0",
    "include_self": "True",
    "largest": "True",
    "momentum": "0.1",
    "output_padding": "0",
    "padding": "0",
    "reduction": "'mean'",
    "stride": "1",
}

# By operation, which comes first.
OWN_DEFAULTS = {
    "avg_pool max_pool": {"stride": "None"},
    "bincount": {"least_bins": "0"},
    "cat chunk split stack unbind": {"dim": "0"},
    "conv conv_transpose": {"groups": "1"},
    "ctc_loss": {"blank": "0"},
    "diagonal": {"offset": "0", "first": "0", "second": "1"},
    "elu": {"alpha": "1.0"},
    "embedding_bag": {"mode": "'mean'"},
    "empty empty_strided exponential eye ones rand randn zeros": {"dtype": "DType.float32"},
    "flatten": {"first": "0", "last": "-1"},
    "grid_sample": {"mode": "'linear'", "padding": "'constant'"},
    "hardtanh": {"low": "-1.0", "high": "1.0"},
    "histc": {"bins": "100", "low": "0.0", "high": "0.0"},
    "huber_loss": {"delta": "1.0"},
    "interpolate": {"mode": "'linear'", "cubic_coefficient": "-0.75", "stretch": "1.0"},
    "leaky_relu": {"negative_slope": "0.01"},
    "kthvalue log_softmax median mode softmax sort topk": {"dim": "-1"},
    "nonzero": {"fill": "-1"},
    "pad": {"mode": "'constant'", "value": "0"},
    "randint": {"dtype": "DType.int64"},
    "resample resize": {"mode": "'nearest'"},
    "rms_norm": {"eps": "1e-6"},
    "slice": {"step": "1"},
    "smooth_l1_loss": {"beta": "1.0"},
    "softplus": {"beta": "1.0", "threshold": "20.0"},
    "transpose": {"first": "-2", "second": "-1"},
    "tril triu": {"diagonal": "0"},
    "vector_norm": {"order": "2.0"},
}

# The words for an integer parameter, in the order of their values.
PAD_MODES = ("constant", "reflect", "replicate", "circular")
RESIZE_MODES = ("nearest", "linear", "cubic")
CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "embedding_bag": {"mode": ("sum", "mean", "max")},
    "grid_sample": {"mode": RESIZE_MODES, "padding": PAD_MODES[:3]},
    "pad": {"mode": PAD_MODES},
    "interpolate resample resize": {"mode": RESIZE_MODES},
    "scatter_reduce": {"combination": ("sum", "prod", "mean", "amax", "amin")},
    "rnn rnn_layer stacked_rnn_layer": {"kind": ("tanh", "relu", "lstm", "gru")},
}
LOSS_REDUCTIONS = ("none", "mean", "sum")

# These take their list of integers spread out too, as in zeros(2, 3).
SPREAD = set(
    "empty expand exponential flip ones permute rand randint randn repeat reshape zeros".split()
)

# anydnn/_functions.py defines these, whose defaults depend on other arguments.
WRITTEN_BY_HAND = {"arange", "channels_last", "clamp", "dropout", "full"}

# For each type of the table: its annotation, and the expression that converts an argument.
TYPES = {
    "bool": ("bool", "{}"),
    "device": ("DeviceLike", "as_device({})"),
    "dtype": ("DTypeLike", "as_dtype({})"),
    "int": ("int", "{}"),
    "ints": ("Integers", "as_integers({})"),
    "number": ("float", "{}"),
    "operand": ("Tensor | float", "{}"),
    "real": ("float", "{}"),
    "tensor": ("Tensor", "{}"),
}

HEAD = '''"""The operations of the library's table. The build generates this file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from anydnn import _core
from anydnn._arguments import *
from anydnn._core import Operation, random_key

if TYPE_CHECKING:
    from anydnn._tensor import Tensor
'''


@dataclass
class Parameter:
    name: str
    annotation: str
    argument: str  # the expression that the library gets
    default: str | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.annotation}" + (f" = {self.default}" if self.default else "")


def entry_for(operation: str, table: dict[str, dict[str, T]]) -> dict[str, T]:
    return next((entry for names, entry in table.items() if operation in names.split()), {})


def parse_parameter(operation: str, declaration: str, signature: str) -> Parameter:
    kind, name = declaration.split()
    optional, variadic = kind.endswith("?"), name.endswith("...")
    kind, name = kind.removesuffix("?"), name.removesuffix("...")
    name = KEYWORDS.get(name, name) + "_" * keyword.iskeyword(name)
    annotation, conversion = TYPES.get(kind, ("Any", "{}"))
    default = "None" if optional else "False" if kind == "bool" else None
    if kind != "tensor":
        default = entry_for(operation, OWN_DEFAULTS).get(name, DEFAULTS.get(name, default))

    if name == "dims" and "keep_dims" in signature:
        name, default = "dim", "None"
    words = entry_for(operation, CHOICES).get(name)
    if name == "reduction":
        words, default = (LOSS_REDUCTIONS, default) if "-> loss" in signature else (None, None)
    if words:
        annotation = f"Literal{list(words)}"
        conversion = f"as_choice({operation!r}, {name!r}, {{}}, {words})"

    argument = conversion.format(name)
    if optional and argument != name:
        argument = f"None if {name} is None else {argument}"
    if optional or (default == "None" and kind != "device"):
        annotation += " | None"
    if variadic:
        return Parameter(name, f"Sequence[{annotation}]", f"*{name}")
    if kind == "ints" and operation in SPREAD:
        return Parameter(f"*{name}", "Integers", f"as_spread_integers({name})")
    return Parameter(name, annotation, argument, default)


def function_for(name: str, signature: str) -> tuple[str, bool]:
    """The source of a function, and whether it can be a method of tensors."""
    inputs, outputs = ([part.strip() for part in side.split(",")] for side in signature.split("->"))
    parsed = [parse_parameter(name, declaration, signature) for declaration in inputs]
    # Where dropout is optional, a call without it leaves the generator alone.
    key = "random_key() if dropout else 0" if "real dropout" in signature else "random_key()"
    arguments = ", ".join(key if p.name == "key" else p.argument for p in parsed)
    parameters = sorted((p for p in parsed if p.name != "key"), key=lambda p: bool(p.default))

    if outputs == [""]:  # an in-place write
        result, body = "Tensor", f"_{name}({arguments})\n    return {parsed[0].name}"
    elif outputs[0] in ("y", "loss", "losses") or not (outputs[1:] or outputs[0].endswith("...")):
        result, body = "Tensor", f"return _{name}({arguments})"  # the rest serve the backward
    else:
        result, body = "tuple[Tensor, ...]", f"return tuple(_{name}.outputs({arguments}))"
    source = f'''
_{name} = Operation({name!r})


def {name}({", ".join(map(str, parameters))}) -> {result}:
    """The operation `{name}: {signature}`."""
    {body}
'''
    return source, parameters[0].annotation.startswith("Tensor")


def module_source() -> str:
    functions, exported, methods = [], [], []
    for operation in _core.operations():
        name = operation.name
        if name in WRITTEN_BY_HAND:
            continue
        source, is_method = function_for(name, operation.signature)
        functions.append(source)
        exported.append(name)
        if is_method:
            methods.append(f"    {name} = {name}\n")
    methods_class = f"\nclass Methods(_core.Tensor):\n    __slots__ = ()\n\n{''.join(methods)}"
    return "\n".join([HEAD, f"__all__ = {exported}", *functions, methods_class])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(module_source())
