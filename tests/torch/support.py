"""What the tests of the device share. ANYDNN_DEVICE chooses the device."""

import contextlib
import copy
import os
import subprocess
import sys
import textwrap

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "anydnn"


def moved(values, device=DEVICE):
    def move(x):
        return x.detach().to(device, copy=True).requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, move, values)


def assert_close(actual, expected, tolerance=1e-5):
    """Types, shapes and values. The tolerance is both absolute and relative."""
    torch.testing.assert_close(
        moved(actual, "cpu"), moved(expected, "cpu"), rtol=tolerance, atol=tolerance
    )


def check(function, *inputs, tolerance=2e-5):
    """Compares a function's or a module's results and gradients with those on the CPU."""

    def run(device):
        is_module = isinstance(function, torch.nn.Module)
        local = copy.deepcopy(function).to(device) if is_module else function
        arguments = moved(inputs, device)
        outputs = [y for y in tree_leaves(local(*arguments)) if isinstance(y, torch.Tensor)]
        sources = [*tree_leaves(arguments), *(local.parameters() if is_module else ())]
        leaves = [x for x in sources if isinstance(x, torch.Tensor) and x.requires_grad]
        roots = [y for y in outputs if y.requires_grad]
        generator = torch.Generator().manual_seed(1)
        seeds = [torch.randn(y.shape, generator=generator).to(y) for y in roots]
        gradients = torch.autograd.grad(roots, leaves, seeds) if roots else ()
        return outputs, gradients, list(local.buffers()) if is_module else []

    actual = run(DEVICE)
    assert_close(actual, run("cpu"), tolerance)
    return actual[0]


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


@contextlib.contextmanager
def counted():
    """Yields a dict that is filled, at the end of the block, with what the block added to stats()."""
    torch.anydnn.synchronize()
    before, added = torch.anydnn.stats(), {}
    yield added
    waits = torch.anydnn.stats()["host_syncs"] - before["host_syncs"]
    torch.anydnn.synchronize()
    added.update({name: count - before[name] for name, count in torch.anydnn.stats().items()})
    added["host_syncs"] = waits


def run_script(source, **environment):
    """Returns what it prints."""
    command = [sys.executable, "-c", "import torch\n" + textwrap.dedent(source)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
