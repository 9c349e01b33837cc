#!/usr/bin/env python3
"""The training step of examples/fashion_mnist in PyTorch eager, to compare images per second.

The network, batch, precision, optimiser and augmentation are the example's GPU defaults. The
images are random bytes, which cost the same as real ones.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EXAMPLES, SIDE, CLASSES, SHIFT = 60000, 28, 10, 2


def conv_block(inputs: int, outputs: int, shrink: bool = False) -> nn.Sequential:
    pool = [nn.MaxPool2d(2)] if shrink else []
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(conv, *pool, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = conv_block(channels, channels), conv_block(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x))
        return x + change


class AverageOverImage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, 1).flatten(1)


def make_network(width: int) -> nn.Sequential:
    return nn.Sequential(
        conv_block(1, width, shrink=True),
        Residual(width),
        conv_block(width, 2 * width, shrink=True),
        Residual(2 * width),
        conv_block(2 * width, 4 * width),
        AverageOverImage(),
        nn.Linear(4 * width, CLASSES),
    )


def crop_positions(device: torch.device) -> Tensor:
    """Where each pixel comes from in a padded image, for every shift and mirroring."""
    padded = torch.arange((SIDE + 2 * SHIFT) ** 2, device=device).view(SIDE + 2 * SHIFT, -1)
    crops = padded.unfold(0, SIDE, 1).unfold(1, SIDE, 1).flatten(0, 1)
    return torch.cat([crops, crops.flip(2)]).flatten(1)


def make_step(device: torch.device, width: int, batch: int) -> Callable[[int], Tensor]:
    images = torch.randint(256, (EXAMPLES, SIDE, SIDE), dtype=torch.uint8, device=device)
    padded = F.pad(images, [SHIFT] * 4).flatten(1)
    labels = torch.randint(CLASSES, (EXAMPLES,), device=device)
    order = torch.randperm(EXAMPLES, device=device)
    crops = crop_positions(device)
    network = make_network(width).to(device)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)

    def step(number: int) -> Tensor:
        first = number % (EXAMPLES // batch) * batch
        chosen = order[first : first + batch]
        positions = crops[torch.randint(len(crops), (batch,), device=device)]
        pixels = padded[chosen].gather(1, positions).view(batch, SIDE, SIDE, 1).permute(0, 3, 1, 2)
        optimizer.param_groups[0]["lr"] = 6e-3 * min(1.0, (number + 1) / 800)
        with torch.autocast(device.type, torch.bfloat16):
            logits = network((pixels - 73.0) / 90.0)
            loss = F.cross_entropy(logits, labels[chosen], label_smoothing=0.1)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--steps", type=int, default=100, help="per timed round")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    step = make_step(args.device, args.width, args.batch)

    def images_per_second(round_number: int) -> float:
        start = time.perf_counter()
        losses = [step(round_number * args.steps + i) for i in range(args.steps)]
        if not losses[-1].isfinite().item():  # also waits for the device
            raise ArithmeticError("the loss is not finite")
        return float(args.steps * args.batch / (time.perf_counter() - start))

    rates = [images_per_second(round_number) for round_number in range(9)][2:]  # two warm up
    print(f"warm: {statistics.median(rates):.0f} images/s ({min(rates):.0f} to {max(rates):.0f})")


if __name__ == "__main__":
    main()
