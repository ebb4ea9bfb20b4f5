"""libdevice's functions that have one right answer: against NumPy, or against Python's integers and fractions."""

import math
import operator
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from eft.language.extra import libdevice

import eft
import eft.language as tl
from accuracy import FLOATS, any_bits, assert_identical, evaluate, sample_tuples, samples, unsigned_like

MODES = ("rn", "rz", "rd", "ru")
TO_INTEGER = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
INTEGERS = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64}
FLOAT_NAMES = {np.float32: "float", np.float64: "double"}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def check(launch, expected, *operands):
    """`expected` maps names to arrays, whose type is the one that the function must give."""
    for dtype in dict.fromkeys(values.dtype for values in expected.values()):
        names = [name for name in expected if expected[name].dtype == dtype]
        results = evaluate(launch, [getattr(libdevice, name) for name in names], *operands, dtype=dtype)
        for name, got in zip(names, results):
            assert_identical(name, got, expected[name], *operands)


def each(function, dtype, *operands):
    return np.array([function(*row) for row in zip(*(x.tolist() for x in operands))], dtype)


def wrapped(function, dtype, *operands):
    """Of Python's integers, cut to the width of the type."""
    return each(lambda *row: function(*row) % (1 << np.iinfo(dtype).bits), unsigned_like(dtype), *operands).view(dtype)


def saturated(x, dtype):
    info = np.iinfo(dtype)
    return each(lambda x: 0 if x != x else int(min(max(x, info.min), info.max)), dtype, x)


def float_samples(dtype):
    x = samples(dtype, 1024, (-9, 9), (0.5, -0.5, 2.5, 2**23, 2**31, -(2**31), 2**32, 2**52, 2**63, -(2**63), 2**64))
    return np.concatenate([x, np.arange(-8, 8, dtype=dtype) + dtype(0.5), np.nextafter(dtype([0.5, -0.5]), dtype(0))])


