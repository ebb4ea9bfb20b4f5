"""What Eft costs apart from its kernels: importing it, keeping it on disk, and a launch that does next to nothing."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import eft
import eft.language as tl
from sides import burst_seconds

PACKAGE = Path(eft.__file__).parent


@eft.jit
def multiply_add(a, b, c, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    tl.store(out + i, tl.load(a + i, live) * tl.load(b + i, live) + tl.load(c + i, live), live)


def import_seconds() -> float:
    program = "import time; start = time.perf_counter(); import eft; print(time.perf_counter() - start)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    return min(float(subprocess.check_output([sys.executable, "-c", program], env=environment)) for _ in range(10))


def installed_bytes() -> int:
    """With the binaries stripped, as they are in the wheel."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(PACKAGE, Path(folder, "eft"), symlinks=True)
        files = [path for path in copy.rglob("*") if path.is_file() and not path.is_symlink()]
        subprocess.run(["strip", *(path for path in files if path.read_bytes().startswith(b"\x7fELF"))], check=True)
        return sum(path.stat().st_size for path in files)


def python_launch_seconds(a: object, b: object, c: object, out: object, wait=lambda: None) -> float:
    def launch() -> None:
        multiply_add[(1,)](a, b, c, out, 16, BLOCK=16)

    launch()
    return min(burst_seconds(launch, wait) - burst_seconds(lambda: None) for _ in range(5))


def c_launch_seconds(device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program, library = Path(folder, "launch"), PACKAGE / "lib"
        flags = ["-O2", "-I", PACKAGE / "include", "-L", library, "-left", "-Xlinker", f"-rpath={library}"]
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, Path(__file__).with_name("launch.c"), "-o", program, *flags], check=True)
        return float(subprocess.check_output([program, device]))


@eft.jit
def twenty(a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q, r, s, t, u):
    tl.store(a, tl.load(b) + m + u)


def twenty_argument_seconds() -> tuple[float, float]:
    """From Python, with ten tensors and ten integers, and by a bare cuLaunchKernel."""
    a, b, c, d, e, f, g, h, i, j = (torch.ones(16, device="cuda") for _ in range(10))
    launch = lambda: twenty[(1,)](a, b, c, d, e, f, g, h, i, j, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
    launch()
    with tempfile.TemporaryDirectory() as folder:
        library, compiler = Path(folder, "bare.so"), os.environ.get("CC", "cc").split()
        source = Path(__file__).with_name("bare_launch.c")
        subprocess.run([*compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        bare = ctypes.CDLL(library)
    if bare.prepare() or bare.launch_many(1):
        raise RuntimeError("the driver refused the bare launch")
    wait = torch.cuda.synchronize
    turns = [
        (
            burst_seconds(launch, wait) - burst_seconds(lambda: None),
            burst_seconds(lambda: bare.launch_many(200), wait, 1) / 200,
        )
        for _ in range(5)
    ]
    return min(ours for ours, _ in turns), min(floor for _, floor in turns)


def measure(device: str) -> list[list[str]]:
    launches = {
        "NumPy arrays, on the CPU": python_launch_seconds(*(np.ones(16, np.float32) for _ in range(4))),
        "PyTorch tensors, on the CPU": python_launch_seconds(*(torch.ones(16) for _ in range(4))),
        "arrays from C, on the CPU": c_launch_seconds("cpu"),
    }
    if device == "cuda":
        tensors = (torch.ones(16, device="cuda") for _ in range(4))
        launches["PyTorch tensors, on the GPU"] = python_launch_seconds(*tensors, wait=torch.cuda.synchronize)
        launches["arrays from C, on the GPU"] = c_launch_seconds("cuda")
    rows = [
        ["`import eft`", f"{import_seconds() * 1e3:.1f} ms"],
        ["Installed size", f"{installed_bytes() / 1e6:.2f} MB"],
        *([f"Launch with four {what}", f"{seconds * 1e6:.2f} µs"] for what, seconds in launches.items()),
    ]
    if device == "cuda":
        labels = "Launch with twenty arguments from Python, on the GPU", "A bare `cuLaunchKernel` with twenty arguments"
        rows += [[label, f"{seconds * 1e6:.2f} µs"] for label, seconds in zip(labels, twenty_argument_seconds())]
    return rows
