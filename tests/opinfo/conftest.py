import json
import time

import pytest


def pytest_addoption(parser):
    parser.addoption("--share", type=float, default=1, help="the fraction of the tests to run")
    parser.addoption("--seed", default="0", help="chooses that share")
    parser.addoption("--samples", type=int, default=10**9, help="at most so many for each test")
    parser.addoption("--seconds", type=float, default=1e9, help="skip tests that start later")
    parser.addoption("--results", help="a file to which each outcome is added as a line of JSON")


class Recorder:
    """Runs in the controlling process, which outlives a worker that crashes."""

    def __init__(self, path):
        self.path = path

    def pytest_runtest_logreport(self, report):
        record = dict(report.user_properties).get("outcome")
        if report.when == "call" and record:
            record["seconds"] = round(report.duration, 2)
        elif report.failed and "test_opinfo[" in report.nodeid:
            name, dtype = report.nodeid.split("[")[1].removesuffix("]").split("-")
            record = {
                "name": name,
                "dtype": dtype,
                "status": "crash",
                "detail": report.longreprtext,
            }
        else:
            return
        with open(self.path, "a") as file:
            print(json.dumps(record), file=file)


def pytest_configure(config):
    config.deadline = time.monotonic() + config.getoption("seconds")
    if config.getoption("results") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config.getoption("results")))


def pytest_runtest_setup(item):
    if time.monotonic() > item.config.deadline:
        pytest.skip("out of time")
