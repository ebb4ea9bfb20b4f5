"""The CPU's quicker paths give what the plain ones would: packs, parts of rows, streams, own sums and turned panels."""

import threading

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


def is_packed(compiled):
    return "param programs" in compiled.asm["ir"]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("stride", [1, 0], ids=["consecutive", "gathered"])
def test_a_fault_among_packed_scalars_names_its_program(width, stride):
    @eft.jit
    def kernel(x, ids, out, WIDTH: tl.constexpr, STRIDE: tl.constexpr):
        i = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
        tl.store(out + i, tl.load(x + i + (0 if STRIDE else tl.load(ids + i))))

    programs = 300001
    x, ids, out = np.arange(programs * width, dtype=np.int32), *np.zeros((2, programs * width), np.int32)
    assert is_packed(kernel[(programs,)](x, ids, out, width, stride))
    np.testing.assert_array_equal(out, x)
    for size in 7777, x.size - 1:
        with pytest.raises(eft.KernelFault, match=rf"program \({size // width}, 0, 0\) loads element {size} of 'x'"):
            kernel[(programs,)](x[:size].copy(), ids, out, width, stride)


@eft.jit
def add_row(x, row, out, rows, cols, BR: tl.constexpr, BC: tl.constexpr):
    r = tl.program_id(1) * BR + tl.arange(0, BR)[:, None]
    c = tl.program_id(0) * BC + tl.arange(0, BC)[None, :]
    live = (r < rows) & (c < cols)
    tl.store(out + r * cols + c, tl.load(x + r * cols + c, live) + tl.load(row + c, c < cols), live)


def test_tiles_that_join_into_rows_are_packed():
    rows, cols = 999, 1101
    x, row = np.arange(rows * cols, dtype=np.int32), np.arange(cols, dtype=np.int32)
    out, launch = np.zeros_like(x), add_row[(eft.cdiv(cols, 64), eft.cdiv(rows, 4))]
    assert is_packed(launch(x, row, out, rows, cols, 4, 64))
    np.testing.assert_array_equal(out, x + np.tile(row, rows))
    with pytest.raises(eft.KernelFault, match=rf"program \(17, 249, 0\) stores to element {x.size - 1} of 'out'"):
        launch(x, row, out[:-1].copy(), rows, cols, 4, 64)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32], ids=np.dtype)
def test_rows_of_any_alignment_in_an_output_larger_than_the_cache(dtype):
    rows, cols = (26 << 20) // np.dtype(dtype).itemsize // 4099, 4099
    x = np.random.default_rng(0).integers(1, 50, (rows, cols), dtype)
    out = np.zeros(x.size + 64, dtype)
    add_row[(eft.cdiv(cols, 256), eft.cdiv(rows, 8))](x, x[0], out[3:], rows, cols, 8, 256)
    assert np.array_equal(out[3:-61].reshape(x.shape), x + x[0])
    assert not out[:3].any() and not out[-61:].any()


def test_a_streamed_store_keeps_its_order_with_itself():
    @eft.jit
    def kernel(out, step, n):
        i = tl.arange(0, 1024)
        for turn in range(3):
            tl.store(out + tl.program_id(0) * 4096 + turn * step + i, turn + 1, i < (n if turn == 2 else 1024))

    for step, n in (1021, 1024), (1021, 2), (1024, 1000):
        out, want = np.zeros(2000 * 4096 + 5, np.int32)[5:], np.zeros(4096, np.int32)
        for turn, length in enumerate([1024, 1024, n]):
            want[turn * step :][:length] = turn + 1
        kernel[(2000, 2)](out, step, n)
        assert (out.reshape(-1, 4096) == want).all()


@pytest.mark.parametrize("inclusive", [False, True])
def test_strips_past_the_end_of_a_row(launch, inclusive):
    @eft.jit
    def kernel(x, out, sums, start, limit, rows, INCLUSIVE: tl.constexpr):
        r, c = tl.arange(0, 4)[:, None], tl.arange(0, 128)[None, :]
        live = (r < rows) & (start + c <= limit if INCLUSIVE else start + c < limit)
        values = tl.load(x + r * 128 + c, live, other=3)
        tl.store(sums + tl.arange(0, 4), tl.sum(values, 1))
        tl.store(out + r * 128 + c, tl.cumsum(values, 1), live)
        tl.store(out + 512 + r * 128 + c, values)

    x, top = np.arange(512, dtype=np.int32).reshape(4, 128), 2**31 - 1
    for start, limit in (3, -5), (3, 3), (3, 35), (3, 50), (3, 131), (top - 70, top - 50), (top - 70, top):
        out, sums = np.full((2, 4, 128), -1, np.int32), np.zeros(4, np.int32)
        launch(kernel, (1,), x, out, sums, start, limit, 3, inclusive)
        index = (start + np.arange(128)).astype(np.int32)
        live = (np.arange(4)[:, None] < 3) & (index <= limit if inclusive else index < limit)
        values = np.where(live, x, 3)
        np.testing.assert_array_equal(sums, values.sum(1))
        np.testing.assert_array_equal(out, [np.where(live, values.cumsum(1), -1), values])


