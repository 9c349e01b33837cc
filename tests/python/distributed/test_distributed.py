"""Two processes on loopback, each with a device of its own and half of every batch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from models import Model, batches, train

TOLERANCE = {"rtol": 0, "atol": 2e-5, "check_device": False}  # on every weight, after 10 steps


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each process ended with. They check the collectives themselves."""
    folder = tmp_path_factory.mktemp("ranks")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, Path(__file__).with_name("worker.py"), folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
    )
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def one_process(device, norm=False):
    torch.manual_seed(0)
    model = Model(norm).to(device)
    train(model, [[part.to(device) for part in batch] for batch in batches()], 0.1)
    return model.state_dict()


@pytest.mark.parametrize(
    "run", ["plain", "small_buckets", "unused_parameters", "compiled", "synchronised_norm"]
)
@pytest.mark.parametrize("device", ["anydnn", "cpu"])
def test_two_processes_match_one_with_the_doubled_batch(ranks, run, device):
    expected = one_process(device, norm=run == "synchronised_norm")
    for results in ranks:
        torch.testing.assert_close(results[run], expected, **TOLERANCE)


def test_they_do_not_without_updates(ranks):
    with pytest.raises(AssertionError, match="not close"):
        torch.testing.assert_close(ranks[0]["no_updates"], one_process("anydnn"), **TOLERANCE)


def test_a_group_that_names_no_back_end_serves_the_device_and_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.anydnn.init()  # until then, a GPU of PyTorch's own would be the accelerator
    dist.init_process_group(init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        for device in ("anydnn", "cpu"):
            gathered = torch.zeros(2, device=device)
            dist.all_gather([gathered], torch.ones(2, device=device))
            assert gathered.tolist() == [1, 1]
        dist.barrier()
    finally:
        dist.destroy_process_group()
