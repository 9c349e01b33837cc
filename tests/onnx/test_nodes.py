"""ONNX's own node tests."""

import node_tests
import numpy as np
import pytest
from node_tests import NAMES, PAGE, PASSED, outcome

import anydnn

SAMPLE = set(NAMES[::40])


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.sample] if n in SAMPLE else []) for n in NAMES]
)
def test_a_claimed_node_is_right(name):
    outcome(name, rewritten=False)
    status, reasons = outcome(name)
    if status != PASSED:
        pytest.skip("; ".join(sorted(reasons)))


def test_enough_pass():
    assert sum(outcome(name)[0] == PASSED for name in NAMES) >= 1000


def test_the_coverage_page_is_current():
    if anydnn.Device().id != "cpu":
        pytest.skip("the page is about the cpu device")
    assert PAGE.read_text() == node_tests.page(), "run tests/onnx/node_tests.py to rewrite it"


@pytest.mark.parametrize("wrong", [[1.01, 2], [np.nan, 2], [[1, 2]]])
def test_the_comparison_can_fail(wrong):
    with pytest.raises(AssertionError):
        node_tests.check(np.float32(wrong), np.float32([1, 2]))
