"""One of two processes under torchrun. It writes what test_distributed.py compares."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from models import Model, batches, train
from torch.nn.parallel import DistributedDataParallel


def check_collectives(rank, device):
    def on_device(values):
        return torch.tensor(values, dtype=torch.float32, device=device)

    def mine():
        return on_device([1, 2]) + 10 * rank

    def blanks():
        return list(torch.zeros(2, 2, device=device))

    def holds(tensors, expected):
        assert all(tensor.device == device for tensor in tensors)
        assert [tensor.tolist() for tensor in tensors] == expected, tensors

    both = [[1, 2], [11, 12]]
    x = mine()
    view = x[:]
    dist.all_reduce(x)
    holds([x, view], [[12, 14]] * 2)
    grid = on_device([[1, 2], [3, 4]]) * (rank + 1)
    dist.all_reduce(grid[:, 1], dist.ReduceOp.MAX)
    holds([grid], [[[rank + 1, 4], [3 * rank + 3, 8]]])
    holds(dist.all_reduce(mine(), async_op=True).get_future().wait(), [[12, 14]])
    dist.broadcast(x := mine(), src=1)
    holds([x], both[1:])
    dist.reduce(x := mine(), dst=0)
    assert rank == 1 or x.tolist() == [12, 14]
    dist.all_gather(parts := blanks(), mine())
    holds(parts, both)
    dist.all_gather_into_tensor(x := torch.empty(4, device=device), mine())
    holds([x], [[1, 2, 11, 12]])
    dist.gather(mine(), parts := blanks() if rank == 0 else None, dst=0)
    holds(parts or [], both if rank == 0 else [])
    dist.scatter(x := mine() * 0, list(on_device(both)) if rank == 0 else None, src=0)
    holds([x], [both[rank]])
    dist.reduce_scatter_tensor(x := on_device([0]), mine())
    holds([x], [[12 + 2 * rank]])
    dist.all_to_all_single(x := on_device([0, 0]), mine())
    holds([x], [[1 + rank, 11 + rank]])
    # Both receive first, which would never end if a receive waited at its call.
    for work in [dist.irecv(x := on_device([0, 0]), 1 - rank), dist.isend(mine(), 1 - rank)]:
        work.wait()
    holds([x], [both[1 - rank]])
    dist.all_gather_object(objects := [None, None], {"rank": rank})
    assert objects == [{"rank": 0}, {"rank": 1}]
    dist.all_reduce(x := mine().cpu())
    assert x.tolist() == [12, 14]
    dist.barrier()


def trained(rank, device, rate=0.1, norm=False, wrap=lambda model: model, **options):
    torch.manual_seed(rank)  # DistributedDataParallel hands out the weights of rank 0
    model = Model(norm).to(device)
    if norm:
        model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)
    parallel = DistributedDataParallel(model, device_ids=[device.index], **options)
    halves = [[part.chunk(2)[rank].to(device) for part in batch] for batch in batches()]
    train(wrap(parallel), halves, rate)
    return {name: value.cpu() for name, value in model.state_dict().items()}


def main():
    rank = int(os.environ["LOCAL_RANK"])
    device = torch.device("anydnn", rank)
    torch.anydnn.set_device(rank)
    dist.init_process_group("gloo")
    check_collectives(rank, device)
    results = {
        "plain": trained(rank, device),
        "no_updates": trained(rank, device, rate=0),
        "small_buckets": trained(rank, device, bucket_cap_mb=1e-4, gradient_as_bucket_view=True),
        "unused_parameters": trained(rank, device, find_unused_parameters=True),
        "compiled": trained(rank, device, wrap=torch.compile),
        "synchronised_norm": trained(rank, device, norm=True),
    }
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert torch.anydnn.stats()["cpu_fallbacks"] == 0
    torch.save(results, Path(sys.argv[1], f"{rank}.pt"))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
