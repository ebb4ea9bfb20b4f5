"""Kernels see the program's live objects, and are compiled again when one of them changes."""

import collections
import gc
import importlib
import math
import sys
import threading
import types

import numpy as np
import pytest

import eft
import eft.language as tl

SCALE = tl.constexpr(2)
FACTOR = 3
smallest, kernel_max = min, tl.maximum
settings = types.ModuleType("settings")
settings.offset = 10


@eft.jit
def scaled(x):
    return x * SCALE


@eft.constexpr_function
def times_factor(n, plus=0):
    return n * FACTOR + plus + settings.offset


@pytest.fixture
def change(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


def result(kernel, *args):
    out = np.zeros(1)
    kernel[(1,)](out, *args)
    return out[0]


def compiled(kernel, *args):
    return kernel.warmup(tl.float64, *args, grid=(1,))


def test_names_of_every_kind(launch):
    width, numpy_number = tl.constexpr(4), tl.constexpr(np.float32(1.5))

    @eft.jit
    def kernel(out, n):
        tl.store(out, scaled(n) + width)
        tl.store(out + 1, smallest(n, 3) + kernel_max(n, 3) + max(n, 9))
        tl.store(out + 2, math.log(math.e**2) + numpy_number)
        tl.store(out + 3, times_factor(width, plus=1))
        tl.store(out + 4, tl.sum(tl.arange(0, eft.next_power_of_2(eft.cdiv(13, 2)))))
        tl.store(out + 5, tl.maximum(n * 1.0, float("nan"), propagate_nan=tl.PropagateNan.ALL))
        tl.store(out + 6, tl.math.exp2(n * 1.0))

    out = np.zeros(7, np.float32)
    launch(kernel, (1,), out, 5)
    np.testing.assert_allclose(out, [14, 17, 3.5, 23, 28, np.nan, 32], rtol=1e-6)


def test_host_functions_receive_python_values():
    received = []
    token = tl.constexpr(object())

    @eft.constexpr_function
    def note(*values):
        received.extend(values)
        return tl.int16

    @eft.jit
    def kernel(out, PAIR: tl.constexpr):
        TYPE: tl.constexpr = note(None, True, 2**63, 0.5, "é", (1, (2,)), out.dtype, scaled, tl.exp, token, PAIR)
        tl.static_assert(TYPE == tl.int16)

    compiled(kernel, collections.namedtuple("Pair", "left right")(1, 2))
    pointer = tl.pointer_type(tl.float64)
    assert received == [None, True, 2**63, 0.5, "é", (1, (2,)), pointer, scaled, tl.exp, token.value, (1, 2)]
    assert received[1] is True
    assert received[-1].right == 2


def test_a_host_function_that_raises():
    @eft.constexpr_function
    def fail(interrupts):
        raise KeyboardInterrupt if interrupts else LookupError("no such size")

    @eft.jit
    def kernel(out, INTERRUPTS: tl.constexpr):
        tl.store(out, fail(INTERRUPTS))

    with pytest.raises(eft.CompilationError, match=r"test_python_host.py:\d+.*LookupError: no such size"):
        compiled(kernel, False)
    with pytest.raises(KeyboardInterrupt):
        compiled(kernel, True)


def test_changed_globals(change):
    @eft.jit
    def kernel(out, n):
        tl.store(out, scaled(n))

    @eft.jit
    def negated(x):
        return -x

    assert result(kernel, 5) == 10
    first = compiled(kernel, 5)
    change("SCALE", tl.constexpr(2))
    change("FACTOR", 99)
    assert compiled(kernel, 5) is first
    change("SCALE", tl.constexpr(2.0))
    assert compiled(kernel, 5) is not first
    change("SCALE", tl.constexpr(3))
    assert result(kernel, 5) == 15
    change("scaled", negated)
    assert result(kernel, 5) == -5
    assert "store" in first.asm["ir"]


def test_names_that_appear_and_vanish(change, monkeypatch):
    @eft.jit
    def kernel(out, n):
        tl.store(out, min(n, LATE))  # noqa: F821

    with pytest.raises(eft.CompilationError, match="LATE"):
        result(kernel, 5)
    change("LATE", tl.constexpr(7))
    assert result(kernel, 5) == 5
    change("min", max)
    assert result(kernel, 5) == 7
    monkeypatch.undo()
    with pytest.raises(eft.CompilationError, match="LATE"):
        result(kernel, 5)


def test_changed_closure_variable():
    @eft.jit
    def kernel(out):
        tl.store(out, value)

    with pytest.raises(eft.CompilationError, match="value"):
        result(kernel)
    value = tl.constexpr(0.0)
    assert result(kernel) == 0
    first = compiled(kernel)
    value = tl.constexpr(-0.0)
    assert compiled(kernel) is not first
    value = tl.constexpr(4)
    assert result(kernel) == 4


def test_changed_attributes_and_lists(monkeypatch):
    class Options:
        sizes = [100, 200]

        @property
        def half(self):
            return self.sizes[0] / 2

    @eft.jit
    def kernel(out, OPTIONS: tl.constexpr):
        tl.store(out, settings.offset + OPTIONS.sizes[1] + OPTIONS.half)

    options = Options()
    assert result(kernel, options) == 260
    assert compiled(kernel, options) is compiled(kernel, options)
    monkeypatch.setattr(settings, "offset", 11)
    assert result(kernel, options) == 261
    options.sizes[1] = 300
    assert result(kernel, options) == 361


def test_changed_variables_of_a_host_function(change, monkeypatch):
    @eft.jit
    def kernel(out):
        tl.store(out, times_factor(2))

    assert result(kernel) == 16
    change("FACTOR", 4)
    assert result(kernel) == 18
    monkeypatch.setattr(settings, "offset", 0)
    assert result(kernel) == 8


def test_objects_that_reuse_an_address_do_not_share_code():
    @eft.jit
    def kernel(out, OPTIONS: tl.constexpr):
        tl.store(out, OPTIONS.number)

    codes = {compiled(kernel, types.SimpleNamespace(number=number)).asm["ir"] for number in range(20)}
    assert len(codes) == 20


def test_a_global_changes_while_other_threads_launch():
    value = tl.constexpr(1)

    @eft.jit
    def fill(out):
        tl.store(out + tl.program_id(0) * 1024 + tl.arange(0, 1024), value)

    seen, failures, stop = set(), [], threading.Event()

    def keep_launching():
        out = np.zeros(1 << 20, np.int32)
        try:
            while not stop.is_set():
                fill[(1024,)](out)
                seen.add((out[0], out[-1]))
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=keep_launching) for _ in range(3)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    try:
        out = np.zeros(1024, np.int32)
        for number in [1, 2, 3] * 10:
            value = tl.constexpr(number)
            fill[(1,)](out)
            assert out[0] == number
            gc.collect(0)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        sys.setswitchinterval(interval)
    assert failures == []
    assert seen and seen <= {(1, 1), (2, 2), (3, 3)}


