"""What the tests of the maths functions share: samples of every exponent, a kernel that calls many functions, and
errors in ulps against NumPy's long double or mpmath."""

import mpmath
import numpy as np
import pytest

import eft
import eft.language as tl

FLOATS = (np.float32, np.float64)
BLOCK = 128
EXACT = 0.5  # the bound of a correctly rounded result

needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is only a double here")


@eft.jit
def call_each(operands, results, count, FUNCTIONS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    for row, function in enumerate(FUNCTIONS):
        result = function(*[tl.load(operand + row * count + at) for operand in operands])
        tl.static_assert(result.dtype == results.dtype.element_ty)
        tl.store(results + row * count + at, result)


def evaluate(launch, functions, *operands, dtype=None):
    """One row of results for each function. An operand has a row for each function, or one for all."""
    count = operands[0].shape[-1]
    padded = -(-count // BLOCK) * BLOCK
    operands = [np.pad(np.broadcast_to(x, (len(functions), count)), ((0, 0), (0, padded - count))) for x in operands]
    results = np.empty((len(functions), padded), dtype or operands[-1].dtype)
    operands = tuple(map(np.ascontiguousarray, operands))
    launch(call_each, (padded // BLOCK,), operands, results, padded, tuple(functions), BLOCK)
    return results[:, :count]


def unsigned_like(dtype):
    return np.dtype(f"u{np.dtype(dtype).itemsize}")


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny - info.smallest_subnormal, info.tiny, info.max, np.inf]
    sizes += [0.25, 0.5, 1, 1.5, 2, 2.5, 3, 1 - info.epsneg, 1 + info.eps, 1 / info.eps - 1, 2 / info.eps - 1]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)], dtype)


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def samples(dtype, count, span=(-4, 4), spots=(0,), seed=0):
    """The special values; then a quarter each of any bits, of `span` evenly, of `span` at every scale, and of numbers
    at every distance from the `spots`, down to their neighbours."""
    rng, specials, digits = np.random.default_rng(seed), special_values(dtype), np.finfo(dtype).nmant + 2
    part = (count - specials.size) // 4
    centres = rng.choice(np.array(spots, float), count - specials.size - 3 * part)
    distances = rng.uniform(-1, 1, centres.size) * 2.0 ** -rng.integers(1, digits, centres.size)
    near = centres + distances * np.where(centres == 0, 1, np.abs(centres))
    scaled = rng.uniform(*span, part) * 2.0 ** -rng.integers(0, digits, part)
    with np.errstate(all="ignore"):
        moderate = np.concatenate([rng.uniform(*span, part), scaled, near]).astype(dtype)
    return np.concatenate([specials, any_bits(rng, dtype, part), moderate])


def sample_tuples(dtype, count, arity):
    """Operands for a function of several: each combination of special values if there is room, then numbers of any
    size, and of sizes near each other's."""
    rng, specials = np.random.default_rng(1), special_values(dtype)
    grid = np.stack(np.meshgrid(*[specials] * arity)).reshape(arity, -1)
    grid = rng.permutation(grid, axis=1)[:, : count // 3]
    part = (count - grid.shape[1]) // 3
    wild = any_bits(rng, dtype, arity * part).reshape(arity, -1)
    moderate = rng.normal(size=wild.shape) * 2.0 ** rng.integers(-6, 6, wild.shape)
    with np.errstate(all="ignore"):
        alike = wild[0] * moderate
        return np.concatenate([grid, wild, moderate.astype(dtype), alike.astype(dtype)], axis=1)


def in_long_double(function, *operands):
    with np.errstate(all="ignore"):
        return function(*(x.astype(np.longdouble) for x in operands))


def by_mpmath(function):
    """The function on arrays of long doubles. It is only given numbers, and what it cannot make real is NaN."""

    def one(*operands):
        if np.isnan(operands).any():
            return np.nan
        value = mpmath.mpmathify(function(*(mpmath.mpf(float(x)) for x in operands)))
        if value.imag or not mpmath.isfinite(value):
            return np.nan if value.imag else float(value.real)
        mantissa, exponent = mpmath.frexp(value.real)
        head = float(mantissa)
        return np.ldexp(np.longdouble(head) + float(mantissa - head), max(-2000, min(exponent, 2000)))

    def each(*operands):
        with mpmath.workprec(128):
            return np.array([one(*row) for row in zip(*operands)], np.longdouble)

    return each


def odd(function):
    """Extends a function to negative numbers, and so gives mpmath a negative zero."""
    return lambda x: function(np.abs(x)) * np.copysign(1, x)


def ulp_errors(got, exact, least=0):
    """In ulps of the exact result, or of `least` where that is larger. An infinity stands for the power of two after
    the largest float and all beyond. A wrong NaN or sign is infinitely far off."""
    info = np.finfo(got.dtype)
    limit = np.ldexp(np.longdouble(1), info.maxexp)
    with np.errstate(all="ignore"):
        have, want = np.clip(got.astype(np.longdouble), -limit, limit), np.clip(exact, -limit, limit)
        size = np.clip(np.maximum(np.abs(want), least), info.tiny, info.max)
        errors = np.abs(have - want) / np.ldexp(np.longdouble(info.eps), np.frexp(size)[1] - 1)
    is_wrong = np.isnan(errors) | (np.isinf(exact) & ~np.isinf(got))
    is_wrong |= (np.signbit(got) != np.signbit(exact)) & (least == 0)
    return np.where(np.isnan(got) & np.isnan(exact), 0, np.where(is_wrong, np.inf, errors)).astype(float)


def call_text(name, operands, at):
    return f"{name}({', '.join(repr(x[at].item()) for x in operands)})"


def faults(name, got, exact, bound, *operands, least=0):
    """Describes the worst result if it is more than `bound` ulps off, and is otherwise empty."""
    errors = ulp_errors(got, exact, least)
    at = np.argmax(errors - bound)
    if np.all(errors <= bound):
        return ""
    return f"{call_text(name, operands, at)} gave {got[at].item()!r}, not {exact[at]}: {errors[at]:.3g} ulp\n"


def assert_identical(name, got, expected, *operands):
    is_nan = expected != expected
    is_same = np.where(is_nan, got != got, (got == expected) & (np.signbit(got) == np.signbit(expected)))
    at = np.argmin(is_same)
    assert is_same.all(), f"{call_text(name, operands, at)} gave {got[at].item()!r}, not {expected[at].item()!r}"
