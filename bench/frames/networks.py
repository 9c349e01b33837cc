"""The networks whose latency is measured, as ONNX files with made-up weights."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision  # type: ignore[import-untyped]
from torch import Tensor, nn

CLASSES, BINS = 80, 16


class Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels pass through a chain of blocks, and all results are joined."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.width, self.residual = outputs // 2, residual
        self.first = Conv(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(Conv(self.width, self.width, 3), Conv(self.width, self.width, 3))
            for _ in range(depth)
        )
        self.last = Conv((2 + depth) * self.width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.width, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        result: Tensor = self.last(torch.cat(parts, 1))
        return result


class Detector(nn.Module):
    """A one-stage detector with the layers and sizes of YOLOv8n. native.cpp has it in C++.

    It gives [1, 4 + classes, places]: the corners of a box, then the score of each class.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.stem = Conv(3, 16, 3, 2)
        self.down = nn.ModuleList(
            nn.Sequential(Conv(width // 2, width, 3, 2), Stage(width, width, depth, True))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.before_pools, self.after_pools = Conv(256, 128), Conv(512, 256)
        self.up = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
        self.shrink = nn.ModuleList([Conv(64, 64, 3, 2), Conv(128, 128, 3, 2)])
        self.across = nn.ModuleList([Stage(192, 128), Stage(384, 256)])
        self.box_heads, self.class_heads = (
            nn.ModuleList(
                nn.Sequential(Conv(width, out, 3), Conv(out, out, 3), nn.Conv2d(out, out, 1))
                for width in (64, 128, 256)
            )
            for out in (4 * BINS, CLASSES)
        )
        places = [
            ((x + 0.5) * step, (y + 0.5) * step, step)
            for step in (8, 16, 32)
            for y, x in np.ndindex(side // step, side // step)
        ]
        self.centres = torch.tensor(places).T[None, [0, 1, 0, 1]] / side
        self.steps = torch.tensor(places).T[None, 2:] * torch.tensor([[-1], [-1], [1], [1]]) / side
        self.bins = torch.arange(float(BINS)).view(1, BINS, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        pools = [self.before_pools(levels[4])]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [levels[2], levels[3], self.after_pools(torch.cat(pools, 1))]
        for i, stage in zip((1, 0), self.up):
            larger = nn.functional.interpolate(levels[i + 1], scale_factor=2)
            levels[i] = stage(torch.cat([larger, levels[i]], 1))
        for i, shrink, stage in zip((1, 2), self.shrink, self.across):
            levels[i] = stage(torch.cat([shrink(levels[i - 1]), levels[i]], 1))
        sides, scores = (
            torch.cat([head(x).view(1, out, -1) for head, x in zip(heads, levels)], 2)
            for heads, out in ((self.box_heads, 4 * BINS), (self.class_heads, CLASSES))
        )
        shares = sides.view(1, 4, BINS, -1).transpose(1, 2).softmax(1)
        distances = nn.functional.conv2d(shares, self.bins).view(1, 4, -1)
        return torch.cat([self.centres + distances * self.steps, scores.sigmoid()], 1)


NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    "resnet50": lambda _: torchvision.models.resnet50(),
    "mobilenet_v2": lambda _: torchvision.models.mobilenet_v2(),
    "detector": Detector,
}


def fill(network: nn.Module) -> None:
    """Weights that keep activations near 1. They repeat, so the files compress to a 100th."""
    generator = np.random.default_rng(0)
    for name, weight in network.named_parameters():
        values = np.resize(generator.standard_normal(4099), weight.shape)
        if weight.dim() > 1:
            values *= (2 / weight[0].numel()) ** 0.5
        elif name.endswith("bias"):
            values *= 0.1
        else:
            values[:] = 0.3 if "bn3" in name else 1
        weight.data = torch.from_numpy(values).float()


def export(name: str, side: int, path: Path) -> None:
    network = NETWORKS[name](side).eval()
    fill(network)
    with warnings.catch_warnings(action="ignore"):
        image = torch.zeros(1, 3, side, side)
        torch.onnx.export(
            network, (image,), path, input_names=["image"], opset_version=17, dynamo=False
        )
