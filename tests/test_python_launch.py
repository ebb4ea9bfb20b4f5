"""Binding a launch's arguments, options and grid, what it returns, and how it refuses a mistake."""

import collections
import copy
import enum
import gc
import pickle
import sys
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


@eft.jit
def record(out, a, b=20, C: tl.constexpr = 30, *, d=40):
    tl.store(out, a)
    tl.store(out + 1, b)
    tl.store(out + 2, C)
    tl.store(out + 3, d)


@eft.jit
def measure_grid(out, BLOCK: tl.constexpr = 4):
    tl.store(out, tl.num_programs(0) * 100 + tl.num_programs(1) * 10 + tl.num_programs(2))


@eft.jit
def double(x):
    return 2 * x


def recorded(*args, **keywords):
    out = np.zeros(4)
    record[(1,)](out, *args, **keywords)
    return out.tolist()


def test_positions_keywords_and_defaults(launch):
    out = np.zeros(4)
    launch(record, (1,), out, 2)
    assert out.tolist() == [2, 20, 30, 40]
    launch(record, (1,), d=5, b=3, out=out, a=2)
    assert out.tolist() == [2, 3, 30, 5]
    launch(record, (1,), out, 6, 7, 30, **{"d": 9, "_".join(["num", "warps"]): 2})
    assert out.tolist() == [6, 7, 30, 9]


def test_numbers_of_every_kind():
    level = enum.IntEnum("Level", {"HIGH": 7}).HIGH
    for number in 5, -1, level, np.int8(-3), np.uint64(9), 2**40, -(2**63), 2**63, 2**64 - 2048:
        assert recorded(number)[0] == int(number)
    for number in 0.5, -1.0, np.float64(1.5), np.float32(2.5), np.float16(3.5), ml_dtypes.bfloat16(4.5):
        assert recorded(number)[0] == float(number)
    assert [recorded(flag)[0] for flag in (True, False, np.True_)] == [1, 0, 1]
    assert recorded(tl.constexpr(12))[0] == 12


def test_constants_of_every_kind(launch):
    class Settings:
        scale = 3

    @eft.jit
    def kernel(
        out,
        nothing,
        pair,
        helper,
        MODE: tl.constexpr,
        TYPE: tl.constexpr,
        SHAPE: "tl.constexpr",
        FUNCTION: tl.constexpr,
        SETTINGS: tl.constexpr,
    ):
        tl.static_assert(nothing is None and MODE == "größe")
        tl.store(out, helper(pair.count) + tl.load(pair.table))
        tl.store(out + 1, tl.sum(tl.full(SHAPE, 2.75, tl.float32).to(TYPE)))
        tl.store(out + 2, FUNCTION(pair.count * 5.0) * SETTINGS.scale)

    pair = collections.namedtuple("Pair", "count table")(5, np.array([100], np.int32))
    out = np.zeros(3, np.float32)
    launch(kernel, (1,), out, None, pair, double, "größe", tl.int8, [2, 4], tl.sqrt, Settings())
    np.testing.assert_allclose(out, [110, 16, 15], rtol=1e-6)


def test_more_arguments_than_fit_on_the_stack():
    @eft.jit
    def total(out, arrays):
        tl.store(out, tl.load(arrays[0]) + tl.load(arrays[150]) + tl.load(arrays[299]))

    out = np.zeros(1, np.int64)
    total[(1,)](out, tuple(np.array([i]) for i in range(300)))
    assert out[0] == 449


def test_grids(launch):
    out = np.zeros(1, np.int32)

    def by_arguments(arguments):
        assert list(arguments) == ["out", "BLOCK"]
        return (eft.cdiv(10, arguments["BLOCK"]),)

    grids = {211: (2,), 231: [2, 3], 234: (np.int64(2), tl.constexpr(3), 4), 311: by_arguments, 0: (5, 0)}
    for expected, grid in grids.items():
        out[0] = 0
        launch(measure_grid, grid, out)
        assert out[0] == expected


