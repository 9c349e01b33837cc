import mxnet as mx
import numpy as np
import pytest

import anydnn


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(1)
    np.random.seed(1)
    anydnn.manual_seed(1)
