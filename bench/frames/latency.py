"""Batch-1 latency with transfers: anydnn in ONNX Runtime, beside its C++ API and portable peers.

    latency.py prepare FOLDER   exports the networks, and converts them for the peers; no GPU
    latency.py tune FOLDER      compiles and tunes, into FOLDER/cache
    latency.py measure FOLDER   times each contender from a read-only copy of that cache

A frame is an array on the host, a run, and the output back on the host. The peers need
`pip install onnxruntime-ep-webgpu ncnn pnnx`; the C++ API needs `./dev build frames_native`.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float32]
Runner = Callable[[Array], Array]

SIDES = {"resnet50": 224, "mobilenet_v2": 224, "detector": 640}
PRECISIONS = ("float32", "float16")
WARM_RUNS = 5
CONTENDERS = ("anydnn", "native", "webgpu", "webgpu-captured", "ncnn")


def image_for(network: str) -> Array:
    return np.random.default_rng(0).standard_normal(
        (1, 3, SIDES[network], SIDES[network]), np.float32
    )


def prepare(folder: Path, network: str) -> None:
    import networks
    import onnx
    import onnxruntime
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = folder / f"{network}.float32.onnx"
    networks.export(network, SIDES[network], model)
    reference = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    np.save(folder / f"{network}.npy", reference.run(None, {"image": image_for(network)})[0])
    halved = convert_float_to_float16(onnx.load(model), keep_io_types=True)
    onnx.save(halved, folder / f"{network}.float16.onnx")
    if not (folder / f"{network}.param").exists():
        outputs = [f"ncnnparam={network}.param", f"ncnnbin={network}.bin", "fp16=0"]
        subprocess.run(["pnnx", model.name, *outputs], cwd=folder, check=True, capture_output=True)


def open_anydnn(folder: Path, network: str, precision: str) -> Runner:
    from anydnn.ort import InferenceSession

    model = folder / f"{network}.float32.onnx"
    session = InferenceSession(model, cpu_fallback=False, float16=precision == "float16")
    return lambda image: session.run(None, {"image": image})[0]


def open_webgpu(folder: Path, network: str, precision: str, captures: bool = False) -> Runner:
    import onnxruntime
    import onnxruntime_ep_webgpu as webgpu

    if not any(each.ep_name == webgpu.get_ep_name() for each in onnxruntime.get_ep_devices()):
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"  # else it needs the GPU in /sys
        onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())
    devices = [
        each for each in onnxruntime.get_ep_devices() if each.ep_name == webgpu.get_ep_name()
    ]
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = not captures
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    own = {"validationMode": "disabled", "enableGraphCapture": str(int(captures))}
    options.add_provider_for_devices(devices[:1], own)
    model = folder / f"{network}.{precision}.onnx"
    session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
    if not captures:
        return lambda image: session.run(None, {"image": image})[0]

    values = onnxruntime.OrtValue
    output = values.ortvalue_from_numpy(np.load(folder / f"{network}.npy") * 0)
    source, result = (
        values.ortvalue_from_shape_and_type(shape, np.float32, "webgpu")
        for shape in (image_for(network).shape, output.shape())
    )
    binding = session.io_binding()
    binding.bind_ortvalue_input("image", source)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)

    def run(image: Array) -> Array:
        onnxruntime.copy_tensors([values.ortvalue_from_numpy(image)], [source])
        session.run_with_iobinding(binding)
        onnxruntime.copy_tensors([result], [output])
        return np.asarray(output.numpy())

    return run


def open_ncnn(folder: Path, network: str, precision: str) -> Runner:
    import ncnn

    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no GPU")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if precision == "float32":  # its defaults are float16
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(f"{folder / network}.param") or net.load_model(f"{folder / network}.bin"):
        raise RuntimeError("ncnn cannot load the model")

    def run(image: Array) -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return np.array(extractor.extract("out0")[1])[None]

    return run


def kernels_made() -> int:
    import anydnn

    counters = anydnn.Device().counters()
    return counters.kernels_compiled + counters.kernels_tuned


def time_frames(run: Runner, image: Array, frames: int) -> list[float]:
    deadline = time.perf_counter() + 0.2  # an idle GPU needs a moment to raise its clock
    while time.perf_counter() < deadline:
        run(image)
    times = []
    for _ in range(frames):
        start = time.perf_counter()
        run(image)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def serve(folder: Path, contender: str) -> None:
    """Answers each line "NETWORK PRECISION FRAMES" with a line of JSON, as native.cpp does."""
    openers: dict[str, Callable[[Path, str, str], Runner]] = {
        "anydnn": open_anydnn,
        "webgpu": open_webgpu,
        "webgpu-captured": functools.partial(open_webgpu, captures=True),
        "ncnn": open_ncnn,
    }
    runners: dict[tuple[str, str], Runner] = {}
    for network, precision, frames in map(str.split, sys.stdin):
        try:
            image, expected = image_for(network), np.load(folder / f"{network}.npy")
            if (network, precision) not in runners:
                runners[network, precision] = openers[contender](folder, network, precision)
            run = runners[network, precision]
            for _ in range(WARM_RUNS):
                run(-image)
            error = np.abs(run(image) - expected).max() / np.abs(expected).max()
            answer: dict[str, Any] = {
                "ms": time_frames(run, image, int(frames)),
                "error": float(error),
            }
            if contender == "anydnn":
                answer["kernels"] = kernels_made()
        except Exception as failure:  # noqa: BLE001 - a peer that cannot run is a result
            answer = {"failure": " ".join(str(failure).split())[:300]}
        print(json.dumps(answer), flush=True)


class Contender:
    """A process of its own, so that one's crash spares the others."""

    def __init__(self, folder: Path, name: str, cache: Path) -> None:
        self.name = name
        command = [sys.executable, __file__, "serve", str(folder), "--contenders", name]
        self.process = subprocess.Popen(
            ["frames_native"] if name == "native" else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"ANYDNN_CACHE_DIR": str(cache)},
        )

    def ask(self, network: str, precision: str, frames: int) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        if self.process.poll() is None:
            print(network, precision, frames, file=self.process.stdin, flush=True)
        line = next((line for line in self.process.stdout if line.startswith("{")), None)
        return json.loads(line) if line else {"failure": f"exit status {self.process.wait()}"}


