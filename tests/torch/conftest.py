import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_state():
    """Every test starts seeded, and may not fall back to the CPU unless it says so."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.anydnn.set_cpu_fallback("error")
    yield
    torch.anydnn.synchronize()
