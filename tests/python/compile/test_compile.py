"""Plain torch.compile on the device, against eager PyTorch on the CPU."""

import copy
import sys
from contextlib import contextmanager, nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

from anydnn.torch import _capture, _modes

DEVICE = "anydnn"
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5, "check_device": False}


@pytest.fixture(autouse=True)
def fresh_compiler_and_no_fallback():
    torch.manual_seed(0)
    torch.compiler.reset()
    counters.clear()
    before = torch.anydnn.stats()["cpu_fallbacks"]
    yield
    assert torch.anydnn.stats()["cpu_fallbacks"] == before


@pytest.fixture(params=["above_autograd", "aot_autograd"])
def route(request, monkeypatch):
    """Runs a test on the route that most graphs take, and on the one that the rest do."""
    if request.param == "aot_autograd":
        monkeypatch.setattr(_capture, "_is_plain", lambda node: False)
    return request.param


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(11, 16), nn.LayerNorm(16)
        self.qkv, self.head = nn.Linear(16, 48, bias=False), nn.Linear(16, 11)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.embedding(tokens) + torch.arange(length, device=tokens.device)[:, None] / 8
        parts = self.qkv(self.norm(x)).split(16, dim=2)
        q, k, v = (part.view(batch, length, 2, 8).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + F.gelu(attended.transpose(1, 2).reshape(batch, length, 16))
        return F.cross_entropy(self.head(x)[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(64, 2),
        )

    def forward(self, images):
        return self.layers(images).square().mean()


def train(model, batches, rate):
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for batch in batches:
        model(batch).backward()
        optimizer.step()
        optimizer.zero_grad()


@pytest.mark.parametrize(
    ("kind", "batch_of"),
    [
        (Transformer, lambda size: torch.randint(11, (size, size + 3))),
        (Convolutional, lambda size: torch.randn(size, 3, 8, 8)),
    ],
)
def test_training_on_changing_shapes_follows_the_cpu(kind, batch_of, route):
    reference = kind()
    batches = [batch_of(size) for size in (2, 3, 6, 4)]
    model = copy.deepcopy(reference).to(DEVICE)
    compiled = torch.compile(model, fullgraph=True)
    train(reference, batches, 0.1)

    train(compiled, [batch.to(DEVICE) for batch in batches], 0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close([*model.parameters()], [*reference.parameters()], **TOLERANCE)
    for module in model.modules():
        getattr(module, "reset_running_stats", lambda: None)()
    train(compiled, [batch.to(DEVICE) for batch in batches], 0.1)
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), **TOLERANCE)
    assert bool(counters["aot_autograd"]) == (route == "aot_autograd")
    assert counters["stats"]["unique_graphs"] == 2  # for the first shape, and for all others


@contextmanager
def python_calls():
    """Lists the calls from Python, to Python or to C, that this thread makes."""
    calls = []
    sys.setprofile(lambda frame, event, _: event.endswith("call") and calls.append(frame.f_code))
    try:
        with torch.autograd.set_multithreading_enabled(False):
            yield calls
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_longer_graph_calls_no_more_python(dynamic, route):
    def calls_for(depth, backend):
        def function(x, weight):
            for _ in range(depth):
                pairs = (x @ weight).tanh().reshape(x.shape[0] * 2, -1)
                x = torch.cat(pairs.chunk(2, 1)).view(x.shape) * 0.5 - x.mean(1, keepdim=True)
            return x.sum()

        torch.compiler.reset()
        compiled = torch.compile(function, dynamic=dynamic, backend=backend)
        x, weight = (torch.ones(rows, 8, device=DEVICE, requires_grad=True) for rows in (3, 8))
        for _ in range(3):
            with python_calls() as calls:
                compiled(x, weight).backward()
        if route == "aot_autograd":  # which looks at each value saved for the backward pass
            calls = [call for call in calls if "_aot_autograd" not in call.co_filename]
        return sum(call.co_name != "guard" for call in calls)  # Dynamo's, on sizes

    assert calls_for(1, "inductor") == calls_for(3, "inductor")
    if not dynamic and route == "above_autograd":  # the count does see a graph that Python runs
        assert calls_for(1, "eager") + 10 < calls_for(3, "eager")


def test_a_compiled_step_is_fused_and_replayed():
    x, y = torch.ones(2, 1000, device=DEVICE)
    compiled = torch.compile(lambda x, y: x.mul(2).add(y).relu().sum())
    for _ in range(4):
        torch.accelerator.synchronize()
        before = torch.anydnn.stats()
        assert compiled(x, y).item() == 3000
    made = {name: count - before[name] for name, count in torch.anydnn.stats().items()}
    assert 1 <= made["kernels_launched"] <= 2
    assert made["plans_built"] == made["kernels_compiled"] == 0


def writes_and_views(x):
    x[0].add_(1)
    return x.t(), x.to(torch.float16, memory_format=torch.contiguous_format).sum(1)


def branches(x):
    return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x.exp(),)).sin()


