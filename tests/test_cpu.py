"""What is particular to the CPU: bounds errors, the generated C, and each instruction set under each compiler."""

import ctypes
import inspect
import mmap
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("block", [1, 4, 16, 256])
def test_missing_mask_names_the_line_program_and_element(block):
    def kernel(x, out, BLOCK: tl.constexpr):
        i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + i)
        tl.store(out + i, values)

    launch, programs = eft.jit(kernel), 512 // block
    for sizes, access, message in [
        ((511, 512), "tl.load", "loads element 511 of 'x'"),
        ((512, 511), "tl.store", "stores to element 511 of 'out'"),
    ]:
        with pytest.raises(eft.KernelFault) as fault:
            launch[(1, programs)](*(np.zeros(size, np.float32) for size in sizes), block)
        assert f"test_cpu.py:{line_of(kernel, access)}:" in str(fault.value)
        assert f"program (0, {programs - 1}, 0) {message}" in str(fault.value)


def test_bytes_beyond_the_storage_stay_untouched():
    @eft.jit
    def kernel(out, start, stride):
        tl.store(out + start + tl.arange(0, 4)[:, None] * stride + tl.arange(0, 64), 1)

    memory = np.zeros(4096, np.uint8)
    out = np.frombuffer((ctypes.c_int32 * 256).from_address(memory.ctypes.data + 1024), np.int32)
    for start, stride, element in [(-3, 64, -3), (3, 64, 256), (3, 1 << 20, 3 + (1 << 20)), (3, -64, -61)]:
        with pytest.raises(eft.KernelFault, match=f"stores to element {element} of 'out'"):
            kernel[(1,)](out, start, stride)
    assert not memory[:1024].any() and not memory[2048:].any()


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("verb", ["loads", "stores to", "updates"])
def test_only_active_lanes_of_a_gather_are_checked(verb, index):
    @eft.jit
    def kernel(table, ids, out, n, VERB: tl.constexpr):
        i = tl.arange(0, 64)
        at = table + tl.load(ids + i)
        if VERB == "loads":
            tl.store(out + i, tl.load(at, i < n))
        elif VERB == "stores to":
            tl.store(at, 1, i < n)
        else:
            tl.atomic_add(at, 1, i < n)

    table, out = np.zeros(50, np.float32), np.zeros(64, np.float32)
    for bad in (50, -1, np.iinfo(np.int32).max, np.iinfo(np.int32).min):
        ids = np.arange(64, dtype=index) % 50
        ids[41:43] = bad, 77
        kernel[(1,)](table, ids, out, 41, verb)
        with pytest.raises(eft.KernelFault, match=f"{verb} element {bad} of 'table'"):
            kernel[(1,)](table, ids, out, 43, verb)


@pytest.mark.parametrize("pattern", ["strided", "backward", "wrapped", "short rows"])
def test_shortcuts_check_their_last_element(pattern):
    @eft.jit
    def kernel(x, out, n, PATTERN: tl.constexpr):
        i = tl.arange(0, 64)
        if PATTERN == "strided":
            at = 1 + 2 * i
        elif PATTERN == "backward":
            at = 127 - i
        elif PATTERN == "wrapped":
            at = (64 + i) % (10 * n)
        else:
            at = i // 8 * n + i % 8 + 1
        tl.store(out + at, tl.load(x + at))

    enough, short = np.zeros((128,), np.float32), np.zeros((127,), np.float32)
    kernel[(1,)](enough, enough.copy(), 17, pattern)
    for x, out, name in [(short, enough, "x"), (enough, short, "out")]:
        with pytest.raises(eft.KernelFault, match=f"element 127 of '{name}'"):
            kernel[(1,)](x, out, 17, pattern)


