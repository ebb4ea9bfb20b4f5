"""What a launch makes of its arguments and its grid, and launches from many threads and processes."""

import collections
import concurrent.futures
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import eft
import eft.language as tl
from conftest import sparse_bytes


def ints(*values):
    return np.array(values, np.int32)


def aligned(count, dtype=np.int32):
    memory = np.zeros(count + 16, dtype)
    return memory[-memory.ctypes.data % 16 // memory.itemsize :][:count]


@eft.jit
def put(out, value):
    tl.store(out, value)


@eft.jit
def put_typed(out, value, TYPE: tl.constexpr):
    tl.static_assert(value.dtype == TYPE)
    tl.store(out, value)


@eft.jit
def bump(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


# Typing


def test_scalar_types(launch):
    for value, kernel_type, dtype in [
        (1, tl.int32, np.int32),
        (2**31 - 1, tl.int32, np.int32),
        (-(2**31), tl.int32, np.int32),
        (2**31, tl.int64, np.int64),
        (-(2**31) - 1, tl.int64, np.int64),
        (2**63 + 1, tl.uint64, np.int64),
        (True, tl.int1, np.int32),
        (0.1, tl.float32, np.float64),
    ]:
        out = np.zeros(1, dtype)
        launch(put_typed, (1,), out, value, kernel_type)
        assert out[0] == (np.float32(value) if isinstance(value, float) else (value + 2**63) % 2**64 - 2**63)


@eft.jit
def annotated(out, a: tl.int64, b: tl.float64, c: tl.int8, d: tl.float16, e: tl.uint32, f: tl.int1):
    tl.store(out, a << 40)
    tl.store(out + 1, b)
    tl.store(out + 2, c)
    tl.store(out + 3, d)
    tl.store(out + 4, e)
    tl.store(out + 5, f)


def test_annotations(launch):
    out = np.zeros(6)
    first = launch(annotated, (1,), out, 1, 0.1, -128, 0.1, 2**32 - 1, 7)
    assert out.tolist() == [2**40, 0.1, -128, float(np.float16(0.1)), 2**32 - 1, 1]
    assert launch(annotated, (1,), out, 3, 5, -16, True, 2**32 - 3, False) is first
    assert out.tolist() == [3 * 2**40, 5, -16, 1, 2**32 - 3, 0]
    launch(annotated, (1,), out, 3, 5, 16, True, True, False)
    assert out.tolist() == [3 * 2**40, 5, 16, 1, 1, 0]
    for arguments, message in [
        ((1, 0.1, 128, 0.1, 1, 1), "'c' is annotated as i8, which cannot hold 128"),
        ((1, 0.1, 1, 0.1, -1, 1), "'e' is annotated as u32, which cannot hold -1"),
        ((2**63, 0.1, 1, 0.1, 1, 1), f"cannot hold {2**63}"),
        ((0.5, 0.1, 1, 0.1, 1, 1), "'a' is annotated as i64, but its argument is a float"),
    ]:
        with pytest.raises(ValueError, match=message):
            launch(annotated, (1,), out, *arguments)


@eft.jit
def put_at(address: tl.pointer_type(tl.int32), value):
    tl.store(address + 1, value)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_address_for_a_pointer(device):
    out = ints(0, 0)
    put_at[(1,)](out.ctypes.data, 7, device=device)
    assert out.tolist() == [0, 7]
    for address in [None, 4096]:
        with pytest.raises(eft.KernelFault, match=r"tl\.store\(address \+ 1"):
            put_at[(1,)](address, 7, device=device)


@eft.jit
def follow(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), 9)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_pointer_loaded_from_memory(device):
    out = ints(0)
    table = np.array([out.ctypes.data])
    table.flags.writeable = False
    follow[(1,)](table, device=device)
    assert out[0] == 9
    with pytest.raises(eft.KernelFault, match=r"tl\.store\(tl\.load"):
        follow[(1,)](np.array([4096]), device=device)


Pair = collections.namedtuple("Pair", "first second")
Swapped = collections.namedtuple("Swapped", "second first")


@eft.jit
def unpack(nested, pair):
    out, (x, absent, scale) = nested
    tl.static_assert(absent is None)
    tl.store(out, tl.load(x) * scale + pair.first - pair.second)


def test_tuples(launch):
    out = ints(0)
    launch(unpack, (1,), (out, (ints(5), None, 100)), Pair(7, 3))
    assert out[0] == 504
    launch(unpack, (1,), (out, (ints(5), None, 100)), Swapped(7, 3))
    assert out[0] == 496


# Variants


@eft.jit
def ignore(out, value: tl.constexpr):
    tl.store(out, 1)


def test_constants_differ_by_kind_and_bits():
    out = ints(0)
    values = [1, 1.0, True, 0, 0.0, -0.0, False, None, -1, 2**64 - 1, float("nan"), "", "1", "eight ch", "eight ch."]
    values += [(), (1,), ((1,),), (1, 2), ((1,), 2), ((1, 2),), Pair(1, 2), tl.int32, tl.uint32, put, bump]
    values += ["long" * 20000, "long" * 20000 + "er", tuple(range(3000))]
    variants = [ignore[(1,)](out, value) for value in values]
    assert len({id(variant) for variant in variants}) == len(values)
    assert all(ignore[(1,)](out, value) is variant for value, variant in zip(values, variants, strict=True))


def test_facts_select_variants():
    out = aligned(8)

    def classes(kernel, launches):
        found = [id(kernel.warmup(array, value, grid=(programs,))) for array, value, programs in launches]
        return [found.index(variant) for variant in found]

    launches = [(out, 2, 1), (out[4:], 7, 2**11), (out, 1, 1), (out, 16, 1), (out, 0, 1), (out[1:], 2, 1)]
    launches += [(out, 2, 2**19 + 1), (out, 2**40 + 1, 1), (out, 0.5, 1), (out, 1.0, 1), (out[:0], 2, 0)]
    launches += [(out, -7, 1), (out, 2**30 + 1, 1), (out, 2, 2**19), (out, 2, 2**18)]
    assert classes(put, launches) == [0, 0, 2, 3, 3, 5, 6, 7, 8, 8, 0, 11, 11, 13, 13]
    assert classes(eft.jit(put.fn, do_not_specialize=["out", "value"]), launches[:6]) == [0] * 6
    assert classes(eft.jit(put.fn, do_not_specialize_on_alignment=[1]), launches[:6]) == [0, 0, 2, 0, 0, 5]


@eft.jit
def add_twice(x, y, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


def test_overlap(launch):
    variants = {}
    for places in itertools.product([(0, 0), (0, 4), (1, 0)], [(0, 0), (0, 4), (2, 0)], [(0, 0), (0, 8), (3, 0)]):
        actual = [np.arange(300, dtype=np.int32) * (n + 1) for n in range(4)]
        expected = [array.copy() for array in actual]
        x, y, out = (expected[array][start : start + 256] for array, start in places)
        for _ in range(2):
            out[:] = x + y
        variants[places] = launch(add_twice, (1,), *(actual[array][start:] for array, start in places))
        np.testing.assert_array_equal(actual, expected, err_msg=str(places))
    assert len({id(variant) for places, variant in variants.items() if places[2] == (3, 0)}) == 1
    apart, same, shifted = (variants[x, (2, 0), (0, 0)] for x in [(1, 0), (0, 0), (0, 4)])
    assert apart is variants[(1, 0), (2, 0), (3, 0)]
    assert len({id(apart), id(same), id(shifted)}) == 3


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_overlap_between_different_storages(device):
    memory = aligned(1024)
    memory[:] = np.arange(1024)
    expected = memory.copy()
    for _ in range(2):
        expected[200:456] = expected[:256] + expected[400:656]

    def storage(start):
        return (np.ctypeslib.ctypes.c_int32 * 256).from_address(memory.ctypes.data + 4 * start)

    add_twice[(1,)](*(np.ctypeslib.as_array(storage(start)) for start in [0, 400, 200]), device=device)
    np.testing.assert_array_equal(memory, expected)


@eft.jit
def chain(sources, targets):
    for i in tl.static_range(len(sources)):
        tl.store(targets[i], tl.load(sources[i]) + 1)


def test_many_arguments(launch):
    sources, targets = tuple(ints(n) for n in range(64)), tuple(ints(0) for _ in range(64))
    apart = launch(chain, (1,), sources, targets)
    assert np.concatenate(targets).tolist() == list(range(1, 65))
    assert launch(chain, (1,), sources[:1] * 64, targets[::-1]) is apart
    launch(chain, (1,), sources[5:6] + targets[:-1], targets)
    assert np.concatenate(targets).tolist() == list(range(6, 70))


@eft.jit
def mark_far(x, stride):
    tl.store(x + tl.program_id(0) * stride + tl.arange(0, 16), tl.program_id(0) + 1)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_large_storage(device):
    x = sparse_bytes(2**32 + 16)
    large = mark_far[(5,)](x, 2**30, device=device)
    assert x[15 :: 2**30].tolist() == [1, 2, 3, 4, 5]
    mark_far[(5,)](x[2**32 :], -(2**30), device=device)
    assert x[15 :: 2**30].tolist() == [5, 4, 3, 2, 1]
    small = mark_far[(1,)](aligned(16, np.uint8), 2**30, device=device)
    assert small is not large
    for size, variant in [(2**31 - 2**24, small), (2**31 - 2**24 + 1, large)]:
        assert mark_far[(1,)](sparse_bytes(size), 2**30, device=device) is variant


# Mistakes


def test_read_only_arrays(launch):
    fixed, out = np.ones(256, np.int32), np.zeros(256, np.int32)
    fixed.flags.writeable = False
    launch(add_twice, (1,), fixed, fixed, out)
    assert (out == 2).all()
    with pytest.raises(ValueError, match=r"test_launch.py:\d+:\d+: error: .*'out'.*read-only.*\n +tl.store.*\n +\^"):
        launch(add_twice, (1,), out, out, fixed)


@eft.jit
def count_programs(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    at = out + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tl.store(at, tl.load(at) + 1)


def test_grids(launch):
    for grid in [(1,), (3, 5), (37, 11, 7), (0,), (4, 0, 4)]:
        out = np.zeros(np.prod(grid) + 1, np.int32)
        launch(count_programs, grid, out)
        assert (out[:-1] == 1).all() and out[-1] == 0
    launch(bump, (1,), np.zeros(0, np.int32), 0, 16)
    bad = [(-1,), (2**31,), (0, 2**40), (2**31 - 1,) * 3] + [(1, 65536), (1, 1, 65536)] * (launch.device != "cpu")
    for grid in bad:
        with pytest.raises(ValueError, match="grid"):
            launch(count_programs, grid, out)
    with pytest.raises(eft.CompilationError):
        launch(bump, (0,), out, 1, 0)


def test_options(launch):
    for options in [{"num_warps": 3}, {"num_warps": 64}, {"maxnreg": 300}]:
        with pytest.raises(ValueError, match=f"is {next(iter(options.values()))};"):
            launch(put, (1,), ints(0), 1, **options)
    if launch.device != "cpu":
        with pytest.raises(ValueError, match="sm_75 or later"):
            launch(put, (1,), ints(0), 1, arch="sm_70")


def test_fault_names_the_first_bad_access():
    x = np.zeros(1 << 20, np.int32)
    message = (
        r"test_launch.py:\d+:\d+: error: program \(4095, 0, 0\) loads element 1048560 of 'x', out of bounds: "
        r"its storage holds elements -16 to 1048559.*\n +tl.store\(x \+ i, tl.load.*\n +\^"
    )
    for _ in range(5):
        with pytest.raises(eft.KernelFault, match=message):
            bump[(8192,)](x[16:], 1 << 21, 256)


@eft.jit
def take_turns(turn, out):
    while tl.atomic_add(turn, 0) != tl.program_id(0):
        pass
    tl.store(out + tl.program_id(0), tl.program_id(0))
    tl.atomic_add(turn, 1)


def test_programs_that_wait(launch):
    out = np.zeros(40, np.int32)
    launch(take_turns, (40,), ints(0), out)
    assert out.tolist() == list(range(40))


def test_fault_ends_programs_that_wait():
    for programs in [2, 5000]:
        with pytest.raises(eft.KernelFault, match=rf"program \({programs // 2 - 1}, 0, 0\) stores to"):
            take_turns[(programs,)](ints(0), np.zeros(programs // 2 - 1, np.int32))


# Threads and processes


@eft.jit
def sum_rows(x, out, n):
    total = 0
    for i in range(n):
        total += tl.load(x + tl.program_id(0) * n + i)
    tl.store(out + tl.program_id(0), total)


def test_loops_whose_length_changes():
    for rows, n in [(100, 3), (100, 3), (100, 30001), (100, 3), (3000, 3), (2, 1000001), (1, 5)] * 2:
        x, out = np.arange(rows * n, dtype=np.int32).reshape(rows, n) % 7, np.zeros(rows, np.int32)
        sum_rows[(rows,)](x, out, n)
        np.testing.assert_array_equal(out, x.sum(1))


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_threads(device):
    kernel = eft.jit(bump.fn)

    def work(thread):
        x = aligned(1 << 18 if thread % 2 else 256)
        variants = [kernel[(x.size // block,)](x, x.size, block, device=device) for block in [128, 256] * 5]
        assert (x == 10).all()
        return variants

    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        found = {id(variant) for variants in threads.map(work, range(6)) for variant in variants}
    assert len(found) == (2 if device == "cpu" else 4)  # a GPU tells the short grids from the long


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork():
    x = np.zeros(1 << 20, np.int32)
    bump[(4096,)](x, x.size, 256)
    child = os.fork()
    if child == 0:
        try:
            bump[(4096,)](x, x.size, 256)
            bump[(512,)](x, x.size, 2048)
        finally:
            os._exit(0 if (x == 3).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
    bump[(4096,)](x, x.size, 256)
    assert (x == 2).all()


SCRIPT = """
import array, os
import eft, eft.language as tl

@eft.jit
def fill(x):
    tl.store(x + tl.program_id(0) * 64 + tl.arange(0, 64), 7)

x = array.array("i", bytes(1 << 24))
fill[(len(x) // 64,)](x)
print(x.count(7) == len(x), len(os.listdir("/proc/self/task")))
"""


def test_settings(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)

    def run(before=None, **settings):
        env = os.environ | {"EFT_NUM_THREADS": ""} | settings
        return subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, preexec_fn=before)

    assert run(EFT_NUM_THREADS="5").stdout == "True 5\n"
    assert run(lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])).stdout == "True 1\n"
    assert "EFT_NUM_THREADS is 'many'" in run(EFT_NUM_THREADS="many").stderr
    assert "EFT_CPU is 'z80'" in run(EFT_CPU="z80").stderr
    assert "store" in run(EFT_SHOW="ir").stderr
    portable = run(EFT_CPU="portable", EFT_SHOW="code")
    assert portable.stdout.startswith("True") and "eft_programs" in portable.stderr and "ia32" not in portable.stderr
