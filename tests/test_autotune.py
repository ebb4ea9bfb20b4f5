"""autotune, Config and heuristics."""

import io
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest

import eft
import eft.language as tl
from eft import _tuning
from eft.errors import AutotunerError, CompileTimeAssertionFailure
from eft.runtime.autotuner import Autotuner, Heuristics


@eft.jit
def increment(x, n, BLOCK: tl.constexpr, STEP: tl.constexpr = 1):
    tl.static_assert(BLOCK != 2)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + STEP, i < n)


@eft.jit
def take_tickets(counter, tickets, unread, WIDTH: tl.constexpr):
    """Goes out of bounds unless the counter starts at 0, and marks more of `unread` the wider it is."""
    tl.store(tickets[1] + tl.atomic_add(counter, 1), tl.load(tickets[0]))
    tl.store(unread + tl.arange(0, WIDTH), WIDTH)


@eft.jit
def dawdle(x, ROUNDS: tl.constexpr):
    value = tl.load(x)
    for _ in range(ROUNDS):
        value = tl.sin(value) + 1
    tl.store(x + 1, value)


def blocks(*sizes, **options):
    return [eft.Config({"BLOCK": size}, **options) for size in sizes]


def grid(named):
    return (eft.cdiv(named["n"], named["BLOCK"]),)


@pytest.fixture(autouse=True)
def notes(monkeypatch):
    """Each test tunes afresh."""
    notes = {}
    monkeypatch.setattr(_tuning._library, "read_note", notes.get)
    monkeypatch.setattr(_tuning._library, "write_note", notes.__setitem__)
    return notes


def test_an_update_in_place_happens_once(launch):
    tuned = eft.autotune(blocks(64, 2, 128) + blocks(256, num_warps=64), key=["n", "absent"])(increment)
    for n, keys in (1000, 1), (1000, 1), (300, 2):
        x = np.arange(1000, dtype=np.float32)
        compiled = launch(tuned, grid, x, n=n)
        np.testing.assert_array_equal(x, np.arange(1000) + (np.arange(1000) < n))
        assert len(tuned.cache) == keys and compiled.name == "increment"
        assert tuned.best_config in blocks(64, 128)
    place = () if launch.device == "cuda" else (launch.device,)
    assert (300, "torch.float32" if launch.device == "cuda" else "float32", *place) in tuned.cache


def test_trials_start_from_the_real_arguments_and_leave_no_mark(launch):
    tuned = eft.autotune([eft.Config({"WIDTH": width}) for width in (1, 2, 4)], key=[])(take_tickets)
    counter, seven, tickets, unread = np.zeros(1, np.int32), np.full(1, 7), np.zeros(3, np.int64), np.zeros(4)
    seven.flags.writeable = False
    launch(tuned, (3,), counter, (seven, tickets), unread)
    width = tuned.best_config.kwargs["WIDTH"]
    assert (counter[0], tickets.tolist(), unread.tolist()) == (3, [7] * 3, [width] * width + [0] * (4 - width))


def test_the_fastest_wins_and_the_hopeless_run_once():
    trials = []

    def count(named, exception):
        trials.append(named["ROUNDS"])

    configs = [eft.Config({"ROUNDS": rounds}) for rounds in (3_000_000, 1, 30_000)]
    tuned = eft.autotune(configs, key=[], post_hook=count)(dawdle)
    tuned[(1,)](np.zeros(2, np.float32))
    assert tuned.best_config is configs[1]
    assert trials.count(3_000_000) < trials.count(1)
    assert set(tuned.configs_timings) == set(configs)


def test_configs_with_the_same_code_are_one_candidate(monkeypatch):
    monkeypatch.setattr(_tuning, "CPU_SECONDS", (600, 600))
    seen = set()
    configs = [config for warps in (1, 2, 4, 8) for config in blocks(16, 32, num_warps=warps)]
    remember = lambda named, reset_only=False: seen.add((named["BLOCK"], named["num_warps"]))
    tuned = eft.autotune(configs, key=[], pre_hook=remember)(increment)
    tuned[grid](np.zeros(64), 64)
    assert sorted(block for block, _ in seen) == [16, 32] and len(tuned.configs_timings) == 8


def test_run_time_values_tell_candidates_apart():
    seen = set()
    remember = lambda named, reset_only=False: seen.add(named["n"])
    tuned = eft.autotune([eft.Config({"n": n}) for n in (3, 5)], key=[], pre_hook=remember)(increment)
    tuned[(1,)](np.zeros(8), BLOCK=8)
    assert seen == {3, 5}


