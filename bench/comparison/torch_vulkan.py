"""torchvulkan, another Vulkan device for PyTorch."""

import torchvulkan  # noqa: F401

from comparison import whole_steps
from comparison.pool import Figure, Turn
from comparison.settings import Settings


def measure(settings: Settings, name: str, turn: Turn) -> Figure:
    return whole_steps.measure("vulkan", False, settings, name, turn)
