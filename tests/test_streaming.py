"""What makes kernels without a dot fast on a GPU changes no result: early loads, vectors, and special instructions."""

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


def assert_uses(launch, compiled, instruction):
    """On the newest target, which has them all."""
    if launch.device != "cpu":
        assert instruction in compiled.asm["ptx"] or ".target sm_90" not in compiled.asm["ptx"]


def newest(launch):
    return {"arch": "sm_90"} if launch.device == "sim" and not launch.options else {}


@eft.jit
def running_rows(x, order, out, rows, FOLDS: tl.constexpr):
    c = tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.int32)
    for i in range(rows):
        total += tl.load(x + tl.load(order + i) * 1024 + c).to(tl.int32)
        if FOLDS:
            total -= tl.max(total) // 2
        tl.store(out + (i + 1) * 1024 + c, total)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32])
@pytest.mark.parametrize("folds", [False, True])
def test_loops_load_nothing_past_their_last_round(launch, dtype, folds):
    for rows in 0, 3, 5, 7:
        x = np.random.default_rng(rows).integers(0, 100, (rows, 1024)).astype(dtype)
        order, out = np.arange(rows, dtype=np.int32)[::-1].copy(), np.zeros((rows + 2, 1024), np.int32)
        expected = out.copy()
        for i in range(rows):
            expected[i + 1] = expected[i] + x[order[i]].astype(np.int32)
            expected[i + 1] -= expected[i + 1].max() // 2 * folds
        launch(running_rows, (1,), x, order, out, rows, folds)
        np.testing.assert_array_equal(out, expected)


def test_a_round_sees_what_the_last_one_stored(launch):
    x = np.ones((8, 1024), np.int32)
    launch(running_rows, (1,), x, np.arange(7, dtype=np.int32), x, 7, False)
    np.testing.assert_array_equal(x, np.broadcast_to([[1], [1], [2], [4], [8], [16], [32], [64]], x.shape))


@eft.jit
def combine_rows(x, y, out, cols, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    a, b = tl.load(x + at, mask=c < cols), tl.load(y + at, mask=c < cols)
    tl.store(out + at, (a - b) * (a + b), mask=c < cols)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("cols, instruction", [(1000, ".v4.b32"), (1004, ".v2.b32"), (1002, "f16x2 "), (1001, "16 ")])
def test_rows_are_as_wide_as_their_length_allows(launch, dtype, cols, instruction):
    bits = np.random.default_rng(0).integers(0, 1 << 16, (2, 9, cols), dtype=np.uint16)
    x, y = bits[0].copy().view(dtype), (bits[0] ^ bits[1] >> np.arange(9, dtype=np.uint16)[:, None]).view(dtype)
    out = np.zeros((10, cols), dtype)
    assert_uses(launch, launch(combine_rows, (9,), x, y, out, cols, 1024, **newest(launch)), instruction)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out[:9].astype(np.float32), ((x - y) * (x + y)).astype(np.float32))
    assert not out[9].any()


@eft.jit
def add_tile(total, x, old, n, SEM: tl.constexpr):
    i = tl.arange(0, 2048)
    tl.store(old + i, tl.atomic_add(total + i, tl.load(x + i), mask=i < n, sem=SEM), mask=i < n)
    tl.atomic_add(total + i, 1, mask=i < n, sem=SEM)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("n, sem", [(2000, "relaxed"), (2002, "acq_rel")])
def test_atomics_on_vectors(launch, dtype, n, sem):
    before, x = np.random.default_rng(0).integers(0, 100, (2, 2048)).astype(dtype)
    total, old = before[:n].copy(), np.zeros(n, dtype)
    compiled = launch(add_tile, (1,), total, x.copy(), old, n, sem, **newest(launch))
    assert_uses(launch, compiled, "global.add.v" if dtype == np.float32 else "f16x2")
    assert_uses(launch, compiled, " red.")
    np.testing.assert_array_equal(total, (before + x + dtype(1))[:n])
    np.testing.assert_array_equal(old, before[:n])


@eft.jit
def integer_folds(x, out):
    tile = tl.load(x + tl.arange(0, 2048))
    tl.store(out, tl.sum(tile))
    tl.store(out + 1, tl.min(tile))
    tl.store(out + 2, tl.max(tile))
    tl.store(out + 3, tl.xor_sum(tile))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_a_warp_folds_integers_at_once(launch, dtype):
    x, out = np.random.default_rng(0).integers(0, 1 << 32, 2048).astype(dtype), np.zeros(4, dtype)
    assert_uses(launch, launch(integer_folds, (1,), x, out, **newest(launch)), "redux")
    np.testing.assert_array_equal(out, [x.sum(dtype=dtype), x.min(), x.max(), np.bitwise_xor.reduce(x)])


