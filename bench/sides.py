"""One side of a comparison, in a process of its own, so that no side's threads, caches or imports touch another's."""

import importlib
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import ModuleType
from unittest.mock import Mock


def load_workloads(package: ModuleType) -> ModuleType:
    """Imports workloads.py, and the modules that add to its cases, with kernels that belong to `package`."""
    names = {"triton": package, "triton.language": package.language}
    before = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(names)
    try:
        importlib.import_module("more_workloads")
        importlib.import_module("product_workloads")
    finally:
        for name in names:
            del sys.modules[name]
        sys.modules.update(before)
    return sys.modules["workloads"]


def wall_seconds(run: Callable[[], object], wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def burst_seconds(run: Callable[[], object], wait: Callable[[], None] = lambda: None, calls: int = 200) -> float:
    """Median host time of one call, in bursts too short to fill a GPU's queue."""
    bursts = []
    for _ in range(30):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        bursts.append((time.perf_counter() - start) / calls)
    return statistics.median(bursts)


class Worker:
    """Holds one workload at a time. `name` is "Eft", "Triton", "PyTorch", "torch.compile" or "Numba"."""

    def __init__(self, name: str, device: str, cache: str) -> None:
        os.environ.update(TRITON_CACHE_DIR=cache, EFT_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TORCHINDUCTOR_COMPILE_THREADS="1")
        import torch

        # The other sides build the same cases but launch none of their kernels, so they need neither compiler.
        launches = name in ("Eft", "Triton")
        package = importlib.import_module(name.lower()) if launches else Mock(cdiv=lambda x, y: -(-x // y))
        workloads = load_workloads(package)
        self.name, self.device, self.torch, self.cases = name, device, torch, workloads.CASES
        self.package, self.workloads = package, workloads
        self.wait = torch.cuda.synchronize if device == "cuda" else lambda: None
        self.flush = torch.empty(1 << 30, dtype=torch.uint8, device="cuda") if device == "cuda" else None

    def names(self) -> dict[str, bool]:
        """Each workload, and whether it is one of the main ones."""
        names = importlib.import_module("numba_loops").LOOPS if self.name == "Numba" else self.cases
        return {name: self.cases[name].__module__ == "workloads" for name in names}

    def runner(self, workload: str, case) -> Callable[[], object]:
        if self.name == "Numba":
            arrays = (tensor.numpy() for tensor in (*case.inputs, case.out))
            return partial(importlib.import_module("numba_loops").LOOPS[workload], *arrays)
        if self.name == "torch.compile":
            self.torch.compiler.reset()
            return partial(self.torch.compile(case.reference), *case.inputs)
        return partial(case.reference, *case.inputs) if self.name == "PyTorch" else case.run

    def prepare(self, workload: str, size: str) -> float:
        """Checks the result, and returns how much longer the first run took than the second."""
        self.run = None
        self.torch.cuda.empty_cache()
        self.torch.manual_seed(0)
        case = self.cases[workload](self.device, size)
        self.run = self.runner(workload, case)
        case.poison()
        first = wall_seconds(self.run, self.wait)
        if self.name not in ("PyTorch", "torch.compile") and not case.is_right(exact=size == "small"):
            raise ArithmeticError("wrong result")
        return first - wall_seconds(self.run, self.wait)

    def kernel_seconds(self) -> float:
        if self.device == "cuda":
            return self.device_seconds()
        # The best time: on a shared machine, page faults and neighbours only ever add to it.
        deadline, times = time.perf_counter() + 0.2, []
        while not times or time.perf_counter() < deadline:
            times.append(wall_seconds(self.run, self.wait))
        time.sleep(0.05)  # lets this side's threads stop spinning
        return min(times)

    def device_seconds(self) -> float:
        """The median, with the L2 cache flushed and the launch hidden behind the flush."""
        pairs = [[self.torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(15)]
        for start, end in pairs:
            self.flush.zero_()
            start.record()
            self.run()
            end.record()
        self.wait()
        return statistics.median(start.elapsed_time(end) for start, end in pairs) / 1e3

    def launch_seconds(self) -> float:
        return burst_seconds(self.run, self.wait)

    def autotune_seconds(self) -> float:
        """The first launch of a matmul with 16 configurations, none of them compiled before."""
        triton, torch = self.package, self.torch
        tiles = [(m, n, k) for m in (64, 128) for n in (64, 128) for k in (32, 64)]
        configs = [triton.Config({"BM": m, "BN": n, "BK": k}, warps) for m, n, k in tiles for warps in (4, 8)]
        tuned = triton.autotune(configs, key=["M", "N", "K"])(self.workloads.matmul_kernel)
        size = 2048 if self.device == "cuda" else 512
        a, b, out = torch.randn(3, size, size, device=self.device).half()
        grid = lambda named: (triton.cdiv(size, named["BM"]) * triton.cdiv(size, named["BN"]),)
        return wall_seconds(lambda: tuned[grid](a, b, out, size, size, size, PRECISION=None), self.wait)

    def tuned_launch_seconds(self) -> float:
        """Through a heuristic and an autotuner, with a grid function."""
        triton = self.package
        configs = [triton.Config({"BM": 32, "BN": width, "BK": 32}) for width in (32, 64)]
        tuned = triton.autotune(configs, key=["M", "N", "K"])(self.workloads.matmul_kernel)
        tuned = triton.heuristics({"PRECISION": lambda named: None})(tuned)
        a, b, out = self.torch.randn(3, 16, 16, device=self.device).half()
        launch = lambda: tuned[lambda named: (1,)](a, b, out, 16, 16, 16)
        launch()
        return burst_seconds(launch, self.wait)


_worker: Worker


def _start(name: str, device: str, cache: str) -> None:
    global _worker
    _worker = Worker(name, device, cache)


def _call(method: str, *args: object) -> object:
    try:
        return getattr(_worker, method)(*args)
    except Exception as error:  # which may not survive pickling
        raise RuntimeError(f"{type(error).__name__}: {error}") from None


class Side:
    """Calls a Worker's methods in its process."""

    def __init__(self, name: str, device: str, cache: str) -> None:
        self.name = name
        self.arguments = name, device, cache
        self.start()

    def start(self) -> None:
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, self.arguments)
        self.ready = self.process.submit(_call, "names")

    def stop(self) -> None:
        self.process.shutdown()

    def ask(self, method: str, *args: object) -> float:
        return self.process.submit(_call, method, *args).result()
