"""Loads and stores: masks, strides, gathers, odd alignments, overlap, and the order in which they take effect."""

import numpy as np
import pytest

import eft
import eft.language as tl

WIDTHS = [np.int8, np.float16, np.float32, np.int64]


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", WIDTHS, ids=np.dtype)
@pytest.mark.parametrize("block", [1, 4, 512])
def test_edges_at_any_alignment(launch, dtype, block):
    @eft.jit
    def kernel(x, copy, padded, start, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + start + i, i < n, other=-1)
        tl.store(copy + start + i, values, i < n)
        tl.store(padded + i, values)

    for start, n in [(3, 2), (5, 17), (7, 511), (9, 513), (11, 1023)]:
        x, copy, padded = numbers(start + n, dtype), np.zeros(1100, dtype), np.zeros(1024, dtype)
        launch(kernel, (1024 // block,), x, copy, padded, start, n, block)
        np.testing.assert_array_equal(copy, np.pad(x[start:], (start, 1100 - start - n)))
        np.testing.assert_array_equal(padded, np.pad(x[start:], (0, 1024 - n), constant_values=-1))


@pytest.mark.parametrize("dtype", WIDTHS, ids=np.dtype)
def test_masks_of_any_pattern(launch, dtype):
    @eft.jit
    def kernel(x, flags, out, low):
        i = tl.arange(0, 256)
        chosen = tl.load(flags + i)
        tl.store(out + i, tl.load(x + i, chosen))
        tl.store(out + 256 + i, tl.load(x + i, chosen, other=i % 8))
        tl.store(out + 512 + i, tl.load(x + i), chosen & (i >= low))
        tl.store(out + 768 + i, tl.load(x + i - low, i >= low))

    x, flags, out = numbers(256, dtype), numbers(256, np.int32) % 3 == 0, np.zeros((4, 256), dtype)
    launch(kernel, (1,), x, flags, out, 37)
    i = np.arange(256)
    want = [x * flags, np.where(flags, x, i % 8), x * (flags & (i >= 37)), np.pad(x[:-37], (37, 0))]
    np.testing.assert_array_equal(out, want)


@eft.jit
def copy_matrix(x, out, rows, columns, x_row, x_column, out_row, out_column, R: tl.constexpr, C: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)[:, None]
    c = tl.program_id(1) * C + tl.arange(0, C)[None, :]
    live = (r < rows) & (c < columns)
    tl.store(out + r * out_row + c * out_column, tl.load(x + r * x_row + c * x_column, live), live)


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


LAYOUTS = {
    "rows": lambda base: base[:37, :45],
    "columns": lambda base: base.T[:37, :45],
    "sparse": lambda base: base[:74:2, 1:91:2],
}


@pytest.mark.parametrize(
    ("source", "target", "tile", "dtype", "warps"),
    [
        ("rows", "rows", (8, 64), np.float32, 4),
        ("rows", "rows", (32, 2), np.float16, 1),
        ("rows", "rows", (16, 8), np.float32, 2),
        ("columns", "columns", (32, 4), np.float32, 4),
        *[("rows", "columns", (32, 32), dtype, 4) for dtype in WIDTHS],
        ("columns", "rows", (64, 16), np.float32, 8),
        ("columns", "rows", (4, 4), np.int8, 4),
        ("sparse", "rows", (2, 32), np.float32, 4),
        ("columns", "sparse", (16, 16), np.int64, 2),
    ],
    ids=str,
)
def test_strided_matrices(launch, source, target, tile, dtype, warps):
    base, want = np.zeros((2, 99, 99), dtype)
    x, out = LAYOUTS[source](numbers((99, 99), dtype)), LAYOUTS[target](base)
    grid = (eft.cdiv(37, tile[0]), eft.cdiv(45, tile[1]))
    launch(copy_matrix, grid, x, out, 37, 45, *strides(x), *strides(out), *tile, num_warps=warps)
    LAYOUTS[target](want)[:] = x
    np.testing.assert_array_equal(base, want)


def test_backward_and_repeated_addresses(launch):
    @eft.jit
    def kernel(x, out, step):
        i = tl.arange(0, 128)
        tl.store(out + i, tl.load(x + 127 - i))
        tl.store(out + 128 + i, tl.load(x + 300 + i * step))
        tl.store(out + 256 + i, tl.load(x + i // 32))
        tl.store(out + 384 + i, tl.load(x + i % 5))
        tl.store(out + 639 - i, tl.load(x + 2 * i))

    x, out, i = numbers(301, np.float32), np.zeros((5, 128), np.float32), np.arange(128)
    launch(kernel, (1,), x, out, -2)
    np.testing.assert_array_equal(out, x[[127 - i, 300 - 2 * i, i // 32, i % 5, 2 * i[::-1]]])


@pytest.mark.parametrize("dtype", WIDTHS, ids=np.dtype)
def test_interleaved_pairs(launch, dtype):
    @eft.jit
    def kernel(x, out, n):
        i = tl.arange(0, 128)
        tl.store(out + 3 * i + 1, tl.load(x + 2 * i, i < n) - tl.load(x + 2 * i + 1, i < n), i < n)

    x, out = numbers((75, 2), dtype), np.zeros((75, 3), dtype)
    launch(kernel, (1,), x, out, 75)
    np.testing.assert_array_equal(out, np.pad(x[:, :1] - x[:, 1:], [(0, 0), (1, 1)]))


@pytest.mark.parametrize(
    ("dtype", "index"), [(np.float32, np.int32), (np.int8, np.int64), (np.float64, np.uint8), (np.float16, np.int16)]
)
def test_gather_and_scatter(launch, dtype, index):
    @eft.jit
    def kernel(x, order, gathered, scattered, n):
        i = tl.arange(0, 256)
        at = tl.load(order + i, i < n)
        tl.store(gathered + i, tl.load(x + at, i < n, other=-1))
        tl.store(scattered + at, tl.load(x + i, i < n), i < n)

    x, order = numbers(201, dtype), np.random.default_rng(1).permutation(201).astype(index)
    gathered, scattered = np.zeros(256, dtype), np.zeros(201, dtype)
    launch(kernel, (1,), x, order, gathered, scattered, 201)
    np.testing.assert_array_equal(gathered, np.pad(x[order], (0, 55), constant_values=-1))
    np.testing.assert_array_equal(scattered[order], x)


@pytest.mark.parametrize("width", [2, 64])
def test_gather_of_rows(launch, width):
    @eft.jit
    def kernel(table, ids, out, count, WIDTH: tl.constexpr):
        r, c = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, WIDTH)
        rows = tl.load(ids + r, r < count, other=1 << 40)
        live = (r < count)[:, None]
        tl.store(out + r[:, None] * WIDTH + c, tl.load(table + rows[:, None] * WIDTH + c, live), live)

    table, ids, out = numbers((100, width), np.float32), numbers(21, np.int64), np.zeros((21, width), np.float32)
    launch(kernel, (2,), table, ids, out, 21, width)
    np.testing.assert_array_equal(out, table[ids])


def test_wrapped_columns(launch):
    @eft.jit
    def kernel(x, out, n):
        r, c = tl.arange(0, 4)[:, None], tl.arange(0, 64)[None, :]
        tl.store(out + r * 64 + c, tl.load(x + r * n + (c + 5) % n))

    x, out = numbers((4, 43), np.float16), np.zeros((4, 64), np.float16)
    launch(kernel, (1,), x, out, 43)
    np.testing.assert_array_equal(out, x[:, (np.arange(64) + 5) % 43])


def test_four_axes_in_another_order(launch):
    @eft.jit
    def kernel(x, out):
        a, b = tl.arange(0, 2)[:, None, None, None], tl.arange(0, 16)[None, :, None, None]
        c, d = tl.arange(0, 4)[None, None, :, None], tl.arange(0, 32)[None, None, None, :]
        tl.store(out + ((d * 2 + a) * 4 + c) * 16 + b, tl.load(x + ((a * 16 + b) * 4 + c) * 32 + d))

    x, out = numbers((2, 16, 4, 32), np.int32), np.zeros((32, 2, 4, 16), np.int32)
    launch(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, x.transpose(3, 0, 2, 1))


@pytest.mark.parametrize("shift", [-70, -1, 0, 1, 70])
def test_overlapping_arguments_move_as_whole_tiles(launch, shift):
    @eft.jit
    def kernel(source, target):
        i = tl.arange(0, 1024)
        tl.store(target + i, tl.load(source + i) + 1)

    x = numbers(1200, np.int32)
    want = x.copy()
    want[100 + shift :][:1024] = x[100:1124] + 1
    launch(kernel, (1,), x[100:], x[100 + shift :])
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("warps", [1, 8])
def test_accesses_take_effect_in_source_order(launch, warps):
    @eft.jit
    def kernel(x, out):
        i = tl.arange(0, 512)
        before = tl.load(x + i)
        tl.store(x + i, i)
        tl.store(x + 1 + i, before, i % 2 == 0)
        first = tl.load(x + 511)
        tl.store(x + 7, -1)
        tl.store(out + i, tl.load(x + 511 - i) + first)
        tl.store(out + 512 + i, before)

    x, out = numbers(513, np.int32), np.zeros((2, 512), np.int32)
    before, want = x[:512].copy(), np.append(np.arange(512), x[512])
    want[1::2] = before[::2]
    want[7] = -1
    launch(kernel, (1,), x, out, num_warps=warps)
    np.testing.assert_array_equal(x, want)
    np.testing.assert_array_equal(out, [want[511::-1] + want[511], before])


def test_update_through_repeated_addresses_reads_first(launch):
    @eft.jit
    def kernel(x, stride):
        at = x + tl.arange(0, 8)[:, None] * stride + tl.arange(0, 64)
        tl.store(at, tl.load(at) + 1)

    x = np.zeros(92, np.int32)
    launch(kernel, (1,), x, 4)
    np.testing.assert_array_equal(x, 1)


def test_transposing_in_place_round_a_loop(launch):
    @eft.jit
    def kernel(x, rounds):
        i = tl.arange(0, 32)
        for _ in range(rounds):
            tl.store(x + i[:, None] * 32 + i, tl.load(x + i[:, None] + i * 32) + i)

    x = numbers((32, 32), np.int32)
    want = x.copy()
    for _ in range(3):
        want = want.T + np.arange(32)
    launch(kernel, (1,), x, 3)
    np.testing.assert_array_equal(x, want)


def test_volatile_loads_and_cache_hints_change_no_value(launch):
    @eft.jit
    def kernel(x, out, n):
        i = tl.arange(0, 64)
        a = tl.load(x + i, i < n, volatile=True) + tl.load(x, volatile=True)
        b = tl.load(x + i, i < n, cache_modifier=".cg") + tl.load(x + i, i < n, eviction_policy="evict_first")
        tl.store(out + i, a + b, i < n, cache_modifier=".cs")

    x, out = numbers(50, np.float32), np.zeros(50, np.float32)
    launch(kernel, (1,), x, out, 50)
    np.testing.assert_array_equal(out, 3 * x + x[0])
