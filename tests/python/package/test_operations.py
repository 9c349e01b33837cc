"""That Python reaches the table, with the right defaults. tests/conformance checks the numerics."""

import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anydnn
from anydnn import errors


def test_every_operation_of_the_table_is_a_function():
    names = [operation.name for operation in anydnn.operations()]
    assert len(names) > 150
    for name in names:
        assert "key" not in inspect.signature(getattr(anydnn, name)).parameters


def test_the_table_gives_every_output():
    x = anydnn.tensor([[[1.0, 5, 3, 2]]])
    values, indices = anydnn.Operation("max_pool").outputs(x, [2], [2], [0], False, [1])
    assert (values.tolist(), indices.tolist()) == ([[[5, 3]]], [[[1, 2]]])
    assert [piece.item() for piece in anydnn.arange(40).unbind()] == list(range(40))


def test_creation():
    assert anydnn.zeros(2, 3).shape == anydnn.ones([2, 3]).shape == (2, 3)
    assert anydnn.empty().shape == ()
    assert anydnn.ones(1, dtype=np.int8).dtype is anydnn.int8
    assert_array_equal(anydnn.arange(3).numpy(), np.arange(3), strict=True)
    assert anydnn.arange(1, 2, 0.5).tolist() == [1, 1.5]
    assert [anydnn.full(1, v).dtype.name for v in (True, 1, 1.0)] == ["bool", "int64", "float32"]
    assert anydnn.ones_like(anydnn.eye(2)).tolist() == [[1, 1], [1, 1]]


def test_a_seed_and_the_state_repeat_random_numbers():
    anydnn.manual_seed(3)
    first, state, second = anydnn.rand(8).tolist(), anydnn.random_state(), anydnn.rand(8).tolist()
    assert first != second
    anydnn.set_random_state(state)
    assert anydnn.rand(8).tolist() == second
    anydnn.manual_seed(3)
    assert anydnn.rand(8).tolist() == first


def test_dropout_drops_only_in_training():
    x = anydnn.ones(200)
    assert set(x.dropout().tolist()) == {0, 2}
    assert x.dropout(training=False) is x


ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()


@pytest.mark.parametrize("name", [*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne"])
def test_operators(name):
    apply, a, b = getattr(operator, name), np.array([7, 2, 3]), np.array([2, 5, 3])
    x, y = anydnn.tensor(a), anydnn.tensor(b)
    assert_allclose(apply(x, y), apply(a, b), rtol=1e-6)
    assert_allclose(apply(x, 3), apply(a, 3), rtol=1e-6)
    assert_allclose(apply(3, x), apply(3, a), rtol=1e-6)
    assert_allclose(apply(np.int32(3), x).numpy(), apply(3, a), rtol=1e-6)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_operators_in_place_write_through_views(name):
    apply = getattr(operator, "i" + name.strip("_"))
    array = np.array([7, 9, 3], np.float32 if name == "truediv" else np.int64)
    x = anydnn.tensor(array)
    apply(x[1:], 2)
    apply(array[1:], 2)
    assert_array_equal(x.numpy(), array, strict=True)


KEYS = [
    1,
    -1,
    np.int64(1),
    np.s_[:, -2],
    np.s_[1:, ::2, -3:99],
    np.s_[..., 0],
    np.s_[None, 0, ..., None],
    np.s_[2:1],
    np.s_[()],
    [1, 0],
    [],
    np.s_[:, [2, -3], 1:],
    np.s_[[[0], [1]], :, np.array([3, 0])],
    np.s_[None, ..., [0, 2]],
    np.s_[np.eye(2, 3, dtype=bool), [1, 2]],
    np.s_[..., [True, False, False, True]],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_reads_and_writes_as_numpy_does(key):
    array = np.arange(24).reshape(2, 3, 4)
    x = anydnn.tensor(array)
    assert_array_equal(x[key].numpy(), array[key], strict=True)
    x[key] = array[key] = -5
    x[key] *= anydnn.tensor(2)
    array[key] *= 2
    assert_array_equal(x.numpy(), array)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x @ x, errors.InvalidArgumentError, r"^matmul: .*\[2, 3\]"),
        (lambda x: x[2], IndexError, "2"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
        (lambda x: x[True], TypeError, "True"),
        (lambda x: x[[0.5]], ValueError, "float32"),
        (lambda x: x[::-1], ValueError, "step"),
        (lambda x: x + "1", TypeError, "^add: .*str"),
        (lambda x: x == np.ones(3), TypeError, "^eq: .*ndarray"),
        (lambda x: x * 2**64, OverflowError, "^mul: "),
        (lambda x: x.sum(0.5), TypeError, "^sum: "),
        (lambda x: x.reshape(1.5, 4), TypeError, "^reshape: .*float"),
        (lambda x: x.pad([1, 1], "wrap"), ValueError, "reflect.*'wrap'"),
        (lambda x: x.clamp(), ValueError, "^clamp: "),
        (lambda x: operator.ipow(x.to(anydnn.int32), 0.5), ValueError, "int32"),
        (lambda x: anydnn.cat([x, 1]), ValueError, "^cat: .*'parts"),
        (lambda x: anydnn.relu(None), ValueError, "^relu: 'x'"),
        (lambda x: anydnn.zeros([1] * 9), anydnn.Error, "8"),
        (lambda x: anydnn.empty(2**50), MemoryError, "out of memory"),
        (lambda x: anydnn.Operation("juggle"), ValueError, "juggle"),
        (lambda x: x.index_select(0, anydnn.tensor([5])).numpy(), IndexError, "index"),
    ],
)
def test_bad_input_is_an_error_that_says_why(call, error, words):
    x = anydnn.ones(2, 3)
    with pytest.raises(error, match=words):
        call(x)
    assert x.sum().item() == 6


def test_a_chain_of_operations_is_fused(device):
    x, y = anydnn.ones(1000, device=device), anydnn.ones(1000, device=device)
    device.synchronize()
    before = device.counters().kernels_launched
    assert x.mul(2).add(y).relu().sum().item() == 3000
    assert device.counters().kernels_launched - before <= 2
