"""Kernels for rare operations, from PyTorch's own decompositions into operations that we have.

The shim asks for one when it first meets an operation without a kernel.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

Kernel = Callable[..., Any]

# Only those that the tests have checked: many others lead straight back to themselves.
DECOMPOSED = set(
    """
    _batch_norm_with_update batch_norm_backward cauchy channel_shuffle hardshrink heaviside
    linalg_cross log_normal logaddexp2 logit logit_backward mvlgamma nansum narrow_copy renorm sinc
    softshrink special_entr special_xlog1py trace tril_indices triu_indices unfold_backward
    """.split()
)

_library = torch.library.Library("aten", "IMPL", "PrivateUse1")
_registered: set[str] = set()
_registering = threading.Lock()


def _decomposition(name: str) -> Kernel:
    """One function serves all the overloads of a name."""
    packet = getattr(torch.ops.aten, name)
    overloads = (getattr(packet, overload) for overload in packet.overloads())
    return next(decomposition_table[op] for op in overloads if op in decomposition_table)


def _in_form_of(op: OpOverload, function: Kernel) -> Kernel:
    """Makes a function that returns its results write them in place or to out=, as `op` does."""
    out_names = [argument.name for argument in op._schema.arguments if argument.is_out]
    if not any(result.alias_info for result in op._schema.returns):
        return function

    def kernel(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in out_names] or args[:1]
        results = function(*args, **kwargs)
        for target, result in zip(targets, results if len(targets) > 1 else [results]):
            if not torch.can_cast(result.dtype, target.dtype):
                raise RuntimeError(
                    f"{op}: cannot cast the result from {result.dtype} to {target.dtype}"
                )
            (target.resize_(result.shape) if out_names else target).copy_(result)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return kernel


def register(qualified_name: str) -> bool:
    """Returns whether an operation, such as aten::renorm.out, now has a kernel."""
    name, _, overload = qualified_name.removeprefix("aten::").partition(".")
    plain = name.removesuffix("_")
    if plain not in DECOMPOSED:
        return False
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    with _registering:
        if qualified_name not in _registered:
            _library.impl(op, _in_form_of(op, _decomposition(plain)))
            _registered.add(qualified_name)
    return True
