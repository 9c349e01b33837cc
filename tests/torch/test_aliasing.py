"""Random programs of views and writes, run here and on the CPU. Values stay whole numbers."""

import copy
import io
import random

import pytest
import torch
import torch.nn.functional as F

SEEDS = range(30)
STEPS = 25


def counting(shape, device):
    return (torch.arange(torch.Size(shape).numel()) * 7 % 11 - 5.0).view(shape).to(device)


def is_writable(x):
    """Whether each dimension steps over all that the smaller strides reach."""
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


# Each step takes a source of choices, a tensor, and all the tensors so far.


def narrow(r, x, _):
    dim = r.randrange(x.dim())
    start = r.randrange(x.shape[dim])
    return x[(slice(None),) * dim + (slice(start, None, r.choice([1, 1, 2])),)]


def any_strides(r, x, _):
    shape, strides = [r.randint(1, 3) for _ in range(2)], [r.randint(0, 9) for _ in range(2)]
    return x.as_strided(shape, strides, r.randint(0, 5))


def whole_storage(r, x, _):
    return x.new_empty(0).set_(x.untyped_storage())


def convolve(r, x, _):
    return F.conv2d(x, counting([r.choice([2, 4]), x.shape[1], 1, 1], x.device)) % 7


def saved_and_loaded(r, x, _):
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    return torch.load(file)


def grow_old(r, x, _):
    """Old tensors are written where they lie, and young ones take results over."""
    for _ in range(40):
        x.new_empty(1)


def grow(r, x, _):
    count = x.numel()
    x.view(-1).resize_(count + 64)[count:].fill_(3)


def partner(r, x, tensors):
    """A copy if it shares a storage with x, as PyTorch leaves most such writes undefined."""
    other = r.choice([y for y in tensors if y.shape == x.shape])
    return other.clone() if other is not x and torch._C._is_alias_of(x, other) else other


def ends(x):
    return torch.tensor([0, x.shape[0] - 1], device=x.device).unique()


READS = [
    narrow,
    narrow,
    any_strides,
    whole_storage,
    convolve,
    saved_and_loaded,
    grow_old,
    lambda r, x, _: F.conv2d(x, x[:2, :, :1, :1].sign()),
    lambda r, x, _: F.conv2d(counting([1, *x.shape[1:]], x.device), x),
    lambda r, x, _: F.max_pool2d(x, 1),
    lambda r, x, _: x.permute(r.sample(range(x.dim()), x.dim())),
    lambda r, x, _: x.select(r.randrange(x.dim()), -1),
    lambda r, x, _: x.flatten(r.randrange(x.dim())),
    lambda r, x, _: x.reshape(2, -1, r.choice([1, 2, 3]), 2),
    lambda r, x, _: x.unsqueeze(0).expand(2, *x.shape) if x.dim() < 5 else None,
    lambda r, x, _: x.diagonal(0, -1, r.randrange(x.dim())),
    lambda r, x, _: x.unfold(-1, 2, r.choice([1, 2])) if x.dim() < 5 else None,
    lambda r, x, _: x.data,
    lambda r, x, _: x.clone(),
    lambda r, x, _: x.contiguous(),
    lambda r, x, _: x.contiguous(memory_format=torch.channels_last),
    lambda r, x, _: copy.deepcopy(x),
    lambda r, x, _: x.half().float(),
    lambda r, x, _: x.view(torch.int32).clone().view(torch.float32),
    lambda r, x, _: x.view(torch.uint8).clone().view(torch.float32),
    lambda r, x, _: x.cpu().to(x.device, copy=True),
    lambda r, x, _: x * 1,
    lambda r, x, _: torch.cat([x]),
    lambda r, x, tensors: x + partner(r, x, tensors),
]
WRITES = [
    grow,
    lambda r, x, _: x.add_(1),
    lambda r, x, _: x.relu_(),
    lambda r, x, _: x.fill_(r.randint(-3, 3)),
    lambda r, x, _: x.copy_(counting(x.shape, "cpu")),
    lambda r, x, _: x.copy_(x.flip(-1)),
    lambda r, x, _: x.view(torch.int32).bitwise_and_(0x7FFFFFFF),
    lambda r, x, _: x.masked_fill_(x > 2, -1),
    lambda r, x, _: x.index_put_([ends(x)], x.new_ones([]), accumulate=r.random() < 0.5),
    lambda r, x, _: x.index_add_(0, ends(x), x[ends(x)]),
    lambda r, x, _: x.tril_(),
    lambda r, x, _: x.transpose_(0, -1),
    lambda r, x, _: torch.cumsum(x.sign(), -1, out=x),
    lambda r, x, _: torch._foreach_add_([x, x, x[0]], 1),
    lambda r, x, tensors: x.copy_(partner(r, x, tensors)),
    lambda r, x, tensors: x.sub_(partner(r, x, tensors)),
    lambda r, x, tensors: torch.maximum(partner(r, x, tensors), x.neg(), out=x),
    lambda r, x, tensors: x.set_(r.choice(tensors)),
]


def run_program(seed):
    r = random.Random(seed)
    shape = [2, r.choice([1, 2, 4]), r.choice([1, 2, 3]), r.choice([2, 3])]
    expected, found = [counting(shape, "cpu")], [counting(shape, "anydnn")]
    for _ in range(STEPS):
        which, choices = r.randrange(len(expected)), r.random()
        writes = r.random() < 0.4 and is_writable(expected[which])
        step = r.choice(WRITES if writes else READS)
        try:
            model = step(random.Random(choices), expected[which], expected)
        except (RuntimeError, IndexError, ValueError):  # it does not suit this tensor
            continue
        result = step(random.Random(choices), found[which], found)
        if not writes and model is not None and model.numel() > 0:
            assert result.shape == model.shape
            if result.stride() != model.stride():  # the two would view it differently
                model, result = model.flatten().clone(), result.flatten().clone()
            expected.append(model)
            found.append(result)
        if r.random() < 0.1:
            torch.anydnn.synchronize()
    for model, result in zip(expected, found, strict=True):
        assert torch.equal(result.cpu(), model)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    run_program(seed)


def convolved(device):
    """Its elements are not in the order that its strides claim."""
    return F.conv2d(counting([2, 2, 3, 3], device), counting([4, 2, 2, 2], device))


def step_both_halves(x):
    halves = [torch.nn.Parameter(x[0]), torch.nn.Parameter(x[1].view(-1))]
    for half in halves:
        half.grad = torch.ones_like(half)
    torch.optim.SGD(halves, lr=1, fused=True).step()


def put_from_other_half(x):
    index = ends(x)
    x[0][index, index, index] = x[1].view(-1)[3:5]


def zero_expanded(x):
    x[0, 0].expand(3, 2, 2).zero_()


@pytest.mark.parametrize("write", [step_both_halves, put_from_other_half, zero_expanded])
def test_a_write_through_views_reaches_the_storage(write):
    expected, found = convolved("cpu"), convolved("anydnn")
    write(expected)
    write(found)
    assert torch.equal(found.cpu(), expected)


def test_a_write_that_sees_one_storage_in_two_types_falls_back():
    torch.anydnn.set_cpu_fallback("warn")
    raw = torch.zeros(16, dtype=torch.uint8, device="anydnn")
    values, index = raw[:8].view(torch.float32), raw[8:].view(torch.int64)
    with pytest.warns(UserWarning, match="one storage in two types"):
        values[index] = torch.full([1], 5.0, device="anydnn")
    assert values.tolist() == [5, 0]