def test_a_view_may_reach_the_rest_of_its_storage():
    @eft.jit
    def kernel(x, start):
        tl.store(x + start + tl.arange(0, 32), 1)

    base = np.zeros(64, np.int16)
    kernel[(1,)](base[40:44], -40)
    assert base.tolist() == [1] * 32 + [0] * 32
    with pytest.raises(eft.KernelFault, match="element -41 of 'x'.* holds elements -40 to 23"):
        kernel[(1,)](base[40:44], -41)


def test_empty_array_is_fine_until_touched():
    @eft.jit
    def kernel(x, n):
        i = tl.arange(0, 64)
        tl.store(x + i, 1, i < n)

    kernel[(1,)](np.zeros(0, np.float32), 0)
    with pytest.raises(eft.KernelFault, match="which is empty"):
        kernel[(1,)](np.zeros(0, np.float32), 2)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64], ids=np.dtype)
def test_masked_lanes_touch_nothing_where_no_extent_is_known(dtype):
    def kernel(addresses, like, n):
        x, i = tl.load(addresses).to(like.dtype), tl.arange(0, 64)
        values = tl.load(x + i, i < n)
        tl.store(x + i, values + 1, i < n)

    # Five elements, then a page that nothing may touch.
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    x = pages[: mmap.PAGESIZE].view(dtype)[-5:]
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(x.ctypes.data + x.nbytes), mmap.PAGESIZE, 0) == 0
    launch, arguments = eft.jit(kernel)[(1,)], (np.array([x.ctypes.data], np.int64), np.zeros(1, dtype))
    launch(*arguments, 5)
    assert x.tolist() == [1] * 5
    with pytest.raises(
        eft.KernelFault, match=rf"test_cpu.py:{line_of(kernel, 'values =')}:.*program \(0, 0, 0\) loads"
    ):
        launch(*arguments, 6)


def test_every_program_of_a_large_grid_runs_once():
    @eft.jit
    def kernel(out):
        at = out + (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        tl.store(at, tl.load(at) + 1)

    for grid in [(7, 301, 53), (1, 1, 100003), (100003, 1, 1)]:
        out = np.zeros(np.prod(grid), np.int32)
        kernel[grid](out)
        assert (out == 1).all()


@pytest.mark.parametrize("dtype", [np.int16, np.int32], ids=np.dtype)
def test_output_larger_than_the_cache(dtype):
    @eft.jit
    def kernel(out, n, width):
        i = tl.program_id(0) * width + tl.arange(0, 1024)
        tl.store(out + i, i, (i < n) & (tl.arange(0, 1024) < width))

    n = (32 << 20) // np.dtype(dtype).itemsize + 5
    want = np.arange(n, dtype=np.int32).astype(dtype)
    for start, width in [(0, 1024), (16, 1008), (3, 1001)]:
        out = np.zeros(n + 64, dtype)
        kernel[(eft.cdiv(n, width),)](out[start:], n, width)
        assert np.array_equal(out[start : start + n], want)
        assert not out[:start].any() and not out[start + n :].any()


def test_code_does_not_grow_with_the_tile():
    @eft.jit
    def kernel(x, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        values = tl.load(x + i)
        tl.store(x + i, tl.cumsum(values) - tl.max(values))

    lines = []
    for block in (1 << 12, 1 << 20):
        x = np.ones(block, np.int32)
        lines.append(kernel[(1,)](x, block).asm["c"].count("\n"))
        np.testing.assert_array_equal(x, np.arange(block))
    assert lines[1] <= lines[0] + 5


def test_long_unrolled_chain():
    @eft.jit
    def kernel(x):
        i = tl.arange(0, 64)
        total = tl.zeros((64,), tl.int32)
        for row in tl.static_range(40):
            total = total * 3 + tl.load(x + row * 64 + i, i < 50)
        tl.store(x + i, total)

    x = np.arange(40 * 64, dtype=np.int32).reshape(40, 64)
    want = np.zeros(64, np.int32)
    for row in x:
        want = want * 3 + row * (np.arange(64) < 50)
    kernel[(1,)](x)
    np.testing.assert_array_equal(x[0], want)


def test_generated_code_stands_alone_whatever_the_names():
    @eft.jit
    def größe(int, fault, élan):
        tl.store(int, tl.load(fault) + élan)

    x = np.ones(1, np.int32)
    source = größe[(1,)](x, x.copy(), 2).asm["c"]
    assert x[0] == 3
    assert source.isascii() and "#include" not in source and "test_cpu" not in source


def test_exp2_is_within_two_ulp():
    @eft.jit
    def kernel(x, out):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.exp2(tl.load(x + i)))

    x = np.random.default_rng(0).uniform(-126, 128, 1 << 16).astype(np.float32)
    x[1 << 15 :] /= 100
    x[:8] = -np.inf, -1e30, -200, 128, 1e30, np.inf, np.nan, 0
    x[8:11] = -126, 127.99999, -1e-30
    out = np.zeros_like(x)
    kernel[(1024,)](x, out)
    np.testing.assert_array_equal(out[:8], [0, 0, 0, np.inf, np.inf, np.inf, np.nan, 1])
    np.testing.assert_array_max_ulp(out[8:], np.exp2(x[8:].astype(np.float64)).astype(np.float32), 2)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16], ids=np.dtype)