@eft.jit
def count_up(bins, values, out, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_add(out + tl.load(bins + i, i < n), tl.load(values + i, i < n), i < n, sem="relaxed")


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64], ids=np.dtype)
def test_threads_keep_sums_of_their_own(dtype):
    rng = np.random.default_rng(0)
    bins, values = rng.integers(-4, 90, 200003, np.int32), rng.integers(-9, 10, 200003).astype(dtype)
    out = np.full(101, -0.0).astype(dtype)
    out[:50] = 7
    want = out.copy()
    np.add.at(want, bins + 4, 3 * values)
    launch = lambda: count_up[(eft.cdiv(bins.size, 256),)](bins, values, out[4:], bins.size)
    assert "has_own_sums)" in launch().asm["c"]
    threads = [threading.Thread(target=launch) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert out.tobytes() == want.tobytes()
    bins[150000] = 97
    with pytest.raises(eft.KernelFault, match=r"program \(585, 0, 0\) updates element 97 of 'out'.* -4 to 96"):
        launch()


def test_a_sum_that_the_kernel_reads_is_shared():
    @eft.jit
    def kernel(out, seen):
        tl.atomic_add(out + tl.arange(0, 16) * 0, 1, sem="relaxed")
        tl.store(seen + tl.program_id(0), tl.load(out))

    out, seen = np.array([100], np.int32), np.zeros(3000, np.int32)
    kernel[(3000,)](out, seen)
    assert out[0] == 48100 and seen.min() >= 116


@pytest.mark.parametrize("dtype", [np.int8, np.float16, ml_dtypes.bfloat16, np.float32], ids=np.dtype)
def test_right_operand_in_columns(launch, dtype):
    @eft.jit
    def kernel(a, w, out):
        b, m = tl.arange(0, 2)[:, None, None], tl.arange(0, 16)[None, :, None]
        k, n = tl.arange(0, 32), tl.arange(0, 128)
        left = tl.load(a + (b * 16 + m) * 32 + k[None, None, :])
        rows = tl.load(w + (b * 128 + n[None, :, None]) * 32 + k[None, None, :])
        columns = tl.load(w + (b * 128 + n[None, None, :]) * 32 + k[None, :, None], n[None, None, :] < 100)
        total = tl.dot(left, tl.permute(rows, 0, 2, 1)) + 2 * tl.dot(left, columns)
        tl.store(out + (b * 16 + m) * 128 + n[None, None, :], total)

    rng = np.random.default_rng(0)
    a, w, out = rng.integers(-5, 6, (2, 16, 32)), rng.integers(-5, 6, (2, 128, 32)), np.zeros((2, 16, 128), np.int32)
    launch(kernel, (1,), a.astype(dtype), w.astype(dtype), out)
    np.testing.assert_array_equal(out, a @ w.transpose(0, 2, 1) * np.where(np.arange(128) < 100, 3, 1))


def test_exp_keeps_subnormals_and_overflows_on_time():
    @eft.jit
    def kernel(x, out):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.exp(tl.load(x + i)))

    x = np.linspace(-120, 95, 1 << 14, dtype=np.float32)
    x[:6] = -np.inf, -1e30, 1e30, np.inf, np.nan, 88.72
    out = np.zeros_like(x)
    kernel[(256,)](x, out)
    with np.errstate(over="ignore"):
        want = np.exp2((x * np.float32(np.log2(np.e))).astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(out, want, rtol=2.4e-7, atol=1.5e-45)


def test_a_shuffle_of_doubles_that_repeats_lanes():
    @eft.jit
    def kernel(x, out):
        values = tl.load(x + tl.arange(0, 32)[:, None] % 8 + tl.arange(0, 4)[None, :] // 4)
        tl.store(out + tl.arange(0, 64), tl.split(tl.reshape(values, (64, 2)))[0])

    x, out = np.arange(8.0), np.zeros(64)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, np.tile(x.repeat(2), 4))
