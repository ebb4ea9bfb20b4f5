"""Offsets into storage of more than 2^31 elements do not wrap, and hashes still do. Untouched pages cost nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eft
import eft.language as tl
from conftest import sparse_bytes

FAR = 3 << 30


@pytest.fixture
def large():
    return sparse_bytes(FAR + (1 << 20))


def test_offsets_that_look_like_hashes(launch, large):
    @eft.jit
    def kernel(x, out, block, row, ROW: tl.constexpr):
        lanes = tl.arange(0, 64)
        at = block * 1024 + lanes
        tl.store(out + lanes, tl.load(x + (at ^ 1), (at ^ 1) >= 0))
        tl.store(out + 64 + lanes, tl.load(x + row * ROW + lanes))
        tl.store(out + 128 + lanes, tl.load(x + (row * ROW + lanes.to(tl.int64))))

    out, lanes, row = np.zeros((3, 64), np.uint8), np.arange(64), 3_000_001
    large[FAR + lanes], large[1000 * row + lanes] = lanes, lanes + 100
    launch(kernel, (1,), large, out, FAR // 1024, 1000, row)
    assert_array_equal(out, [lanes ^ 1, lanes + 100, lanes + 100])


def test_hashes_do_not_depend_on_the_size_of_the_table(launch, large):
    @eft.jit
    def kernel(table, keys, out, size):
        lanes = tl.arange(0, 64)
        key, mixed, rolled = tl.load(keys + lanes), (lanes + 9) * 1103515245, lanes
        for i in range(8):
            rolled = rolled * 31 + tl.load(keys + i)
        slots = (
            (key * 31) % size,
            mixed % size,
            mixed >> 22,
            (mixed ^ (mixed >> 16)) & 1023,
            mixed.to(tl.int64) % size,
            (mixed >> 24) ^ (key & 255),
            rolled % size,
            (tl.cumsum(key, 0) * 31) % size,
        )
        for i, slot in enumerate(slots):
            tl.store(out + i * 64 + lanes, tl.load(table + 1024 + slot))

    keys = np.random.default_rng(0).integers(0, 2**31, 64).astype(np.int32)
    large[:2048] = np.arange(2048) % 251
    outs = np.zeros((2, 8, 64), np.uint8)
    for table, out in zip((large, large[:2048].copy()), outs):
        launch(kernel, (1,), table, keys, out, 1001)
    assert_array_equal(*outs)


def test_guards_agree_with_addresses(launch, large):
    @eft.jit
    def kernel(x, out, block, n):
        start = (block + tl.program_id(0)) * 64
        at = start + tl.arange(0, 64)
        if start < n:
            tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), tl.where(at < n, tl.load(x + at), 9))

    large[FAR : FAR + 192] = 1
    out = np.zeros(192, np.uint8)
    launch(kernel, (3,), large, out, FAR // 64, FAR + 70)
    assert_array_equal(out, [1] * 70 + [9] * 58 + [0] * 64)


def test_loops_walk_past_the_limit(launch, large):
    @eft.jit
    def kernel(x, out, stride, n):
        lanes = tl.arange(0, 64)
        pointers, at, start = x + lanes, lanes, 0
        for i in range(4):
            tl.store(out + i * 64 + lanes, tl.load(pointers) + tl.load(x + at) + tl.load(x + i * stride + lanes))
            pointers += stride
            at += stride
        while start < n:
            tl.atomic_add(out + 256, tl.load(x + start).to(tl.int32))
            start += stride
        for start in range(2 * stride, 3 * stride + 1, stride):
            tl.atomic_add(out + 257, tl.load(x + start).to(tl.int32))

    out = np.zeros(258, np.int32)
    for i in range(4):
        large[i << 30 : (i << 30) + 64] = i + 1
    launch(kernel, (1,), large, out, 1 << 30, FAR + 1)
    assert_array_equal(out, [*np.repeat([3, 6, 9, 12], 64), 10, 7])


def test_a_small_argument_is_indexed_by_what_indexes_a_large_one(launch, large):
    @eft.jit
    def kernel(x, bias, out, block):
        at = block * 1024 + tl.arange(0, 64)
        tl.store(out + tl.arange(0, 64), tl.load(x + at) + tl.load(bias + at % 100) + tl.load(bias + at // 2**26))

    at, out = FAR + np.arange(64), np.zeros(64, np.uint8)
    large[at] = 7
    launch(kernel, (1,), large, np.arange(100, dtype=np.uint8), out, FAR // 1024)
    assert_array_equal(out, 7 + at % 100 + at // 2**26)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_pointers_that_are_cast(launch, large, dtype):
    @eft.jit
    def kernel(x, out, block):
        lanes = tl.arange(0, 64)
        start = x.to(tl.pointer_type(tl.uint8))
        tl.store(out + lanes, tl.load(start + block * 1024 + lanes))
        tl.store(out + 64 + lanes, tl.load((start + (block * 1024 + 1)).to(tl.int64).to(start.dtype) + lanes))

    out = np.zeros((2, 64), np.uint8)
    large[FAR : FAR + 65] = np.arange(65)
    launch(kernel, (1,), large.view(dtype), out, FAR // 1024)
    assert_array_equal(out, [np.arange(64), np.arange(1, 65)])
