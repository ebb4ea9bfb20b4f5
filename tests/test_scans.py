"""Scans along every axis, in both directions, with combiners that do not commute."""

import numpy as np
import pytest

import eft
import eft.language as tl

SHAPES = [
    ((1,), 4),
    ((4,), 1),
    ((32,), 4),
    ((8192,), 8),
    ((2, 2), 2),
    ((64, 4), 4),
    ((16, 128), 16),
    ((4, 8, 2), 1),
    ((2, 4, 8, 16), 4),
]


def integers(shape, dtype):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@eft.jit
def every_axis(x, out, SHAPE: tl.constexpr, N: tl.constexpr):
    at = tl.reshape(tl.arange(0, N), SHAPE)
    tile = tl.load(x + at)
    for axis in tl.static_range(len(SHAPE)):
        tl.store(out + 2 * axis * N + at, tl.cumsum(tile, axis))
        tl.store(out + (2 * axis + 1) * N + at, tl.cumsum(tile, axis, reverse=True))


@pytest.mark.parametrize(("shape", "warps"), SHAPES, ids=str)
def test_every_axis(launch, shape, warps):
    x, out = integers(shape, np.float32), np.zeros((len(shape), 2, *shape), np.float32)
    launch(every_axis, (1,), x, out, shape, x.size, num_warps=warps)
    for axis, (forward, backward) in enumerate(out):
        np.testing.assert_array_equal(forward, x.cumsum(axis))
        np.testing.assert_array_equal(backward, np.flip(np.flip(x, axis).cumsum(axis), axis))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float64], ids=np.dtype)
def test_every_type(launch, dtype):
    x, out = integers((4, 32), dtype), np.zeros((2, 2, 4, 32))
    launch(every_axis, (1,), x, out, x.shape, x.size)
    np.testing.assert_array_equal(out[:, 0], [x.astype(np.float64).cumsum(axis) for axis in range(2)])


@eft.jit
def then(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@pytest.mark.parametrize(("shape", "axis"), [((2, 512), 1), ((32, 32), 0), ((64, 4), 0), ((8, 8), 1)], ids=str)
def test_linear_recurrence(launch, shape, axis):
    @eft.jit
    def kernel(scales, shifts, out, R: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr):
        at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)
        _, states = tl.associative_scan((tl.load(scales + at), tl.load(shifts + at)), AXIS, then)
        tl.store(out + at, states)

    scales, shifts = integers((2, *shape), np.int32) | 1
    out = np.zeros(shape, np.int32)
    launch(kernel, (1,), scales, shifts, out, *shape, axis)
    state = 0
    for scale, shift, got in zip(*(np.moveaxis(a, axis, 0) for a in (scales, shifts, out)), strict=True):
        state = state * scale + shift
        np.testing.assert_array_equal(got, state)


@eft.jit
def latest(value_a, is_set_a, value_b, is_set_b):
    return tl.where(is_set_b, value_b, value_a), is_set_a | is_set_b


def test_operands_of_different_types(launch):
    @eft.jit
    def kernel(x, out):
        i = tl.arange(0, 256)
        values = tl.load(x + i)
        filled, _ = tl.associative_scan((values, values > 6), 0, latest)
        tl.store(out + i, filled)

    x, out = integers(256, np.float64), np.zeros(256)
    launch(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, x[np.maximum.accumulate(np.where(x > 6, np.arange(256), 0))])


def test_compaction_scatters_by_a_scan(launch):
    @eft.jit
    def kernel(x, out, count, n):
        i = tl.arange(0, 512)
        values = tl.load(x + i, i < n, 0)
        kept = (values > 0).to(tl.int32)
        tl.store(out + tl.cumsum(kept, 0) - 1, values, values > 0)
        tl.store(count, tl.sum(kept))

    x, out, count = integers(300, np.int32), np.zeros(300, np.int32), np.zeros(1, np.int32)
    launch(kernel, (1,), x, out, count, 300)
    np.testing.assert_array_equal(out[: count[0]], x[x > 0])
    assert not out[count[0] :].any()


def test_products_of_a_column_major_tile(launch):
    @eft.jit
    def kernel(x, out):
        at = tl.arange(0, 32)[:, None] + tl.arange(0, 16) * 32
        tl.store(out + at, tl.cumprod(tl.load(x + at), 1))

    x, out = integers((16, 32), np.int32), np.zeros((16, 32), np.int32)
    launch(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, x.cumprod(0, dtype=np.int32))
