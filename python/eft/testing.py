"""Triton's helpers for timing and checking kernels. Times are in milliseconds."""

from __future__ import annotations

import os
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ._library import Device, open_device
from ._stopwatch import Stopwatch, Work, nothing
from .runtime.driver import active, started_torch_cuda

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}

# Enough for any statistic, and a bound on the time that flushing a GPU's cache adds.
_MOST_RUNS = 1000


def _quantile(ordered: list[float], fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile must be from 0 to 1, not {fraction}")
    index, part = divmod(fraction * (len(ordered) - 1), 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + part * (above - below)


def _summarize(seconds: Iterable[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is {return_mode!r}; choose from {', '.join(_SUMMARIES)}")
    times = [1e3 * each for each in seconds]
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    found = [_quantile(sorted(times), fraction) for fraction in quantiles]
    return found[0] if len(found) == 1 else found


def _gradient_clearer(tensors: Iterable[Any] | None) -> Work:
    kept = list(() if tensors is None else tensors)

    def clear() -> None:
        for tensor in kept:
            tensor.grad = None

    return clear


def _device_in_use() -> tuple[Device, int]:
    """And its stream. A program that has not started CUDA can only be timing the CPU."""
    if started_torch_cuda():
        return open_device(f"cuda:{active.get_current_device()}"), active.get_current_stream()
    if cupy := sys.modules.get("cupy"):
        return open_device(f"cuda:{cupy.cuda.get_device_id()}"), cupy.cuda.get_current_stream().ptr
    return open_device("cpu"), 0


def do_bench(
    fn: Work,
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Runs `fn` for about `warmup` ms and then times it for about `rep` ms, on a GPU with a cold L2 cache each time."""
    fn()
    run = _gradient_clearer(grad_to_none), fn, nothing
    device, stream = _device_in_use()
    with Stopwatch(device, stream) as stopwatch:
        times = stopwatch.seconds([run] * (3 if device.kind == "cuda" else 1))
        # Roughly, the flush before each run on a GPU takes 0.1 ms.
        estimate = 1e3 * min(times) + (0.1 if device.kind == "cuda" else 1e-3)
        stopwatch.seconds([run] * min(int(warmup / estimate), _MOST_RUNS))
        if device.kind == "cuda" or estimate < rep:
            times = stopwatch.seconds([run] * min(max(1, int(rep / estimate)), _MOST_RUNS))
    return _summarize(times, quantiles, return_mode)


def do_bench_cudagraph(
    fn: Work,
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Times replays of a CUDA graph of about `rep` ms of calls, which leaves the host out. With no GPU, `do_bench`."""
    fn()
    if not (cuda := started_torch_cuda()):
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    clear, graph = _gradient_clearer(grad_to_none), cuda.CUDAGraph()
    cuda.synchronize()
    with cuda.stream(cuda.Stream()):
        calls = min(max(1, int(rep / max(do_bench(fn, 0, 0, grad_to_none), 1e-3))), _MOST_RUNS)
        with cuda.graph(graph):
            for _ in range(calls):
                clear()
                fn()
        with Stopwatch(*_device_in_use()) as stopwatch:
            times = stopwatch.seconds([(nothing, graph.replay, nothing)] * 10)
    return _summarize((seconds / calls for seconds in times), quantiles, return_mode)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Tensors, arrays or numbers must agree within atol + rtol * |y|, by default 0.01 and 0. Either tolerance may be a
    function of the dtype. NaN equals NaN."""
    import numpy

    def plain(value: Any) -> Any:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.double() if value.is_floating_point() else value
        return numpy.asarray(value)

    def tolerance(given: Any, default: float) -> Any:
        return default if given is None else given(getattr(x, "dtype", None)) if callable(given) else given

    numpy.testing.assert_allclose(plain(x), plain(y), tolerance(rtol, 0), tolerance(atol, 1e-2), err_msg=err_msg)


@dataclass(eq=False)
class Benchmark:
    """One table or plot: a row for each of `x_vals`, which is a value for all of `x_names` or a tuple of one for each,
    and a column for each of `line_vals`, which is passed as `line_arg`. `args` holds the other arguments."""

    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: list[tuple[str, str]] | None = None


# A row of a report: the x values, and for each line its value, low and high.
Row = tuple[list[Any], list[tuple[Any, Any, Any]]]


def _plot(benchmark: Benchmark, rows: list[Row], show: bool, path: str | None) -> None:
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError:
        return print(f"eft: matplotlib is not installed, so {benchmark.plot_name} has no plot", file=sys.stderr)
    figure, axes = pyplot.subplots()
    xs = [x[0] for x, _ in rows]
    for line, name in enumerate(benchmark.line_names):
        values, lows, highs = zip(*(results[line] for _, results in rows))
        color, style = benchmark.styles[line] if benchmark.styles else (None, None)
        (drawn,) = axes.plot(xs, values, label=name, color=color, linestyle=style)
        if None not in lows + highs:
            axes.fill_between(xs, lows, highs, alpha=0.15, color=drawn.get_color())
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
    axes.set(xscale="log" if benchmark.x_log else "linear", yscale="log" if benchmark.y_log else "linear")
    axes.legend()
    if path:
        figure.savefig(path)
    if show:
        pyplot.show()
    pyplot.close(figure)


def _cells(table: list[list[Any]], precision: int) -> list[list[str]]:
    return [[f"{cell:.{precision}f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table]


class Mark:
    """A function with its benchmarks. A table needs no other package; a plot needs matplotlib."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def _row(self, benchmark: Benchmark, x: Any, keywords: dict[str, Any]) -> Row:
        xs = list(x) if isinstance(x, (list, tuple)) else [x] * len(benchmark.x_names)
        if len(xs) != len(benchmark.x_names):
            raise ValueError(f"{benchmark.plot_name}: {x} must have one value for each of {benchmark.x_names}")
        arguments = dict(zip(benchmark.x_names, xs)) | benchmark.args | keywords
        results = [self.fn(**arguments | {benchmark.line_arg: line}) for line in benchmark.line_vals]
        return xs, [tuple(each) if isinstance(each, (list, tuple)) else (each, None, None) for each in results]

    def _report(
        self,
        benchmark: Benchmark,
        show_plots: bool,
        print_data: bool,
        save_path: str,
        diff_col: bool = False,
        save_precision: int = 6,
        **keywords: Any,
    ) -> list[list[Any]]:
        rows = [self._row(benchmark, x, keywords) for x in benchmark.x_vals]
        unit = f" ({benchmark.ylabel})" if benchmark.ylabel else ""
        table: list[list[Any]] = [[*benchmark.x_names, *(name + unit for name in benchmark.line_names)]]
        table += [[*xs, *(value for value, _, _ in results)] for xs, results in rows]
        if diff_col and len(benchmark.line_names) == 2:
            table = [[*table[0], "Diff"], *([*row, row[-1] - row[-2]] for row in table[1:])]

        stem = os.path.join(save_path, benchmark.plot_name)
        if benchmark.plot_name and (show_plots or save_path):
            _plot(benchmark, rows, show_plots, stem + ".png" if save_path else None)
        if print_data:
            cells = _cells(table, 6)
            widths = [max(map(len, column)) for column in zip(*cells)]
            print(f"{benchmark.plot_name}:", *("  ".join(map(str.rjust, row, widths)) for row in cells), sep="\n")
        if save_path:
            import csv

            with open(stem + ".csv", "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(_cells(table, save_precision))
        return table

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        **keywords: Any,
    ) -> Any:
        """`save_path` is a folder for a CSV file and a plot of each benchmark. `return_df` gives pandas DataFrames."""
        save_path = save_path or ""
        if save_path:
            os.makedirs(save_path, exist_ok=True)
        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        tables = [self._report(each, show_plots, print_data, save_path, **keywords) for each in benchmarks]
        if not return_df:
            return None
        from pandas import DataFrame

        frames = [DataFrame(rows, columns=header) for header, *rows in tables]
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that returns a figure, or a figure with its low and high. Call `run` on the result."""
    return lambda fn: Mark(fn, benchmarks)
