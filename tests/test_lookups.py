"""gather, histogram and sorting."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eft
import eft.language as tl


@eft.jit
def places(SHAPE: tl.constexpr):
    return tl.arange(0, tl.zeros(SHAPE, tl.int8).numel).reshape(SHAPE)


@pytest.mark.parametrize(
    "shape, axis, length, dtype",
    [
        ((16,), 0, 512, np.float32),
        ((4, 64), 1, 2, np.float16),
        ((8, 4), 0, 32, np.int64),
        ((2, 8, 4), -2, 1, np.bool_),
        ((5, 3), 0, 7, np.int8),
    ],
)
def test_gather(launch, shape, axis, length, dtype):
    @eft.jit
    def kernel(x, index, out, FROM: tl.constexpr, TO: tl.constexpr, AXIS: tl.constexpr):
        tl.store(out + places(TO), tl.gather(tl.load(x + places(FROM)), tl.load(index + places(TO)), AXIS))

    rng, wanted = np.random.default_rng(0), list(shape)
    wanted[axis] = length
    x, index = rng.integers(-2, 50, shape).clip(0).astype(dtype), rng.integers(0, shape[axis], wanted)
    out = np.zeros(wanted, dtype)
    launch(kernel, (1,), x, index, out, shape, tuple(wanted), axis)
    assert_array_equal(out, np.take_along_axis(x, index, axis))


@pytest.mark.parametrize(
    "n, bins, dtype", [(1024, 8, np.int32), (8, 256, np.int64), (100, 10, np.int8), (64, 1, np.uint8)]
)
def test_histogram_counts_what_is_unmasked_and_has_a_bin(launch, n, bins, dtype):
    @eft.jit
    def kernel(x, out, N: tl.constexpr, BINS: tl.constexpr):
        values = tl.load(x + tl.arange(0, N))
        tl.store(out + tl.arange(0, BINS), tl.histogram(values, BINS))
        tl.store(out + BINS + tl.arange(0, BINS), values.histogram(BINS, mask=tl.arange(0, N) % 3 == 0))

    x, out = np.random.default_rng(0).integers(-2, bins + 3, n), np.full((2, bins), -1, np.int32)
    x[0] = 2**32
    x = x.astype(dtype)
    launch(kernel, (1,), x, out, n, bins)
    assert_array_equal(out, [[np.sum(values == bin) for bin in range(bins)] for values in (x, x[::3])])


@eft.jit
def order(x, up, down, top, bottom, SHAPE: tl.constexpr, TOP: tl.constexpr, DIM: tl.constexpr):
    values = tl.load(x + places(SHAPE))
    tl.store(up + places(SHAPE), tl.sort(values, DIM))
    tl.store(down + places(SHAPE), values.sort(DIM, descending=True))
    tl.store(top + places(TOP), tl.topk(values, TOP[DIM], DIM))
    tl.store(bottom + places(TOP), tl.topk(values, TOP[DIM], DIM, descending=False))


@pytest.mark.parametrize(
    "shape, dim, k, dtype",
    [
        ((256,), 0, 8, np.float32),
        ((4, 16), -1, 16, ml_dtypes.bfloat16),
        ((8, 4), 0, 1, np.int64),
        ((3, 11), 1, 3, np.uint8),
        ((2, 1), 1, 1, np.float64),
    ],
)
def test_sort_and_topk_put_nan_above_every_number(launch, shape, dim, k, dtype):
    x = np.random.default_rng(0).integers(-40, 40, shape).astype(dtype)
    if np.dtype(dtype).kind not in "iu":
        x.flat[:4] = [-np.nan, np.inf, -np.inf, np.nan]
    up = np.sort(x.astype(np.float64), dim)
    down = np.flip(up, dim)
    expected = [up, down, down.take(range(k), dim), up.take(range(k), dim)]
    outs = [np.zeros(each.shape, dtype) for each in expected]
    launch(order, (1,), x, *outs, shape, expected[2].shape, dim)
    for out, wanted in zip(outs, expected):
        assert_array_equal(out.astype(np.float64), wanted)


@pytest.mark.parametrize("descending", [False, True])
def test_bitonic_merge(launch, descending):
    @eft.jit
    def kernel(x, DESCENDING: tl.constexpr):
        at = x + places((2, 8))
        tl.store(at, tl.bitonic_merge(tl.load(at), descending=DESCENDING))

    x = np.float32([[1, 4, 6, 9, 8, 3, 2, -1], [7, 5, 0, -3, -2, 0, 1, 8]])
    expected = np.sort(x)[:, :: -1 if descending else 1]
    launch(kernel, (1,), x, descending)
    assert_array_equal(x, expected)


def test_look_ups_and_ptx_in_loops_of_many_small_programs(launch):
    @eft.jit
    def kernel(x, rounds):
        lanes = tl.arange(0, 6)
        at = x + tl.program_id(0) * 6 + lanes
        row = tl.load(at)
        for i in range(rounds):
            doubled = tl.inline_asm_elementwise("add.s32 $0, $1, $1;", "=r,r", [row], tl.int32, True, 1)
            if i != 1:
                row = tl.gather(doubled, (lanes + i + 1) % 6, 0) + tl.histogram(row % 6, 6)
            row = tl.sort(row % 101).flip() - doubled % 2 + tl.max(doubled) % 3
        tl.store(at, row)

    x = np.random.default_rng(0).integers(0, 99, (4096, 6)).astype(np.int32)
    rows = x.copy()
    for i in range(3):
        doubled = 2 * rows
        if i != 1:
            rows = np.roll(doubled, -i - 1, 1) + (rows[:, :, None] % 6 == np.arange(6)).sum(1)
        rows = np.sort(rows % 101)[:, ::-1] + doubled.max(1, keepdims=True) % 3
    launch(kernel, (4096,), x, 3)
    assert_array_equal(x, rows)
