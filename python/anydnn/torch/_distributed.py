"""Makes gloo the device's back end in torch.distributed. The shim stages its tensors for it."""

import functools
from typing import Any

import torch


def register() -> None:
    """Needs no shim, since a script makes its group before it first uses the device."""
    if not torch.distributed.is_available():
        return
    from torch.distributed.distributed_c10d import Backend, BackendConfig

    Backend.backend_capability[Backend.GLOO].append("anydnn")
    Backend.default_device_backend_map["anydnn"] = Backend.GLOO

    configure = BackendConfig.__init__

    @functools.wraps(configure)
    def configure_with_host(self: BackendConfig, *args: Any, **kwargs: Any) -> None:
        """A group that names no back end would get one for the accelerator alone."""
        configure(self, *args, **kwargs)
        if "anydnn" in self.device_backend_map:
            self.device_backend_map.setdefault("cpu", self.device_backend_map["anydnn"])

    BackendConfig.__init__ = configure_with_host  # type: ignore[method-assign]