def test_the_cpu_stops_searching_when_it_cannot_pay(monkeypatch):
    monkeypatch.setattr(_tuning, "CPU_SECONDS", (0, 0))
    monkeypatch.setattr(_tuning, "THREADS", 1)
    tuned = eft.autotune([eft.Config({"STEP": step}) for step in range(100)], key=[])(increment)
    x = np.zeros(8)
    tuned[(1,)](x, 8, 8)
    steps = [config.kwargs["STEP"] for config in tuned.configs_timings]
    assert len(steps) == 2 and max(steps) > 20 and x[0] == tuned.best_config.kwargs["STEP"]


def test_hooks_and_resets():
    calls = []
    configs = blocks(8, 16, pre_hook=lambda named: calls.append("config"))
    pre_hook = lambda named, reset_only=False: calls.append("reset" if reset_only else "pre")
    post_hook = lambda named, exception: calls.append("post")
    tuned = eft.autotune(configs, key=[], pre_hook=pre_hook, post_hook=post_hook)(increment)
    tuned[grid](np.zeros(16), 16)
    assert calls[-5:] == ["config", "pre", "post", "reset", "config"]
    calls.clear()
    tuned[grid](np.zeros(16), 16)
    assert calls == ["config"]

    for _ in "tuned", "recalled":
        zeroing, x = eft.autotune(blocks(8, 16), key=[], reset_to_zero=["x"])(increment), np.full(16, 5.0)
        zeroing[grid](x, 16)
        zeroing[grid](x, 16)
        assert x.tolist() == [2] * 16


def test_one_config_or_none_needs_no_tuning():
    x = np.ones(8)
    for configs, keywords in (blocks(8), {}), ([], {"BLOCK": 8}):
        tuned = eft.autotune(configs, key=["n"], reset_to_zero=["x"])(increment)
        tuned[grid](x, 8, **keywords)
        assert not tuned.cache and tuned.best_config is tuned.configs[0]
    assert x.tolist() == [3] * 8


def test_pruning():
    def small_enough(configs, named, **keywords):
        assert named.keys() == {"x"} and keywords["n"] == 20
        return [config for config in configs if config.kwargs["BLOCK"] <= 32]

    pruning = {"early_config_prune": small_enough, "perf_model": lambda BLOCK, **others: -BLOCK, "top_k": 0.5}
    tuned = eft.autotune(blocks(8, 16, 32, 64), key=[], prune_configs_by=pruning)(increment)
    tuned[grid](np.zeros(20), n=20)
    assert list(tuned.configs_timings) == blocks(32, 16)
    assert len({*tuned.warmup(tl.float32, n=20, grid=grid)}) == 2


def test_a_timer_of_ones_own():
    times = iter([[3.0] * 3, [1.0] * 3, [2.0] * 3])

    def timer(trial, quantiles):
        trial()
        trial()
        return next(times)

    tuned, x = eft.autotune(blocks(8, 16, 32), key=[], do_bench=timer)(increment), np.zeros(32)
    tuned[grid](x, 32)
    assert tuned.configs_timings[tuned.best_config][0] == 1 and x.tolist() == [1] * 32


def test_failures():
    x = np.zeros(8)
    with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
        eft.autotune(blocks(8, 16), key=[])(increment)[grid](x, 8, BLOCK=8)
    with pytest.raises(CompileTimeAssertionFailure, match="(?s)static assertion failed.*No Config of increment"):
        eft.autotune(blocks(2, 2), key=[])(increment)[grid](x, 8)
    with pytest.raises(AutotunerError, match="early_config_prune"):
        eft.autotune(blocks(8, 16), [], {"early_config_prune": lambda *_, **__: []})(increment)[grid](x, 8)
    with pytest.raises(TypeError, match="put @jit below it"):
        eft.autotune(blocks(8), key=[])(increment.fn)
    errors = []
    tuned = eft.autotune(blocks(4, 8), key=[], post_hook=lambda named, exception: errors.append(exception))(increment)
    with pytest.raises(eft.KernelFault):
        tuned[grid](x, 12)
    assert not x.any() and isinstance(errors[-1], eft.KernelFault) and not tuned.cache


def test_results_persist_for_the_same_code_only(monkeypatch):
    monkeypatch.undo()

    def trials(kernel):
        ran = []
        configs = blocks(4, 16, num_stages=77)
        tuned = eft.autotune(configs, key=["n"], post_hook=lambda named, exception: ran.append(1))(kernel)
        tuned[grid](np.zeros(24), 24)
        return bool(ran), tuned.best_config, tuned.configs_timings

    ran, *outcome = trials(increment)
    assert ran and trials(increment) == (False, *outcome)
    edited = eft.JITFunction(increment.fn)
    edited.src = edited.src.replace("+ STEP", "- STEP")
    assert trials(edited)[0]
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "1")
    eft.knobs.autotuning.cache = False
    assert trials(increment)[0]


