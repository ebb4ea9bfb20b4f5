"""Times compiling for sm_90 with no GPU, beside whichever Triton is installed. Both sides run the same ptxas."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch

import eft
from run import print_comparison, print_table
from sides import load_workloads

TYPE_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "int32": "i32", "int64": "i64"}
Launch = tuple[object, tuple, tuple, dict]


def record_launches(package: ModuleType) -> dict[str, Launch]:
    """What each of the main workloads would launch at the large size, on arrays that are never touched."""
    for name in [name for name in sys.modules if name.endswith("workloads")]:
        del sys.modules[name]
    workloads = load_workloads(package)
    workloads.randn = torch.empty
    launches: list[Launch] = []

    class Recorder:
        def __init__(self, kernel: object) -> None:
            self.kernel = kernel

        def __getitem__(self, grid: tuple) -> Callable[..., None]:
            return lambda *args, **keywords: launches.append((self.kernel, grid, args, keywords))

    vars(workloads).update({name: Recorder(k) for name, k in vars(workloads).items() if name.endswith("_kernel")})
    cases = {name: make for name, make in workloads.CASES.items() if make.__module__ == "workloads"}
    for make in cases.values():
        make("cpu", "large").run()
    return dict(zip(cases, launches))


def triton_seconds(triton: ModuleType, kernel: object, _: tuple, args: tuple, keywords: dict) -> float:
    """With the types and the hints that a launch would find."""
    values = dict(zip(kernel.arg_names, args)) | keywords
    signature, constants, hints = {}, {}, {}
    for position, parameter in enumerate(kernel.params):
        value = values.pop(name := parameter.name)
        if parameter.is_constexpr:
            signature[name], constants[name] = "constexpr", value
        elif isinstance(value, torch.Tensor):
            signature[name] = "*" + TYPE_NAMES[str(value.dtype).removeprefix("torch.")]
        else:
            signature[name] = "fp32" if isinstance(value, float) else "i32"
        if signature[name][0] == "*" or (signature[name] == "i32" and value % 16 == 0):
            hints[position,] = [["tt.divisibility", 16]]
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    start = time.perf_counter()
    triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32), values)
    return time.perf_counter() - start


def eft_seconds(ptxas: Path, kernel: object, grid: tuple, args: tuple, keywords: dict) -> tuple[float, float]:
    """To PTX, and to a cubin."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ptx = kernel.warmup(*args, grid=grid, device="sim", arch="sm_90", **keywords).asm["ptx"]
        generated = time.perf_counter()
        Path(folder, "kernel.ptx").write_text(ptx)
        subprocess.run([ptxas, "-arch", "sm_90a", "kernel.ptx"], cwd=folder, check=True)
        return generated - start, time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        import triton

        ptxas = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"
        theirs, ours = record_launches(triton), record_launches(eft)
        seconds = {name: (*eft_seconds(ptxas, *ours[name]), triton_seconds(triton, *theirs[name])) for name in ours}
    times = {name: {"Eft": whole, "Triton": peer} for name, (_, whole, peer) in seconds.items()}
    print_comparison(f"Source to cubin with no GPU, beside Triton {triton.__version__}", times, ["Eft", "Triton"], "ms")
    print_table("Source to PTX", ["Workload", "Eft, ms"], [[name, f"{t[0] * 1e3:.2f}"] for name, t in seconds.items()])


if __name__ == "__main__":
    main()
