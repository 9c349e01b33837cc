"""Runs ONNX's own node tests with the CPU fallback off. As a script, writes the coverage page."""

import ctypes
import functools
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from support import RUNS, cpu_session, session_for

import anydnn

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
NAMES = sorted(folder.name for folder in DATA.iterdir())
PAGE = Path(__file__).parents[2] / "docs" / "onnx-coverage.md"

# ONNX's own tolerances.
RELATIVE, ABSOLUTE = 1e-3, 1e-7

PASSED, DECLINED, UNSEEN = "Passed", "Left to the CPU", "Never reached the provider"


def read(name, kind):
    files = (DATA / name / "test_data_set_0").glob(f"{kind}_*.pb")
    in_order = sorted(files, key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in in_order]


def as_value(array):
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, element)


def as_array(value):
    """OrtValue.numpy() has no bfloat16."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, dtype).reshape(value.shape())


def check(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        np.testing.assert_allclose(got.astype(float), want.astype(float), RELATIVE, ABSOLUTE)


@functools.cache
def outcome(name, rewritten=True):
    """A test's status, and the reasons for it. A wrong answer raises."""
    try:
        session = session_for(DATA / name / "model.onnx", rewritten=rewritten)
    except anydnn.errors.UnsupportedError as error:
        return DECLINED, {line.split(" ", 2)[2] for line in str(error).splitlines()[1:]}
    except Exception:  # noqa: BLE001 - ONNX Runtime's errors share no base class
        with pytest.raises(Exception, match="Load model from"):  # before any provider is asked
            cpu_session(DATA / name / "model.onnx")
        return UNSEEN, {"ONNX Runtime does not load the model"}
    if not session.report:
        return outcome(name, False) if rewritten else (UNSEEN, {"the model has no node to run"})
    arrays = read(name, "input")
    inputs = {each.name: as_value(x) for each, x in zip(session.get_inputs(), arrays, strict=True)}
    for _ in range(RUNS + 1):  # one more, since the first may find that an input is a shape
        outputs = session.run_with_ort_values(None, inputs)
        for got, want in zip(outputs, read(name, "output"), strict=True):
            check(as_array(got), want)
    return PASSED, set()


def subject(name):
    """The operator that a test is about. An expanded test runs the operator's definition."""
    plain = DATA / name.split("_expanded")[0]
    nodes = onnx.load((plain if plain.exists() else DATA / name) / "model.onnx").graph.node
    return nodes[-1].op_type


def page():
    by_operator = defaultdict(list)
    for name in NAMES:
        by_operator[subject(name)].append(outcome(name))
    totals = Counter(outcome(name)[0] for name in NAMES)
    lines = [
        "# ONNX coverage",
        "",
        "<!-- tests/onnx/node_tests.py writes this page. -->",
        "",
        f"The {len(NAMES)} node tests of onnx {onnx.__version__}, with the CPU fallback off, on the",
        f"[provider](onnxruntime.md) in ONNX Runtime {onnxruntime.__version__}.",
        "The suite fails on any wrong answer.",
        "",
        "| Outcome | Tests |",
        "|---|---|",
        *(f"| {status} | {totals[status]} |" for status in (PASSED, DECLINED, UNSEEN)),
        "",
        "An operator's tests include those of its definition in terms of others.",
        "",
        "| Operator | Passed | Why not the others |",
        "|---|---|---|",
    ]
    for operator, outcomes in sorted(by_operator.items()):
        passed = sum(status == PASSED for status, _ in outcomes)
        reasons = {each.removeprefix(f"{operator}: ") for _, some in outcomes for each in some}
        lines.append(f"| {operator} | {passed} of {len(outcomes)} | {'; '.join(sorted(reasons))} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
