import pytest

import anydnn


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    return anydnn.Device(request.param)
