"""Reductions over every axis, from one lane up. Floats hold small integers, so sums are exact in any order."""

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl

SHAPES = [
    ((1,), 4),
    ((2,), 1),
    ((8,), 4),
    ((64,), 2),
    ((16384,), 8),
    ((1, 32), 4),
    ((128, 2), 1),
    ((4, 4), 4),
    ((32, 64), 4),
    ((8, 512), 16),
    ((2, 8, 4), 2),
    ((16, 2, 32), 8),
    ((4, 2, 16, 8), 4),
]


def integers(shape, dtype, low=-50, high=50):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@eft.jit
def put(out, tile):
    tl.store(out + tl.arange(0, tile.numel), tl.reshape(tile, (tile.numel,)))


@eft.jit
def every_axis(x, out, SHAPE: tl.constexpr, N: tl.constexpr):
    tile = tl.reshape(tl.load(x + tl.arange(0, N)), SHAPE)
    for axis in tl.static_range(len(SHAPE)):
        put(out + 3 * axis * N, tl.sum(tile, axis, keep_dims=True))
        put(out + (3 * axis + 1) * N, tl.max(tile, axis, keep_dims=True))
        put(out + (3 * axis + 2) * N, tl.argmin(tile, axis, keep_dims=True))
    tl.store(out + 3 * len(SHAPE) * N, tl.sum(tile))


@pytest.mark.parametrize(("shape", "warps"), SHAPES, ids=str)
def test_every_axis(launch, shape, warps):
    x = integers(shape, np.float32)
    out = np.zeros((3 * len(shape) + 1, x.size), np.float32)
    launch(every_axis, (1,), x, out, shape, x.size, num_warps=warps)
    want = [reduce(x, axis) for axis in range(x.ndim) for reduce in (np.sum, np.max, np.argmin)] + [x.sum()]
    for row, values in zip(out, want, strict=True):
        np.testing.assert_array_equal(row[: values.size], values.ravel())


@pytest.mark.parametrize(
    "dtype", [np.int8, np.uint16, np.uint32, np.int64, np.float16, ml_dtypes.bfloat16, np.float64], ids=np.dtype
)
def test_every_type(launch, dtype):
    @eft.jit
    def kernel(x, out):
        rows, columns = tl.arange(0, 8), tl.arange(0, 32)
        tile = tl.load(x + rows[:, None] * 32 + columns)
        tl.store(out + columns, tl.sum(tile, 0))
        tl.store(out + 32 + rows, tl.min(tile, 1))
        tl.store(out + 40, tl.max(tile))

    x, out = integers((8, 32), dtype, 0 if np.dtype(dtype).kind == "u" else -30, 30), np.zeros(41)
    launch(kernel, (1,), x, out)
    exact = x.astype(np.float64)
    np.testing.assert_array_equal(out, [*exact.sum(0), *exact.min(1), exact.max()])


def test_half_sums_accumulate_in_single_precision(launch):
    @eft.jit
    def kernel(x, out):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, 4096))))

    x, out = np.repeat(np.float16([60000, -60000]), 2048), np.ones(1, np.float32)
    launch(kernel, (1,), x, out)
    assert out[0] == 0


def test_special_floats(launch):
    @eft.jit
    def kernel(x, out):
        row = tl.load(x + tl.program_id(0) * 512 + tl.arange(0, 512))
        out += tl.program_id(0) * 3
        tl.store(out, tl.max(row))
        tl.store(out + 1, tl.min(row))
        tl.store(out + 2, tl.sum(row))

    x, out = np.full((5, 512), np.nan, np.float32), np.zeros((5, 3), np.float32)
    x[1, 300], x[2, 1:], x[3], x[4] = -3, 7, -np.inf, -0.0
    launch(kernel, (5,), x, out)
    np.testing.assert_array_equal(out, [[np.nan] * 3, [-3, -3, np.nan], [7, 7, np.nan], [-np.inf] * 3, [0] * 3])
    assert np.signbit(out[4, 2])


