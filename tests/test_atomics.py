"""Atomics: every operation and type, lanes and programs that collide, old values, and locks."""

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


def integers(shape, dtype, low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize(
    "dtype", [np.int32, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64], ids=np.dtype
)
def test_colliding_additions_all_count(launch, dtype):
    @eft.jit
    def kernel(values, bins, totals, n):
        i = tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.atomic_add(totals + tl.load(bins + i, i < n), tl.load(values + i, i < n), i < n, sem="relaxed")

    values, bins, totals = integers(9001, dtype, 0, 3), integers(9001, np.int32, 0, 61, seed=1), np.zeros(61, dtype)
    launch(kernel, (71,), values, bins, totals, 9001)
    np.testing.assert_array_equal(totals.astype(np.float64), np.bincount(bins, values.astype(np.float64)))


@pytest.mark.parametrize(
    ("dtype", "block", "warps"), [(np.int32, 1, 4), (np.uint32, 8, 1), (np.int64, 512, 4), (np.uint64, 64, 8)]
)
def test_every_integer_operation_gives_the_old_value(launch, dtype, block, warps):
    @eft.jit
    def kernel(x, y, old, N: tl.constexpr):
        i = tl.arange(0, N)
        value, live = tl.load(y + i), i % 3 != 1
        tl.store(old + i, tl.atomic_add(x + i, value, live))
        tl.store(old + N + i, tl.atomic_min(x + N + i, value, live, sem="acquire"))
        tl.store(old + 2 * N + i, tl.atomic_max(x + 2 * N + i, value, live, sem="release"))
        tl.store(old + 3 * N + i, tl.atomic_and(x + 3 * N + i, value, live, scope="cta"))
        tl.store(old + 4 * N + i, tl.atomic_or(x + 4 * N + i, value, live, scope="sys"))
        tl.store(old + 5 * N + i, tl.atomic_xor(x + 5 * N + i, value, live, sem="relaxed"))
        tl.store(old + 6 * N + i, tl.atomic_xchg(x + 6 * N + i, value, live))

    x, y = integers((7, block), dtype, -99, 99), integers(block, dtype, -99, 99, seed=1)
    before, old, live = x.copy(), np.ones_like(x), np.arange(block) % 3 != 1
    launch(kernel, (1,), x, y, old, block, num_warps=warps)
    operations = [np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor, lambda _, b: b]
    np.testing.assert_array_equal(x, [np.where(live, f(a, y), a) for f, a in zip(operations, before, strict=True)])
    np.testing.assert_array_equal(old, before * live)


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=np.dtype)
def test_extremes_of_floats(launch, dtype):
    @eft.jit
    def kernel(x, lowest, highest):
        rows, columns = tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, 16)[None, :]
        tile = tl.load(x + rows * 16 + columns)
        tl.atomic_min(lowest + columns + 0 * rows, tile)
        tl.atomic_max(highest + columns + 0 * rows, tile)

    x = integers((40, 16), dtype, -9, 9) + np.arange(-24, 24, 3, dtype)
    lowest, highest = np.full(16, np.inf, dtype), np.full(16, -np.inf, dtype)
    launch(kernel, (10,), x, lowest, highest)
    np.testing.assert_array_equal([lowest, highest], [x.min(0), x.max(0)])


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.int64], ids=np.dtype)
def test_compare_and_swap(launch, dtype):
    @eft.jit
    def kernel(x, expected, new, old):
        i = tl.arange(0, 32)
        tl.store(old + i, tl.atomic_cas(x + i, tl.load(expected + i), tl.load(new + i)))

    x, expected, new = integers((3, 32), dtype, -1, 2)
    before, old = x.copy(), np.zeros(32, dtype)
    launch(kernel, (1,), x, expected, new, old)
    np.testing.assert_array_equal([x, old], [np.where(before == expected, new, before), before])


@pytest.mark.parametrize("block", [2, 256])
def test_each_lane_draws_one_ticket(launch, block):
    @eft.jit
    def kernel(counter, tickets, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(tickets + tl.program_id(0) * N + i, tl.atomic_add(counter + 0 * i, 1))

    counter, tickets = np.zeros(1, np.int32), np.zeros(40 * block, np.int32)
    launch(kernel, (40,), counter, tickets, block)
    np.testing.assert_array_equal(np.sort(tickets), np.arange(40 * block))
    assert counter[0] == 40 * block


def test_atomics_keep_their_place_among_loads_and_stores(launch):
    @eft.jit
    def kernel(x, out):
        i = tl.arange(0, 256)
        tl.store(x + i, i)
        tl.atomic_add(x + 255 - i, 1000 * i, sem="relaxed")
        tl.store(out + i, tl.load(x + i))

    x, out = np.zeros(256, np.int32), np.zeros(256, np.int32)
    launch(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, np.arange(256) + 1000 * np.arange(256)[::-1])


def test_lock_guards_a_plain_update(launch):
    @eft.jit
    def kernel(lock, totals):
        i = tl.arange(0, 128)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(totals + i, tl.load(totals + i) + i)
        tl.atomic_xchg(lock, 0)

    lock, totals = np.zeros(1, np.int32), np.zeros(128, np.int32)
    launch(kernel, (300,), lock, totals)
    np.testing.assert_array_equal(totals, 300 * np.arange(128))


def test_programs_wait_for_earlier_ones(launch):
    @eft.jit
    def kernel(turn, chain):
        me = tl.program_id(0)
        while tl.atomic_add(turn, 0, sem="acquire") != me:
            pass
        tl.store(chain + me + 1, tl.load(chain + me) + me)
        tl.atomic_add(turn, 1, sem="release")

    turn, chain = np.zeros(1, np.int32), np.zeros(25, np.int32)
    launch(kernel, (24,), turn, chain)
    np.testing.assert_array_equal(chain[1:], np.arange(24).cumsum())


@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_programs_pass_a_message_with_atomic_stores_and_polls(launch, dtype):
    @eft.jit
    def kernel(flags, data, timed_out):
        pid, lanes = tl.program_id(0), tl.arange(0, 256)
        tl.atomic_poll(flags + pid, 7)
        tl.store(data + lanes, tl.load(data + 255 - lanes) + tl.atomic_load(flags + pid, scope="sys"))
        tl.atomic_store(flags + pid + 1, 7)
        if pid == 0:
            tl.store(timed_out + lanes, ~tl.atomic_poll(flags + lanes * 0, 7 + lanes % 2, "relaxed", timeout_ns=1000))

    flags, data, timed_out = np.array([7] + [0] * 5, dtype), np.arange(256), np.zeros(256, bool)
    launch(kernel, (5,), flags, data, timed_out)
    np.testing.assert_array_equal(data, np.arange(256)[::-1] + 35)
    np.testing.assert_array_equal(timed_out, np.arange(256) % 2)