def tune(folder: Path, names: list[str], rows: list[tuple[str, str]]) -> None:
    cache = folder / "cache"

    def tune_native(row: tuple[str, str]) -> None:
        contender = Contender(folder, "native", cache)
        contender.ask(*row, 0)
        contender.process.communicate()

    def tune_model(row: tuple[str, str]) -> None:
        command = [sys.executable, "-m", "anydnn.ort", f"{folder / row[0]}.float32.onnx"]
        command += ["--float16"] if row[1] == "float16" else []
        subprocess.run(command, check=True, env=os.environ | {"ANYDNN_CACHE_DIR": str(cache)})

    with ThreadPoolExecutor() as pool:
        if "anydnn" in names:
            list(pool.map(tune_model, rows))
        if "native" in names:
            list(pool.map(tune_native, rows))


def cells(answer: dict[str, Any]) -> str:
    if "failure" in answer:
        return f"{answer['failure']} | | | |"
    median, worst = np.percentile(answer["ms"], [50, 99])
    error = f"{answer['error']:.1e}" if "error" in answer else ""
    return (
        f"{median:.3f} | {worst:.3f} | {worst / median:.2f} | {error} | {answer.get('kernels', '')}"
    )


def measure(folder: Path, names: list[str], rows: list[tuple[str, str]], frames: int) -> None:
    frozen = shutil.copytree(folder / "cache", folder / "read-only-cache")
    subprocess.run(["chmod", "-R", "a-w", frozen], check=True)
    contenders = [Contender(folder, name, frozen) for name in names]
    try:
        with ThreadPoolExecutor() as pool:  # all load at once, and then they take turns
            list(pool.map(lambda each: [each.ask(*row, 0) for row in rows], contenders))
        print(
            "| Network | Precision | Contender | Median, ms | 99%, ms | Ratio | Error | Kernels made |"
        )
        print("|---" * 8 + "|")
        for network, precision in rows:
            for each in contenders:
                answer = each.ask(
                    network, precision, frames if each.name == "anydnn" else -(-frames // 10)
                )
                print(f"| {network} | {precision} | {each.name} | {cells(answer)} |", flush=True)
    finally:
        for each in contenders:
            each.process.communicate()
        subprocess.run(["chmod", "-R", "u+w", frozen], check=True)
        shutil.rmtree(frozen)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=["prepare", "tune", "measure", "serve"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument(
        "--frames", type=int, default=1000, help="the others get a tenth of anydnn's"
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    rows = [(network, each) for network in options.networks for each in options.precisions]
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    if options.step == "prepare":
        for network in options.networks:
            prepare(folder, network)
    elif options.step == "tune":
        tune(folder, options.contenders, rows)
    elif options.step == "measure":
        measure(folder, options.contenders, rows, options.frames)
    else:
        serve(folder, options.contenders[0])


if __name__ == "__main__":
    main()
