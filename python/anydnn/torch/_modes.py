"""The modes that a compiled graph may change as it runs."""

from collections.abc import Callable

import torch

# A record holds these as they are.
MODE_CHANGES = {
    torch._C._set_grad_enabled,
    torch.amp.autocast_mode._enter_autocast,
    torch.amp.autocast_mode._exit_autocast,
}


def saved_modes() -> Callable[[], None]:
    """What undoes the mode changes of a graph that did not get to its end."""
    grad, cache, depth = (
        torch.is_grad_enabled(),
        torch.is_autocast_cache_enabled(),
        autocast_depth(),
    )
    autocast = [
        (kind, torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind))
        for kind in ("anydnn", "cpu", "cuda")
    ]

    def restore() -> None:
        torch.set_grad_enabled(grad)
        torch.set_autocast_cache_enabled(cache)
        torch.clear_autocast_cache()
        for _ in range(autocast_depth() - depth):
            torch.autocast_decrement_nesting()
        for kind, enabled, dtype in autocast:
            torch.set_autocast_enabled(kind, enabled)
            torch.set_autocast_dtype(kind, dtype)

    return restore


def autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()
