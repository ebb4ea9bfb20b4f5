"""Times CUDA kernels on the sim beside the same kernels on PoCL, an OpenCL for CPUs, with the same threads.

The PTX comes from nvcc. PoCL (Debian's pocl-opencl-icd) is optional. Each result is checked against NumPy.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import eft
from run import print_table

ROUNDS, LAUNCHES = 10, 5


@dataclass
class Workload:
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    n: int
    a: np.ndarray
    b: np.ndarray
    expected: np.ndarray


# What launches and waits, and what fetches the result.
Runner = tuple[Callable[[], object], Callable[[np.ndarray], object]]


def workloads() -> list[Workload]:
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 1 << 20)).astype(np.float32)
    left, right = (x[: 512 * 512].reshape(512, 512) for x in (a, b))
    return [
        Workload("vector_add", (4096,), (256,), a.size, a, b, a + b),
        Workload("tree_reduction", (4096,), (256,), a.size, a, b, a.reshape(-1, 256).sum(1)),
        Workload("tiled_matmul", (32, 32), (16, 16), 512, left, right, np.einsum("ik,kj", left, right)),
    ]


def address(array: np.ndarray) -> c_void_p:
    return c_void_p(array.ctypes.data)


class Sim:
    class Config(ctypes.Structure):  # eft_entry_config, with room for the fields that stay zero
        _fields_ = (("stream", c_void_p), ("grid", c_uint32 * 3), ("block", c_uint32 * 3), ("rest", c_void_p * 16))

    def __init__(self, nvcc: str) -> None:
        self.library = ctypes.CDLL(str(Path(eft.__file__).with_name("lib") / "libeft.so"))
        self.library.eft_error_message.restype = c_char_p
        self.device = self.create("device_open", b"sim")
        command = [nvcc, "-ptx", "-arch=compute_80", Path(__file__).with_suffix(".cu"), "-o", "-"]
        self.ptx = self.create("ptx_create", self.device, subprocess.check_output(command))

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, f"eft_{name}")(*arguments):
            raise RuntimeError(self.library.eft_error_message().decode())

    def create(self, name: str, *arguments: object) -> c_void_p:
        self.call(name, *arguments, byref(handle := c_void_p()))
        return handle

    def __call__(self, work: Workload) -> Runner:
        entry = self.create("ptx_entry", self.ptx, work.name.encode())
        buffers = [self.create("allocate", self.device, 0, c_size_t(x.nbytes)) for x in (work.a, work.b, work.expected)]
        for buffer, array in zip(buffers, (work.a, work.b)):
            self.call("copy", self.device, None, buffer, address(array), c_size_t(array.nbytes))
        config = self.Config(None, (*work.grid, 1, 1)[:3], (*work.block, 1, 1)[:3])
        parameters = (ctypes.POINTER(c_void_p) * 4)(*map(ctypes.pointer, [*buffers, c_void_p(work.n)]))
        return (
            lambda: self.call("entry_launch", entry, byref(config), parameters),
            lambda out: self.call("copy", self.device, None, address(out), buffers[2], c_size_t(out.nbytes)),
        )


class Pocl:
    ALL_DEVICES, PLATFORM_NAME, COPY_HOST_MEMORY = c_uint64(0xFFFFFFFF), 0x902, c_uint64(32)

    def __init__(self) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        platforms, name, self.device = (c_void_p * 16)(), ctypes.create_string_buffer(256), c_void_p()
        self.cl.clGetPlatformIDs(len(platforms), platforms, None)
        for platform in map(c_void_p, filter(None, platforms)):
            self.cl.clGetPlatformInfo(platform, self.PLATFORM_NAME, c_size_t(len(name)), name, None)
            if name.value == b"Portable Computing Language":
                self.cl.clGetDeviceIDs(platform, self.ALL_DEVICES, 1, byref(self.device), None)
        self.context = self.create("Context", None, 1, byref(self.device), None, None)
        self.queue = self.create("CommandQueue", self.context, self.device, c_uint64(0))

    def create(self, kind: str, *arguments: object) -> c_void_p:
        function = getattr(self.cl, f"clCreate{kind}")
        function.restype = c_void_p
        if not (handle := function(*arguments, None)):
            raise OSError(f"PoCL gave no {kind}")
        return c_void_p(handle)

    def __call__(self, work: Workload) -> Runner:
        source = c_char_p(Path(__file__).with_suffix(".cl").read_bytes())
        program = self.create("ProgramWithSource", self.context, 1, byref(source), None)
        self.cl.clBuildProgram(program, 0, None, None, None, None)
        kernel = self.create("Kernel", program, work.name.encode())
        buffers = [
            self.create("Buffer", self.context, self.COPY_HOST_MEMORY, c_size_t(array.nbytes), address(array))
            for array in (work.a, work.b, np.zeros_like(work.expected))
        ]
        for i, value in enumerate([*buffers, c_int(work.n)]):
            self.cl.clSetKernelArg(kernel, i, c_size_t(ctypes.sizeof(value)), byref(value))
        threads, block = ((c_size_t * 3)(*sides) for sides in (np.multiply(work.grid, work.block), work.block))

        def launch() -> None:
            self.cl.clEnqueueNDRangeKernel(self.queue, kernel, len(work.grid), None, threads, block, 0, None, None)
            self.cl.clFinish(self.queue)

        def fetch(out: np.ndarray) -> None:
            extent = c_size_t(0), c_size_t(out.nbytes)
            self.cl.clEnqueueReadBuffer(self.queue, buffers[2], True, *extent, address(out), 0, None, None)

        return launch, fetch


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure(work: Workload, sides: list[Callable[[Workload], Runner]]) -> list[str]:
    runners = [side(work) for side in sides]
    first = [seconds(launch) for launch, _ in runners][0]
    turns = [[min(seconds(launch) for _ in range(LAUNCHES)) for launch, _ in runners] for _ in range(ROUNDS)]
    for _, fetch in runners:
        fetch(out := np.zeros_like(work.expected))
        np.testing.assert_array_equal(out, work.expected)
    ours, *theirs = np.min(turns, 0)
    peer = [f"{theirs[0] * 1e3:.3f}", f"{theirs[0] / ours:.2f}"] if theirs else ["not installed", ""]
    return [work.name, f"{first * 1e3:.0f}", f"{ours * 1e3:.3f}", *peer]


def main() -> None:
    folders = [os.environ["PATH"], *(f"{folder}/nvidia/cu13/bin" for folder in sys.path)]
    if not (nvcc := shutil.which("nvcc", path=os.pathsep.join(folders))):
        print("CUDA kernels are not timed, since there is no nvcc: pip install '.[cuda]'\n")
        return
    with tempfile.TemporaryDirectory() as cache:
        threads = os.environ.setdefault("EFT_NUM_THREADS", str(len(os.sched_getaffinity(0))))
        os.environ.update(EFT_CACHE_DIR=cache, POCL_CACHE_DIR=cache, POCL_MAX_PTHREAD_COUNT=threads)
        sides: list[Callable[[Workload], Runner]] = [Sim(nvcc)]
        with contextlib.suppress(OSError):
            sides.append(Pocl())
        rows = [measure(work, sides) for work in workloads()]
    header = ["Kernel", "First launch, ms", "Eft, ms", "PoCL, ms", "PoCL / Eft"]
    print_table(f"CUDA kernels on the CPU, {threads} threads", header, rows)


if __name__ == "__main__":
    main()
