"""install_pins.py PINS PREFIX: does what `./dev` does with a list in deps/, without micromamba."""

import asyncio
import subprocess
import sys
from pathlib import Path


async def install(pins: list[str], prefix: Path) -> None:
    import rattler  # a checkout that ./dev has set up builds without it

    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], pins, virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    pins, prefix = map(Path, sys.argv[1:])
    checksum = subprocess.check_output(["cksum"], input=pins.read_text(), text=True).split()[0]
    stamp = prefix / f"installed-{checksum}"
    if not stamp.exists():
        print(f"installing the packages of {pins} from conda-forge", flush=True)
        asyncio.run(install(pins.read_text().split(), prefix))
        stamp.touch()


if __name__ == "__main__":
    main()