def test_other_threads_run_during_a_large_launch():
    @eft.jit
    def wait_for(flags):
        tl.atomic_xchg(flags, 1)
        while tl.atomic_add(flags + 1, 0) == 0:
            pass

    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=lambda: wait_for[(100_000,)](flags))
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert flags.tolist() == [1, 1]


def test_the_language_on_the_host():
    with pytest.raises(RuntimeError, match="tl.load works only inside a kernel"):
        tl.load(None)
    with pytest.raises(RuntimeError, match="tl.math.exp works only inside a kernel"):
        importlib.import_module("eft.language.math").exp(1.0)
    assert [eft.next_power_of_2(n) for n in (0, 1, 2, 3, 781, 1024, np.int32(5))] == [0, 1, 2, 4, 1024, 1024, 8]
    assert [eft.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    assert times_factor(tl.constexpr(2)) == 16

    four = tl.constexpr(4)
    assert [(four * 2).value, (10 - four).value, (four // four).value, (-four).value] == [8, 6, 1, -4]
    assert four > 3 and four == 4 and list(range(four)) == [0, 1, 2, 3] and {4: "found"}[four]
    assert pytest.raises(AttributeError, setattr, four, "value", 5)

    assert (tl.bfloat16.primitive_bitwidth, tl.bfloat16.fp_mantissa_width, tl.float16.exponent_bias) == (16, 7, 15)
    assert (tl.int8.get_int_min_value(), tl.uint16.get_int_max_value(), tl.int64.itemsize) == (-128, 65535, 8)
    assert tl.float8e5.is_fp8() and tl.float32.is_fp32() and tl.uint8.is_int_unsigned() and not tl.int8.is_floating()
    assert tl.dtype("fp32") == tl.float32 == tl.pointer_type(tl.float32).element_ty != tl.float16
    assert (str(tl.float32), str(tl.pointer_type(tl.int8))) == ("fp32", "pointer<int8>")
