"""Shows where a model's nodes run, and compiles and tunes its kernels into the cache."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt

from anydnn.ort import InferenceSession

RUNS = 8  # a plan is tuned when it has run a few times
MOST_ROUNDS = 20


def sample_inputs(
    session: InferenceSession, shapes: dict[str, list[int]]
) -> dict[str, npt.NDArray[Any]]:
    if unknown := shapes.keys() - {each.name for each in session.get_inputs()}:
        raise ValueError(f"the model has no input named {min(unknown)!r}")
    inputs = {}
    for each in session.get_inputs():
        shape = shapes.get(each.name, each.shape)
        if not all(isinstance(size, int) for size in shape):
            raise ValueError(f"{each.name} has the shape {shape}: give --shape {each.name}=SIZES")
        element = each.type.removeprefix("tensor(").removesuffix(")")
        inputs[each.name] = np.ones(shape, "float32" if element == "float" else element)
    return inputs


def warm(arguments: argparse.Namespace) -> tuple[str, int, int]:
    """Runs the model. Gives its report, and how many kernels this process compiled and tuned."""
    try:
        session = InferenceSession(arguments.model, arguments.device, float16=arguments.float16)
        inputs = sample_inputs(session, dict(arguments.shape))
        for _ in range(RUNS):
            session.run(None, inputs)
    except Exception as error:  # noqa: BLE001 - ONNX Runtime's errors cannot leave their process
        raise RuntimeError(str(error)) from None
    counters = session.device.counters()
    return str(session.report), counters.kernels_compiled, counters.kernels_tuned


def shape(text: str) -> tuple[str, list[int]]:
    name, sizes = text.rsplit("=", 1)
    return name, [int(size) for size in sizes.split("x")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m anydnn.ort", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device")
    parser.add_argument("--float16", action="store_true")
    parser.add_argument("--shape", type=shape, action="append", default=[], metavar="NAME=1x3x8x8")
    arguments = parser.parse_args()
    # A process tunes for a limited time, and only a fresh one shows that the cache has everything.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for number in range(MOST_ROUNDS):
            try:
                report, compiled, tuned = pool.submit(warm, arguments).result()
            except RuntimeError as error:
                sys.exit(str(error))
            if number == 0:
                print(report)
            print(f"compiled {compiled} kernels, tuned {tuned}", flush=True)
            if compiled == tuned == 0:
                return
    sys.exit("the cache does not keep what is compiled: can its folder be written?")
