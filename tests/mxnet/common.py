"""Comparisons with MXNet on its own CPU."""

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.gluon import nn

import anydnn.mxnet

LOSS = gluon.loss.SoftmaxCrossEntropyLoss()


def noise(*shape):
    return mx.nd.random.normal(shape=shape)


def labels(classes, *shape):
    return mx.nd.random.randint(0, classes, shape).astype("float32")


def as_numpy(array):
    return array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array)


def is_on_device(array):
    return type(array) is not mx.nd.NDArray


def assert_close(actual, expected, tolerance, what="", least=1e-3):
    """No element is further off than `tolerance` times the largest expected one, or `least`."""
    actual, expected = as_numpy(actual), as_numpy(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    error = np.abs(actual.astype(np.float64) - expected).max()
    assert error <= tolerance * max(np.abs(expected).max(), least), f"{what}: off by {error}"


def flattened(values):
    if isinstance(values, list | tuple):
        return [leaf for value in values for leaf in flattened(value)]
    return [values]


def sequence(*layers):
    block = nn.HybridSequential()
    block.add(*layers)
    return block


def embedding(rows, width):
    """MXNet's fails if it is asked for the gradient of the indices."""
    return sequence(nn.HybridLambda(lambda F, x: F.BlockGrad(x)), nn.Embedding(rows, width))


def lenet():
    return sequence(
        nn.Conv2D(20, 5, activation="tanh"),
        nn.MaxPool2D(2),
        nn.Conv2D(50, 5, activation="tanh"),
        nn.MaxPool2D(2),
        nn.Dense(500, activation="tanh"),
        nn.Dense(10),
    )


def initialised(block, *inputs):
    """With no weight left at 0 or 1, where a mix-up would not show."""
    block.initialize(mx.init.Xavier(magnitude=2))
    block(*inputs)
    for parameter in block.collect_params().values():
        if len(parameter.shape) == 1:
            parameter.data()[:] += mx.nd.random.uniform(0.05, 0.2, parameter.shape)
    return block


def weights_of(block):
    return {name: p.data().copy() for name, p in block.collect_params().items()}


def set_weights(block, weights):
    for name, parameter in block.collect_params().items():
        parameter.set_data(weights[name])


def train_with_gluon(block, batches, optimizer, options):
    trainer = gluon.Trainer(block.collect_params(), optimizer, options)
    for x, y in batches:
        with mx.autograd.record():
            loss = LOSS(block(x), y)
        loss.backward()
        trainer.step(len(x))
    return weights_of(block), loss.mean().asscalar()


def assert_same_changes(actual, expected, start):
    """With no updates, every change would be off by all of its size."""
    for name in expected:
        assert_close(actual[name] - start[name], expected[name] - start[name], 1e-4, name, 1e-2)
    assert max((expected[name] - start[name]).abs().max().asscalar() for name in start) > 1e-2


def one_pass(block, inputs):
    """The outputs in both modes, the gradients of a weighting of them, and the statistics."""
    results = {f"inference {i}": y.copy() for i, y in enumerate(flattened(block(*inputs)))}
    for x in flattened(inputs):
        x.attach_grad()
    block.collect_params().zero_grad()
    with mx.autograd.record():
        outputs = flattened(block(*inputs))
    random = np.random.default_rng(0)
    weighting = [mx.nd.array(random.normal(size=y.shape), dtype=y.dtype) for y in outputs]
    results |= {f"training {i}": y.copy() for i, y in enumerate(outputs)}
    mx.autograd.backward(outputs, weighting)
    results |= {f"gradient of input {i}": x.grad.copy() for i, x in enumerate(flattened(inputs))}
    for name, p in block.collect_params().items():
        results[name] = (p.data() if p.grad_req == "null" else p.grad()).copy()
    return results


def check_block(block, *inputs, tolerance=2e-5):
    start = weights_of(initialised(block, *inputs))
    block.hybridize()
    expected = one_pass(block, inputs)
    set_weights(block, start)
    before = anydnn.Device().counters().kernels_launched
    actual = one_pass(anydnn.mxnet.hybridize(block), inputs)
    # The gradient of a shift before a normalisation is little but rounding.
    trained = [name for name, p in block.collect_params().items() if p.grad_req != "null"]
    largest = max((float(expected[name].abs().max().asscalar()) for name in trained), default=0)
    for name in expected:
        least = largest / 100 if name.endswith(("bias", "beta")) else 1e-3
        assert_close(actual[name], expected[name], tolerance, name, least)
    return anydnn.Device().counters().kernels_launched - before