def test_half_floats_convert_exactly(dtype):
    @eft.jit
    def convert(x, out):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.load(x + i))

    every, wide = np.arange(1 << 16).astype(np.uint16).view(dtype), np.zeros(1 << 16, np.float32)
    convert[(1024,)](every, wide)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, every.astype(np.float32))
        ties = (wide / 2 + np.roll(wide, 1) / 2).view(np.int32)
        x = np.concatenate([wide.view(np.int32), ties - 1, ties, ties + 1, [0x7F800001] * 64, [0x477FF000] * 64])
        x = x.astype(np.int32).view(np.float32)
        narrow = np.zeros(x.size, dtype)
        convert[(x.size // 64,)](x, narrow)
        np.testing.assert_array_equal(narrow.astype(np.float32), x.astype(dtype).astype(np.float32))


# Between them, these reach the helpers that differ by instruction set.
REPRESENTATIVE = [
    "test_cpu.py::test_exp2_is_within_two_ulp",
    "test_cpu.py::test_half_floats_convert_exactly",
    "test_cpu.py::test_masked_lanes_touch_nothing_where_no_extent_is_known",
    "test_cpu.py::test_only_active_lanes_of_a_gather_are_checked[loads-int32]",
    "test_cpu.py::test_output_larger_than_the_cache[int16]",
    "test_cpu_paths.py::test_exp_keeps_subnormals_and_overflows_on_time",
    "test_cpu_paths.py::test_right_operand_in_columns[cpu-int8]",
    "test_cpu_paths.py::test_rows_of_any_alignment_in_an_output_larger_than_the_cache[int32]",
    "test_dot.py::test_shapes_and_types[cpu-32-64-64-int8-4]",
    "test_dot.py::test_ragged_matrices_in_either_order[cpu-CF-bfloat16]",
    "test_dot.py::test_attention_feeds_one_product_to_the_next[cpu-2]",
    "test_memory.py::test_masks_of_any_pattern[cpu-int8]",
    "test_reductions.py::test_every_type[cpu-int64]",
    "test_reductions.py::test_special_floats[cpu]",
    "test_scans.py::test_operands_of_different_types[cpu]",
]


@pytest.mark.parametrize(
    ("isa", "compiler"),
    [
        ("portable", "gcc"),
        ("portable", "clang"),
        ("avx2", "gcc"),
        ("avx2", "clang"),
        ("avx512", "gcc"),
        ("avx512bf16", "clang"),
    ],
)
def test_each_instruction_set_builds_without_warnings(isa, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    tests = [str(Path(__file__).parent / test) for test in REPRESENTATIVE]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        env=os.environ | {"EFT_CPU": isa, "CC": f"{compiler} -Werror"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0 and re.search(r"\b\d+ passed", run.stdout), run.stdout + run.stderr
