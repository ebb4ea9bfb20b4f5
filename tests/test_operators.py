"""Operators: Triton's promotion, C's arithmetic on tensors, and Python's on constants."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl

TYPES = {
    "b": tl.int1,
    "i8": tl.int8,
    "i32": tl.int32,
    "i64": tl.int64,
    "u8": tl.uint8,
    "u32": tl.uint32,
    "u64": tl.uint64,
    "f16": tl.float16,
    "bf16": tl.bfloat16,
    "f32": tl.float32,
    "f64": tl.float64,
}

PROMOTION = """
        b    i8   i32  i64  u8   u32  u64  f16  bf16 f32  f64
    b   b    i8   i32  i64  u8   u32  u64  f16  f32  f32  f64
    i8  i8   i8   i32  i64  u8   u32  u64  f16  f32  f32  f64
    i32 i32  i32  i32  i64  i32  u32  u64  f16  f32  f32  f64
    i64 i64  i64  i64  i64  i64  i64  u64  f16  f32  f32  f64
    u32 u32  u32  u32  i64  u32  u32  u64  f16  f32  f32  f64
    f16 f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f64
    bf16 f32 f32  f32  f32  f32  f32  f32  f16  bf16 f32  f64
"""


def compile_only(kernel, *args):
    return kernel.warmup(*args, grid=(1,), device="cpu")


def test_promotion_of_tensors():
    @eft.jit
    def kernel(CASES: tl.constexpr):
        for left, right, wanted in CASES:
            a, b = tl.zeros((4,), left), tl.zeros((), right)
            for result in (a + b, b * a, tl.where(True, a, b)):
                tl.static_assert(result.dtype == wanted, f"{left} and {right} give {result.dtype}")
            tl.static_assert((a < b).dtype == tl.int1)
            tl.static_assert((a / b).dtype == (tl.float64 if wanted == tl.float64 else tl.float32))

    heading, *rows = (line.split() for line in PROMOTION.strip().splitlines())
    cases = [(left, right, wanted) for left, *row in rows for right, wanted in zip(heading, row, strict=True)]
    assert compile_only(kernel, tuple(tuple(TYPES[name] for name in case) for case in cases)).name == "kernel"


def test_types_of_constants():
    @eft.jit
    def kernel():
        half, byte, flag = tl.zeros((), tl.float16), tl.zeros((), tl.int8), tl.zeros((), tl.int1)
        small, unsigned, large, huge, real, tiny, truth = 1, 1 << 31, -(1 << 31) - 1, 1 << 63, 0.5, 1e-50, True
        for value, wanted in (
            *((small, tl.int32), (unsigned, tl.uint32), (large, tl.int64), (huge, tl.uint64)),
            *((real, tl.float32), (tiny, tl.float64), (truth, tl.int1)),
            *((half * 0.5, tl.float16), (half * real, tl.float32), (half + 70000, tl.float16)),
            *((byte + 1, tl.int8), (byte + small, tl.int32), (byte * 0.5, tl.float32), (byte << 2, tl.int8)),
            *((flag + True, tl.int1), (flag + 1, tl.int32), (half / 2, tl.float32), (half % 2, tl.float32)),
            *((tl.where(flag, half, 0.0), tl.float16), (tl.where(flag, 1, 0.5), tl.float32)),
            *((tl.maximum(half, 0.0), tl.float32), (tl.maximum(byte, 0), tl.int32), (min(half, half), tl.float16)),
            *((tl.minimum(half.to(tl.bfloat16), half.to(tl.bfloat16)), tl.float32), (tl.exp(half), tl.float16)),
            *((tl.fma(half, half, half), tl.float16), (tl.fma(half, half, 1.0), tl.float32), (tl.add(1, 2), tl.int32)),
            (tl.zeros((), tl.float8e5) + tl.zeros((), tl.float8e4nv), tl.float16),
        ):
            tl.static_assert(value.dtype == wanted, f"{value.dtype} where {wanted} was wanted")

    assert compile_only(kernel).name == "kernel"


def test_attributes_of_types():
    @eft.jit
    def kernel(x):
        tile = x + tl.arange(0, 4)
        tl.static_assert(x.dtype.element_ty == x.type.element_ty == tile.dtype.element_ty == tl.float16)
        tl.static_assert(tile.type.element_ty == tile.type.scalar == x.dtype == tl.pointer_type(tl.float16))
        tl.static_assert(tile.type.is_block() and not x.type.is_block() and x.dtype.is_ptr())
        tl.static_assert(tile.type.shape == tile.shape == [4] and tile.numel == 4 and x.shape == ())
        tl.static_assert(tl.int1.is_int_unsigned() and tl.int8.is_int_signed() and not tl.float16.is_int())
        tl.static_assert(tl.float8e5.is_floating() and not tl.float8e5.is_standard_floating())
        tl.static_assert(tl.bfloat16.primitive_bitwidth == 16 and tl.bfloat16.fp_mantissa_width == 7)
        tl.static_assert(tl.float64.exponent_bias == 1023 and tl.uint16.int_bitwidth == 16 and tl.int64.itemsize == 8)
        tl.static_assert(tl.int8.get_int_min_value() == -128 and tl.uint64.get_int_max_value() == 2**64 - 1)
        tl.static_assert(tl.get_int_dtype(16, signed=False) is tl.uint16 and tl.dtype("bf16") == tl.bfloat16)
        tl.static_assert(f"{tl.float32} {tl.uint8.name} {x.dtype}" == "fp32 uint8 pointer<fp16>")
        tl.static_assert(tl.float8e5 != tl.float8e4b15 and tl.int32 in (tl.int64, tl.int32))
        tl.static_assert(isinstance(tile, tl.tensor) and isinstance(x.dtype, tl.dtype) and not isinstance(1, float))
        tl.static_assert(hasattr(tile, "dtype") and not hasattr(3, "dtype") and getattr(x, "nothing", 5) == 5)

    assert compile_only(kernel, np.zeros(4, np.float16)).name == "kernel"


def test_constants_are_pythons():
    @eft.jit
    def kernel(CASES: tl.constexpr):
        for a, b, wanted in CASES:
            got: tl.constexpr = (
                a + b,
                a - b,
                a * b,
                a / b,
                a // b,
                a % b,
                a < b,
                a >= b,
                a == b,
                -a,
                min(a, b),
                abs(a),
            )
            tl.static_assert(str(got) == wanted, f"{a} and {b} give {got}, not {wanted}")

    def in_python(a, b):
        return str((a + b, a - b, a * b, a / b, a // b, a % b, a < b, a >= b, a == b, -a, min(a, b), abs(a)))

    numbers = [True, 7, -7, 2, -2, 2**40 + 1, 0.1, -2.5, 1e16, 1e-5, -1e100, 3.0]
    cases = tuple((a, b, in_python(a, b)) for a in [0, -0.0, *numbers] for b in numbers)
    assert compile_only(kernel, cases).name == "kernel"


def test_constant_expressions():
    @eft.jit
    def kernel(T: tl.constexpr):
        tl.static_assert(2**100 >> 98 == 4 and -(2**2) == -4 and 2**-1 == 0.5 and 2**3**2 == 512 and -1 >> 500 == -1)
        tl.static_assert(~5 == -6 and 6 & 3 | 8 ^ 1 == 11 and 1 << 2 + 1 == 8 and (True & True) is True)
        tl.static_assert(0x_FF + 0o17 + 0b11 + 1_000 == 1273 and 1_0.5e-1 == 1.05 and 0.5 + 5.0 == 5.5)
        tl.static_assert((0 or "a") == "a" and (3 and None) is None and not () and 1 < 2 < 3 and not 1 < 3 < 2)
        tl.static_assert(int(-2.7) == -2 and int("12") == 12 and float("-inf") < -1e308 and float("nan") != 0)
        tl.static_assert(T[-1] == 4 and T[1:3] == (2, 3) and T[::-2] == (4, 2) and T[9:] == () and T[-9:1] == (1,))
        tl.static_assert(T + (5,) == (*T, 5) and (0,) * 2 == (0, 0) and (1, 2) < (1, 3) and len(T) == max(T) == 4)
        tl.static_assert([a * b for a in T if a > 2 for b in range(1, 3)] == [3, 6, 4, 8])
        tl.static_assert(list(zip(T, reversed(T)))[0] == (1, 4) and tuple(range(5, 0, -2)) == (5, 3, 1))
        tl.static_assert("ab" + "c" == "abc" and "b" in "abc" and "a" < "b" and len("né") == 2)
        tl.static_assert(f"{T[0]:03d} {2.5:.2f} {255:x} {'a'!r} {T[1]=} {{}}" == "001 2.50 ff 'a' T[1]=2 {}")
        tl.static_assert(eft.cdiv(7, 2) == 4 and eft.next_power_of_2(33) == 64 and math.log2(8) == 3)
        tl.static_assert(T.value == T and tl.constexpr(3) == 3)

    assert compile_only(kernel, (1, 2, 3, 4)).name == "kernel"


@eft.jit
def store_rows(out, rows):
    for k, row in enumerate(rows):
        tl.store(out + k * row.numel + tl.arange(0, row.numel), row)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_integer_arithmetic(launch, dtype):
    @eft.jit
    def kernel(x, y, out):
        a, b = tl.load(x + tl.arange(0, 64)), tl.load(y + tl.arange(0, 64))
        arithmetic = (a + b, a - b, a * b, a // b, a % b, -a, abs(a), a**3, 100 - a, 100 // b, tl.cdiv(a & 15, 4))
        bits = (a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7))
        store_rows(out, (*arithmetic, *bits, a < b, a <= b, a > b, a >= b, a == b, a != b, min(a, b), max(a, b)))

    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, 1, 2, 7, 100, limits.max - 6, -7 if limits.min else 9]
    pairs = [(a, b) for a in values for b in values]
    out = np.zeros((25, 64), dtype)
    launch(kernel, (1,), *np.array(pairs, dtype).T.copy(), out)

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0

    for (a, b), got in zip(pairs, out.T):
        wanted = [a + b, a - b, a * b, quotient(a, b), a - quotient(a, b) * b, -a, abs(a), a**3, 100 - a]
        wanted += [quotient(100, b), math.ceil((a & 15) / 4), a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7)]
        wanted += [a < b, a <= b, a > b, a >= b, a == b, a != b, min(a, b), max(a, b)]
        assert got.tolist() == [(v - limits.min) % 2**limits.bits + limits.min for v in wanted], (a, b)


def test_mixed_integers(launch):
    @eft.jit
    def kernel(out, minus_seven):
        local = -7
        one, truth = (minus_seven + 8).to(tl.uint32), minus_seven < 0
        results = (
            (-7 // 2, -7 % 2, local // 2, local % 2, minus_seven // 2),
            (minus_seven < one, minus_seven < 2**31, minus_seven.to(tl.int64) < one),
            (minus_seven >> one, minus_seven.to(tl.uint8) >> (minus_seven + 8), -8 >> (minus_seven + 8)),
            (truth + truth, truth + 1, ~truth, minus_seven.to(tl.int8) * 40),
            (tl.umulhi(minus_seven, minus_seven), tl.umulhi(minus_seven.to(tl.int64), 16)),
        )
        for k, value in enumerate([value for row in results for value in row]):
            tl.store(out + k, value)

    out = np.zeros(17, np.int64)
    launch(kernel, (1,), out, -7)
    assert out.tolist() == [-4, 1, -3, -1, -3, 0, 0, 1, 2**32 - 4, 124, -4, 0, 2, 0, -24, -14, 15]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_float_arithmetic(launch, dtype):
    @eft.jit
    def kernel(x, y, out):
        a, b = tl.load(x + tl.arange(0, 64)), tl.load(y + tl.arange(0, 64))
        extremes = (tl.minimum(a, b), max(a, b), tl.maximum(a, b, tl.PropagateNan.ALL), tl.clamp(a, -1.0, 2.0))
        comparisons = (a < b, a <= b, a > b, a >= b, a == b, a != b)
        store_rows(out, (-a, tl.abs(a), a * -0.0, a + b, a - b, a * b, a * 0.1, *extremes, *comparisons, a / b, a % b))

    values = [0, 1, -2.5, 7.25, 3, np.inf, -np.inf, np.nan]
    a, b = np.array([(a, b) for a in values for b in values], dtype).T.copy()
    out = np.zeros((19, 64), np.float64)
    launch(kernel, (1,), a, b, out)

    with np.errstate(all="ignore"):
        wanted = [-a, abs(a), a * dtype(-0.0), a + b, a - b, a * b, a * dtype(0.1)]
        a, b = a.astype(np.float64), b.astype(np.float64)
        wanted += [np.fmin(a, b), np.fmax(a, b), np.maximum(a, b), np.fmin(np.fmax(a, -1), 2)]
        wanted += [getattr(operator, name)(a, b) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
        wanted = np.array([row.astype(np.float64) for row in wanted])
        np.testing.assert_array_equal(out[:-2], wanted)
        assert np.array_equal(np.signbit(out[:3, :40]), np.signbit(wanted[:3, :40]))
        np.testing.assert_allclose(out[-2], a / b, rtol=3e-7)
        np.testing.assert_array_equal(out[-1], np.where(np.isinf(b), a, np.fmod(a, b)))


def test_pointer_arithmetic(launch):
    @eft.jit
    def kernel(x, out, two):
        middle, i = x + 8, tl.arange(0, 4)
        address = middle.to(tl.int64) + 2
        pointers = (
            *(i + middle, middle - i, middle - i.to(tl.uint32), middle + (-i).to(tl.int8), middle + (i < two)),
            *(tl.where(i < two, x, middle), address.to(x.dtype) + i, (middle + i).to(tl.pointer_type(tl.uint8))),
        )
        store_rows(out, [tl.load(p) for p in pointers] + [x + i < x + two, x + i == x + two])

    out = np.zeros((10, 4), np.int32)
    launch(kernel, (1,), np.arange(16, dtype=np.int16), out, 2)
    up, down = [8, 9, 10, 11], [8, 7, 6, 5]
    assert out[:8].tolist() == [up, down, down, down, [9, 9, 8, 8], [0, 0, 8, 8], [9, 10, 11, 12], up]
    assert out[8:].tolist() == [[1, 1, 0, 0], [0, 0, 1, 0]]


def test_functions_made_of_operators(launch):
    @eft.jit
    def kernel(x, out):
        i = tl.arange(0, 16)
        a = tl.load(x + i)
        row, column = tl.swizzle2d(i // 4, i % 4, 4, 4, 3)
        softmax = tl.softmax(a.reshape(4, 4), 1).ravel()
        store_rows(out, (tl.sigmoid(a), softmax, tl.fma(a, a, 1.0), tl.fdiv(a, 3), tl.div_rn(a, 3), row * 4 + column))

    a = np.linspace(-4, 5, 16, dtype=np.float32) ** 3 / 20
    out = np.zeros((6, 16), np.float32)
    launch(kernel, (1,), a, out)
    weights = np.exp(a.reshape(4, 4))
    softmax = (weights / weights.sum(1, keepdims=True)).ravel()
    np.testing.assert_allclose(out[:4], [1 / (1 + np.exp(-a)), softmax, a * a + 1, a / 3], rtol=2e-6)
    assert np.array_equal(out[4], a / np.float32(3))
    assert out[5].tolist() == [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 12, 13, 14, 15]


def test_options_of_dot(launch):
    @eft.jit
    def kernel(x, y, out):
        at = tl.arange(0, 1024).reshape(32, 32)
        a, b = tl.load(x + at), tl.load(y + at)
        in_halves = tl.dot(a.to(tl.float16), b.to(tl.float16), tl.full((32, 32), 1, tl.float16))
        tl.static_assert(in_halves.dtype == tl.float16)
        products = (tl.dot(a, b, input_precision="tf32x3"), tl.dot(a, b, allow_tf32=False), in_halves)
        products += (tl.dot(a.to(tl.float8e4nv), b.to(tl.float8e5)),)
        store_rows(out, [product.ravel() for product in products])

    a, b = np.random.default_rng(0).uniform(1, 2, (2, 32, 32)).astype(np.float32)
    out = np.zeros((4, 32, 32), np.float32)
    launch(kernel, (1,), a, b, out)

    def product(left, right):
        return a.astype(left).astype(np.float64) @ b.astype(right).astype(np.float64)

    np.testing.assert_allclose(out[:2], [product(np.float32, np.float32)] * 2, rtol=5e-6)
    np.testing.assert_allclose(out[2], product(np.float16, np.float16) + 1, rtol=2**-11 + 1e-5)
    np.testing.assert_allclose(out[3], product(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2), rtol=1e-6)


def test_indices_of_extremes_skip_nan_and_take_the_first(launch):
    @eft.jit
    def kernel(x, out):
        a = tl.load(x + tl.arange(0, 16)).reshape(4, 4)
        overall = tl.max(a, return_indices=True)[1]
        store_rows(out, (tl.argmax(a, 1), tl.argmin(a, -1, tie_break_left=False), overall.broadcast_to(4)))

    x = np.array([[np.nan, 1, 3, 3], [2, np.nan, 2, 2], [np.nan] * 4, [0, 5, -1, np.nan]], np.float32)
    out = np.zeros((3, 4), np.int32)
    launch(kernel, (1,), x, out)
    assert out.tolist() == [[2, 0, 0, 1], [1, 0, 0, 2], [13] * 4]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_constants(launch, dtype):
    @eft.jit
    def kernel(x, out, DIVISORS: tl.constexpr):
        i = tl.arange(0, 128)
        for n in tl.static_range(len(DIVISORS)):
            tl.store(out + n * 384 + i, tl.load(x + i) // DIVISORS[n])
            tl.store(out + n * 384 + 128 + i, tl.load(x + i) % DIVISORS[n])
            tl.store(out + n * 384 + 256 + i, (tl.load(x + i) >> 1 & 63) // DIVISORS[n])

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    divisors = (3, 7, 16, 100, high // 3, high // 2 + 2, high) + ((-2, -7, low, low + 1) if low else ())
    x = np.random.default_rng(0).integers(low, high, 128, dtype, endpoint=True)
    x[:8] = low, low + 1, high, high - 1, 0, high // 7 * 7, high // 7 * 7 - 1, high // 2 + 2
    out = np.zeros((len(divisors), 3, 128), dtype)
    launch(kernel, (1,), x, out, divisors)

    truncated = lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    for divisor, (quotients, remainders, small) in zip(divisors, out.tolist()):
        assert quotients == [truncated(a, divisor) for a in x.tolist()]
        assert remainders == [a - truncated(a, divisor) * divisor for a in x.tolist()]
        assert small == [truncated(a >> 1 & 63, divisor) for a in x.tolist()]
