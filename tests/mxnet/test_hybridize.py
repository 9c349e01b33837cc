"""The one changed line, in scripts that use Gluon's own autograd, losses and Trainer."""

import copy
import gc
import pickle

import mxnet as mx
import numpy as np
import pytest
from common import (
    LOSS,
    assert_close,
    assert_same_changes,
    initialised,
    labels,
    noise,
    sequence,
    set_weights,
    train_with_gluon,
    weights_of,
)
from mxnet import gluon
from mxnet.gluon import nn

import anydnn.mxnet
from anydnn.errors import InvalidArgumentError, UnsupportedError


def is_on_device(array):
    return type(array) is not mx.nd.NDArray


def test_one_changed_line_trains_with_gluons_trainer(block, batches, tmp_path):
    start = weights_of(block)
    expected, _ = train_with_gluon(block, batches, "rmsprop", {"learning_rate": 0.01})
    set_weights(block, start)
    anydnn.mxnet.hybridize(block)
    actual, _ = train_with_gluon(block, batches, "rmsprop", {"learning_rate": 0.01})
    assert_same_changes(actual, expected, start)

    block.export(str(tmp_path / "net"))
    files = [str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params")]
    imported, x = gluon.SymbolBlock.imports(files[0], "data", files[1]), batches[0][0]
    assert_close(block(x), imported(x), 1e-5)
    assert_close(block(x), anydnn.mxnet.hybridize(imported)(x), 1e-5)


def test_gradients_add_up_and_pass_through_a_block_in_the_middle():
    first, middle, x = nn.Dense(4, "tanh"), nn.Dense(3), noise(5, 2)
    whole = initialised(sequence(first, middle), x)
    whole.collect_params().setattr("grad_req", "add")

    def gradients():
        whole.collect_params().zero_grad()
        for scale in (1, 2):
            with mx.autograd.record():
                y = middle(first(x * scale)).square()
            y.backward()
        with mx.autograd.record():
            hidden = first(x)
            hidden.attach_grad()
            alone = mx.autograd.grad(middle(hidden), [hidden])
        return [p.grad().copy() for p in whole.collect_params().values()] + alone

    expected = gradients()
    anydnn.mxnet.hybridize(middle)
    for ours, theirs in zip(gradients(), expected, strict=True):
        assert_close(ours, theirs, 1e-5)


def test_gradients_reach_weights_after_one_that_needs_none(block, batches):
    x, y = batches[0]
    block[0].weight.grad_req = "null"

    def gradients():
        with mx.autograd.record():
            loss = LOSS(block(x), y)
        return mx.autograd.grad(loss, [block[1].beta.data(), block[3].weight.data()])

    expected = gradients()
    anydnn.mxnet.hybridize(block)
    for ours, theirs in zip(gradients(), expected, strict=True):
        assert_close(ours, theirs, 1e-5)


def test_a_failed_backward_pass_of_mxnets_raises_and_logs_its_reason(
    block, batches, monkeypatch, caplog
):
    def fail(*_, **__):
        raise InvalidArgumentError("the reason")

    with mx.autograd.record():
        output = anydnn.mxnet.hybridize(block)(batches[0][0])
    monkeypatch.setattr(anydnn, "grad", fail)
    with pytest.raises(mx.MXNetError):
        output.backward(mx.nd.ones(output.shape))
        mx.nd.waitall()
    assert "the reason" in caplog.text


def test_a_sparse_input_is_refused():
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(2), noise(3, 4)))
    with pytest.raises(UnsupportedError, match="csr"):
        block(noise(3, 4).tostype("csr"))


def test_a_copy_of_the_block_runs_on_the_device_with_its_own_weights(block, batches):
    x, launched = batches[0][0], lambda: anydnn.Device().counters().kernels_launched
    expected = anydnn.mxnet.hybridize(block)(x)
    duplicate, before = copy.deepcopy(block), launched()
    block[3].bias.data()[:] = 7
    assert_close(duplicate(x), expected, 1e-6)
    assert launched() > before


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


def signs():
    return labels(2, 4, 3) * 2 - 1


LOSSES = {  # with the rest of its arguments, and whether it runs on the device
    "l2": (gluon.loss.L2Loss(0.3), lambda: [noise(12)], True),
    "l1, weighted": (gluon.loss.L1Loss(), lambda: [noise(4, 3), noise(4, 1)], True),
    "huber": (gluon.loss.HuberLoss(0.5, batch_axis=1), lambda: [noise(4, 3)], True),
    "sigmoid": (gluon.loss.SigmoidBCELoss(), lambda: [labels(2, 4, 3)], True),
    "sigmoid, weighted": (
        gluon.loss.SigmoidBCELoss(),
        lambda: [labels(2, 4, 3), None, noise(1, 3).abs()],
        True,
    ),
    "softmax, integers": (LOSS, lambda: [labels(3, 4).astype("int32")], True),
    "softmax, dense": (gluon.loss.SoftmaxCELoss(sparse_label=False), lambda: [noise(4, 3)], True),
    "kl": (gluon.loss.KLDivLoss(False), lambda: [noise(4, 3).softmax()], True),
    "hinge": (gluon.loss.HingeLoss(), lambda: [signs()], True),
    "squared hinge": (gluon.loss.SquaredHingeLoss(), lambda: [signs()], True),
    "logistic": (gluon.loss.LogisticLoss(), lambda: [signs()], True),
    "triplet": (gluon.loss.TripletLoss(), lambda: [noise(4, 3), noise(4, 3)], True),
    "poisson": (gluon.loss.PoissonNLLLoss(), lambda: [labels(5, 4, 3)], True),
    "poisson, with a number": (
        gluon.loss.PoissonNLLLoss(),
        lambda: [labels(5, 4, 3), None, 0.1],
        False,
    ),
    "cosine": (gluon.loss.CosineEmbeddingLoss(), lambda: [noise(4, 3), signs()[:, 0]], False),
    "sdml": (gluon.loss.SDMLLoss(), lambda: [noise(4, 3)], False),
}