@pytest.mark.parametrize(
    "grid, error, message",
    [
        (4, TypeError, r"must be a tuple.*measure_grid\[\(n,\)\].*it is 4"),
        (lambda _: 4, TypeError, "it returned 4"),
        ((), ValueError, "one to three"),
        ((1, 1, 1, 1), ValueError, "one to three"),
        ((10 / 4,), TypeError, "2.5 programs along axis 0.*cdiv"),
        ((1, -2), ValueError, "-2 programs along axis 1"),
        ((2**31,), ValueError, "2147483648 programs"),
        ((2**70,), ValueError, "programs along axis 0"),
    ],
)
def test_bad_grids(grid, error, message):
    with pytest.raises(error, match=f"(?s)measure_grid.*{message}"):
        measure_grid[grid](np.zeros(1, np.int32))


def test_a_grid_function_raises_its_own_error():
    with pytest.raises(KeyError, match="SIZE"):
        measure_grid[lambda arguments: (arguments["SIZE"],)](np.zeros(1, np.int32))


@pytest.mark.parametrize(
    "args, keywords, error, message",
    [
        ((), {}, TypeError, r"\(out, a, b, C, d\) is missing the argument 'a'"),
        ((1, 2, 3, 4, 5), {}, TypeError, "takes 5 arguments, but 6"),
        ((1,), {"a": 2}, TypeError, "'a' both by position and by name"),
        ((1,), {"c": 2}, TypeError, "no parameter or launch option 'c'; did you mean 'C'"),
        ((1,), {"num_warp": 2}, TypeError, "did you mean 'num_warps'"),
        (([1, 2],), {}, TypeError, "argument 'a'.*not 'list'.*tl.constexpr"),
        ((1, ("x",)), {}, TypeError, "argument 'b'.*not 'str'"),
        (({},), {}, TypeError, "argument 'a'.*not 'dict'"),
        ((1j,), {}, TypeError, "argument 'a'.*not 'complex'"),
        ((np.complex64(1),), {}, TypeError, "argument 'a'.*not 'complex64'"),
        ((tl.int8,), {}, TypeError, "argument 'a'.*not 'dtype'"),
        ((2**64,), {}, OverflowError, "argument 'a'.*64 bits"),
        ((-(2**63) - 1,), {}, OverflowError, "argument 'a'.*64 bits"),
        ((1,), {"C": np.zeros(2)}, TypeError, "argument 'C'.*remove the tl.constexpr"),
        ((1,), {"C": "a\0b"}, ValueError, "argument 'C'.*NUL"),
        ((1,), {"num_warps": 3}, ValueError, "num_warps is 3"),
        ((1,), {"num_warps": 0}, ValueError, "num_warps must be an integer of at least 1"),
        ((1,), {"num_stages": 2.0}, TypeError, "num_stages must be an integer"),
        ((1,), {"arch": "hopper"}, ValueError, "arch must be a name such as"),
        ((1,), {"device": "tpu"}, ValueError, "'tpu'.*cpu, sim"),
        ((1,), {"launch_cooperative_grid": True}, NotImplementedError, "not supported"),
    ],
)
def test_bad_calls(args, keywords, error, message):
    with pytest.raises(error, match=message) as caught:
        recorded(*args, **keywords)
    assert "record" in str(caught.value)


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(TypeError, match="argument 'C'.*recursion"):
        recorded(1, C=endless)


def test_options():
    @eft.jit
    def kernel(out, num_stages: tl.constexpr):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(out + i) * tl.load(out + 1024 + i) + num_stages)

    out = np.zeros(2048, np.float32)
    compile = lambda **options: kernel.warmup(out, grid=(1,), num_stages=2, device="sim", **options)
    assert compile().metadata.num_stages == 2
    assert compile() is compile(num_ctas=1, debug=False, maxnreg=None, launch_cooperative_grid=False)
    assert compile(num_warps=8) is not compile()
    assert ".target sm_75" in compile(arch="sm_75").asm["ptx"]
    assert ".maxnreg 64" in compile(maxnreg=64).asm["ptx"]
    assert "fma" in compile().asm["ir"]
    assert "fma" not in compile(enable_fp_fusion=False).asm["ir"]


