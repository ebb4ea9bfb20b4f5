"""Times Eft beside its peers, and prints Markdown tables. A ratio above 1 means that Eft is faster.

On the CPU the peers are PyTorch, torch.compile and Numba; on a GPU, Triton and PyTorch. Each side has a process of its
own and starts with empty caches, the NVIDIA driver's included. The sides take turns, so that a busy machine slows all
of them alike.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from chart import chart
from sides import Side

# Seconds, by workload and then by side. A side that failed is missing.
Times = dict[str, dict[str, float]]

ROUNDS = 3
SLOW_SECONDS = 0.5  # a side that takes longer has one turn
# In a mean, no ratio of kernel times counts for more, so that one pathological peer cannot carry it.
MEAN_CAP = 5


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in header, ["---", *["---:"] * (len(header) - 1)], *rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_comparison(title: str, times: Times, sides: list[str], unit: str, cap: float = float("inf")) -> None:
    if not times:
        return
    scale, peers = {"µs": 1e6, "ms": 1e3}[unit], sides[1:]
    ratios = {peer: {w: t[peer] / t["Eft"] for w, t in times.items() if "Eft" in t and peer in t} for peer in peers}
    rows = [
        [workload]
        + [
            f"{row[side] * scale:.{2 if row[side] * scale < 100 else 0}f}"
            if side in row
            else ""
            if side == "Numba"
            else "failed"
            for side in sides
        ]
        + [f"{ratios[peer][workload]:.2f}" if workload in ratios[peer] else "" for peer in peers]
        for workload, row in times.items()
    ]
    if peers and all(ratios.values()):
        means = [statistics.geometric_mean(min(ratio, cap) for ratio in ratios[peer].values()) for peer in peers]
        label = "geometric mean" + (f", each at most {cap}" if cap < float("inf") else "")
        rows.append([label, *[""] * len(sides), *(f"**{mean:.2f}**" for mean in means)])
    print_table(title, ["Workload", *(f"{side}, {unit}" for side in sides), *(f"{peer} / Eft" for peer in peers)], rows)


def attempt(side: Side, workload: str, method: str, *args: object) -> float | None:
    """None after a failure, which is reported and does not end the run."""
    try:
        return side.ask(method, *args)
    except RuntimeError as error:
        print(f"{workload} failed under {side.name}: {error}\n", file=sys.stderr)
        if not str(error).startswith(("CompilationError", "ArithmeticError")):  # a fault ruins a GPU's context
            side.stop()
            side.start()
            side.ready.result()
        return None


def compare(sides: list[Side], workloads: list[str], size: str, method: str) -> tuple[Times, Times]:
    """The best of each side's turns at `method`, and its time to compile."""
    times: Times = {workload: {} for workload in workloads}
    compiles: Times = {workload: {} for workload in workloads}
    for workload in workloads:
        turns: dict[Side, list[float]] = {}
        for side in (side for side in sides if workload in side.ready.result()):
            if (seconds := attempt(side, workload, "prepare", workload, size)) is not None:
                compiles[workload][side.name] = max(seconds, 1e-6)
                turns[side] = []
        for side in [*turns] * ROUNDS:
            if min(turns.get(side) or [0]) > SLOW_SECONDS:
                continue
            if side in turns and (seconds := attempt(side, workload, method)) is not None:
                turns[side].append(seconds)
            else:
                turns.pop(side, None)
        times[workload] = {side.name: min(seconds) for side, seconds in turns.items()}
    return times, compiles


def compare_autotuning(sides: list[Side]) -> None:
    names = [side.name for side in sides]
    for title, row, method, unit in [
        ("Autotuning from cold", "matmul, 16 configurations", "autotune_seconds", "ms"),
        ("Launch through autotune and heuristics", "matmul", "tuned_launch_seconds", "µs"),
    ]:
        times = {side.name: seconds for side in sides if (seconds := attempt(side, row, method)) is not None}
        print_comparison(title, {row: times}, names, unit)


def time_first_results(cache: str) -> dict[str, float]:
    """Each in a new process, with empty caches."""
    seconds = {}
    for name in "Eft", "Triton":
        empty = tempfile.mkdtemp(dir=cache)
        environment = os.environ | {"EFT_CACHE_DIR": empty, "TRITON_CACHE_DIR": empty, "CUDA_CACHE_DISABLE": "1"}
        command = [sys.executable, Path(__file__).with_name("first_result.py"), name.lower()]
        seconds[name] = float(subprocess.check_output(command, env=environment))
    return seconds


