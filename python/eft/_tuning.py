"""An autotuner's search, made once for each key.

Each Config is first run with warmup=True, which takes milliseconds and shows its code, grid and arguments. Those that
agree in all three are one candidate. Threads build the candidates meanwhile, and then they race in rounds, taking turns
so that a change of clock speed favours none. Whatever the trials write is put back.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from threading import Semaphore, Thread
from time import perf_counter
from typing import Any

from . import _library, knobs
from ._compiled import READS, WRITES, CompiledKernel
from ._library import Device
from ._stopwatch import Stopwatch, nothing
from .errors import AutotunerError, CompileTimeAssertionFailure, OutOfResources
from .runtime.autotuner import Autotuner, Config

# A Config that fails so is merely no good for these arguments.
UNSUITABLE = OutOfResources, CompileTimeAssertionFailure

# Each round's trials for a candidate, and how far it may then trail the best and stay in: a ratio, plus seconds. The
# first trial pays for page faults and the like, so it drops only the hopeless.
ROUNDS = (1, 4, 0.005), (2, 1.5, 0), (5, 1.1, 0), (12, 1, 0)
# No round is started that would take the trials past this many seconds, except the first two.
RACE_SECONDS = 0.5

# On the CPU a candidate costs a run of the C compiler, so the search goes on only while it could pay for itself: for as
# long as this many launches take, within these bounds in seconds.
CPU_LAUNCHES, CPU_SECONDS = 1000, (1, 20)
# A list this short is always tried whole.
FEW_CONFIGS = 4

MOST_WARPS = 32
THREADS = _library.open_device("cpu").info.multiprocessors


class Candidate:
    """A Config, and the launch that it leads to."""

    def __init__(self, tuner: Autotuner, config: Config, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.tuner, self.config, self.args = tuner, config, args
        if conflicts := keywords.keys() & config.kwargs.keys():
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}. {tuner.base_fn.__name__} is given a "
                "value that autotune chooses; remove it from the launch or from the configs"
            )
        if (config.num_warps or 0) > MOST_WARPS:
            raise OutOfResources(f"num_warps is {config.num_warps}, and a block has at most {MOST_WARPS}")
        self.keywords = keywords | config.all_kwargs() | {"warmup": False}
        self.named = dict(zip(tuner.arg_names, args)) | self.keywords
        self.times: list[float] = []
        self.error: Exception | None = None

        def record(bound: dict[str, object]) -> object:
            grid = keywords["grid"]
            self.bound, self.grid = bound, grid(bound) if callable(grid) else grid
            return self.grid

        if config.pre_hook:
            config.pre_hook(self.named)
        self.compiled: CompiledKernel = tuner.fn.run(*args, **self.keywords | {"grid": record, "warmup": True})
        if not isinstance(self.compiled, CompiledKernel):
            raise AutotunerError(f"{type(tuner.fn).__name__}.run must return what the kernel's own run returns")

    def identity(self) -> tuple[object, ...]:
        kernel = self.compiled.kernel_function
        values = (value for name, value in self.bound.items() if name not in kernel._constexprs)
        arguments = (repr(value) if isinstance(value, (int, float)) else id(value) for value in values)
        return self.compiled._describe()["code"], tuple(self.grid), self.config.pre_hook, *arguments

    def survey(self) -> tuple[str, int, list[tuple[int, int, int]]]:
        options = {name: self.keywords.get(name) for name in ("device", "stream") if name not in self.bound}
        return self.compiled.kernel_function._survey(*self.bound.values(), grid=self.grid, **options)

    def build(self, turns: Semaphore) -> None:
        try:
            with turns:
                self.compiled._init_handles()
        except Exception as error:
            self.error = error

    def before(self) -> None:
        if self.config.pre_hook:
            self.config.pre_hook(self.named)
        self.tuner.pre_hook(self.named)

    def launch(self) -> None:
        try:
            self.tuner.fn.run(*self.args, **self.keywords)
        except Exception as error:
            self.tuner.post_hook(self.named, exception=error)
            raise

    def after(self) -> None:
        self.tuner.post_hook(self.named, exception=None)

    def quantile(self, fraction: float) -> float:
        return sorted(self.times)[int(fraction * (len(self.times) - 1))] if self.times else math.inf

    def seconds(self) -> float:
        """Noise only ever adds to a time."""
        return self.quantile(0.25)


class Snapshot(ExitStack):
    """Copies of the storage that candidates write, which are put back on leaving."""

    def __init__(self, device: Device, stream: int) -> None:
        super().__init__()
        self._stream = stream
        self._device = device if device.kind == "cuda" else _library.open_device("cpu")
        self._copies: dict[tuple[int, int], int] = {}
        self._inputs: set[tuple[int, int]] = set()
        self._device.synchronize()  # other streams may be writing other parts of the same storage

    def cover(self, candidate: Candidate) -> None:
        uses, names = candidate.compiled._describe()["uses"], list(candidate.bound)
        for parameter, start, size in candidate.survey()[2]:
            use = READS | WRITES if names[parameter] in candidate.tuner.restore_value else uses[parameter]
            if size and use & WRITES:
                self._save(start, size)
            if size and use & READS:
                self._inputs.add((start, size))

    def _save(self, start: int, size: int) -> None:
        if (start, size) in self._copies:
            return
        try:
            home, copy = self._device, self._device.allocate(size)
        except MemoryError:
            home = _library.open_device("cpu")
            copy = home.allocate(size)
        self.callback(home.free, copy)
        self._device.copy(self._stream, copy, start, size)
        self.callback(self._device.synchronize)
        self.callback(self._device.copy, self._stream, start, copy, size)
        self._copies[start, size] = copy

    def restore_inputs(self) -> None:
        """Lets each trial see what the real launch will, so that a counter or a lock does not run on."""
        for start, size in self._inputs & self._copies.keys():
            self._device.copy(self._stream, start, self._copies[start, size], size)


class Progress:
    """One line on a terminal, once the wait is long enough to notice."""

    def __init__(self, name: str, total: int) -> None:
        self._name, self._total = name, total
        self._due = perf_counter() + 0.3 if sys.stderr and sys.stderr.isatty() else math.inf
        self._is_shown = False

    def show(self, done: int, step: str) -> None:
        if perf_counter() >= self._due:
            self._is_shown = True
            line = f"eft: tuning {self._name[:36]}: {step} {done} of {self._total}"
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def spread(configs: list[Config]) -> list[Config]:
    """Lists of configs are sorted products, so an order in which any beginning samples all of one."""
    golden = (math.sqrt(5) - 1) / 2
    return [configs[index] for index in sorted(range(len(configs)), key=lambda index: index * golden % 1)]


class Search:
    def __init__(self, tuner: Autotuner, key: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.tuner, self.key, self.args, self.keywords = tuner, key, args, keywords
        self.configs = list(tuner.prune_configs(keywords))
        self.outcomes: dict[int, Candidate | Exception] = {}  # by the Config's id
        self.progress = Progress(tuner.base_fn.__name__, len(self.configs))
        self.is_lasting = True
        # Whoever supplies a timer decides what is fast.
        self.has_own_timer = tuner._do_bench is not None or type(tuner)._bench is not Autotuner._bench

    def candidates(self) -> Iterator[Candidate]:
        distinct: dict[object, Candidate] = {}
        for config in spread(self.configs):
            try:
                candidate = Candidate(self.tuner, config, self.args, self.keywords)
            except UNSUITABLE as error:
                self.outcomes[id(config)] = error
                continue
            self.outcomes[id(config)] = distinct.setdefault(candidate.identity(), candidate)
            if self.outcomes[id(config)] is candidate:
                yield candidate

    def build(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those that fit the device. Each is being built while the next is generated."""
        turns, started = Semaphore(THREADS), []
        for candidate in candidates:
            started.append((candidate, Thread(target=candidate.build, args=(turns,))))
            started[-1][1].start()
        for done, (_, thread) in enumerate(started):
            self.progress.show(len(self.outcomes) - len(started) + done, "compiled")
            thread.join()
        for candidate, _ in started:
            if candidate.error and not isinstance(candidate.error, UNSUITABLE):
                raise candidate.error
        return [candidate for candidate, _ in started if not candidate.error]

    def race(self, field: list[Candidate], stopwatch: Stopwatch, snapshot: Snapshot) -> list[Candidate]:
        """Gives those that are left, the best first."""

        def before(candidate: Candidate) -> None:
            snapshot.restore_inputs()
            candidate.before()

        spent = 0.0
        for number, (trials, ratio, slack) in enumerate(ROUNDS):
            if number >= 2 and (len(field) < 2 or spent + trials * sum(map(Candidate.seconds, field)) > RACE_SECONDS):
                break
            self.progress.show(len(self.outcomes), "timing")
            turns = field * trials
            times = stopwatch.seconds((partial(before, each), each.launch, each.after) for each in turns)
            for candidate, seconds in zip(turns, times):
                candidate.times.append(seconds)
            spent += sum(times)
            field = sorted(field, key=Candidate.seconds)
            field = [each for each in field if each.seconds() <= field[0].seconds() * ratio + slack]
        return field

    def time_with_own_timer(self, field: list[Candidate], snapshot: Snapshot) -> list[Candidate]:
        self.tuner._before_trial = snapshot.restore_inputs
        snapshot.callback(setattr, self.tuner, "_before_trial", nothing)
        for candidate in field:
            self.progress.show(len(self.outcomes), "timing")
            timing = self.tuner._bench(*self.args, config=candidate.config, **self.keywords)
            candidate.times = [float(timing[0] if isinstance(timing, (list, tuple)) else timing) / 1e3]
        return field

    def time(self, candidates: Iterator[Candidate], device: Device, stream: int) -> Candidate | None:
        start, best = perf_counter(), list[Candidate]()
        wave = len(self.configs) if device.kind == "cuda" or len(self.configs) <= FEW_CONFIGS else max(THREADS, 2)
        with Stopwatch(device, stream) as stopwatch, Snapshot(device, stream) as snapshot:
            for first in candidates:
                field = self.build(chain([first], islice(candidates, wave - 1)))
                for candidate in field:
                    snapshot.cover(candidate)
                if self.has_own_timer:
                    field = self.time_with_own_timer(field, snapshot)
                elif field:
                    field = self.race(best + field, stopwatch, snapshot)
                best = sorted(best + field, key=Candidate.seconds)[:1]
                least, most = CPU_SECONDS
                if best and perf_counter() - start > min(max(least, CPU_LAUNCHES * best[0].seconds()), most):
                    break
        return best[0] if best else None

    def note_key(self, first: Candidate, device: Device) -> str:
        """One candidate's code stands for the source, the functions that it calls and the globals that it reads."""
        about = device.info.name, device.info.target, device.info.multiprocessors, self.key, tuple(first.grid)
        return "\n".join(["autotune", repr(about), *map(str, self.configs), first.compiled._describe()["code"]])

    def choose(self) -> Config:
        candidates = self.candidates()
        first = next(candidates, None)
        if not first:
            raise self.first_error()
        candidates = chain([first], candidates)
        name, stream, _ = first.survey()
        device = _library.open_device(name)
        persists = self.tuner.cache_results or (knobs.autotuning.cache and not self.has_own_timer)
        note_key = self.note_key(first, device) if persists else None
        if note_key and (note := _library.read_note(note_key)):
            return self.recall(note)

        # The sim's speed says nothing of a GPU's. A capture runs nothing, and a warm-up has no data.
        self.is_lasting = not self.keywords["warmup"] and not device.is_capturing(stream)
        if not self.is_lasting or (device.kind == "sim" and not self.has_own_timer):
            best = next((each for each in candidates if self.build([each])), None)
        else:
            best = self.time(candidates, device, stream)
        if not best:
            raise self.first_error()
        self.tuner.configs_timings = timings = dict(self.timings())
        if note_key and best.times:
            index = {id(config): index for index, config in enumerate(self.configs)}
            rows: list[list[float]] = [
                [index[id(best.config)]],
                *([index[id(config)], *times] for config, times in timings.items()),
            ]
            _library.write_note(note_key, "\n".join(" ".join(map(str, row)) for row in rows))
        return best.config

    def timings(self) -> Iterator[tuple[Config, list[float]]]:
        """In milliseconds, for the Configs that were tried."""
        for config in self.configs:
            outcome = self.outcomes.get(id(config))
            if isinstance(outcome, Candidate):
                yield config, [1e3 * outcome.quantile(fraction) for fraction in (0.25, 0, 0.8)]
            elif outcome:
                yield config, [math.inf] * 3

    def recall(self, note: str) -> Config:
        best, *rows = (line.split() for line in note.splitlines())
        self.tuner.configs_timings = {self.configs[int(index)]: [*map(float, times)] for index, *times in rows}
        return self.configs[int(best[0])]

    def first_error(self) -> Exception:
        errors = (each.error if isinstance(each, Candidate) else each for each in self.outcomes.values())
        error = next(filter(None, errors), AutotunerError("pruning left no Config to try"))
        error.add_note(f"No Config of {self.tuner.base_fn.__name__} suits these arguments and this device.")
        return error


def tune(tuner: Autotuner, key: tuple[object, ...], args: tuple[Any, ...], keywords: dict[str, Any]) -> Config:
    start = perf_counter()
    search = Search(tuner, key, args, keywords)
    try:
        config = search.choose()
    finally:
        search.progress.clear()
    if search.is_lasting and not keywords["warmup"]:
        tuner.cache[key] = config
        tuner.pre_hook(dict(zip(tuner.arg_names, args)) | keywords | config.all_kwargs(), reset_only=True)
    tuner.bench_time = perf_counter() - start
    if knobs.autotuning.print:
        print(
            f"Autotuning {tuner.base_fn.__name__} for the key {key} took {tuner.bench_time:.2f} s, and chose {config}"
        )
    return config


def bench_config(tuner: Autotuner, config: Config, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Autotuner._bench."""
    try:
        candidate = Candidate(tuner, config, args, keywords)
        steps: list[Callable[[], object]] = [tuner._before_trial, candidate.before, candidate.launch, candidate.after]

        def trial() -> None:
            for step in steps:
                step()

        return tuner.do_bench(trial, quantiles=(0.5, 0.2, 0.8))
    except UNSUITABLE:
        return [math.inf] * 3
