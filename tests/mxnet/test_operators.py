"""Every supported operator, against MXNet's."""

import json

import mxnet as mx
import pytest
from common import check_block, embedding, initialised, labels, noise
from mxnet import gluon
from mxnet.gluon import loss, nn, rnn

import anydnn.mxnet

IMAGES, ROWS, STEPS = (2, 4, 7, 6), (3, 5), (4, 3, 5)


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def hybrid_forward(self, F, x):
        return self.cell.unroll(STEPS[0], x, layout="TNC", merge_outputs=True)[0]


def layer(make, *shapes):
    return lambda: (make(), [noise(*shape) for shape in shapes])


def function(body, *shapes):
    return layer(lambda: nn.HybridLambda(body), *shapes or [STEPS])


def indexed(body, index):
    return lambda: (nn.HybridLambda(body), [noise(*STEPS), mx.nd.array(index)])


def by_length(name, **options):
    def body(F, x, lengths):
        return getattr(F, name)(x, F.BlockGrad(lengths), use_sequence_length=True, **options)

    return indexed(body, [2, 1, 3, 2] if options.get("axis") else [2, 4, 1])


def binary(name):
    return function(lambda F, a, b: getattr(F, name)(a.abs() + 0.1, b) * a, STEPS, (1, 3, 1))


UNARY = "abs erf exp expm1 relu sigmoid sign square sin cos tanh negative softsign identity"
COMPARISONS = "equal not_equal greater greater_equal lesser lesser_equal"

