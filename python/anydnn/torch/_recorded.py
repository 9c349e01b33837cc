"""Runs a compiled graph as recorded functions of the library, once its input layouts repeat."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from anydnn.torch import NAME
from anydnn.torch._modes import MODE_CHANGES, saved_modes
from anydnn.torch._replay import NUMBERS

# As integrations/torch/compile/recordings.cpp numbers its advice.
RUN_PLAINLY, RUN_FIRST_TIME, RECORD = range(3)
# Parts of the names of operations that see or change where a tensor lies in its storage.
STORAGE_OPERATIONS = ("as_strided", "storage", "aten::set_", "resize")

logger = logging.getLogger("anydnn")


class Recorded:
    """Takes one list of inputs and empties it, as `plain` does."""

    def __init__(self, module: GraphModule, plain: Callable[[list[Any]], Any]) -> None:
        self._plain = plain
        self._recordings = torch.classes.anydnn.Recordings()
        self._call = self._recordings.call
        examples = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        self._is_number = [isinstance(example, NUMBERS) for example in examples]
        self._has_numbers = any(self._is_number)
        self._is_enabled = all(map(_can_repeat, module.graph.nodes))

    def __call__(self, inputs: list[Any]) -> Any:
        if not self._is_enabled:
            return self._plain(inputs)
        arguments = self._split(inputs) if self._has_numbers else (inputs, [])
        outcome = self._call(*arguments)
        if outcome.__class__ is int and outcome == RECORD:
            self._record(*arguments)
            outcome = self._call(*arguments)
        del arguments
        if outcome.__class__ is tuple:
            inputs.clear()
            return outcome
        outputs = self._plain(inputs)
        if outcome == RUN_FIRST_TIME:
            self._watch_backward(outputs)
        return outputs

    def _split(self, inputs: list[Any]) -> tuple[list[Any], list[Any]]:
        pairs = list(zip(inputs, self._is_number, strict=True))
        return [x for x, number in pairs if not number], [x for x, number in pairs if number]

    def _record(self, tensors: list[Any], numbers: list[Any]) -> None:
        restore_modes = saved_modes()
        attempt = torch.classes.anydnn.Attempt(self._recordings, tensors, numbers)
        try:
            sources = iter(attempt.begin()), iter(numbers)
            attempt.finish(tuple(self._plain([next(sources[n]) for n in self._is_number])))
        except Exception as error:  # noqa: BLE001, as the plain run raises the graph's own
            logger.info("a compiled graph runs operation by operation: %s", error)
        finally:
            attempt.close()
            restore_modes()

    def _watch_backward(self, outputs: Sequence[Any]) -> None:
        """A recording cannot be differentiated twice, or for a batch of seeds."""

        def watch(gradients: Sequence[Any]) -> None:
            given = [gradient for gradient in gradients if gradient is not None]
            if torch.is_grad_enabled() or any(map(torch._C._dispatch_isTensorSubclassLike, given)):
                self._is_enabled = False

        for output in outputs:
            if isinstance(output, torch.Tensor) and output.grad_fn is not None:
                output.grad_fn.register_prehook(watch)


def _can_repeat(node: Node) -> bool:
    """False for what a recording would miss. The shim refuses the rest as it meets them."""
    example, target = node.meta.get("val"), node.target
    if node.op == "placeholder":
        return isinstance(example, (torch.Tensor, *NUMBERS))
    if node.op != "call_function":
        return True
    if not isinstance(target, torch._ops.OpOverload):
        is_arithmetic = getattr(target, "__module__", None) in ("_operator", "math")
        return target in MODE_CHANGES or is_arithmetic or isinstance(example, NUMBERS)
    tensors = [x for x in tree_leaves(example) if isinstance(x, torch.Tensor)]
    draws_elsewhere = torch.Tag.nondeterministic_seeded in target.tags and (
        not tensors or tensors[0].device.type != NAME or node.kwargs.get("generator") is not None
    )
    changes_an_input = torch.Tag.inplace_view in target.tags and any(
        source.op == "placeholder" for source in node.all_input_nodes
    )
    return (
        target.namespace in ("aten", "prims")
        and target is not torch.ops.aten._print.default
        and not (draws_elsewhere or changes_an_input)
        and not any(part in target.name() for part in STORAGE_OPERATIONS)
    )
