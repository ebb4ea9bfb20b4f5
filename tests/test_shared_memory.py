"""What a GPU's threads hand to one another: each hand-over must wait, and must fit. Results are exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eft
import eft.language as tl


def whole(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


@eft.jit
def grid_of(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_dots_earlier_input_is_kept_until_every_warp_has_read_it(launch, dtype):
    @eft.jit
    def kernel(a, b, out):
        left, right = tl.load(a + grid_of(32, 128)), tl.load(b + grid_of(128, 32))
        product = tl.dot(left, right - tl.max(right).to(right.dtype), input_precision="ieee")
        tl.store(out + grid_of(32, 32), product - tl.max(product, 0))

    a, b, out = whole(32, 128, dtype=dtype), whole(128, 32, dtype=dtype), np.zeros((32, 32), np.float32)
    launch(kernel, (1,), a, b, out)
    product = a.astype(int) @ (b.astype(int) - 2)
    assert_array_equal(out, product - product.max(0))


@pytest.mark.parametrize("gathers", [False, True])
def test_an_input_from_before_a_loop_is_kept_until_its_last_dot_has_ended(launch, gathers):
    @eft.jit
    def kernel(a, b, out, rounds, GATHERS: tl.constexpr):
        right, total = tl.load(b + grid_of(64, 16)), tl.zeros((128, 16), tl.float32)
        rows = tl.arange(0, 128) ^ 5 if GATHERS else tl.arange(0, 128)
        for i in range(rounds):
            total = tl.dot(tl.load(a + (i * 128 + rows[:, None]) * 64 + tl.arange(0, 64)), right, total)
        tl.store(out + grid_of(128, 16), total - tl.max(total, 0))

    a, b, out = whole(3, 128, 64), whole(64, 16), np.zeros((128, 16), np.float32)
    launch(kernel, (1,), a, b, out, 3, gathers, num_warps=8)
    total = a.astype(int).sum(0)[np.arange(128) ^ (5 * gathers)] @ b.astype(int)
    assert_array_equal(out, total - total.max(0))


@pytest.mark.parametrize("start", ["transposed", "ieee"])
def test_a_loop_adds_to_a_product_that_was_made_another_way(launch, start):
    @eft.jit
    def kernel(a, b, out, rounds, START: tl.constexpr):
        at = grid_of(64, 64)
        if START == "ieee":
            total = tl.dot(tl.load(a + at).to(tl.float32), tl.load(b + at).to(tl.float32), input_precision="ieee")
        else:
            total = tl.dot(tl.load(b + at).T, tl.load(a + at).T).T
        for i in range(1, rounds):
            total = tl.dot(tl.load(a + i * 4096 + at), tl.load(b + i * 4096 + at), total)
        tl.store(out + at, total)

    a, b, out = whole(4, 64, 64), whole(5, 64, 64)[1:], np.zeros((64, 64), np.float32)
    launch(kernel, (1,), a, b, out, 4, start)
    assert_array_equal(out, (a.astype(int) @ b.astype(int)).sum(0))


def test_a_signal_follows_the_updates_of_every_warp(launch):
    @eft.jit
    def kernel(sums, flag):
        tl.atomic_add(sums + tl.arange(0, 1024), 1, sem="relaxed")
        tl.atomic_add(flag, 1, sem="release")

    sums, flag = np.zeros(1024, np.int32), np.zeros(1, np.int32)
    compiled = launch(kernel, (3,), sums, flag)
    assert_array_equal(sums, flag[0])
    assert launch.device == "cpu" or "bar.sync" in compiled.asm["ptx"].partition(".release")[0]


def test_a_tile_larger_than_shared_memory_is_transposed(launch):
    @eft.jit
    def kernel(x, out):
        tl.store(out + grid_of(256, 256), tl.load(x + grid_of(256, 256)).T)

    x = np.arange(256 * 256, dtype=np.int32).reshape(256, 256)
    out = np.zeros_like(x)
    launch(kernel, (1,), x, out, num_warps=32)
    assert_array_equal(out, x.T)