@eft.jit
def through_bytes(x, narrow, wide, n):
    i = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(wide + i, tl.load(narrow + i, mask=i < n), mask=i < n)
    tl.store(narrow + i, tl.load(x + i, mask=i < n), mask=i < n)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("n", [1 << 16, (1 << 16) - 2, (1 << 16) - 1])
def test_byte_floats_convert_alike_in_hardware(launch, dtype, n):
    x = (np.arange(n, dtype=np.uint32) << 16 | np.arange(n, dtype=np.uint32) % 3).view(np.float32)
    before, wide = np.arange(n).astype(np.uint8).view(dtype), np.zeros(n, np.float32)
    narrow, largest = before.copy(), float(ml_dtypes.finfo(dtype).max)
    assert_uses(launch, launch(through_bytes, (32,), x, narrow, wide, n, **newest(launch)), "satfinite")
    np.testing.assert_array_equal(wide, before.astype(np.float32))
    with np.errstate(invalid="ignore"):
        expected = np.clip(x, -largest, largest).astype(dtype)
    np.testing.assert_array_equal(narrow.astype(np.float32), expected.astype(np.float32))


@eft.jit
def leaves_early(out, stop):
    tile = tl.zeros((512,), tl.int32)
    for i in range(3):
        tile = tile * 2 + tl.arange(0, 512)
        if i == stop:
            break
    tl.store(out + tl.arange(0, 512), tile)


def test_a_value_that_first_varies_at_a_break(launch):
    out = np.zeros(512, np.int32)
    launch(leaves_early, (1,), out, 2)
    np.testing.assert_array_equal(out, np.arange(512) * 7)


@eft.jit
def wrapped_blocks(x, out, n, groups):
    """The block's number has the sign of `groups - 2`."""
    i = tl.program_id(0) // (groups - 2) * 512 + tl.arange(0, 512)
    tl.store(out + tl.program_id(0) * 512 + tl.arange(0, 512), tl.load(x + i % n) + i // n)


def test_the_launch_proves_the_sign_of_an_index(launch):
    x, lanes = np.arange(96, dtype=np.int32), np.arange(512)
    for groups in 4, 0, 6:
        out = np.zeros((7, 512), np.int32)
        compiled = launch(wrapped_blocks, (7,), x[48:], out, 48, groups)
        i = np.trunc(np.arange(7)[:, None] / (groups - 2)) * 512 + lanes
        np.testing.assert_array_equal(out, 48 + np.fmod(i, 48) + np.trunc(i / 48))
        assert launch.device == "cpu" or ("ld.global.nc.v4" in compiled.asm["ptx"]) == (groups > 2)


@eft.jit
def wrapped_product(a, b, c, M, N, band):
    height = min(tl.cdiv(M, 32) - tl.program_id(0) // (band * tl.cdiv(N, 32)) * band, band)
    within = tl.program_id(0) % (band * tl.cdiv(N, 32))
    m = (tl.program_id(0) // (band * tl.cdiv(N, 32)) * band + within % height) * 32 + tl.arange(0, 32)
    n, k = within // height * 32 + tl.arange(0, 32), tl.arange(0, 32)
    product = tl.dot(tl.load(a + m[:, None] % M * 32 + k), tl.load(b + k[:, None] * N + n % N))
    tl.store(c + m[:, None] * N + n, product, mask=(m[:, None] < M) & (n < N))


@pytest.mark.parametrize("M, N, remainders", [(128, 64, 0), (128, 48, 1), (80, 48, 2)])
def test_a_remainder_that_changes_nothing_is_dropped(launch, M, N, remainders):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((M, 32), (32, N)))
    c = np.zeros((M, N), np.float32)
    compiled = launch(wrapped_product, (eft.cdiv(M, 32) * eft.cdiv(N, 32),), a, b, c, M, N, 2)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert sum(" rem " in line and "[" in line for line in compiled.asm["ir"].splitlines()) == remainders


@eft.jit
def sum_in_blocks(x, out, n):
    total = tl.zeros((256,), tl.int32)
    for start in range(0, n, 256):
        total += tl.load(x + start + tl.arange(0, 256), mask=start + tl.arange(0, 256) < n)
    tl.store(out, tl.sum(total))


def test_a_loop_of_one_round_is_no_loop(launch):
    out = np.zeros(1, np.int32)
    for n in 255, 257, 0, 256, 512, -256:
        compiled = launch(sum_in_blocks, (1,), np.arange(600, dtype=np.int32), out, n)
        assert out[0] == sum(range(n))
        assert (" for " in compiled.asm["ir"]) != (0 < n <= 256)
