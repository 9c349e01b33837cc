"""Shares PyTorch's one place of "the accelerator" with a GPU that PyTorch drives itself.

A device like ours takes that place as soon as it has a name. From then on `backward()` on `cuda`
fails an assertion, and scripts that ask for the accelerator get ours. Installing anydnn must do
neither, yet the name has to exist before a script says it. PyTorch has no setting for this, so the
one question that decides it, whether such a device is registered, is answered "no" for as long as
another device should have the place.
"""

import functools
import os
from typing import Any

import torch

from anydnn._core import ImportedPredicate

# By the attribute of torch.version, the files that show a GPU without starting its driver.
DEVICE_FILES = {
    "cuda": ["/dev/nvidiactl", "/dev/dxg"],
    "hip": ["/dev/kfd", "/dev/dxg"],
    "xpu": ["/dev/dri", "/dev/dxg"],
}

_registered: ImportedPredicate | None = None


def has_own_gpu() -> bool:
    builds = [files for name, files in DEVICE_FILES.items() if getattr(torch.version, name, None)]
    return any(os.path.exists(file) for files in builds for file in files)


def stand_back() -> None:
    """Leaves the accelerator as it would be without anydnn, until take_over()."""
    global _registered
    _registered = ImportedPredicate(
        "libtorch_cpu.so",
        "_ZN3c1033is_privateuse1_backend_registeredEv",  # c10::is_privateuse1_backend_registered
    )
    _registered.denied = True


def take_over() -> None:
    """Makes anydnn the accelerator, except during a backward pass from the other GPU."""
    registered = _registered
    if registered is None or not registered.denied:
        return
    registered.denied = False
    run_backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    @functools.wraps(run_backward)
    def run_backward_on_either(roots: Any, *args: Any, **kwargs: Any) -> Any:
        before = registered.denied
        registered.denied = any(map(_is_on_own_gpu, roots))
        try:
            return run_backward(roots, *args, **kwargs)
        finally:
            registered.denied = before

    if has_own_gpu():
        torch.autograd._engine_run_backward = run_backward_on_either  # type: ignore[attr-defined, assignment]


def _is_on_own_gpu(root: object) -> bool:
    return isinstance(root, torch.Tensor) and root.device.type in ("cuda", "xpu")
