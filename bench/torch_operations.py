"""Times single operations on the device anydnn and on one of PyTorch's own, and compares results.

    ANYDNN_DEVICE=vulkan python bench/torch_operations.py [--peer cuda] [--seed N] [NAME...]

The seed moves the sizes, so that a run can use shapes that nothing was tuned to. The slowest
operations, beside the peer, are printed last.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as f

CALLS = 4  # in a batch. Each has its own inputs, or fusion would share their reads.
BATCHES = 8


@dataclass
class Case:
    function: Callable[..., Tensor]
    shapes: list[tuple[int, ...]]
    dtype: torch.dtype = torch.float32


def cases(n: Callable[[int], int]) -> dict[str, Case]:
    """`n` moves a size."""
    half, attend = torch.float16, f.scaled_dot_product_attention
    depth, side = n(2000), (n(56), n(56))

    def rows_of(table: Tensor, picks: Tensor) -> Tensor:
        return f.embedding((picks.abs() * 4096).long() % len(table), table)

    return {
        "add": Case(lambda x, y: x + y, [(n(3000), 3333), (3333,)], half),
        "gelu": Case(f.gelu, [(n(8000), 3072)], half),
        "pow": Case(lambda x: x.abs() ** 1.7, [(n(4000), 4096)]),
        "transpose": Case(lambda x: x.T.contiguous(), [(n(4000), 4096)]),
        "cat": Case(lambda x, y: torch.cat([x, y], 1), [(depth, 1001), (depth, 3000)]),
        "embedding": Case(rows_of, [(n(20000), 768), (8192,)]),
        "pad": Case(lambda x: f.pad(x, (1, 1, 1, 1), "reflect"), [(n(64), 64, *side)]),
        "bilinear": Case(lambda x: f.interpolate(x, 128, mode="bilinear"), [(n(16), 64, *side)]),
        "sum_all": Case(lambda x: x.abs().sum(), [(n(20_000_000),)]),
        "sum_middle": Case(lambda x: x.sum(1), [(n(64), 1000, 300)]),
        "sum_short": Case(lambda x: x.sum(1), [(n(4_000_000), 3)]),
        "argmax": Case(lambda x: x.argmax(1), [(n(400), 50257)]),
        "softmax_long": Case(lambda x: x.softmax(-1), [(n(400), 50257)], half),
        "softmax_short": Case(lambda x: x.softmax(-1), [(n(500), 197, 197)], half),
        "softmax_channels": Case(lambda x: x.softmax(1), [(n(8), 21, 256, 256)]),
        "layer_norm": Case(lambda x: f.layer_norm(x, [768]), [(n(16000), 768)]),
        "group_norm": Case(lambda x: f.group_norm(x, 32), [(n(16), 320, *side)], half),
        "cumsum_rows": Case(lambda x: x.cumsum(1), [(n(4000), 4096)]),
        "cumsum_long": Case(lambda x: x.cumsum(0), [(n(10_000_000),)]),
        "sort_rows": Case(lambda x: x.sort().values, [(n(4000), 1000)]),
        "sort_long": Case(lambda x: x.sort().values, [(n(4_000_000),)]),
        "topk": Case(lambda x: x.topk(50).values, [(n(64), 50257)]),
        "max_pool": Case(lambda x: f.max_pool2d(x, 3, 2, 1), [(n(128), 64, *side)], half),
        "linear_vector": Case(f.linear, [(1, 4096), (n(11000), 4096)], half),
        "linear_8_rows": Case(f.linear, [(8, 4096), (n(4000), 4096)], half),
        "matmul_odd": Case(torch.matmul, [(n(2000), depth), (depth, n(2000))], half),
        "matmul_tiny_batched": Case(torch.matmul, [(100 * depth, 4, 4)] * 2),
        "conv1d": Case(f.conv1d, [(16, 256, n(3000)), (256, 256, 3)], half),
        "conv3d": Case(f.conv3d, [(4, 32, n(32), *side), (32, 32, 3, 3, 3)], half),
        "conv_groups": Case(
            lambda x, w: f.conv2d(x, w, groups=32), [(n(64), 128, *side), (128, 4, 3, 3)], half
        ),
        "conv_depthwise": Case(
            lambda x, w: f.conv2d(x, w, groups=96), [(n(64), 96, *side), (96, 1, 7, 7)], half
        ),
        "conv_transpose": Case(
            lambda x, w: f.conv_transpose2d(x, w, stride=2, padding=1),
            [(n(16), 256, 32, 32), (256, 128, 4, 4)],
            half,
        ),
        "attention_128": Case(
            lambda q, k, v: attend(q, k, v, is_causal=True), [(2, 16, depth, 128)] * 3, half
        ),
        "attention_f32": Case(attend, [(8, 12, n(500), 64)] * 3),
        "attention_one_query": Case(attend, [(1, 12, 1, 64), *[(1, 12, depth, 64)] * 2], half),
    }


def measure(case: Case, inputs: list[Tensor], device: str) -> tuple[float, Tensor]:
    """The seconds for one call in the fastest batch, and a result."""
    copies = [[x.to(device, copy=True) for x in inputs] for _ in range(CALLS)]
    times = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        results = [case.function(*arguments) for arguments in copies]
        torch.get_device_module(device).synchronize()
        times.append((time.perf_counter() - start) / CALLS)
    return min(times), results[0].cpu().float()


def main() -> None:
    parser = argparse.ArgumentParser(description="Times operations beside PyTorch's own device.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(cases(int)))
    parser.add_argument("--peer", default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    generator = random.Random(options.seed)
    chosen = cases(lambda size: round(size * generator.uniform(0.8, 1.2)))
    if unknown := set(options.names) - set(chosen):
        parser.error(f"there is no operation {', '.join(sorted(unknown))}")
    torch.backends.cudnn.allow_tf32 = False

    ratios, wrong = {}, []
    for name in options.names or chosen:
        case = chosen[name]
        inputs = [
            torch.randn(shape, device=options.peer).to("cpu", case.dtype) for shape in case.shapes
        ]
        theirs, right = measure(case, inputs, options.peer)
        ours, got = measure(case, inputs, "anydnn")
        ratios[name] = theirs / ours
        print(
            f"{name:22}{ours * 1e6:10.1f} us{theirs * 1e6:10.1f} us{ratios[name]:7.2f}x", flush=True
        )
        tolerance = 1e-4 if case.dtype == torch.float32 else 4e-3
        if not (got - right).norm() <= tolerance * right.norm():
            wrong.append(name)
    slowest = sorted(ratios, key=ratios.__getitem__)[:5]
    print("slowest:", ", ".join(f"{name} {ratios[name]:.2f}x" for name in slowest))
    if wrong:
        sys.exit(f"results differ from the peer's: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