@pytest.mark.parametrize("name", LOSSES)
def test_gluons_losses_follow_the_prediction_or_stay_on_the_host(name):
    (loss, make_rest, follows), x = LOSSES[name], noise(4, 5)
    block, rest = initialised(nn.Dense(3), x), make_rest()

    def one_pass():
        with mx.autograd.record():
            value = loss(block(x), *rest)
        value.backward()
        return value, block.weight.grad().copy()

    expected = one_pass()
    anydnn.mxnet.hybridize(block)
    actual = one_pass()
    assert is_on_device(actual[0]) == follows
    for ours, theirs in zip(actual, expected):
        assert_close(ours, theirs, 1e-5)


def test_a_loss_follows_its_changed_settings():
    x, y, loss = noise(4, 5), noise(4, 3), gluon.loss.L2Loss()
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    expected = loss(block(x), y) * 3
    for weight in (3, np.float32(3)):
        loss._weight = 1
        loss(block(x), y)
        loss._weight = weight
        assert_close(loss(block(x), y), expected, 1e-6)
    with pytest.raises(ValueError, match="Cannot reshape"):  # which is MXNet's
        loss(block(x), x)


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


def test_a_backward_pass_after_a_step_reads_the_new_weights_as_mxnets_does(batches):
    block = initialised(sequence(nn.Dense(4, "tanh"), nn.Dense(3)), batches[0][0])
    start = weights_of(block)

    def gradient():
        trainer = gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 1})
        with mx.autograd.record():
            loss = LOSS(block(batches[0][0]), batches[0][1])
        loss.backward(retain_graph=True)
        trainer.step(8)
        loss.backward()
        return block[0].weight.grad().copy()

    expected = gradient()
    set_weights(anydnn.mxnet.hybridize(block), start)
    assert_close(gradient(), expected, 1e-5)


def test_a_backward_pass_through_a_freed_graph_is_refused(block, batches):
    with mx.autograd.record():
        output = anydnn.mxnet.hybridize(block)(batches[0][0])
        first, second = output.sum(), output.mean()
    first.backward()
    with pytest.raises(InvalidArgumentError, match="retain_graph"):
        second.backward()
    with pytest.raises(mx.MXNetError, match="computational graph"):
        first.backward()


def test_each_call_has_its_own_dropout_and_so_has_its_backward_pass():
    block, x = (
        sequence(nn.Dense(64, use_bias=False, weight_initializer="ones"), nn.Dropout(0.5)),
        mx.nd.ones((1, 1)),
    )
    anydnn.mxnet.hybridize(block).initialize()
    with mx.autograd.record():
        outputs = [block(x) for _ in range(3)]
    for output in outputs:
        output.backward()
        assert_close(block[0].weight.grad().asnumpy().T, output, 0)
    assert len({output.asnumpy().tobytes() for output in outputs}) == 3
    anydnn.manual_seed(1)
    with mx.autograd.train_mode():
        assert_close(block(x), outputs[0], 0)


def test_a_block_follows_its_inputs_shapes_and_types():
    block = sequence(nn.HybridLambda(lambda F, x: x.square().sum(1)))
    anydnn.mxnet.hybridize(block)
    for shape, dtype in [((2, 3), "float32"), ((5, 2), "float32"), ((2, 3), "float16")] * 2:
        x = labels(4, *shape).astype(dtype)
        assert_close(block(x), x.square().sum(1), 0)


@pytest.mark.parametrize("on_store", [False, True])
def test_several_contexts_train_as_in_mxnet(batches, on_store):
    contexts = [mx.cpu(0), mx.cpu(1)]
    block = initialised(sequence(nn.Dense(4, "tanh"), nn.Dense(3)), batches[0][0])
    block.collect_params().reset_ctx(contexts)
    start = weights_of(block)

    def train():
        options = {"learning_rate": 0.1, "momentum": 0.9}
        trainer = gluon.Trainer(block.collect_params(), "sgd", options, update_on_kvstore=on_store)
        for batch in batches:
            parts = zip(*[gluon.utils.split_and_load(array, contexts) for array in batch])
            with mx.autograd.record():
                losses = [LOSS(block(x), y) for x, y in parts]
            for loss, context in zip(losses, contexts):
                assert loss.context == context
                loss.backward()
            trainer.step(8)
        return weights_of(block)

    expected = train()
    set_weights(anydnn.mxnet.hybridize(block), start)
    assert_same_changes(train(), expected, start)


def test_waitall_waits_for_the_device(block, batches):
    output = anydnn.mxnet.hybridize(block)(batches[0][0])
    mx.nd.waitall()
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


def test_a_block_under_autocast_gives_float32_for_bfloat16():
    x = noise(4, 5)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    exact = block(x).asnumpy()
    with anydnn.autocast("bfloat16"):
        rounded = block(x) * 1
    assert_close(rounded, exact, 2e-2)
    assert (rounded.asnumpy() != exact).any()
