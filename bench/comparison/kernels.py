"""The kernel rows of bench/kernels.cpp in PyTorch, whose inputs the other peers take too."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as f

from comparison import calls, timing
from comparison.calls import Case
from comparison.pool import Figure, Turn
from comparison.settings import Settings

HALF = torch.float16
# The inputs whose gradients a row with this ending times.
GRADIENTS = {"_input_grad": [0], "_weight_grad": [1], "_backward": [0, 1, 2]}


def cases(small: bool) -> dict[str, Case]:
    def matmul(dtype: torch.dtype, *sizes: int) -> Case:
        m, n, k = (size // 32 if small else size for size in sizes)
        return Case(lambda a, b: a @ b, [(m, k), (k, n)], dtype)

    def conv(side: int, channels: int) -> Case:
        batch, width = (2, channels // 8) if small else (64, channels)
        shapes = [(batch, width, side, side), (width, width, 3, 3)]
        return Case(functools.partial(f.conv2d, padding=1), shapes, HALF)

    def matrix(function: Callable[..., Tensor], columns: int = 4096, vectors: int = 0) -> Case:
        rows = 2 ** (15 if small else 26) // columns
        return Case(function, [(rows, columns), *[(columns,)] * vectors])

    heads = (1, 2, 80, 64) if small else (8, 12, 1024, 64)
    return {
        "matmul_f16_4096": matmul(HALF, 4096, 4096, 4096),
        "matmul_f16_8192x3072x768": matmul(HALF, 8192, 3072, 768),
        "matmul_f16_1000x500x500": matmul(HALF, 1000, 500, 500),
        "matmul_f32_4096": matmul(torch.float32, 4096, 4096, 4096),
        "conv_f16_56x56x64": conv(56, 64),
        "conv_f16_14x14x256": conv(14, 256),
        "attention_f16_1024": Case(f.scaled_dot_product_attention, [heads] * 3, HALF),
        "copy": matrix(torch.clone),
        "elementwise_chain": matrix(lambda x: (x * 1.5 + 0.25).relu() * x.sigmoid() - x * x * 0.1),
        "sum": matrix(lambda x: x.sum(1), 128 if small else 4096),
        "softmax": matrix(lambda x: x.softmax(-1)),
        "layer_norm": matrix(lambda x, w, b: f.layer_norm(x, [1024], w, b), 1024, 2),
        "batch_norm": matrix(lambda x, w, b: f.batch_norm(x, None, None, w, b, True), 256, 2),
    }


def measure(settings: Settings, row: str, turn: Turn) -> Figure:
    timing.open_device(settings.peer, settings)
    ending = next((ending for ending in GRADIENTS if row.endswith(ending)), "")
    case = cases(settings.small)[row.removesuffix(ending)]
    layout = "permuted" if row.startswith("conv") else "dense"
    inputs = [calls.laid_out(x.to(settings.peer), layout) for x in calls.host_inputs(case)]
    leaves = [inputs[number].requires_grad_() for number in GRADIENTS.get(ending, [])]
    output = case.function(*inputs)
    slope = torch.randn_like(output)

    def step() -> Sequence[Tensor]:
        if leaves:
            return torch.autograd.grad(output, leaves, slope, retain_graph=True)
        return [case.function(*inputs)]

    figure = timing.time_on(settings.peer, step, turn, timing.KERNELS, settings)
    return figure | calls.checked(case, step())
