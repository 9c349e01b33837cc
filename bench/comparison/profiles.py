"""Where a script's step spends its time, by ANYDNN_PROFILE. That slows a step, so it runs apart."""

import collections
import json
import tempfile
from pathlib import Path

import torch
import torch_workloads

from comparison import beginnings, timing, whole_steps
from comparison.pool import Figure, Turn
from comparison.settings import Settings

STEPS = 4


def measure(settings: Settings, name: str, turn: Turn) -> Figure:
    def run() -> Figure:
        timing.open_device("anydnn", settings)
        module, row = torch.get_device_module("anydnn"), whole_steps.find_row(name, settings)
        steps = torch_workloads.steps(row, torch.device("anydnn"))
        timing.warm_up(steps.__next__, "anydnn")
        before = module.stats()["kernels_launched"]
        with turn():
            for _ in range(STEPS):
                next(steps)
            module.synchronize()
        return {"launches": module.stats()["kernels_launched"] - before}

    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        launches = beginnings.apart(run, {"ANYDNN_PROFILE": str(trace)})["launches"]
        events = json.loads(trace.read_text())["traceEvents"][-launches:]
    times = collections.defaultdict(list)
    for event in events:
        times[event["name"]].append(event.get("dur", 0) / 1e3)
    return {"profile": [[kernel, len(ms) / STEPS, sum(ms) / STEPS] for kernel, ms in times.items()]}
