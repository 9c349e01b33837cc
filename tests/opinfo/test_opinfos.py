"""Every OpInfo in every type: never wrong, and native wherever native.txt says so."""

import dataclasses
import random

import pytest
import torch
from coverage_page import DTYPES, read_native
from samples import outcome
from torch.testing._internal.common_methods_invocations import op_db

NATIVE = read_native()


def pytest_generate_tests(metafunc):
    share, seed = (metafunc.config.getoption(name) for name in ("share", "seed"))
    cases = [
        pytest.param(op, dtype, id=f"{op.full_name}-{dtype}")
        for dtype in DTYPES
        for op in op_db
        if getattr(torch, dtype) in op.supported_dtypes("cpu")
        and random.Random(f"{seed} {op.full_name} {dtype}").random() < share
    ]
    metafunc.parametrize("op, dtype", cases)


@pytest.mark.filterwarnings("ignore")
def test_opinfo(op, dtype, request, record_property):
    result = outcome(op, getattr(torch, dtype), request.config.getoption("samples"))
    record_property("outcome", {"name": op.full_name, "dtype": dtype, **dataclasses.asdict(result)})
    if result.status == "wrong" or (result.status != "native" and dtype in NATIVE[op.full_name]):
        pytest.fail(f"{result.status}: {result.detail}", pytrace=False)
    if result.status == "untested":
        pytest.skip("the CPU refuses every sample")
