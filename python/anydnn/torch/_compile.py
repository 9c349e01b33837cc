"""Sends the graphs that plain `torch.compile` captures on the device to our replay."""

import functools
from collections.abc import Sequence
from typing import Any

import torch


def install() -> None:
    """The compiler's own modules are slow to import, so none is until a graph needs it."""
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def route(
        self: Any, module: torch.fx.GraphModule, inputs: Sequence[Any], **options: Any
    ) -> Any:
        if _uses_the_device(module):
            from anydnn.torch._capture import compile_graph

            return compile_graph(module, inputs)
        return inductor(self, module, inputs, **options)

    wrapper.__call__ = route


def _uses_the_device(module: torch.fx.GraphModule) -> bool:
    examples = [node.meta.get("example_value") for node in module.graph.nodes]
    return any(
        isinstance(example, torch.Tensor) and example.device.type == "anydnn"
        for example in torch.utils._pytree.tree_leaves(examples)
    )
