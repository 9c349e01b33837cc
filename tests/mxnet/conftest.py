import mxnet as mx
import numpy as np
import pytest
from common import initialised, labels, noise, sequence
from mxnet.gluon import nn

import anydnn


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(1)
    np.random.seed(1)
    anydnn.manual_seed(1)


@pytest.fixture
def batches():
    return [(noise(8, 2, 5, 5), labels(3, 8)) for _ in range(6)]


@pytest.fixture
def block(batches):
    layers = nn.Conv2D(4, 3, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(3)
    return initialised(sequence(*layers), batches[0][0])
