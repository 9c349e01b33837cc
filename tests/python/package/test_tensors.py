"""Tensors, devices, and exchange with NumPy and through DLPack."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anydnn
from anydnn import errors

NUMPY_TYPES = [dtype for dtype in anydnn.DType if dtype is not anydnn.bfloat16]


def test_devices_are_listed_and_opened():
    listed = anydnn.devices()
    assert [info.id for info in listed if info.is_default] == [anydnn.Device().id]
    assert anydnn.Device(" CPU") == anydnn.Device("cpu") != anydnn.Device("vulkan")
    assert len({anydnn.Device("cpu"), anydnn.Device("cpu")}) == 1
    assert anydnn.Device("cpu").supports(anydnn.float64)
    with pytest.raises(anydnn.Error, match="abacus"):
        anydnn.Device("abacus")


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_arrays_of_any_layout_make_the_round_trip(device, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype.name).transpose(2, 0, 1)[::-2]
    x = anydnn.tensor(array, device=device)
    assert (x.dtype, x.shape, x.device) == (dtype, array.shape, device)
    assert_array_equal(x.numpy(), array, strict=True)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, anydnn.bool),
        ([[1, 2**40]], anydnn.int64),
        ([1, 2.5], anydnn.float32),
        ([], anydnn.float32),
        (np.float64(0.1), anydnn.float64),
        (np.array([1, 256], ">i4"), anydnn.int32),
        (np.zeros((2, 0), np.int8), anydnn.int8),
    ],
)
def test_the_type_follows_the_data(data, dtype):
    x = anydnn.tensor(data)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, np.shape(data), np.asarray(data).tolist())


def test_bfloat16_rounds_and_is_read_as_float32(device):
    x = anydnn.tensor([1.0, 1.001, 1e30], "bfloat16", device)
    assert_array_equal(x.numpy(), np.float32([1, 1, 1.578125 * 2.0**99]), strict=True)
    assert anydnn.tensor(x).dtype is anydnn.bfloat16


def test_data_is_copied_both_ways(device):
    array = np.ones(3, np.float32)
    x = anydnn.tensor(array, device=device)
    array[:] = 9
    x.numpy()[:] = 7
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("data", [np.zeros(2, np.uint32), [1j], ["a"], [2**70]])
def test_other_types_are_refused_by_name(data):
    with pytest.raises(errors.UnsupportedError, match=np.asarray(data).dtype.name):
        anydnn.tensor(data)


def test_a_tensor_acts_as_a_number_and_a_sequence():
    x = anydnn.tensor([[1.5], [0]])
    assert (float(x[0]), int(x[0]), bool(x[1]), f"{x[0]:.2f}") == (1.5, 1, False, "1.50")
    assert [row.item() for row in x] == [1.5, 0]
    assert repr(x[0]) == "tensor([1.5], dtype=anydnn.float32, device='cpu')"
    assert x not in (None, "x") and x in {x}
    with pytest.raises(ValueError, match=r"\(2, 1\)"):
        bool(x)
    with pytest.raises(TypeError, match="anydnn.tensor"):
        anydnn.Tensor([1])


@pytest.mark.parametrize("dtype", [anydnn.float16, "float16", np.float16])
def test_to_takes_a_type_in_any_form(dtype):
    assert anydnn.ones(2).to(dtype).dtype is anydnn.float16


def test_assignment_drops_leading_dimensions_of_one():
    x = anydnn.zeros(2, 3)
    x[0] = anydnn.ones(1, 3)
    assert x.tolist() == [[1, 1, 1], [0, 0, 0]]


def test_moving_and_casting(device):
    x = anydnn.tensor([1.5, -2], device=device)
    assert x.to(device) is x and x.to(anydnn.float32) is x
    assert x.to("cpu").device.id == "cpu"
    assert x.to(anydnn.int8).tolist() == [1, -2]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_stand_alone(device, duplicate):
    x = anydnn.tensor([1, 2], anydnn.bfloat16, device, requires_grad=True)
    y = duplicate(x)
    x.detach().fill_(0)
    assert (y.tolist(), y.dtype, y.device, y.requires_grad) == ([1, 2], x.dtype, device, True)


class Unversioned:
    """A library from before DLPack 1."""

    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__()


@pytest.mark.parametrize("wrap", [lambda array: array, Unversioned])
def test_dlpack_borrows_an_array_for_as_long_as_a_view_lives(wrap):
    array = np.arange(6.0)
    alive = weakref.ref(array)
    x = anydnn.from_dlpack(wrap(array.reshape(2, 3).T))
    x[0] += 10
    assert array.tolist() == [10, 1, 2, 13, 4, 5]
    row = x[1]
    del array, x
    assert alive() is not None and row.tolist() == [1, 4]
    del row
    assert alive() is None


@pytest.mark.parametrize("wrap", [lambda x: x, Unversioned])
def test_dlpack_lends_a_cpu_tensor(wrap):
    x = anydnn.arange(6).reshape(2, 3)
    array = np.from_dlpack(wrap(x.T[1:]))
    x *= 2
    del x
    assert array.tolist() == [[2, 8], [4, 10]]


def test_a_capsule_that_nobody_takes_frees_its_memory():
    cpu = anydnn.Device("cpu")
    gc.collect()
    cpu.synchronize()
    before = cpu.counters().bytes_in_use
    capsules = [anydnn.ones(1 << 16).__dlpack__(max_version=v) for v in (None, (1, 0))]
    assert cpu.counters().bytes_in_use >= before + (2 << 18)
    del capsules
    assert cpu.counters().bytes_in_use == before


def test_dlpack_refuses_what_it_cannot_share():
    on_gpu = anydnn.ones(2, device="vulkan")
    with pytest.raises(BufferError, match="vulkan:0"):
        on_gpu.__dlpack__()
    assert np.from_dlpack(on_gpu, copy=True).tolist() == [1, 1]
    assert np.from_dlpack(on_gpu, device="cpu").tolist() == [1, 1]
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(anydnn.ones(2).requires_grad_())
    with pytest.raises(anydnn.Error, match="negative"):
        anydnn.from_dlpack(np.arange(3)[::-1])


@pytest.mark.parametrize("wait", [anydnn.Tensor.numpy, lambda x: x.device.synchronize()])
def test_other_threads_run_during_a_wait(wait):
    x = anydnn.ones(4)
    waiting, seen, go = False, [], threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), seen.append(waiting)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now only giving up the GIL lets the other thread run
    try:
        waiting = True
        go.set()
        for _ in range(100_000):
            wait(x)
            if seen:
                break
        waiting = False
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert seen == [True]


def test_it_needs_no_pytorch_and_exits_quietly():
    program = "import sys, anydnn; kept = anydnn.ones(2) + 1; sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_command_is_the_native_one():
    command = [sys.executable, "-m", "anydnn"]
    assert '"cpu"' in subprocess.check_output([*command, "devices", "--json"], text=True)
    assert subprocess.run([*command, "juggle"], capture_output=True, check=False).returncode != 0
