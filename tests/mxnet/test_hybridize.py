"""The one changed line, in scripts that use Gluon's own autograd and Trainer."""

import copy
import subprocess
import sys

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
from mxnet.contrib import autograd as legacy
from mxnet.gluon import nn

import anydnn.mxnet
from anydnn.errors import InvalidArgumentError, UnsupportedError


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


@pytest.mark.parametrize(
    "optimizer, options", [("sgd", {"momentum": -0.5}), ("adagrad", {"clip_gradient": -1})]
)
def test_odd_settings_keep_mxnets_meaning(block, batches, optimizer, options):
    start, options = weights_of(block), {"learning_rate": 0.1, **options}
    expected, _ = train_with_gluon(block, batches, optimizer, options)
    set_weights(anydnn.mxnet.hybridize(block), start)
    assert_same_changes(train_with_gluon(block, batches, optimizer, options)[0], expected, start)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_weight_that_missed_a_step_gets_mxnets_scheduled_rate(optimizer):
    x = noise(4, 3)
    body, head = (initialised(sequence(nn.Dense(3), nn.Dense(3)), x) for _ in range(2))
    both = sequence(body, head)

    def train():
        schedule = mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=0.1)
        options = {"learning_rate": 0.1, "lr_scheduler": schedule}
        trainer = gluon.Trainer(list(both.collect_params().values()), optimizer, options)
        for step in range(3):
            with mx.autograd.record():
                output = head(body(x) if step else x)
            output.backward()
            trainer.step(4, ignore_stale_grad=True)
        return weights_of(both)

    start = weights_of(both)
    expected = train()
    set_weights(both, start)
    anydnn.mxnet.hybridize(body)
    anydnn.mxnet.hybridize(head)
    assert_same_changes(train(), expected, start)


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


def test_a_failed_backward_pass_of_mxnets_raises_its_reason(block, batches, monkeypatch):
    def fail(*_, **__):
        raise InvalidArgumentError("the reason")

    with mx.autograd.record():
        output = anydnn.mxnet.hybridize(block)(batches[0][0])
    monkeypatch.setattr(anydnn, "grad", fail)
    with pytest.raises(InvalidArgumentError, match="the reason"):
        output.backward(mx.nd.ones(output.shape))
    monkeypatch.undo()
    train_with_gluon(block, batches, "sgd", {})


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
    with pytest.raises(InvalidArgumentError, match="retain_graph"):
        mx.autograd.backward(second)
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


def test_a_block_under_autocast_gives_float32_for_bfloat16():
    x = noise(4, 5)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    exact = block(x).asnumpy()
    with anydnn.autocast("bfloat16"):
        rounded = block(x) * 1
    assert_close(rounded, exact, 2e-2)
    assert (rounded.asnumpy() != exact).any()


def test_the_backward_pass_of_contrib_autograd_reaches_gradients_on_the_device(block, batches):
    def gradients():
        for backward, (x, _) in zip(
            [lambda y: y.backward(), lambda y: legacy.backward([y])], batches
        ):
            with mx.autograd.record():
                output = block(x)
            backward(output)
        return [p.grad().asnumpy() for p in block.collect_params().values() if p.grad_req != "null"]

    expected = gradients()
    anydnn.mxnet.hybridize(block)
    for actual, wanted in zip(gradients(), expected):
        assert_close(actual, wanted, 1e-4)


def test_a_step_does_not_overtake_a_backward_pass_of_mxnets():
    x = noise(4, 5)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    trainer = gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 1})
    x.attach_grad()
    for _ in range(20):
        expected = np.tile(block.weight.data().asnumpy().sum(0), (4, 1))
        with mx.autograd.record():
            outputs = block(x.detach()), block(x)
        outputs[0].backward()
        found = mx.autograd.grad(outputs[1], [x])[0]
        trainer.step(4)
        assert_close(found, expected, 1e-5)


@pytest.mark.parametrize(
    "change, cause",
    [
        ("mx.__version__ = '1.8.0'", "this is 1.8.0"),
        ("mx.nd.NDArray.__base__.__module__ = 'mxnet._cy3.ndarray'", "MXNET_ENABLE_CYTHON=0"),
    ],
)
def test_another_build_of_mxnet_is_refused(change, cause):
    script = f"""
import anydnn.mxnet, mxnet as mx
{change}
block = mx.gluon.nn.Dense(1)
block.initialize()
anydnn.mxnet.hybridize(block)(mx.nd.ones((1, 1)))
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "UnsupportedError" in result.stderr
    assert cause in result.stderr.splitlines()[-1]


def test_a_script_may_end_just_after_a_backward_pass():
    script = """if True:
        import mxnet as mx, anydnn.mxnet
        block, x = anydnn.mxnet.hybridize(mx.gluon.nn.Dense(3)), mx.nd.ones((2, 3))
        block.initialize()
        with mx.autograd.record():
            for _ in range(20):
                x = block(x).relu()
        x.backward()"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_custom_function_may_use_the_block_within_a_backward_pass():
    x = noise(4, 3)
    block = initialised(nn.Dense(3), x)

    class Scaled(mx.autograd.Function):
        def forward(self, x):
            return x * 2

        def backward(self, gradient):
            return block(gradient) * block.weight.data().mean()

    def gradient():
        with mx.autograd.record():
            output = Scaled()(block(x))
        output.backward()
        return block.weight.grad().asnumpy()

    expected = gradient()
    anydnn.mxnet.hybridize(block)
    assert_close(gradient(), expected, 1e-5)