def draw(panels: dict[str, Times], path: Path) -> None:
    names = [name for name in panels["Launch"] if all({"Eft", "Triton"} <= set(t[name]) for t in panels.values())]
    ratios = {title: [t[name]["Triton"] / t[name]["Eft"] for name in names] for title, t in panels.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(chart("How many times faster than Triton", names, ratios))


def print_against_faster(title: str, kernels: Times) -> None:
    faster = {
        workload: {"Eft": row["Eft"], "the faster": min(row["PyTorch"], row.get("torch.compile", row["PyTorch"]))}
        for workload, row in kernels.items()
        if {"Eft", "PyTorch"} <= row.keys()
    }
    title += " against the faster of PyTorch and torch.compile"
    print_comparison(title, faster, ["Eft", "the faster"], "µs", MEAN_CAP)


def compare_on_avx2(size: str, workloads: list[str], cache: str) -> None:
    limits = {"EFT_CPU": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
    with patch.dict(os.environ, limits, ONEDNN_MAX_CPU_ISA="AVX2"):
        sides = [Side(name, "cpu", tempfile.mkdtemp(dir=cache)) for name in ("Eft", "PyTorch")]
        kernels, _ = compare(sides, workloads, size, "kernel_seconds")
    print_comparison("Kernel time with AVX2 alone", kernels, ["Eft", "PyTorch"], "µs", MEAN_CAP)
    for side in sides:
        side.stop()


def run_comparisons(device: str, size: str, workloads: list[str], cache: str, chart_path: Path) -> bool:
    has_triton = device == "cuda" and importlib.util.find_spec("triton") is not None
    compilers = ["Eft", "Triton"] if has_triton else ["Eft"]
    names = [*compilers, "PyTorch"]
    if device == "cpu":
        names += ["torch.compile", "Numba"] if importlib.util.find_spec("numba") else ["torch.compile"]
    sides = [Side(name, device, tempfile.mkdtemp(dir=cache)) for name in names]
    known = [side.ready.result() for side in sides][0]
    if unknown := set(workloads) - set(known):
        sys.exit(f"no workload is called {min(unknown)}; choose from {', '.join(known)}")

    place = "GPU" if device == "cuda" else "CPU"
    kernels, compiles = compare(sides, workloads or known, size, "kernel_seconds")
    main, further = ({name: row for name, row in kernels.items() if known[name] == kind} for kind in (True, False))
    print_comparison(f"Kernel time on the {place}, {size} size", main, names, "µs", MEAN_CAP)
    print_comparison(f"Further kernels on the {place}, {size} size", further, names, "µs", MEAN_CAP)
    if device == "cpu":
        print_against_faster("Kernel time", main)
        print_against_faster("Further kernels", further)
    print_comparison(f"Cold compile for the {place}", {name: compiles[name] for name in main}, compilers, "ms")
    if device == "cuda":
        launches, _ = compare(sides[: len(compilers)], list(main), "small", "launch_seconds")
        print_comparison("Launch from Python on the GPU", launches, compilers, "µs")
    if has_triton and not workloads:
        print_comparison(
            "From the import to a first result", {"one small kernel": time_first_results(cache)}, compilers, "ms"
        )
        draw({"Kernel time": main, "Cold compile": compiles, "Launch": launches}, chart_path)
    if not workloads or "matmul_fp16" in workloads:
        compare_autotuning(sides[: len(compilers)])
    for side in sides:
        side.stop()
    if device == "cpu" and importlib.import_module("torch").backends.cpu.get_cpu_capability() == "AVX512":
        compare_on_avx2(size, list(main), cache)
    return all("Eft" in row for row in kernels.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--size", choices=["small", "medium", "large"], help="default: large on a GPU, else medium")
    parser.add_argument(
        "--chart", type=Path, default="build/gpu.svg", help="where a full run on a GPU draws its ratios"
    )
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:
        os.environ["EFT_CACHE_DIR"] = cache
        os.environ.pop("EFT_DEVICE", None)
        import overheads

        torch = overheads.torch
        device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
        if device == "cpu":  # or PyTorch pays page faults for each result
            os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_="8000000000")
        print("```", flush=True)
        subprocess.run([Path(overheads.PACKAGE, "bin", "eft"), "info"], check=True)
        print(f"{'PyTorch':12}{torch.__version__}")
        if device == "cuda" and importlib.util.find_spec("triton"):
            print(f"{'Triton':12}{importlib.import_module('triton').__version__}")
        print("```\n", flush=True)

        size = arguments.size or ("large" if device == "cuda" else "medium")
        if device == "cpu":
            import cpu

            print_table("The processors' limits", ["", "Best"], cpu.limits())
            print_table("Large tiles, and the pool", ["", "Eft"], cpu.compiles() + cpu.pool_beside_pytorch())
        is_right = run_comparisons(device, size, arguments.workloads, cache, arguments.chart)
        print_table("Overheads", ["", "Eft"], overheads.measure(device))
        if not arguments.workloads:
            scripts = ["sim.py"] if device == "cpu" else ["libraries.py"]
            for script in scripts + ["compiling.py"] * bool(importlib.util.find_spec("triton")):
                is_right &= subprocess.run([sys.executable, Path(__file__).with_name(script)]).returncode == 0
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