CASES = {
    "dense": layer(lambda: nn.Dense(4, use_bias=False), STEPS),
    "dense by row": layer(lambda: nn.Dense(4, flatten=False), STEPS),
    "conv1d": layer(lambda: nn.Conv1D(3, 2, use_bias=False), STEPS),
    "conv2d": layer(lambda: nn.Conv2D(6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), IMAGES),
    "conv3d": layer(lambda: nn.Conv3D(3, 2), (2, 2, 3, 4, 3)),
    "deconvolution": layer(
        lambda: nn.Conv2DTranspose(6, 3, 2, 1, 1, groups=2, in_channels=4), IMAGES
    ),
    "max pool": layer(lambda: nn.MaxPool2D(3, 2, 1), IMAGES),
    "max pool, full": layer(lambda: nn.MaxPool2D(3, 2, ceil_mode=True), IMAGES),
    "avg pool": layer(lambda: nn.AvgPool2D(3, 2, 1), IMAGES),
    "avg pool, no padding": layer(lambda: nn.AvgPool1D(3, 2, 1, count_include_pad=False), STEPS),
    "avg pool, full": layer(lambda: nn.AvgPool2D(3, 2, 1, ceil_mode=True), IMAGES),
    "sum pool": function(lambda F, x: F.Pooling(x, kernel=(2, 2), pool_type="sum"), IMAGES),
    "global sum": function(lambda F, x: F.Pooling(x, global_pool=True, pool_type="sum"), IMAGES),
    "global max": layer(nn.GlobalMaxPool2D, IMAGES),
    "global avg": layer(nn.GlobalAvgPool1D, STEPS),
    "adaptive": function(lambda F, x: F.contrib.AdaptiveAvgPooling2D(x, (3, 4)), IMAGES),
    "upsampling": function(lambda F, x: F.UpSampling(x, scale=2, sample_type="nearest"), IMAGES),
    "batch norm": layer(lambda: nn.BatchNorm(momentum=0.7, epsilon=0.1), ROWS),
    "batch norm, last axis": layer(lambda: nn.BatchNorm(axis=-1, center=False), IMAGES),
    "batch norm, frozen": layer(lambda: nn.BatchNorm(use_global_stats=True), IMAGES),
    "batch norm of one": layer(lambda: nn.BatchNorm(epsilon=0.1), (1, 5)),
    "group norm": layer(lambda: nn.GroupNorm(2), IMAGES),
    "layer norm": layer(lambda: nn.LayerNorm(axis=1), STEPS),
    "instance norm": layer(lambda: nn.InstanceNorm(scale=True), IMAGES),
    "softrelu": layer(lambda: nn.Activation("softrelu"), ROWS),
    "softsign layer": layer(lambda: nn.Activation("softsign"), ROWS),
    "leaky": layer(lambda: nn.LeakyReLU(0.1), ROWS),
    "prelu": layer(lambda: nn.PReLU(in_channels=4), IMAGES),
    "elu": layer(lambda: nn.ELU(0.7), ROWS),
    # Below 0, MXNet's gradient is not that of its SELU.
    "selu": function(lambda F, x: F.BlockGrad(F.LeakyReLU(x, act_type="selu")) * x),
    "gelu": layer(nn.GELU, ROWS),
    "swish": layer(nn.Swish, ROWS),
    "softmax": function(lambda F, x: [F.softmax(x, axis=1, temperature=2), F.log_softmax(x)]),
    "softmax activation": function(lambda F, x: F.SoftmaxActivation(x, mode="channel")),
    "no dropout": function(lambda F, x: F.Dropout(x, p=0)),
    "embedding": lambda: (embedding(4, 3), [mx.nd.array([[0, 3], [7, 1]])]),
    "gru": layer(lambda: rnn.GRU(4, 2, bidirectional=True), STEPS),
    "relu rnn": layer(lambda: rnn.RNN(4), STEPS),
    "tanh rnn": layer(lambda: rnn.RNN(4, 2, activation="tanh"), STEPS),
    "lstm with states": lambda: (rnn.LSTM(2), [noise(*STEPS), [noise(1, 3, 2), noise(1, 3, 2)]]),
    "packed weights": function(
        lambda F, x, w, h: F.RNN(x, w, h, state_size=2, num_layers=1, mode="gru"),
        *(STEPS, (54,), (1, 3, 2)),
    ),
    "lstm cell": layer(lambda: Unrolled(rnn.LSTMCell(4)), STEPS),
    "gru cell": layer(lambda: Unrolled(rnn.GRUCell(4)), STEPS),
    "sequences": function(
        lambda F, x: [F.SequenceLast(x), F.SequenceReverse(x), F.SequenceMask(x)]
    ),
    "last by length": by_length("SequenceLast", axis=1),
    "mask by length": by_length("SequenceMask", value=-2),
    "reverse by length": by_length("SequenceReverse"),
    "cross entropy": lambda: (loss.SoftmaxCrossEntropyLoss(), [noise(*ROWS), labels(5, 3)]),
    "l2": layer(loss.L2Loss, ROWS, ROWS),
    "huber": layer(loss.HuberLoss, ROWS, ROWS),
    "sigmoid cross entropy": layer(loss.SigmoidBCELoss, ROWS, ROWS),
    "flatten": layer(nn.Flatten, IMAGES),
    "reshape": function(lambda F, x: [x.reshape(s) for s in ((0, -1), (-3, -2), (-4, 2, -1, -2))]),
    "reshape from the right": function(lambda F, x: x.reshape((-1, 0), reverse=True)),
    "transpose": function(lambda F, x: [x.transpose(), x.transpose((1, 0, 2)), x.swapaxes(0, 2)]),
    "squeeze": function(lambda F, x: [x.squeeze(), x.expand_dims(-1).squeeze(1)], (3, 1, 2)),
    "broadcast": function(
        lambda F, x: [F.broadcast_to(x, shape=(0, 4, 0)), F.broadcast_axis(x, axis=1, size=3)],
        (3, 1, 2),
    ),
    "broadcast like": function(lambda F, a, b: a.broadcast_like(b) * b, (1, 5), ROWS),
    "tile and flip": function(lambda F, x: F.reverse(F.tile(x, (2, 1)), axis=(0, 2))),
    "join": function(lambda F, x: [F.concat(x, x * x), F.stack(x, -x, axis=2), F.add_n(x, x, x)]),
    "split": function(lambda F, x: [F.split(x, 2, 0)[1], F.split(x, 3, squeeze_axis=True)[2]]),
    "slice": function(lambda F, x: x.slice((1, None, -1), (None, 2, 0), (2, None, -2))),
    "slice axis": function(lambda F, x: x.slice_axis(-1, -3, None)),
    "reflect": layer(lambda: nn.ReflectionPad2D(2), IMAGES),
    "pad": function(lambda F, x: x.pad("constant", (0, 0, 0, 0, 1, 2, 3, 0), 7), IMAGES),
    "edge": function(lambda F, x: x.pad("edge", (0, 0, 0, 0, 1, 2, 3, 0)), IMAGES),
    "pick": indexed(lambda F, x, i: F.pick(x, i, axis=0), [[0, 1, 9, -1, 3]] * 3),
    "pick from rows": lambda: (
        nn.HybridLambda(lambda F, x, i: [x.pick(i), x.pick(i, axis=1, keepdims=True)]),
        [noise(*ROWS), mx.nd.array([9, -1, 3])],
    ),
    "take": indexed(lambda F, x, i: F.take(x, i, axis=1), [[0, 2], [2, 1]]),
    "one hot": indexed(lambda F, x, i: F.broadcast_mul(x, F.one_hot(i, 5, 3, -1)), [0, 7, 2]),
    "constants": function(
        lambda F, x: F.ones(STEPS) * x + F.zeros(STEPS) + x.ones_like() + x.zeros_like()
    ),
    "cast": function(lambda F, x: (x.astype("float64") * 3).astype("float32")),
    "clip": function(lambda F, x: x.clip(-0.5, 0.2)),
    "where": function(lambda F, x: F.where(x.sum(axis=(1, 2)) > 0, x, x * x)),
    "blocked": function(lambda F, x: F.BlockGrad(x) * x + x.floor() + x.ceil()),
    "reductions": function(lambda F, x: [x.sum(), x.max(-1), x.min((0, 2), True), x.norm(1, 1)]),
    "mean of the rest": function(lambda F, x: F.mean(x, axis=1, exclude=True)),
    "dot": function(lambda F, a, b: F.dot(a, b, transpose_a=True), ROWS, ROWS),
    "batch dot": function(lambda F, a, b: F.batch_dot(a, b, transpose_b=True), STEPS, STEPS),
    "unary": function(lambda F, x: [getattr(F, name)(x) for name in UNARY.split()]),
    "on positives": function(
        lambda F, x: [f(x * x + 1) for f in (F.log, F.log1p, F.reciprocal, F.rsqrt, F.sqrt)]
    ),
    "scalars": function(lambda F, x: (2 - x) / 3 + 1 / (x**2 + 1) - 0.5 + F.power(2, x) * 2),
    "same shapes": function(
        lambda F, a, b: [a - b, a / b.exp(), F.maximum(a, b), F.minimum(a, b), a.exp() ** b],
        *(ROWS, ROWS),
    ),
    "bounds": function(lambda F, x: F.maximum(x, 0.3) + F.minimum(x, -0.1)),
    "comparisons": function(
        lambda F, x: [
            x * test
            for a, b in ((x.ceil(), 1), (x.ceil(), (-x).ceil() + 1))
            for test in (a == b, a != b, a > b, a >= b, a < b, a <= b)
        ]
    ),
    **{
        name: binary(f"broadcast_{name}")
        for name in f"add sub mul div power maximum minimum {COMPARISONS}".split()
    },
}


