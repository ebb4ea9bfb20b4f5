"""Times the kernels of liger-kernel and fla-core under Eft and under Triton on a GPU. A ratio above 1 means that Eft is
faster.

Autotuned kernels are pinned to one configuration, the same on both sides. Several processes compile at once, and then
take turns on the GPU. Each launch of an operation's forward and backward pass is timed alone, with a cold L2 cache.
"""

import argparse
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from threading import Barrier, Lock

import torch

from run import MEAN_CAP, print_table

SIDES = "Eft", "Triton"
SAMPLES = 4096


@dataclass
class Timing:
    seconds: float = 0  # of all the kernel's launches in one pass
    launches: int = 0
    resources: str = ""


@dataclass
class Outcome:
    kernels: dict[str, Timing] = field(default_factory=dict)
    samples: list[list[float]] = field(default_factory=list)  # of each output and gradient
    failure: str = ""


def oddness(config: object) -> float:
    """How far a Config is from four warps, three stages and tiles of 64."""
    tiles = [value for value in config.kwargs.values() if type(value) is int and value >= 16]
    distances = [math.log2(config.num_warps / 4), (config.num_stages - 3) / 4, *(math.log2(t / 64) for t in tiles)]
    return sum(map(abs, distances))


def load(side: str) -> object:
    if side == "Eft":
        importlib.import_module("eft").install()
    import triton

    tuner, prune = triton.runtime.Autotuner, triton.runtime.Autotuner.prune_configs
    tuner.prune_configs = lambda self, keywords: [min(prune(self, keywords), key=oddness)]
    tuner._bench = lambda *args, **keywords: [0.0]
    return triton


def device_seconds(launch: object, flush: torch.Tensor) -> float:
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(7)]
    for start, end in pairs:
        flush.zero_()
        start.record()
        launch()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairs) / 1e3


def time_kernels(triton: object, case: object, kernels: dict[str, Timing]) -> None:
    run, flush = triton.JITFunction.run, torch.empty(1 << 30, dtype=torch.uint8, device="cuda")

    def timed_run(kernel: object, *args: object, **keywords: object) -> object:
        compiled = run(kernel, *args, **keywords)
        timing = kernels.setdefault(kernel.__name__, Timing())
        timing.seconds += device_seconds(lambda: run(kernel, *args, **keywords), flush)
        timing.launches += 1
        spills = f", {compiled.n_spills} spilled" if compiled.n_spills else ""
        timing.resources = f"{compiled.metadata.num_warps} × {compiled.n_regs}{spills}"
        return compiled

    triton.JITFunction.run = timed_run
    try:
        case.results()
    finally:
        triton.JITFunction.run = run


def work(side: str, names: list[str], compiled: Barrier, gpu: Lock) -> dict[str, Outcome]:
    import operations

    triton, outcomes = load(side), {name: Outcome() for name in names}
    if any(name.startswith("fla") for name in names):
        # It refuses gated gradients on Hopper under Triton 3.6, which gets them wrong. The times still stand.
        importlib.import_module("fla.ops.common.chunk_o").TRITON_ABOVE_3_7_1 = True

    def each_case(step: object) -> None:
        for name, outcome in outcomes.items():
            try:
                if not outcome.failure:
                    step(operations.OPERATIONS[name](operations.Maker("cuda", "large", torch.bfloat16)), outcome)
                torch.cuda.empty_cache()
            except Exception as error:
                outcome.failure = f"{type(error).__name__}: {error}"

    def sample(case: object, outcome: Outcome) -> None:
        outcome.samples = [y.flatten()[:: y.numel() // SAMPLES | 1].tolist() for y in case.results()]

    each_case(sample)
    compiled.wait()
    with gpu:
        each_case(lambda case, outcome: time_kernels(triton, case, outcome.kernels))
    return outcomes


def measure(names: list[str], sides: tuple[str, ...]) -> dict[str, dict[str, Outcome]]:
    """Triton takes longer over one of fla's operations than over several of Liger's."""
    liger = [name for name in names if name.startswith("liger")]
    fla = [name for name in names if name not in liger]
    shares = {"Eft": [liger, fla[::2], fla[1::2]], "Triton": [liger[::2], liger[1::2], *([name] for name in fla)]}
    jobs = [(side, share) for side in sides for share in shares[side] if share]
    context = multiprocessing.get_context("fork")  # CUDA has not been started
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        compiled, gpu = manager.Barrier(len(jobs), timeout=600), manager.Lock()
        futures = [(side, pool.submit(work, side, share, compiled, gpu)) for side, share in jobs]
        outcomes: dict[str, dict[str, Outcome]] = {name: {} for name in names}
        for side, future in futures:
            for name, outcome in future.result().items():
                outcomes[name][side] = outcome
    return outcomes


def report(outcomes: dict[str, dict[str, Outcome]]) -> None:
    from operations import relative_error

    kernel_rows, operation_rows, ratios = [], [], []
    for name, by_side in outcomes.items():
        ours, theirs = (by_side.get(side, Outcome()) for side in SIDES)
        for kernel in ours.kernels | theirs.kernels:
            pair = [outcome.kernels.get(kernel, Timing(math.nan)) for outcome in (ours, theirs)]
            label = f"{name}: {kernel}" + (f" ({pair[0].launches} launches)" if pair[0].launches > 1 else "")
            times, ratio = [f"{each.seconds * 1e6:.0f}" for each in pair], pair[1].seconds / pair[0].seconds
            kernel_rows.append([label, *times, f"{ratio:.2f}", *(each.resources for each in pair)])
        if ours.kernels and theirs.kernels:
            totals = [sum(each.seconds for each in outcome.kernels.values()) for outcome in (ours, theirs)]
            difference = max(relative_error(*map(torch.tensor, pair)) for pair in zip(ours.samples, theirs.samples))
            ratios.append(totals[1] / totals[0])
            operation_rows.append([name, *(f"{t * 1e6:.0f}" for t in totals), f"{ratios[-1]:.2f}", f"{difference:.0e}"])
    if ratios:
        mean = statistics.geometric_mean(min(ratio, MEAN_CAP) for ratio in ratios)
        operation_rows.append(["geometric mean", "", "", f"**{mean:.2f}**", ""])
    times = [*(f"{side}, µs" for side in SIDES), "Triton / Eft"]
    print_table("Kernels", ["Kernel", *times, *(f"{side}, warps × registers" for side in SIDES)], kernel_rows)
    print_table("Operations, forward and backward", ["Operation", *times, "Results differ by"], operation_rows)


def main() -> int:
    from operations import OPERATIONS

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operations", nargs="*", help="parts of their names; default: all")
    parser.add_argument("--eft-only", action="store_true", help="leave out Triton, which is slow to compile")
    arguments = parser.parse_args()
    names = [name for name in OPERATIONS if any(part in name for part in arguments.operations or [""])]
    if not names:
        parser.error(f"choose from {', '.join(OPERATIONS)}")
    if not torch.cuda.device_count():
        parser.error("this needs an NVIDIA GPU")

    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TRITON_CACHE_DIR", cache)
        os.environ.update(EFT_CACHE_DIR=cache, FLA_CACHE_RESULTS="0")
        outcomes = measure(names, SIDES[:1] if arguments.eft_only else SIDES)
    report(outcomes)
    for name, by_side in outcomes.items():
        for side, outcome in by_side.items():
            if outcome.failure:
                print(f"{name} failed under {side}: {outcome.failure}\n", file=sys.stderr)
    return int(any(by_side["Eft"].failure for by_side in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
