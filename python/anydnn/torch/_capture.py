"""Turns a graph of Python calls that Dynamo captured into one of ATen operations, and replays it.

Most graphs are recorded above autograd, and so make just the calls that eager code would: whole
operations such as cross_entropy keep their kernels, and autograd's own C++ finds the backward pass.
A graph with any effect that such a record could miss goes through AOTAutograd instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor, is_fake
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.proxy_tensor import make_fx

from anydnn.torch._modes import MODE_CHANGES, saved_modes
from anydnn.torch._recorded import Recorded
from anydnn.torch._replay import Replay
from anydnn.torch._rewrites import join_selects

# These compute only by calling ATen.
PLAIN_FUNCTIONS = {
    function
    for namespace, functions in torch.overrides.get_overridable_functions().items()
    for function in functions
    if namespace is not torch.Tensor
}
PLAIN_MODULES = {"_operator", "math", "torch.nn.functional"}
PLAIN_METHODS = set("bfloat16 bool byte cpu double float half int long repeat type".split())
PLAIN_ATTRIBUTES = {"T", "mT", "shape", "values", "indices"}
# ATen has operations of these names, but Python's methods do more, or something else.
OTHER_METHODS = set("backward data detach_ item requires_grad_ retain_grad set_ tolist".split())


def compile_graph(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
    if all(map(_is_plain, module.graph.nodes)):
        return _above_autograd(module, inputs)
    compiler = aot_autograd(
        fw_compiler=lambda graph, _: _below_autograd(graph),
        keep_inference_input_mutations=True,  # or else Python would copy each one back
    )
    return compiler(module, inputs)


def _is_plain(node: Node) -> bool:
    example, target = node.meta.get("example_value"), node.target
    if isinstance(example, torch.Tensor) and type(example) is not FakeTensor:
        return False  # a subclass
    if node.meta.get("unbacked_bindings"):  # a number that depends on a tensor's values
        return False
    if node.kwargs.get("requires_grad"):  # which Python sets after ATen has made the tensor
        return False
    if node.op == "call_method" and isinstance(target, str):
        known = target in PLAIN_METHODS or hasattr(torch.ops.aten, target)
        return known and target not in OTHER_METHODS
    if node.op != "call_function":
        return node.op in ("placeholder", "output")
    if target is getattr:
        return node.args[1] in PLAIN_ATTRIBUTES
    return (
        target in PLAIN_FUNCTIONS
        or target in MODE_CHANGES
        or target is torch._C._log_api_usage_once
        or isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
        or _is_aten_function(target)
        or getattr(target, "__module__", None) in PLAIN_MODULES
    )


def _is_aten_function(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    bindings = (torch._C._VariableFunctions, torch._C._nn)
    is_binding = any(getattr(space, name, None) is function for space in bindings)
    return is_binding and (name == "tensor" or hasattr(torch.ops.aten, name))


class _Recorder(Interpreter):
    """Enters autocast for real while it records, so that later operations see the right types."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.amp.autocast_mode._enter_autocast:
            return torch.autocast(*args).__enter__()
        if target is torch.amp.autocast_mode._exit_autocast:
            return args[0].__exit__(None, None, None)
        return super().call_function(target, args, kwargs)


def _above_autograd(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
    fake_mode = TracingContext.get().fake_mode
    assert fake_mode is not None
    examples = [
        fake_mode.from_tensor(x) if isinstance(x, torch.Tensor) and not is_fake(x) else x
        for x in inputs
    ]
    with fake_mode, torch.set_grad_enabled(torch.is_grad_enabled()):
        record = make_fx(lambda *args: _Recorder(module).run(*args), pre_dispatch=True)
        graph = record(*examples)
    join_selects(graph.graph)
    replay = Replay(graph)

    def run(arguments: list[Any]) -> Any:
        restore_modes = saved_modes()
        try:
            return replay(arguments)
        except BaseException:
            restore_modes()
            raise

    recorded = Recorded(graph, run)
    return lambda *arguments: recorded(list(arguments))


def _below_autograd(graph: GraphModule) -> Callable[[list[Any]], Any]:
    replay = Replay(graph)

    def run(inputs: list[Any]) -> Any:
        with torch._C._AutoDispatchBelowADInplaceOrView():  # AOTAutograd tracks views and writes
            return replay(inputs)

    recorded = Recorded(graph, run)
    recorded._boxed_call = True  # type: ignore[attr-defined]  # it takes one list, and empties it
    return recorded


def _attention_gradients(_: Any, *arguments: Any, **options: Any) -> tuple[Any, ...]:
    return tuple(None if x is None else torch.empty_like(x) for x in arguments[:4])


# To trace it, PyTorch 2.11 would run the device's kernel on made-up values.
_ATTENTION_BACKWARD = "aten::_scaled_dot_product_fused_attention_overrideable_backward"
if not torch._C._dispatch_has_kernel_for_dispatch_key(_ATTENTION_BACKWARD, "Meta"):
    torch.library.impl(_ATTENTION_BACKWARD, "meta", _attention_gradients)
