"""Training, against Gluon's Trainer and the Module API. Weights agree to 1e-4 of their change."""

import mxnet as mx
import numpy as np
import pytest
from common import (
    LOSS,
    assert_close,
    assert_same_changes,
    set_weights,
    train_with_gluon,
    weights_of,
)
from mxnet import gluon
from mxnet.gluon import nn

import anydnn.mxnet
from anydnn.errors import FileError, InvalidArgumentError, UnsupportedError
from anydnn.mxnet import Model, Trainer


@pytest.mark.parametrize("extras", [{}, {"wd": 0.1, "clip_gradient": 0.05}])
@pytest.mark.parametrize(
    "optimizer, options",
    [
        ("sgd", {}),
        ("sgd", {"momentum": 0.9}),
        ("nag", {}),
        ("nag", {"momentum": 0.8}),
        ("adam", {"beta1": 0.8, "epsilon": 1e-3}),
        ("adagrad", {"eps": 1e-3}),
    ],
)
def test_optimizers_match_gluons(block, batches, optimizer, options, extras):
    def settings():
        halving = mx.lr_scheduler.FactorScheduler(2, 0.5)
        return {"learning_rate": 0.1, "lr_scheduler": halving, **options, **extras}

    block[3].bias.lr_mult, block[3].weight.wd_mult, block[1].beta.grad_req = 2, 0.5, "null"
    start, model = weights_of(block), Model.from_block(block, batches[0][0])
    expected, last_loss = train_with_gluon(block, batches, optimizer, settings())

    trainer = Trainer(model, LOSS, optimizer, settings())
    losses = [trainer.step(x, y) for x, y in batches]
    model.update_block()
    assert_same_changes(weights_of(block), expected, start)
    assert float(losses[-1]) == pytest.approx(last_loss, rel=1e-5)

    set_weights(anydnn.mxnet.hybridize(block), start)
    actual, loss = train_with_gluon(block, batches, optimizer, settings())
    assert_same_changes(actual, expected, start)
    assert loss == pytest.approx(last_loss, rel=1e-5)


HEADS = {
    "softmax": lambda x, y: mx.sym.SoftmaxOutput(x, y),
    "softmax, valid": lambda x, y: mx.sym.SoftmaxOutput(
        x, y, grad_scale=3, use_ignore=True, ignore_label=1, normalization="valid"
    ),
    "softmax, batch": lambda x, y: mx.sym.SoftmaxOutput(x, y, normalization="batch"),
    "linear": lambda x, y: mx.sym.LinearRegressionOutput(x, y.one_hot(3)),
    "absolute": lambda x, y: mx.sym.MAERegressionOutput(x, y.one_hot(3), grad_scale=2),
    "logistic": lambda x, y: mx.sym.LogisticRegressionOutput(x, y.one_hot(3)),
    "made": lambda x, y: mx.sym.MakeLoss(x.pick(y, keepdims=True).square(), normalization="batch"),
    "made of a vector": lambda x, y: mx.sym.MakeLoss(x.pick(y) ** 2, 0.5, normalization="batch"),
    "made plainly": lambda x, y: mx.sym.make_loss(x.pick(y).square()),
}


@pytest.mark.parametrize("head", HEADS)
def test_a_checkpoint_of_the_module_api_trains_as_it_does_there(head, batches, tmp_path):
    hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4)).tanh()
    symbol = HEADS[head](mx.sym.FullyConnected(hidden, num_hidden=3), mx.sym.var("label"))
    module = mx.mod.Module(symbol, label_names=["label"])
    module.bind([("data", (8, 2, 5, 5))], [("label", (8,))])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer="sgd", optimizer_params={"learning_rate": 0.1})
    prefix = str(tmp_path / "net")
    module.save_checkpoint(prefix, 0)
    model = Model.load(f"{prefix}-symbol.json", f"{prefix}-0000.params")
    trainer = Trainer(model, None, "sgd", {"learning_rate": 0.1})
    for x, y in batches:
        module.forward_backward(mx.io.DataBatch([x], [y]))
        module.update()
        mx.nd.waitall()  # its engine does not know that the backward pass writes the statistics
        trainer.step(x, y)
    module.save_checkpoint(prefix, 1)
    model.export(prefix, 2)

    start, expected, actual = (mx.nd.load(f"{prefix}-000{epoch}.params") for epoch in range(3))
    assert_same_changes(actual, expected, start)
    module.forward(mx.io.DataBatch([x], [y]), is_train=False)
    assert_close(model(*[x, y][: len(model.inputs)]), module.get_outputs()[0], 1e-4)