@eft.jit
def merge_moments(count_a, mean_a, squares_a, count_b, mean_b, squares_b):
    count, gap = count_a + count_b, mean_b - mean_a
    return count, mean_a + gap * count_b / count, squares_a + squares_b + gap * gap * count_a * count_b / count


@pytest.mark.parametrize(("shape", "axis"), [((4, 1024), 1), ((64, 32), 0), ((16, 4), 1)], ids=str)
def test_combiner_of_several_tiles(launch, shape, axis):
    @eft.jit
    def kernel(x, mean, variance, R: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr):
        tile = tl.load(x + tl.arange(0, R)[:, None] * C + tl.arange(0, C))
        count, centre, squares = tl.reduce(
            (tl.full((R, C), 1, tl.float32), tile, tl.zeros_like(tile)), AXIS, merge_moments
        )
        put(mean, centre)
        put(variance, squares / count)

    x = integers(shape, np.float32)
    mean, variance = np.zeros((2, shape[1 - axis]), np.float32)
    launch(kernel, (1,), x, mean, variance, *shape, axis)
    np.testing.assert_allclose(mean, x.mean(axis), atol=1e-4)
    np.testing.assert_allclose(variance, x.var(axis), rtol=1e-5)


@eft.jit
def both(a, b):
    return a & b


def test_masks_and_bits(launch):
    @eft.jit
    def kernel(x, out):
        rows = tl.arange(0, 16)
        tile = tl.load(x + rows[:, None] * 64 + tl.arange(0, 64))
        tl.store(out + rows, tl.reduce(tile > -49, 1, both))
        tl.store(out + 16 + rows, tl.xor_sum(tile, 1))
        tl.store(out + 32 + rows, tl.sum(tile < 0, 1))

    x, out = integers((16, 64), np.int32), np.zeros((3, 16), np.int32)
    launch(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, [(x > -49).all(1), np.bitwise_xor.reduce(x, 1), (x < 0).sum(1)])


@pytest.mark.parametrize("columns", [1, 781, 1024])
def test_softmax_reuses_its_row(launch, columns):
    @eft.jit
    def kernel(x, out, n):
        at, live = tl.program_id(0) * n + tl.arange(0, 1024), tl.arange(0, 1024) < n
        row = tl.load(x + at, live, float("-inf"))
        weights = tl.exp(row - tl.max(row))
        tl.store(out + at, weights / tl.sum(weights), live)

    x = integers((5, columns), np.float32) / 8
    out = np.zeros_like(x)
    launch(kernel, (5,), x, out, columns)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_column_major_tile_reduced_both_ways(launch):
    @eft.jit
    def kernel(x, out, stride):
        rows, columns = tl.arange(0, 64), tl.arange(0, 32)
        tile = tl.load(x + rows[:, None] + columns * stride)
        centred = tile - tl.max(tile, 1)[:, None] - tl.sum(tile, 0)
        tl.store(out + rows[:, None] * 32 + columns, centred)

    x, out = integers((32, 70), np.int32), np.zeros((64, 32), np.int32)
    launch(kernel, (1,), x, out, 70)
    tile = x.T[:64]
    np.testing.assert_array_equal(out, tile - tile.max(1, keepdims=True) - tile.sum(0))


def test_totals_carried_round_a_loop(launch):
    @eft.jit
    def kernel(x, out, rows):
        columns = tl.arange(0, 64)
        total, top = tl.zeros((8, 64), tl.int32), tl.full((64,), -99, tl.int32)
        for start in range(0, rows, 8):
            row = start + tl.arange(0, 8)[:, None]
            tile = tl.load(x + row * 64 + columns, row < rows, 0)
            total += tile
            top = tl.maximum(top, tl.max(tile, 0))
        tl.store(out + columns, tl.sum(total, 0))
        tl.store(out + 64 + columns, top)

    x, out = integers((45, 64), np.int32), np.zeros((2, 64), np.int32)
    launch(kernel, (1,), x, out, 45)
    np.testing.assert_array_equal(out, [x.sum(0), x.max(0)])
