"""Losses, on the outputs of a block that runs on the device."""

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
)
from mxnet import gluon
from mxnet.gluon import nn

import anydnn.mxnet


def signs():
    return labels(2, 4, 3) * 2 - 1


class Scaled(gluon.loss.Loss):
    """A script's own class. It does not use its second argument."""

    def __init__(self, rest=lambda x: x, active=True):
        super().__init__(None, 0)
        self.rest = rest
        self.hybridize(active)

    def hybrid_forward(self, F, prediction, unused, label):
        return self.rest(F.square(label - 2 * prediction).mean(1))


def with_weights():
    return Scaled(initialised(nn.Dense(2), noise(4)))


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
    "own": (Scaled(), lambda: [None, noise(4, 3)], True),
    "own, not hybridised": (Scaled(active=False), lambda: [None, noise(4, 3)], False),
    "own, with weights": (with_weights(), lambda: [None, noise(4, 3)], False),
    "own, refused": (Scaled(lambda x: x.arcsinh()), lambda: [None, noise(4, 3)], False),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses_follow_the_prediction_or_stay_on_the_host(name):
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


@pytest.mark.parametrize("active", [False, True])
def test_a_loss_follows_its_changed_settings_when_it_does_in_mxnet(active):
    x, y = noise(4, 5), noise(4, 3)
    block = initialised(nn.Dense(3), x)

    def values():
        loss = gluon.loss.L2Loss()
        loss.hybridize(active)
        for weight in (1, 3, np.float32(5)):
            loss._weight = weight
            yield loss(block(x), y)
        loss.hybridize()
        yield loss(block(x), y)

    expected = list(values())
    anydnn.mxnet.hybridize(block)
    for ours, theirs in zip(values(), expected):
        assert is_on_device(ours)
        assert_close(ours, theirs, 1e-6)


def test_a_loss_keeps_mxnets_errors_and_forms():
    x, y = noise(4, 5), noise(4, 3)
    block = anydnn.mxnet.hybridize(initialised(nn.Dense(3), x))
    with pytest.raises(ValueError, match="Cannot reshape"):
        gluon.loss.L2Loss()(block(x), x)
    loss = Scaled()
    loss(block(x), None, y)
    with pytest.raises(ValueError, match="argument structure"):
        loss(block(x), y, None)
    first, second = Scaled(lambda x: (x, -x))(block(x), None, y)
    assert_close(first, -second, 0)