def test_training_resumes_from_files_and_never_waits(block, batches, tmp_path):
    def loss(output, label):
        return output.cross_entropy(label.to("int64"), "none")

    model = Model.from_block(block, batches[0][0])
    trainer = Trainer(model, loss, "adam", {"learning_rate": 0.01})
    for batch in batches[:3]:
        trainer.step(*batch)
    resumed = Model.load(*model.export(tmp_path / "net"))
    trainer.save_states(tmp_path / "states")
    second = Trainer(resumed, loss, "adam", {"learning_rate": 0.01})
    second.load_states(tmp_path / "states")

    waits = model.device.counters().host_syncs
    for batch in batches[3:]:
        trainer.step(*batch)
        second.step(*[array.asnumpy() for array in batch])
    assert model.device.counters().host_syncs == waits
    for name, weight in model.parameters.items():
        assert_close(resumed.parameters[name], weight, 1e-5, name)

    with pytest.raises(InvalidArgumentError, match="state of adam, not of sgd"):
        Trainer(model, loss, "sgd").load_states(tmp_path / "states")
    anydnn.save({"x": anydnn.zeros(1)}, tmp_path / "other")
    with pytest.raises(FileError, match="save_states"):
        second.load_states(tmp_path / "other")


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: nn.HybridLambda(lambda F, x: F.LRN(x, nsize=3)), "LRN 'hybridlambda"),
        (lambda: nn.HybridLambda(lambda F, x: F.LeakyReLU(x, act_type="rrelu")), "rrelu"),
        (lambda: nn.Embedding(3, 2, sparse_grad=True), "sparse_grad"),
        (lambda: nn.MaxPool1D(layout="NWC"), "layout=NWC"),
        (lambda: gluon.rnn.LSTM(4, projection_size=2), "projection_size=2"),
        (lambda: nn.Sequential(), "HybridSequential"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(make, words):
    block, x = make(), mx.nd.zeros((2, 3, 4, 4)[: 4 if "LRN" in words else 3])
    block.initialize()
    for _ in range(2):
        with pytest.raises(UnsupportedError, match=words):
            anydnn.mxnet.hybridize(block)(x)
    with pytest.raises(UnsupportedError, match=words):
        Model.from_block(block, x)


def test_bad_settings_and_batches_are_refused_and_change_nothing(block, batches):
    (x, y), model = batches[0], Model.from_block(block, batches[0][0])
    with pytest.raises(UnsupportedError, match="ftrl"):
        Trainer(model, LOSS, "ftrl")
    with pytest.raises(UnsupportedError, match="multi_precision"):
        Trainer(model, LOSS, "sgd", {"multi_precision": True})
    with pytest.raises(InvalidArgumentError, match="beta2"):
        Trainer(model, LOSS, "adam", {"beta2": 1})
    with pytest.raises(InvalidArgumentError, match="needs a loss"):
        Trainer(model, None, "sgd")

    trainer, before = Trainer(model, LOSS, "sgd"), model(x).numpy()
    with pytest.raises(InvalidArgumentError, match="labels"):
        trainer.step(x)
    with pytest.raises(InvalidArgumentError, match="Convolution 'conv"):
        trainer.step(x[:, :1], y)
    with pytest.raises(InvalidArgumentError, match="batch size"):
        trainer.step(x.asnumpy()[:0], y.asnumpy()[:0])
    assert trainer.steps == 0 and np.array_equal(model(x).numpy(), before)
