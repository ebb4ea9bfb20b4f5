"""Casts, written and implied, and how constants are rounded."""

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl

INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
FLOATS = (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)


@eft.jit
def cast_to_each(x, outs, ROUNDING: tl.constexpr = None):
    i = tl.arange(0, 16)
    for out in outs:
        tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))


def casts(launch, x, dtypes, *options):
    outs = tuple(np.zeros(16, dtype) for dtype in dtypes)
    launch(cast_to_each, (1,), x, outs, *options)
    return outs


@pytest.mark.parametrize("source", [np.bool_, np.int8, np.uint32, np.int64])
def test_from_integers(launch, source):
    values = [0, 1, -1, 2, 127, -128, 255, 256, 2049, 65519, 65520, 2**24 + 1, 2**31, 2**32, -(2**40), 2**53 + 1]
    x = np.array(values).astype(source)
    for out in casts(launch, x, (np.bool_, *INTEGERS, *FLOATS)):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(out, x.astype(out.dtype), str(out.dtype))


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_from_floats(launch, source):
    values = [0, -0.0, 0.9, -0.9, 2.5, -3.5, 127.9, 300, -300, 40000, 1 + 2**-11, 1e-7, 1e30, np.inf, -np.inf, np.nan]
    with np.errstate(over="ignore"):
        x = np.array(values).astype(source)
        floats = [x.astype(dtype) for dtype in FLOATS]
    truth, *outs = casts(launch, x, (np.bool_, *INTEGERS, *FLOATS))
    assert np.array_equal(truth, x != 0)
    for out in outs[: len(INTEGERS)]:
        limits = np.iinfo(f"{out.dtype.kind}{max(out.itemsize, 2)}")  # a byte is the low half of 16 bits
        wanted = [0 if v != v else int(min(max(v, limits.min), limits.max)) for v in x.tolist()]
        assert np.array_equal(out, np.array(wanted, limits.dtype).astype(out.dtype)), out.dtype
    for out, wanted in zip(outs[len(INTEGERS) :], floats):
        np.testing.assert_array_equal(out.astype(np.float64), wanted.astype(np.float64), str(out.dtype))


def test_rounding_toward_zero(launch):
    sizes = [0, 1, 1.9999, 1 + 2**-9 + 2**-20, 3e-8, 60000.5, 1e6, np.inf]
    x = np.array(sizes + [-size for size in sizes], np.float32)
    for out in casts(launch, x, (np.float16, ml_dtypes.bfloat16), "rtz"):
        with np.errstate(invalid="ignore"):
            every = np.arange(2**15, dtype=np.uint16).view(out.dtype).astype(np.float64)
        wanted = np.copysign([every[every <= abs(v)].max() for v in x], x)
        assert out.astype(np.float64).tobytes() == wanted.tobytes()


def test_eight_bit_floats_saturate(launch):
    @eft.jit
    def kernel(x, out):
        i = tl.arange(0, 8)
        for k, dtype in enumerate((tl.float8e4nv, tl.float8e5)):
            narrow = tl.load(x + i).to(dtype)
            tl.store(out + 16 * k + i, narrow)
            tl.store(out + 16 * k + 8 + i, tl.where(narrow < narrow.abs(), -narrow, narrow))

    x = np.array([0.3, -17, 19, 1e-3, 500, -1e6, np.inf, np.nan], np.float32)
    out = np.zeros((2, 2, 8), np.float32)
    launch(kernel, (1,), x, out)
    for got, dtype, top in zip(out, (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2), (448, 57344)):
        wanted = x.clip(-top, top).astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(got, [wanted, abs(wanted)])


def test_bitcasts(launch):
    @eft.jit
    def kernel(x, out):
        a = tl.load(x)
        tl.store(out, a.to(tl.int32, bitcast=True))
        tl.store(out + 1, a.to(tl.bfloat16).to(tl.uint16, bitcast=True))
        tl.store(out + 2, tl.cast(a.to(tl.float64), tl.int64, bitcast=True) >> 48)
        tl.store(out + 3, tl.cast(0x42280000, tl.float32, bitcast=True))
        tl.store(out + 4, a.to(tl.float16).cast(tl.bfloat16, bitcast=True) * 1024)

    out = np.zeros(5, np.int64)
    launch(kernel, (1,), np.array([-1], np.float32), out)
    assert out.tolist() == [0xBF800000 - 2**32, 0xBF80, 0xBFF0 - 2**16, 42, -8]


def test_constants_are_rounded_once(launch):
    @eft.jit
    def kernel(out, half, TRAP: tl.constexpr):
        one = tl.load(half)
        local = 0.1
        tl.store(out, 0.1)
        tl.store(out + 1, local)
        tl.store(out + 2, one.to(tl.float64) * 0.1 == 0.1)
        tl.store(out + 3, one * TRAP)
        tl.store(out + 4, tl.full((), TRAP, tl.float16))
        tl.store(out + 5, tl.load(half, mask=one < 0, other=TRAP))
        tl.store(out + 6, one.to(tl.bfloat16) * 4e-7)
        tl.store(out + 7, tl.cast(2**60 + 2**36 + 1, tl.float32))
        tl.store(out + 8, -0.0)

    out = np.ones(9)
    # Just above a tie of fp16, and exactly on it once rounded to fp32.
    launch(kernel, (1,), out, np.ones(1, np.float16), 1 + 2**-11 + 2**-40)
    assert out[:6].tolist() == [0.1, float(np.float32(0.1)), 1, 1 + 2**-10, 1 + 2**-10, 1 + 2**-10]
    assert out[6:].tolist() == [float(ml_dtypes.bfloat16(4e-7)), 2**60 + 2**37, 0]
    assert np.signbit(out[8])


def test_booleans_are_bytes_in_memory(launch):
    @eft.jit
    def kernel(flags, values, out):
        i = tl.arange(0, 4)
        loaded = tl.load(flags + i, mask=i < 3, other=True)
        tl.static_assert(loaded.dtype == tl.int1)
        tl.store(out + i, loaded)
        tl.store(flags + i, tl.load(values + i))

    flags, out = np.array([0, 1, 2, 0], np.uint8), np.zeros(4, np.int32)
    launch(kernel, (1,), flags.view(np.bool_), np.array([2, 0.5, 256, 1], np.float32), out)
    assert out.tolist() == [0, 1, 1, 1]
    assert flags.tolist() == [2, 0, 0, 1]


def test_every_float8e4b15_widens_exactly_and_comes_back(launch):
    @eft.jit
    def kernel(codes, wide):
        at = tl.arange(0, 256)
        values = tl.load(codes + at).to(tl.float8e4b15, bitcast=True).to(tl.float32)
        tl.store(wide + at, values)
        tl.store(codes + at, (values * 1.01).to(tl.float8e4b15).to(tl.uint8, bitcast=True))

    every, wide = np.arange(256), np.zeros(256, np.float32)
    codes = every.astype(np.uint8)
    launch(kernel, (1,), codes, wide)
    exponent, fraction = every >> 3 & 15, every & 7
    magnitude = (fraction / 8 + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 15)
    np.testing.assert_array_equal(wide, np.where(every < 128, magnitude, -magnitude))
    np.testing.assert_array_equal(codes, every - (every % 128 == 127))