@pytest.mark.parametrize("name", CASES)
def test_matches_mxnet(name):
    block, inputs = CASES[name]()
    check_block(block, *inputs)


def test_every_operator_has_a_case():
    seen = set()
    for case in CASES.values():
        block, inputs = case()
        initialised(block, *inputs).hybridize()
        block(*inputs)
        seen |= {node["op"] for node in json.loads(block._cached_graph[1].tojson())["nodes"]}
    in_test_training = {
        name for name in anydnn.mxnet.operators() if "Output" in name or "oss" in name
    }
    assert set(anydnn.mxnet.operators()) - seen == in_test_training | {"_Plus"}  # in test_files


@pytest.mark.parametrize("axes", [(), (1,)])
def test_dropout_masks_the_output_and_its_gradient_only_in_training(axes):
    block, x = anydnn.mxnet.hybridize(nn.Dropout(0.75, axes)), mx.nd.ones((2000, 4))
    x.attach_grad()
    with mx.autograd.record():
        y = block(x)
    y.backward()
    values = y.asnumpy()
    assert set(values.flat) == {0, 4} and 0.85 < values.mean() < 1.15
    assert (values == values[:, :1]).all() == bool(axes)
    assert (x.grad.asnumpy() == values).all() and (block(x).asnumpy() == 1).all()
