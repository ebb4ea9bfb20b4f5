"""Measured on a CPU alone: its limits, compiles of large tiles, and the pool beside PyTorch's threads."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import eft
import eft.language as tl
from overheads import multiply_add
from sides import wall_seconds


def limits() -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        program, compiler = Path(folder, "limits"), os.environ.get("CC", "cc").split()
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-lm"]
        subprocess.run([*compiler, Path(__file__).with_name("limits.c"), "-o", program, *flags], check=True)
        plain, streamed, operations = (float(rate) / 1e9 for rate in subprocess.check_output([program]).split())
    return [
        ["Adding 2^24 floats", f"{plain:.0f} GB/s"],
        ["The same, with stores that bypass the cache", f"{streamed:.0f} GB/s"],
        ["fp32 FMA", f"{operations:.0f} GFLOP/s"],
    ]


def normalize(x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i)
    tl.store(x + i, values / tl.sum(values))


def compiles() -> list[list[str]]:
    x, rows = np.ones(1 << 20, np.float32), []
    for bits in 10, 15, 20:
        seconds = wall_seconds(lambda bits=bits: eft.jit(normalize)[(1,)](x, 1 << bits), lambda: None)
        rows.append([f"Cold compile of a reduction over 2^{bits} lanes", f"{seconds * 1e3:.0f} ms"])
    return rows


def pool_beside_pytorch() -> list[list[str]]:
    x, out = torch.ones(2, 1 << 19)

    def each(*steps: Callable[[], object]) -> float:
        time.sleep(0.05)
        return min(wall_seconds(lambda: [step() for step in steps * 50], lambda: None) for _ in range(5)) / 50

    launch = lambda: multiply_add[(x.numel() // 1024,)](x, x, x, out, x.numel(), BLOCK=1024)
    operation = lambda: torch.sin(x, out=out)
    return [
        ["A launch and a PyTorch operation, timed apart", f"{(each(launch) + each(operation)) * 1e6:.0f} µs"],
        ["The same, taking turns", f"{each(launch, operation) * 1e6:.0f} µs"],
    ]