def breaks_the_graph(x):
    y = x.cumsum(0)
    return y / 2 if y.sum().item() > 0 else y.cpu() * 3


def constants_and_lists(x):
    rows = torch.tensor([2, 0], device=x.device)
    return x[rows].clamp(max=0.5), x[:, rows], torch.where(x > 0, x, 1) ** 2, x.max(1), x.shape[0]


def arithmetic_on_sizes(x):
    rows, columns = x.shape
    return x[: (rows - 1) // 2 + columns % 2] / (rows / columns) ** 0.5, x.new_ones(max(rows, 4))


@pytest.mark.parametrize(
    "function",
    [writes_and_views, branches, breaks_the_graph, constants_and_lists, arithmetic_on_sizes],
)
def test_a_function_does_what_it_does_eagerly(function, route):
    compiled = torch.compile(function, dynamic=function is arithmetic_on_sizes)
    for sign in (1, -1):
        x = sign * torch.rand(5, 3)
        ours = x.to(DEVICE)
        torch.testing.assert_close((compiled(ours), ours), (function(x), x), **TOLERANCE)


def test_a_changing_float_argument():
    compiled = torch.compile(lambda x, factor: x * factor + 1)
    for factor in (0.5, 1.5, 2.5):
        assert compiled(torch.ones(2, device=DEVICE), factor).tolist() == [factor + 1] * 2


def test_checkpointing_drops_the_same_elements_twice():
    @torch.compile
    def function(x):
        return checkpoint(lambda x: F.dropout(x, 0.5) * x, x, use_reentrant=False)

    x = torch.ones(200, device=DEVICE, requires_grad=True)
    y = function(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2}
    assert torch.equal(x.grad, 2 * y) and not torch.equal(y, function(x))


def test_what_changes_a_gradient_is_kept():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: -gradient)

    def hooked(x):
        y = x + 1
        y.register_hook(lambda gradient: gradient * 5)
        return y * 1

    def detached(x):
        return x + 10 * x.detach()

    def through_data(x):
        return x + 10 * x.data

    for function, expected in [
        (lambda x: Reversed.apply(x), -1),
        (hooked, 5),
        (detached, 1),
        (through_data, 1),
    ]:
        x = torch.ones(1, device=DEVICE, requires_grad=True)
        torch.compile(function)(x).backward()
        assert x.grad.item() == expected


@pytest.mark.parametrize("inside", [False, True])
def test_autocast_and_no_grad(inside, route):
    layer = nn.Linear(8, 8).to(DEVICE)

    def function(x):
        with torch.autocast(DEVICE, torch.bfloat16) if inside else nullcontext():
            with torch.no_grad():
                x = layer(x)
            return layer(x)

    compiled, x = torch.compile(function, fullgraph=True), torch.randn(4, 8, device=DEVICE)
    for _ in range(2):
        with (
            nullcontext() if inside else torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False)
        ):
            y = compiled(x)
            torch.testing.assert_close(y, function(x))
        y.sum().backward()
        assert (y.dtype, layer.bias.grad.tolist()) == (torch.bfloat16, [4] * 8)
        layer.zero_grad()
        layer.weight.detach().mul_(2)


def test_an_error_is_eagers_and_leaves_no_mode_behind():
    @torch.compile
    def function(x, index):
        with torch.no_grad(), torch.autocast(DEVICE):
            return x.index_select(0, index).cpu()

    x = torch.ones(2, device=DEVICE)
    with pytest.raises(IndexError):
        function(x, torch.tensor([2], device=DEVICE))
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled(DEVICE)
    assert _modes.autocast_depth() == 0
    assert function(x, torch.tensor([1], device=DEVICE)).tolist() == [1]


def test_a_compiled_optimizer_steps_as_an_eager_one():
    weights = [torch.ones(3, device=DEVICE, requires_grad=True) for _ in range(2)]
    compiled, eager = (torch.optim.AdamW([weight], lr=0.1) for weight in weights)
    steps = [torch.compile(compiled.step), eager.step]
    for _ in range(3):
        for weight, step in zip(weights, steps, strict=True):
            weight.square().sum().backward()
            step()
    torch.testing.assert_close(*weights, **TOLERANCE)
    assert weights[0].max() < 0.8


def test_other_devices_still_go_to_inductor(monkeypatch):
    import torch._inductor.compile_fx as inductor

    seen = []

    def record(module, inputs, **_):
        seen.append(inputs[0].device.type)
        return module

    monkeypatch.setattr(inductor, "compile_fx", record)
    compiled = torch.compile(lambda x: x + 1)
    assert [compiled(torch.ones(1, device=d)).item() for d in (DEVICE, "cpu")] == [2, 2]
    assert seen == ["cpu"]
