"""Keeps a script that ends right after `backward()` from aborting.

Autograd's thread for a device lets go of a finished pass after the caller has moved on, and takes
the GIL for that. If Python has begun to shut down by then, the process is terminated.
"""

import atexit
import time
from pathlib import Path

MOST_SECONDS = 2


def install() -> None:
    atexit.register(_wait_for_autograd)


def _wait_for_autograd() -> None:
    deadline = time.monotonic() + MOST_SECONDS
    while any(map(_is_busy, Path("/proc/self/task").glob("*"))) and time.monotonic() < deadline:
        time.sleep(0.001)


def _is_busy(thread: Path) -> bool:
    """Reading gives up the GIL, so a thread that waited for it counts as running."""
    try:
        name, _, rest = (thread / "stat").read_bytes().rpartition(b") ")
    except OSError:  # it has ended
        return False
    return b"(pt_autograd" in name and not rest.startswith(b"S")