def test_progress_shows_only_on_a_terminal(monkeypatch):
    clock = iter(np.arange(0, 1000, 0.2))
    monkeypatch.setattr(_tuning, "perf_counter", lambda: next(clock))
    for is_terminal in False, True:
        screen = io.StringIO()
        screen.isatty = lambda is_terminal=is_terminal: is_terminal
        monkeypatch.setattr(sys, "stderr", screen)
        eft.autotune(blocks(8, 16, num_stages=is_terminal), key=[])(increment)[grid](np.zeros(8), 8)
        assert ("tuning increment" in screen.getvalue()) == screen.getvalue().endswith("\r\x1b[K") == is_terminal


def test_threads_tune_once():
    resets = []

    def hook(named, reset_only=False):
        resets.append(reset_only)
        time.sleep(0)

    tuned, arrays = eft.autotune(blocks(8, 16), key=[], pre_hook=hook)(increment), [np.zeros(16) for _ in range(4)]
    threads = [threading.Thread(target=tuned[grid], args=(x, 16)) for x in arrays]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert resets.count(True) == 1 and np.all(np.array(arrays) == 1)


def test_heuristics_run_in_order_on_either_side_of_autotune(launch):
    outer = eft.heuristics({"n": lambda named: named["n"] - 1, "num_stages": lambda named: named["n"] // 15})
    inner = eft.heuristics({"STEP": lambda named: named["BLOCK"] + named["n"]})
    tuned = eft.autotune(blocks(16, 32, num_stages=None), key=["n"])(inner(increment))
    x = np.zeros(32)
    assert launch(outer(tuned), grid, x, n=31).metadata.num_stages == 2
    assert x.tolist() == [tuned.best_config.kwargs["BLOCK"] + 30] * 30 + [0, 0]
    assert isinstance(tuned.fn, Heuristics) and tuned.fn.fn is increment and tuned.base_fn is increment.fn


def test_a_subclass_may_fill_the_cache_and_time_for_itself():
    class Preset(Autotuner):
        def run(self, *args, **keywords):
            self.cache[8, "float64", "cpu"] = eft.Config({"BLOCK": 8, "STEP": 5})
            return super().run(*args, **keywords)

        def _bench(self, *args, config, **keywords):
            assert super()._bench(*args, config=config, **keywords)[0] > 0
            return [-config.kwargs["BLOCK"]]

    tuned, x = Preset(increment, increment.arg_names, blocks(16, 32), ["n"], None, None), np.zeros(9)
    eft.heuristics({})(tuned)[grid](x, 8)
    tuned[grid](x, 9)
    assert x.tolist() == [6] * 8 + [1] and tuned.best_config.kwargs == {"BLOCK": 32}


def test_a_hit_runs_no_python_and_keeps_nothing():
    tuned = eft.heuristics({"STEP": len})(eft.autotune(blocks(8, 16), key=["n"])(increment))
    x, frames = np.zeros(8), []
    tuned[(1,)](x, 8, STEP=0)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    tuned[(1,)](x, 8, STEP=0)
    sys.setprofile(None)
    assert frames == []
    references = sys.getrefcount(x), sys.getrefcount(tuned.fn.best_config)
    tracemalloc.start()
    for _ in range(2000):
        tuned[(1,)](x, 8, STEP=0)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 16_000 and references == (sys.getrefcount(x), sys.getrefcount(tuned.fn.best_config))


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
def test_tuning_inside_torch_compile():
    torch = pytest.importorskip("torch")
    tuned = eft.autotune(blocks(4, 8), key=[])(increment)

    def function(x):
        y = 2 * x
        tuned[grid](y, 8)
        return y + 1

    assert torch.compile(function, backend="eager")(torch.ones(8)).tolist() == [4] * 8


def test_capture_in_a_cuda_graph(gpu_torch):
    torch, tuned = gpu_torch, eft.autotune(blocks(64, 128), key=["n"])(increment)
    x, graph = torch.zeros(500, device="cuda"), torch.cuda.CUDAGraph()
    tuned[grid](x, 500)
    with torch.cuda.graph(graph):
        tuned[grid](x, 500)
        tuned[grid](x, 499, STEP=10)  # never tuned, nor compiled
    graph.replay()
    graph.replay()
    assert x.tolist() == [23] * 499 + [3] and len(tuned.cache) == 1
