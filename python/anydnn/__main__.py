"""The `anydnn` command, which is the native program that lies in the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(Path(__file__).parent / "bin" / "anydnn", ["anydnn", *sys.argv[1:]])


if __name__ == "__main__":
    main()
