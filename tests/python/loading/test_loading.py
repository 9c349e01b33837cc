"""What `import torch` does when the shim is missing or broken, or PyTorch has a GPU of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import anydnn

BUILT = Path(anydnn.__file__).parent
(SHIM,) = BUILT.glob("lib/libanydnn_torch_*.so")

CPU_SCRIPT = """
import torch
torch.manual_seed(5)
model = torch.nn.Linear(2, 2)
for x in torch.utils.data.DataLoader(torch.ones(2, 2), pin_memory=True):
    model(x).sum().backward()
assert str(torch.accelerator.current_accelerator()) != "anydnn"
"""
DEVICE_SCRIPT = """
model = torch.nn.Linear(2, 2).to("anydnn")
model(torch.ones(3, 2, device="anydnn")).sum().backward()
assert model.bias.grad.tolist() == [3, 3]
assert str(torch.accelerator.current_accelerator()) == "anydnn"
"""


@pytest.fixture
def run(tmp_path):
    """Runs Python with a copy of the package whose only shim is for another release."""
    for source in [*BUILT.parent.iterdir(), *BUILT.iterdir()]:
        target = tmp_path / source.relative_to(BUILT.parent)
        if source in (BUILT, BUILT / "lib"):
            target.mkdir()
        else:
            target.symlink_to(source)
    (tmp_path / "anydnn/lib/libanydnn_torch_2.99.so").touch()

    def run(*arguments, **variables):
        variables |= {"PYTHONPATH": str(tmp_path), "ANYDNN_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=False
        )

    return run


def test_a_mismatch_leaves_pytorch_alone_then_names_the_fix(run):
    step = "torch.optim.SGD(model.parameters()).step(); print('trained')"
    done = run("-c", CPU_SCRIPT + step + DEVICE_SCRIPT, CXX="absent++")
    assert done.stdout == "trained\n" and "anydnn" not in done.stderr.split("Traceback")[0]
    message = done.stderr.splitlines()[-1]
    for words in ["built for PyTorch 2.99", "absent++", "-m anydnn.torch", "torch==2.99.*"]:
        assert words in message


def test_the_first_use_compiles_the_shim_once(run, tmp_path):
    """The compiler only copies the shim here. python_install_from_git runs a real one."""
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/bash\n[ "$1" != -shared ] || cp "{SHIM}" "${{@: -1}}"\n')
    compiler.chmod(0o755)
    seeded = "assert torch.anydnn.initial_seed() == 5"
    first = run("-c", CPU_SCRIPT + DEVICE_SCRIPT + seeded, CXX=str(compiler))
    assert first.returncode == 0 and "compiling" in first.stderr, first.stderr
    second = run("-c", "import anydnn.torch, torch" + DEVICE_SCRIPT, CXX="false")
    assert (second.returncode, second.stderr) == (0, "")


def test_a_failed_compilation_says_so_and_leaves_no_shim(run, tmp_path):
    done = run("-m", "anydnn.torch", CXX="false")
    assert done.returncode == 1 and "compiling that failed" in done.stderr
    assert not list(tmp_path.glob("cache/**/*.so"))


@pytest.mark.parametrize("broken", [f"anydnn/lib/{SHIM.name}", "anydnn/_operations.py"])
def test_a_broken_installation_is_a_warning(run, tmp_path, broken):
    (tmp_path / broken).unlink(missing_ok=True)
    (tmp_path / broken).write_text("not what it should be")
    done = run("-c", CPU_SCRIPT)
    assert done.returncode == 0 and 'the PyTorch device "anydnn" is not available' in done.stderr


def test_an_old_pytorch_is_a_warning_with_the_fix(run):
    script = "import torch, anydnn_autoload as a; torch.__version__ = '2.9.1'; a.autoload()"
    done = run("-c", script, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert done.returncode == 0
    assert "2.11 or later, but this is 2.9.1; run `pip install --upgrade torch`" in done.stderr


def test_importing_pytorch_opens_no_driver():
    script = (
        "import torch; torch.manual_seed(0); torch.anydnn; print(open('/proc/self/maps').read())"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert SHIM.name in loaded and "libvulkan" not in loaded and "libOpenCL" not in loaded


def test_pytorchs_own_gpu_stays_the_accelerator_until_the_device_is_used():
    """No GPU is needed: `meta` stands in for it, and "no accelerator" for its being the one."""
    script = f"""
import torch, anydnn_autoload
from anydnn.torch import _accelerator
_accelerator.has_own_gpu = lambda: True
_accelerator._is_on_own_gpu = lambda root: root.is_meta
own = torch.accelerator.current_accelerator()
anydnn_autoload.autoload()
{CPU_SCRIPT}{DEVICE_SCRIPT}
seen = []
for device in ["meta", "anydnn"]:
    x = torch.ones(1, device=device, requires_grad=True)
    x.register_hook(lambda _: seen.append(torch.accelerator.current_accelerator()))
    (x * 2).backward()
assert seen == [own, torch.device("anydnn")], seen
"""
    variables = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)