def integer_samples(dtype, seed=0):
    rng, info = np.random.default_rng(seed), np.iinfo(dtype)
    edges = rng.permutation(np.array([0, 1, 2, info.max, info.max - 1, info.min, info.min + 1] * 18, dtype))
    shifts = rng.integers(0, info.bits, (2, 386)).astype(dtype)
    return np.concatenate([edges, any_bits(rng, dtype, 386) >> shifts[0] << shifts[1] // 2])


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_and_classifying(launch, dtype):
    x = float_samples(dtype)
    away = np.copysign(np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5), x)
    exponent, is_ordinary = np.frexp(x)[1] - 1, np.isfinite(x) & (x != 0)
    expected = {name: getattr(np, name)(x) for name in ("abs", "floor", "ceil", "trunc", "rint", "isnan", "isinf")}
    expected |= {
        "nearbyint": np.rint(x),
        "round": away,
        "llrint": saturated(np.rint(x), np.int64),
        "llround": saturated(away, np.int64),
        "saturatef": np.where(x > 0, np.minimum(x, 1), 0),
        "logb": np.where(is_ordinary, exponent.astype(dtype), np.log(np.abs(x))),
        "ilogb": np.where(is_ordinary, exponent, np.where(np.isinf(x), 2**31 - 1, -(2**31))).astype(np.int32),
        "signbit": np.signbit(x).astype(np.int32),
        "finitef" if dtype == np.float32 else "isfinited": np.isfinite(x),
    }
    check(launch, expected, x)


def remainder(x, y):
    return math.remainder(x, y) if y and math.isfinite(x) else math.nan


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats(launch, dtype):
    x, y = sample_tuples(dtype, 8192, 2)
    expected = {name: getattr(np, name)(x, y) for name in ("copysign", "fmod")}
    expected["nextafter"] = np.where(x == y, y, np.nextafter(x, y))
    expected |= {"fdim": np.where(x <= y, 0, x - y), "remainder": each(remainder, dtype, x, y)}
    check(launch, expected, x, y)

    reach = 3 * np.finfo(dtype).maxexp
    n = np.random.default_rng(0).choice([-(2**31), 2**31 - 1, *range(-reach, reach)], x.size).astype(np.int32)
    scaled = np.ldexp(x, n.clip(-reach, reach))
    check(launch, {"ldexp": scaled, "scalbn": scaled}, x, n)


def in_each_mode(stem, nearest, is_above, is_below):
    """Given where the exact results are above and below the nearest floats."""
    up = np.where(is_above, np.nextafter(nearest, nearest.dtype.type(np.inf)), nearest)
    down = np.where(is_below, np.nextafter(nearest, nearest.dtype.type(-np.inf)), nearest)
    return {f"{stem}_{mode}": x for mode, x in zip(MODES, (nearest, np.where(np.signbit(nearest), up, down), down, up))}


def operation_in_each_mode(stem, operation, nearest, *operands):
    def direction(result, *row):
        if not all(map(math.isfinite, row)) or (operation is operator.truediv and not row[1]):
            return 0
        exact = operation(*map(Fraction, row))
        return (exact > result) - (exact < result)

    directions = each(direction, int, nearest, *operands)
    return in_each_mode(stem, nearest, directions > 0, directions < 0)


def with_cancelled_zeros(expected, stem, x, y):
    """Rounding down, an exact zero is -0 unless both terms are +0."""
    down, up = expected[f"{stem}_rd"], expected[f"{stem}_ru"]
    down[(down == 0) & (up == 0) & (np.signbit(x) | np.signbit(y))] = -0.0
    return expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_directed_arithmetic(launch, dtype):
    x, y = sample_tuples(dtype, 4096, 2)
    expected = with_cancelled_zeros(operation_in_each_mode("add", operator.add, x + y, x, y), "add", x, y)
    expected |= with_cancelled_zeros(operation_in_each_mode("sub", operator.sub, x - y, x, y), "sub", x, -y)
    expected |= operation_in_each_mode("mul", operator.mul, x * y, x, y)
    expected |= operation_in_each_mode("div", operator.truediv, x / y, x, y)
    check(launch, expected, x, y)

    x = samples(dtype, 1024)
    root = np.sqrt(x)
    excess = each(lambda x, r: np.sign(Fraction(x) - Fraction(r) ** 2) if math.isfinite(r) else 0, int, x, root)
    expected = in_each_mode("sqrt", root, excess > 0, excess < 0)
    check(launch, expected | operation_in_each_mode("rcp", operator.truediv, 1 / x, np.ones_like(x), x), x)


def fused(dtype, x, y, z):
    """x * y + z rounded once, as a Python float."""
    if not (x and y and math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact, info = Fraction(x) * Fraction(y) + Fraction(z), np.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(abs(exact) / ulp) * ulp
    return (math.inf if size >= 2**info.maxexp else float(size)) * (-1 if exact < 0 else 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_directed_fma(launch, dtype):
    x, y, z = sample_tuples(dtype, 4096, 3)
    z[::3] = -(x * y)[::3]
    nearest = each(lambda *row: fused(dtype, *row), dtype, x, y, z)
    expected = operation_in_each_mode("fma", lambda x, y, z: x * y + z, nearest, x, y, z)
    check(launch, with_cancelled_zeros(expected, "fma", x * y, z) | {"fma": nearest}, x, y, z)


@eft.jit
def rounded_product_first(x, y):
    return libdevice.mul_rn(x, y) - 1


@eft.jit
def rounded_sum_last(x, y):
    return libdevice.add_rn(x * y, -1)


def test_rounding_to_nearest_is_never_contracted(launch):
    x, y = np.float32([1 + 2**-13]), np.float32([1 - 2**-13])
    assert evaluate(launch, [rounded_product_first, rounded_sum_last], x, y).tolist() == [[0], [0]]


@pytest.mark.parametrize("dtype", FLOATS)
def test_conversions_from_floats(launch, dtype):
    x, expected = float_samples(dtype), {}
    for name, integer in INTEGERS.items():
        for mode, rounding in TO_INTEGER.items():
            value = saturated(rounding(x), integer)
            expected[f"{FLOAT_NAMES[dtype]}2{name}_{mode}"] = value.view(f"i{value.itemsize}")
    if dtype == np.float32:
        expected |= {"float_as_int": x.view(np.int32), "float_as_uint": x.view(np.int32)}
    else:
        bits, nearest, upper = x.view(np.int64), x.astype(np.float32), lambda x: (x.view("i8") >> 32 << 32).view("f8")
        expected |= in_each_mode("double2float", nearest, x > nearest, x < nearest)
        expected |= {"double2hiint": (bits >> 32).astype(np.int32), "double2loint": bits.astype(np.int32)}
        expected |= {"double_as_longlong": bits, "rcp64h": upper(1 / upper(x))}
    check(launch, expected, x)


@pytest.mark.parametrize("name", INTEGERS)
def test_conversions_from_integers(launch, name):
    n, expected = integer_samples(INTEGERS[name]), {}
    for dtype, float_name in FLOAT_NAMES.items():
        nearest = n.astype(dtype)
        is_above, is_below = each(operator.gt, bool, n, nearest), each(operator.lt, bool, n, nearest)
        expected |= in_each_mode(f"{name}2{float_name}", nearest, is_above, is_below)
    if n.itemsize == 4:
        expected = {key: value for key, value in expected.items() if "float" in key or key.endswith("rn")}
        expected[f"{name}_as_float"] = n.view(np.float32)
    elif name == "ll":
        expected["longlong_as_double"] = n.view(np.float64)
    check(launch, expected, n)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_counting_bits(launch, dtype):
    n, width = integer_samples(dtype), np.iinfo(dtype).bits
    bits = n.view(unsigned_like(dtype))
    expected = {
        "popc": each(int.bit_count, np.int32, bits),
        "clz": each(lambda n: width - n.bit_length(), np.int32, bits),
        "ffs": each(lambda n: (n & -n).bit_length(), np.int32, bits),
        "brev": wrapped(lambda n: int(f"{n:0{width}b}"[::-1], 2), dtype, bits),
        "abs": np.abs(n),
    }
    check(launch, expected, n)


@pytest.mark.parametrize("dtype", INTEGERS.values())
def test_integer_arithmetic(launch, dtype):
    x, y, info = integer_samples(dtype), integer_samples(dtype, 1), np.iinfo(dtype)
    expected = {"mulhi": wrapped(lambda x, y: x * y >> info.bits, dtype, x, y)}
    if info.bits == 32:
        low_24 = lambda n: n % 2**24 - (2**24 if info.min and n & 2**23 else 0)
        expected["mul24"] = wrapped(lambda x, y: low_24(x) * low_24(y), dtype, x, y)
        expected["hadd"] = each(lambda x, y: (x + y) >> 1, dtype, x, y)
        expected["rhadd"] = each(lambda x, y: (x + y + 1) >> 1, dtype, x, y)
        z = integer_samples(np.uint32, 2)
        of_three = {"sad": wrapped(lambda x, y, z: abs(x - y) + z, dtype, x, y, z)}
        if dtype == np.int32:
            expected["hiloint2double"] = np.stack([y, x], axis=1).view(np.float64)[:, 0]
            picks = (z[:, None] >> np.arange(0, 16, 4) & 7).astype(int)
            picked = np.take_along_axis(np.stack([x, y], axis=1).view(np.uint8), picks, axis=1)
            of_three["byte_perm"] = picked.view(np.int32)[:, 0]
        check(launch, of_three, x, y, z)
    check(launch, expected, x, y)


@eft.jit
def by_other_paths(x):
    return tl.extra.cuda.libdevice.rint(x) + tl.extra.libdevice.copysign(1, x)


def test_narrow_floats_become_fp32(launch):
    assert evaluate(launch, [by_other_paths], np.float16([2.5, -3.5]), dtype=np.float32).tolist() == [[3, -5]]


def test_floats_are_not_taken_for_integers(launch):
    with pytest.raises(eft.CompilationError, match="expected integers, but found fp32"):
        evaluate(launch, [libdevice.popc], np.float32([1]))


@pytest.mark.parametrize("package", ["eft", "triton"])
def test_import_paths(package):
    script = f"""
import eft; eft.install()
import {package}.language.extra.cuda.libdevice
from {package}.language.extra import libdevice
from {package}.language.extra.cuda.libdevice import tanh
from {package}.language.extra.libdevice import pow
from {package}.language.math import erf
from {package}.language.random import rand
assert pow is libdevice.pow and not hasattr(libdevice, "_exp") and not hasattr({package}.language, "tanh")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