def test_device_for_host_arrays(monkeypatch):
    run = lambda **options: set(measure_grid[(1,)](np.zeros(1, np.int32), **options).asm)
    assert run() == run(device=None) == {"ir", "c"}
    monkeypatch.setenv("EFT_DEVICE", "sim")
    assert run() == {"ir", "ptx"}
    assert run(device="cpu") == {"ir", "c"}
    monkeypatch.setenv("EFT_DEVICE", "abacus")
    with pytest.raises(ValueError, match="EFT_DEVICE"):
        run()


def test_compiled_kernel(launch):
    compiled = launch(measure_grid, (1,), np.zeros(4, np.int32))
    assert compiled is launch(measure_grid, (2,), np.zeros(4, np.int32))
    assert compiled.name == compiled.metadata.name == "measure_grid"
    assert "store" in compiled.asm["ir"]
    assert compiled.asm["c" if launch.device == "cpu" else "ptx"]
    assert (compiled.metadata.num_warps > 0) == (launch.device != "cpu")
    assert compiled.n_regs > 0 or launch.device != "cuda"


def test_warmup_compiles_what_a_launch_runs():
    out = np.zeros(4)
    compiled = record.warmup(out, 2, grid=(1,))
    assert not out.any()
    assert compiled is record.warmup(tl.float64, 2, grid=(1,)) is record.warmup(a=2, out=out.dtype, grid=(1,))
    assert compiled is record[(1,)](out, 2)


def test_do_not_specialize():
    def count_variants(**options):
        @eft.jit(**options)
        def kernel(out, n):
            tl.store(out, n)

        return len({kernel.warmup(tl.int32, n, grid=(1,)) for n in (1, 3, 16)})

    assert count_variants(debug=None, noinline=False) == 3
    assert count_variants(do_not_specialize_on_alignment=["n"]) == 2
    assert count_variants(do_not_specialize=["n", "absent"]) == count_variants(do_not_specialize=[1]) == 1
    with pytest.raises(ValueError, match="record: do_not_specialize names 'C', a constexpr"):
        eft.jit(record.fn, do_not_specialize=["C"])


def test_kernel_object():
    assert (record.__name__, record.arg_names) == ("record", ["out", "a", "b", "C", "d"])
    assert pickle.loads(pickle.dumps(record)) is copy.deepcopy(record) is record
    with pytest.raises(RuntimeError, match=r"launch it with a grid, as in record\[\(n,\)\]"):
        record(np.zeros(4), 1)
    with pytest.raises(TypeError, match="jit decorates a function"):
        eft.jit(lambda x: x)
    with pytest.raises(TypeError, match="never initialised"):
        eft.JITFunction.__new__(eft.JITFunction)[(1,)]()


def test_errors_have_their_own_types():
    @eft.jit
    def wrong(out):
        tl.store(out, undefined)  # noqa: F821

    with pytest.raises(eft.CompilationError, match=r"test_python_launch.py:\d+:\d+: error: .*undefined"):
        wrong[(1,)](np.zeros(1))
    with pytest.raises(eft.KernelFault, match=r"test_python_launch.py:\d+"):
        record[(1,)](np.zeros(2), 2)


def test_a_launch_runs_no_python_and_keeps_nothing():
    out = np.zeros(4)
    record[(1,)](out, 2, C=30, num_warps=4)
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    record[(1,)](out, 2, C=30, num_warps=4)
    sys.setprofile(None)
    assert frames == []

    def exercise():
        for _ in range(1000):
            record[lambda _: [1]](memoryview(out), 2, C=30, num_warps=4, device="cpu")
            try:
                record[(1,)](out, [2])
            except TypeError:
                pass

    references = sys.getrefcount(out), sys.getrefcount(record)
    tracemalloc.start()
    exercise()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 16_000
    assert (sys.getrefcount(out), sys.getrefcount(record)) == references


def test_a_kernel_is_collected_after_its_compiled_code():
    kernel = eft.jit(record.fn)
    compiled, alive = kernel[(1,)](np.zeros(4), 2), weakref.ref(kernel)
    del kernel
    gc.collect()
    assert "store" in compiled.asm["ir"]
    del compiled
    gc.collect()
    assert alive() is None
