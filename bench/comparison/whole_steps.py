"""Times a step of training or inference through PyTorch."""

import dataclasses

import torch
import torch_workloads
import torchvision  # type: ignore[import-untyped] # noqa: F401 (once, before the workers fork)

from comparison import models, timing
from comparison.pool import Figure, Turn
from comparison.settings import Settings

# Rounding in 16 bits and other dropout masks move the tenth result by less.
TOLERANCE = 0.05


def find_row(name: str, settings: Settings) -> torch_workloads.Row:
    """A name may end in `+nchw` or `+float32`."""
    name, _, variant = name.partition("+")
    layout = torch.contiguous_format if variant == "nchw" else torch.channels_last
    row = (torch_workloads.rows(settings.small, layout) | models.rows(settings.small))[name]
    wide = settings.float32 or variant == "float32"
    return dataclasses.replace(row, precision=torch.float32) if wide else row


def measure(device: str, compiled: bool, settings: Settings, name: str, turn: Turn) -> Figure:
    timing.open_device(device, settings)
    row = find_row(name, settings)
    steps = torch_workloads.steps(row, torch.device(device), compiled)
    for _ in range(9):
        next(steps)
    check = checked(next(steps))
    return check | timing.time_on(device, steps.__next__, turn, timing.WHOLE_STEPS, settings)


def checked(tenth_result: torch.Tensor) -> Figure:
    # Half-precision networks with random weights amplify rounding, so outputs keep only their norm.
    return {"result": [tenth_result.float().norm().item()], "tolerance": TOLERANCE}
