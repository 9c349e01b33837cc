"""CLBlast's float32 product, on OpenCL's first GPU, or else its first device."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import torch

from comparison import calls, kernels, timing
from comparison.pool import Figure, Turn
from comparison.settings import Settings

TYPE_GPU, TYPE_ALL, COPY_HOST_MEMORY = 4, 0xFFFFFFFF, 32  # of CL/cl.h
ROW_MAJOR, UNTRANSPOSED = 101, 111  # of clblast_c.h


def check(function: Any, *arguments: Any) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} returned {status}")


def create(function: Any, *arguments: Any) -> c_void_p:
    function.restype, status = c_void_p, ctypes.c_int()
    handle = function(*arguments, byref(status))
    if status:
        raise RuntimeError(f"{function.__name__} returned {status.value}")
    return c_void_p(handle)


def first_device(opencl: ctypes.CDLL) -> c_void_p:
    platforms, count, device = (c_void_p * 16)(), c_uint(), c_void_p()
    check(opencl.clGetPlatformIDs, len(platforms), platforms, byref(count))
    for kind in (TYPE_GPU, TYPE_ALL):
        for platform in platforms[: count.value]:
            if not opencl.clGetDeviceIDs(
                c_void_p(platform), c_uint64(kind), 1, byref(device), None
            ):
                return device
    raise RuntimeError("OpenCL has no device")


def measure(settings: Settings, row: str, turn: Turn) -> Figure:
    opencl, clblast = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
    device = first_device(opencl)
    context = create(opencl.clCreateContext, None, 1, byref(device), None, None)
    queue = create(opencl.clCreateCommandQueue, context, device, c_uint64(0))

    def span(x: torch.Tensor) -> tuple[c_size_t, c_void_p]:
        return c_size_t(x.nbytes), c_void_p(x.data_ptr())

    def matrix(x: torch.Tensor) -> tuple[c_void_p, c_size_t, c_size_t]:
        buffer = create(opencl.clCreateBuffer, context, c_uint64(COPY_HOST_MEMORY), *span(x))
        return buffer, c_size_t(0), c_size_t(x.shape[1])

    case = kernels.cases(settings.small)[row]
    a, b = calls.host_inputs(case)
    product = a.new_zeros(len(a), b.shape[1])
    target = matrix(product)
    arguments = [ROW_MAJOR, UNTRANSPOSED, UNTRANSPOSED, *map(c_size_t, (*product.shape, len(b)))]
    arguments += [c_float(1), *matrix(a), *matrix(b), c_float(0), *target, byref(queue), None]

    def step() -> None:
        check(clblast.CLBlastSgemm, *arguments)

    step()
    check(
        opencl.clEnqueueReadBuffer, queue, target[0], 1, c_size_t(0), *span(product), 0, None, None
    )
    with turn():
        times = timing.time_batches(step, lambda: opencl.clFinish(queue), timing.KERNELS, settings)
    return {"batches_ms": times} | calls.checked(case, [product])
