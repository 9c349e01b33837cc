"""What a run's rows have in common, and the ways to set anydnn up."""

from dataclasses import dataclass

# A device may have one of these endings, which turns a feature off.
VARIANTS = {
    "khr": "matrix_row_operations",  # Vulkan without VK_NV_cooperative_matrix2
    "plain": "matrix_units",
    "own": "vendor_libraries",
}
GPU_DEVICES = ["vulkan", "cuda", "opencl", "vulkan-khr", "vulkan-plain"]
CPU_DEVICES = ["cpu", "cpu-own"]


@dataclass(frozen=True)
class Settings:
    peer: str  # PyTorch's own device
    devices: list[str]
    small: bool
    float32: bool
    seed: int
    longer: float
    cpu_time: bool
    profile: bool


def environment_of(device: str) -> dict[str, str]:
    name, _, variant = device.partition("-")
    return {"ANYDNN_DEVICE": name} | ({"ANYDNN_DISABLE": VARIANTS[variant]} if variant else {})
