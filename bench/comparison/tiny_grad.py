"""tinygrad, with its defaults and its JIT, on the inputs and initial weights of PyTorch's rows."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch_workloads
from tinygrad import Context, Device, GlobalCounters, Tensor, TinyJit, nn

from comparison import calls, kernels, timing, whole_steps
from comparison.pool import Figure, Turn
from comparison.settings import Settings

Layer = Callable[[Any], Any]

# Where PyTorch's own expression does not serve.
KERNELS: dict[str, Callable[..., Any]] = {
    "conv": lambda x, w: x.conv2d(w, padding=1),
    "attention": lambda q, k, v: q.scaled_dot_product_attention(k, v),
    "copy": lambda x: x.clone(),
    "layer": lambda x, w, b: x.layernorm() * w + b,
    "batch": lambda x, w, b: x.layernorm(0) * w + b,
}


def uploaded(x: torch.Tensor) -> Any:
    return Tensor(x.detach().contiguous().numpy()).realize()


def timed(step: Callable[[], Any], pace: timing.Pace, settings: Settings, turn: Turn) -> Figure:
    with turn():
        times = timing.time_batches(step, Device[Device.DEFAULT].synchronize, pace, settings)
    return {"batches_ms": times, "peak_bytes": GlobalCounters.mem_used}


def measure_kernel(settings: Settings, row: str, turn: Turn) -> Figure:
    case = kernels.cases(settings.small)[row]
    function = KERNELS.get(row.partition("_")[0], case.function)
    inputs = [uploaded(x) for x in calls.host_inputs(case)]
    call = TinyJit(lambda *inputs: function(*inputs).realize())
    results = [call(*inputs) for _ in range(3)]  # it runs, captures, and replays
    check = calls.checked(case, [torch.tensor(results[-1].numpy())])
    return check | timed(lambda: call(*inputs), timing.KERNELS, settings, turn)


def translated(module: Any, parameters: list[Any]) -> Layer:
    """A perceptron or a ResNet of PyTorch's. Its parameters are added to the list."""
    parts = {name: translated(child, parameters) for name, child in module.named_children()}
    own = [uploaded(parameter) for parameter in module.parameters(recurse=False)]
    parameters += own

    def chain(x: Any, names: str) -> Any:
        return x.sequential([parts[name] for name in names.split() if name in parts])

    kind = type(module).__name__
    if kind == "BatchNorm2d":
        norm = nn.BatchNorm(module.num_features)
        norm.weight, norm.bias = own
        norm.running_mean, norm.running_var = map(uploaded, list(module.buffers())[:2])
        return lambda x: norm(x)
    layers: dict[str, Layer] = {
        "Linear": lambda x: x.flatten(1).linear(own[0].T, own[1]),
        "Conv2d": lambda x: x.conv2d(*own, stride=module.stride, padding=module.padding),
        "MaxPool2d": lambda x: x.max_pool2d(3, 2, padding=1),
        "AdaptiveAvgPool2d": lambda x: x.mean((2, 3)),
        "ReLU": Tensor.relu,
        "Sigmoid": Tensor.sigmoid,
        "Bottleneck": lambda x: (
            chain(x, "conv1 bn1 relu conv2 bn2 relu conv3 bn3") + chain(x, "downsample")
        ).relu(),
    }
    return (
        layers[kind]
        if kind not in ("Sequential", "ResNet")
        else lambda x: chain(x, " ".join(parts))
    )


def measure_workload(settings: Settings, name: str, turn: Turn) -> Figure:
    timing.open_device("cpu", settings)
    row = whole_steps.find_row(name, settings)
    module = row.build()
    if not row.trains:
        module = torch_workloads.calibrated(row, module).to(row.precision)
    parameters: list[Any] = []
    model = translated(module, parameters)
    drawn = [row.draw() for _ in range(4)]
    batches = itertools.cycle([(uploaded(x.to(row.precision)), uploaded(y)) for x, y in drawn])
    optimizer = nn.optim.AdamW(parameters, lr=1e-4) if row.trains else None

    def run(inputs: Any, labels: Any) -> Any:
        if optimizer is None:
            return model(inputs).realize()
        optimizer.zero_grad()
        loss = model(inputs).sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*optimizer.schedule_step())

    jitted = TinyJit(run)

    def step() -> Any:
        result = jitted(*next(batches))
        return result if row.trains else result.numpy()

    with Context(TRAINING=int(row.trains)):
        tenth = [step() for _ in range(10)][-1]
        check = whole_steps.checked(torch.tensor(tenth.numpy() if row.trains else tenth))
        return check | timed(step, timing.WHOLE_STEPS, settings, turn)
