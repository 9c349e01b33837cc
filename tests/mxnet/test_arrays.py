"""NDArrays on the device: when they move, what they keep alive, and that they serve as any other."""

import copy
import gc
import pickle

import mxnet as mx
import numpy as np
import pytest
from common import (
    LOSS,
    assert_close,
    initialised,
    is_on_device,
    labels,
    noise,
    sequence,
    train_with_gluon,
)
from mxnet import gluon
from mxnet.gluon import nn
from mxnet.ndarray import waitall

import anydnn.mxnet


def test_a_backward_pass_frees_its_memory_without_the_collector(block, batches):
    def in_use():
        mx.nd.waitall()
        return anydnn.Device().counters().bytes_in_use

    anydnn.mxnet.hybridize(block)
    gc.collect()
    start = in_use()
    with mx.autograd.record():
        output = block(batches[0][0])
    one_pass = in_use() - start
    gc.disable()
    try:
        output.backward(retain_graph=True)
        output.backward()
        train_with_gluon(block, batches * 3, "sgd", {})
        assert in_use() - start < 8 * one_pass  # MXNet's threads let go of the last few late
    finally:
        gc.enable()


@pytest.mark.parametrize("optimizer", ["sgd", "nag", "adam", "adagrad"])
@pytest.mark.parametrize("reduce, reads", [(lambda loss: loss.mean(), 0), (mx.nd.mean, 2)])
def test_a_step_reads_only_what_the_script_asks_for(block, batches, optimizer, reduce, reads):
    """Once MXNet has the loss, the gradient of the prediction passes through the host too."""
    options = {"momentum": 0.9} if optimizer in ("sgd", "nag") else {}
    trainer = gluon.Trainer(anydnn.mxnet.hybridize(block).collect_params(), optimizer, options)
    waits, squares = [], gluon.loss.L2Loss()
    for x, y in batches:
        with mx.autograd.record():
            loss = reduce(squares(block(x), y.one_hot(3)))
        loss.backward()
        trainer.step(len(x))
        waits.append(anydnn.Device().counters().host_syncs)
    assert waits[-1] - waits[-4] == 3 * reads
    for parameter in block.collect_params().values():
        assert is_on_device(parameter.data())
        assert parameter.grad_req == "null" or is_on_device(parameter.grad())


def test_an_output_that_is_a_weight_keeps_its_values_after_a_step():
    class Weights(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(3, 2), init="ones")

        def hybrid_forward(self, F, x, weight):
            return F.dot(x, weight), weight.transpose()

    block, x = anydnn.mxnet.hybridize(Weights()), noise(4, 3)
    block.initialize()
    trainer = gluon.Trainer(block.collect_params(), "sgd")
    with mx.autograd.record():
        product, weight = block(x)
    product.backward()
    trainer.step(1)
    assert (weight.asnumpy() == 1).all() and (block.weight.data().asnumpy() != 1).all()


def test_waitall_waits_for_the_device(block, batches):
    output = anydnn.mxnet.hybridize(block)(batches[0][0])
    waitall()  # as it was imported, before the first call of hybridize
    launched = anydnn.Device().counters().kernels_launched
    output.wait_to_read()
    assert anydnn.Device().counters().kernels_launched == launched


@pytest.mark.parametrize(
    "use",
    [
        mx.nd.array,
        copy.deepcopy,
        lambda a: pickle.loads(pickle.dumps(a)),
        lambda a: assigned(mx.nd.zeros(a.shape), slice(None), a),
        lambda a: assigned(mx.nd.zeros((2, *a.shape)), 1, a),
        lambda a: assigned(mx.nd.zeros((2, *a.shape)), [1], a),
        lambda a: assigned(a, slice(None), mx.nd.ones(a.shape)),
        lambda a: assigned(a, 0, 5),
        lambda a: mx.nd.from_dlpack(a.to_dlpack_for_read()),
        lambda a: a.as_np_ndarray().as_nd_ndarray(),
        lambda a: a.reshape(-1)[1:],
        lambda a: a[0],
        lambda a: a.astype("float64").T,
        lambda a: mx.nd.stack(*a),
        lambda a: mx.nd.relu(mx.nd.ones(a.shape), out=a),
        lambda a: np.array([a.size, a.ndim, len(a), a.sum().asscalar(), a.mean().asscalar()]),
    ],
)
def test_an_array_on_the_device_serves_as_any_other(use):
    x = noise(4, 5)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    for array in (block(x), block.weight.data()):
        assert is_on_device(array) and repr(array.context) == "cpu(0)"
        expected = use(mx.nd.array(array.asnumpy()))
        assert_close(use(array), expected, 1e-6)


def assigned(target, key, value):
    target[key] = value
    return target


@pytest.mark.parametrize("backward", [lambda loss: loss.backward(), mx.autograd.backward])
def test_kept_losses_keep_nothing_else_on_the_device(backward):
    x, y = noise(64, 5), labels(512, 64)
    block = anydnn.mxnet.hybridize(initialised(sequence(nn.Dense(512, "tanh"), nn.Dense(512)), x))
    kept, in_use = [], []
    for _ in range(12):
        with mx.autograd.record():
            kept.append(LOSS(block(x), y).mean())
        backward(kept[-1])
        mx.nd.waitall()
        in_use.append(anydnn.Device().counters().bytes_in_use)
    assert in_use[-1] - in_use[1] < 64 * 512 * 4  # one step's activations


@pytest.mark.parametrize("thread_pool", [False, True])
def test_an_output_serves_as_a_loaders_data(thread_pool):
    x = noise(16, 5)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    for _ in range(10 if thread_pool else 1):
        data = gluon.data.SimpleDataset(block(x))
        loader = gluon.data.DataLoader(data, 2, num_workers=2, thread_pool=thread_pool)
        assert_close(mx.nd.concat(*loader, dim=0), block(x), 0)
