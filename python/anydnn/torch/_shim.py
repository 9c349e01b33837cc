"""Finds and loads the shim, the native half of the PyTorch device.

A shim serves one minor release of PyTorch. The package holds the one for the release that its
build saw. For any other, the first use of the device compiles the shim's sources, once.
"""

import ctypes
import fcntl
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from anydnn.torch import (
    _accelerator,
    _compile,
    _distributed,
    _exit,
    _sync_batch_norm,
)
from anydnn.torch._registration import install, register

OLDEST_RELEASE = (2, 11)
RELEASE = ".".join(torch.__version__.split(".")[:2])
PACKAGE = Path(__file__).parents[1]
SOURCES = PACKAGE / "shim"
BYTES_PER_COMPILER = 2 << 30

loaded = False
_installing = False
_lock = threading.RLock()


@functools.cache
def path() -> Path:
    """Where the shim for this PyTorch lies, or will once it is compiled."""
    name = f"libanydnn_torch_{RELEASE}.so"
    if (PACKAGE / "lib" / name).exists():
        return PACKAGE / "lib" / name
    digest = hashlib.sha256(torch.__version__.encode())
    for source in sorted([*SOURCES.rglob("*.cpp"), *SOURCES.rglob("*.h")]):
        digest.update(source.read_bytes())
    digest.update((PACKAGE / "include/anydnn/anydnn.h").read_bytes())
    return _cache_folder() / "torch" / digest.hexdigest()[:16] / name


def autoload() -> None:
    """Runs inside `import torch`, so it compiles nothing."""
    if tuple(map(int, RELEASE.split("."))) < OLDEST_RELEASE:
        raise RuntimeError(
            f"it needs PyTorch {'.'.join(map(str, OLDEST_RELEASE))} or later, but this is "
            f"{torch.__version__}; run `pip install --upgrade torch`"
        )
    ready = path().exists()
    if ready:
        _open()  # first, so that a shim which does not load leaves PyTorch as it was
    if not ready or _accelerator.has_own_gpu():
        _accelerator.stand_back()
    register()
    _compile.install()
    _distributed.register()
    if ready:
        _install()


def load() -> None:
    """What the first use of the device needs, and `import torch` had to leave undone."""
    with _lock:
        if _installing:  # which is not yet a use
            return
        if not loaded:
            build()
            _open()
            _install()
            # Autograd starts its device threads at the first backward pass, which may be over.
            torch.autograd.set_multithreading_enabled(False)
        _accelerator.take_over()


def _open() -> None:
    try:
        ctypes.CDLL(str(path()))
    except OSError as error:
        raise RuntimeError(
            f"{error}. It may be for another build of PyTorch {RELEASE}: delete it, and run "
            f"`{_command()}`"
        ) from error


def _install() -> None:
    global loaded, _installing
    loaded = _installing = True
    try:
        install()
    finally:
        _installing = False
    torch.ops.anydnn.install_collectives()
    _sync_batch_norm.install()
    _exit.install()


def build() -> None:
    """Compiles the shim unless it exists. Other processes that need it wait for this one."""
    if path().exists():
        return
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise RuntimeError(f"{_mismatch()}, and there is no C++ compiler '{compiler[0]}'. {_fix()}")
    path().parent.mkdir(parents=True, exist_ok=True)
    with (path().parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path().exists():
            warnings.warn(f"{_mismatch()}; compiling that now, once, takes minutes", stacklevel=1)
            _compile_sources(compiler)


def _compile_sources(compiler: list[str]) -> None:
    # A conda environment keeps PyTorch's headers and libraries in its own prefix.
    libraries = (Path(torch.__file__).parent / "lib/libc10.so").resolve().parent
    headers = libraries.parent / "include"
    flags = ["-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"]
    flags += ["-w", f"-I{SOURCES}", f"-I{PACKAGE / 'include'}", f"-I{headers}"]

    def run(*arguments: str | Path) -> None:
        done = subprocess.run([*compiler, *arguments], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(
                f"{_mismatch()}, and compiling that failed. {_fix()}\n{done.stderr[:4000]}"
            )

    sources = sorted(SOURCES.rglob("*.cpp"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    jobs = max(1, min(len(os.sched_getaffinity(0)), memory // BYTES_PER_COMPILER))
    with tempfile.TemporaryDirectory(dir=path().parent) as scratch:
        objects = [Path(scratch, f"{number}.o") for number in range(len(sources))]
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(lambda source, to: run(*flags, "-c", source, "-o", to), sources, objects))
        draft = Path(scratch, path().name)
        links = [f"-L{libraries}", "-ltorch_cpu", "-lc10", f"-L{PACKAGE / 'lib'}", "-lanydnn"]
        run("-shared", *objects, *links, "-o", draft)
        draft.rename(path())


def _cache_folder() -> Path:
    """The library's own, as docs/configuration.md gives it."""
    if chosen := os.environ.get("ANYDNN_CACHE_DIR"):
        return Path(chosen).absolute()
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(xdg) if xdg.startswith("/") else Path.home() / ".cache") / "anydnn"


def _bundled_releases() -> list[str]:
    return [shim.stem.rpartition("_")[2] for shim in PACKAGE.glob("lib/libanydnn_torch_*.so")]


def _mismatch() -> str:
    built = f"for PyTorch {' and '.join(_bundled_releases())}" if _bundled_releases() else None
    return f"anydnn was built {built or 'without PyTorch'}, so it lacks the part for {RELEASE}"


def _command() -> str:
    return f"{Path(sys.executable).name} -m anydnn.torch"


def _fix() -> str:
    others = "".join(f", or `pip install 'torch=={r}.*'`" for r in _bundled_releases())
    return f"To fix it, install g++ 12 or later and run `{_command()}`{others}."
