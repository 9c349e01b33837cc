"""How every Python row is warmed up, timed and checked."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from comparison.pool import Figure, Turn
from comparison.settings import Settings

QUIET_STEPS = 12  # more than a plan needs to get hot and be tuned
MOST_WARM_UPS = 60
MOST_QUIET_SECONDS = 2  # spares slow devices
NOISE_LENGTH = 1_000_003  # a prime, so that no row of a tensor repeats another
PROJECTIONS = 16


@dataclass(frozen=True)
class Pace:
    batches: int
    batch_seconds: float  # long enough to hide the wait that ends a batch


WHOLE_STEPS, KERNELS, OPERATIONS = Pace(3, 0.22), Pace(10, 0.03), Pace(6, 0.004)


def time_batches(
    step: Callable[[], object], wait: Callable[[], object], pace: Pace, settings: Settings
) -> list[float]:
    """The milliseconds of a step in each batch."""
    clock = time.process_time if settings.cpu_time else time.perf_counter

    def seconds_each(count: int) -> float:
        start = clock()
        for _ in range(count):
            step()
        wait()
        return (clock() - start) / count

    count = max(1, round(pace.batch_seconds / statistics.fmean(seconds_each(1) for _ in range(2))))
    return [1e3 * seconds_each(count) for _ in range(max(1, round(pace.batches * settings.longer)))]


def open_device(name: str, settings: Settings) -> None:
    """Makes the worker's first use of a PyTorch device."""
    if settings.peer != "cpu":
        torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if name == "anydnn":
        torch.get_device_module(name).init()


def warm_up(step: Callable[[], object], device: str, burst: int = 1) -> None:
    """Steps, with a wait after each burst, until anydnn has stopped planning and compiling."""
    module = torch.get_device_module(device)

    def preparations() -> int:
        counts = module.stats() if device == "anydnn" else {}
        return sum(
            counts.get(key, 0) for key in ("plans_built", "kernels_compiled", "kernels_tuned")
        )

    quiet, changed = 0, time.process_time()
    for _ in range(MOST_WARM_UPS):
        before = preparations()
        for _ in range(burst):
            step()
        module.synchronize()
        quiet = quiet + burst if preparations() == before else 0
        changed = changed if quiet else time.process_time()
        enough = QUIET_STEPS if device == "anydnn" else 2
        if quiet >= enough or time.process_time() > changed + MOST_QUIET_SECONDS:
            return


def time_on(
    device: str, step: Callable[[], object], turn: Turn, pace: Pace, settings: Settings
) -> Figure:
    """Times a step on a device of PyTorch's."""
    module = torch.get_device_module(device)
    counts_memory = device != "cpu"
    if counts_memory:
        module.empty_cache()  # other workers share the card
    warm_up(step, device)
    if pace is WHOLE_STEPS and device == "anydnn":
        warm_up(step, device, QUIET_STEPS)  # without the waits, plans may be cut elsewhere
    if counts_memory:
        module.reset_peak_memory_stats()
    with turn():
        figure: Figure = {"batches_ms": time_batches(step, module.synchronize, pace, settings)}
    if counts_memory:
        figure["peak_bytes"] = module.max_memory_allocated()
    if device == "anydnn":
        figure["device"] = module.get_device_properties().id
        if fallbacks := module.cpu_fallbacks():
            figure["cpu_fallbacks"] = sorted(fallbacks)
    return figure


@functools.cache
def _noise() -> Tensor:
    return torch.randn(NOISE_LENGTH, generator=torch.Generator().manual_seed(0))


def noise(count: int, stream: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normal values that are the same in every process, and far quicker than drawing them all."""
    values = _noise().roll(7919 * stream).to(dtype)
    return values.repeat(count // NOISE_LENGTH + 1)[:count].clone()


def fingerprint(*results: Tensor) -> list[float]:
    """Random projections of every element. Two differ by about the share that their tensors do."""
    projections = torch.zeros(PROJECTIONS)
    for number, result in enumerate(results):
        values = result.detach().cpu().float().flatten()
        weighted = values * noise(len(values), stream=100 + number)
        projections += torch.stack([part.sum() for part in weighted.tensor_split(PROJECTIONS)])
    return [float(f"{value:.7g}") for value in projections.tolist()]
