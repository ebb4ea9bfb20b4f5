# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Taking floats apart and putting them together, and the functions of libdevice that need no more than that.

The maths files share these rules. One definition serves fp32 and fp64, with coefficients.py supplying what differs, and
anything narrower becomes fp32. There are no branches: every lane computes every case, and tl.where picks. A note such
as "1.2 and 0.9 ulp" gives the largest errors measured on the CPU, in fp32 and fp64. docs/math.md has the tested bounds.
"""

import eft.language as tl

_INF = float("inf")
_NAN = float("nan")


def _is_double(x):
    return x.dtype.is_fp64()


def _widened(x):
    x = tl.to_tensor(x)
    if x.dtype.is_ptr():
        raise TypeError(f"expected numbers, but found {x.dtype}; tl.load reads what it points to")
    return x if _is_double(x) else x.to(tl.float32)


def _all_widened(*values):
    dtype = tl.float32
    for value in values:
        dtype = tl.float64 if _is_double(_widened(value)) else dtype
    return [tl.cast(value, dtype) for value in values]


def _pick_width(table, like):
    return table[1 if _is_double(like) else 0]


def _precision(x):
    return x.dtype.fp_mantissa_width + 1


def _bits(x, signed=True):
    return x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, signed), bitcast=True)


def _from_bits(bits):
    return bits.to(tl.float64 if bits.dtype.primitive_bitwidth == 64 else tl.float32, bitcast=True)


def _is_finite(x):
    return tl.abs(x) < _INF


def _times_sign(x, sign):
    """x, negated if the sign bit of `sign` is set."""
    return _from_bits(_bits(x) ^ (_bits(sign) & -(1 << x.dtype.primitive_bitwidth - 1)))


def _is_odd(x):
    return tl.abs(tl.fma(tl._rint(x * 0.5), -2, x)) == 1


def _power_of_two(n, like):
    """For an int32 in the range of normal exponents."""
    return _from_bits((n + like.dtype.exponent_bias).to(_bits(like).dtype) << like.dtype.fp_mantissa_width)


def _scaled(x, n):
    """x * 2**n, rounded once, for x near 1 and n up to twice the range of exponents."""
    half = n >> 1
    return x * _power_of_two(half, x) * _power_of_two(n - half, x)


def _decompose(x, least=1.0):
    """m and the int32 e, where x is m * 2**e and least <= m < 2 least. For positive, finite x."""
    fraction = x.dtype.fp_mantissa_width
    is_subnormal = x < 2.0 ** (1 - x.dtype.exponent_bias)
    bits = _bits(tl.where(is_subnormal, x * 2.0**fraction, x))
    shift = (bits - _bits(tl.cast(least, x.dtype))) >> fraction
    exponent = shift.to(tl.int32)
    return _from_bits(bits - (shift << fraction)), tl.where(is_subnormal, exponent - fraction, exponent)


def _mantissa_and_exponent(x):
    """The same for any x. Zeros, infinities and NaN are their own mantissas, and a zero's exponent is far below all."""
    mantissa, exponent = _decompose(tl.abs(x))
    return tl.where(_is_finite(x) & (x != 0), _times_sign(mantissa, x), x), tl.where(x == 0, -(1 << 14), exponent)


def _clamped(n, limit):
    return tl._min(tl._max(n, -limit), limit)


def ldexp(x, n):
    mantissa, exponent = _mantissa_and_exponent(_widened(x))
    total = exponent + _clamped(tl._whole(n), 1 << 16).to(tl.int32)
    return _scaled(mantissa, _clamped(total, 2 * mantissa.dtype.exponent_bias - 2))


def scalbn(x, n):
    return ldexp(x, n)


def ilogb(x):
    x = _widened(x)
    return tl.where(tl.abs(x) > 0, tl.where(isinf(x), 2**31 - 1, _decompose(tl.abs(x))[1]), -(2**31))


def logb(x):
    x = tl.abs(_widened(x))
    return tl.where(x == 0, -_INF, tl.where(x < _INF, _decompose(x)[1].to(x.dtype), x))


def isnan(x):
    x = _widened(x)
    return x != x


def isinf(x):
    return tl.abs(_widened(x)) == _INF


def finitef(x):
    return _is_finite(_widened(x))


def isfinited(x):
    return finitef(x)


def signbit(x):
    return (_bits(_widened(x)) < 0).to(tl.int32)


def abs(x):
    return tl.abs(x)


def copysign(x, y):
    x, y = _all_widened(x, y)
    return _times_sign(tl.abs(x), y)


def nextafter(x, y):
    x, y = _all_widened(x, y)
    step = _from_bits(tl.where((y > x) == (x > 0), _bits(x) + 1, _bits(x) - 1))
    step = tl.where(x == 0, _times_sign(_from_bits(_bits(x) * 0 + 1), y), step)
    return tl.where(x == y, y, tl.where(isnan(x) | isnan(y), _NAN, step))


def saturatef(x):
    x = _widened(x)
    return tl.where(x > 0, tl._min(x, 1), 0)


def fdim(x, y):
    x, y = _all_widened(x, y)
    return tl.where(x <= y, 0, x - y)


def floor(x):
    return tl._floor(_widened(x))


def ceil(x):
    return tl._ceil(_widened(x))


def trunc(x):
    return tl._trunc(_widened(x))


def rint(x):
    return tl._rint(_widened(x))


def nearbyint(x):
    return rint(x)


def round(x):
    """Adding the number just below a half carries exactly those x that are halfway or more."""
    x = _widened(x)
    return tl._trunc(x + _times_sign(tl.cast(0.5 - 0.5 ** (_precision(x) + 1), x.dtype), x))


def llrint(x):
    return rint(x).to(tl.int64)


def llround(x):
    return round(x).to(tl.int64)


def _near_residue(x, modulus):
    return tl.fma(-tl._rint(x * tl._div(1, modulus)), modulus, x)


def _modular_product(a, b, modulus):
    """A whole number congruent to a * b and smaller than the modulus, for factors up to about half of it."""
    head, tail = tl._exact_product(a, b)
    return tl.fma(-tl._rint(tl._div(head, modulus)), modulus, head) + tail


def fmod(x, y):
    """Exact. With whole mantissas, this is x's times 2**gap modulo y's, and the power comes from repeated squaring."""
    x, y = _all_widened(x, y)
    (dividend, high), (modulus, low) = _decompose(tl.abs(x)), _decompose(tl.abs(y))
    unit = 2.0**x.dtype.fp_mantissa_width
    modulus, gap, squarings = modulus * unit, high - low, _pick_width((4, 6), x)
    power = _power_of_two(gap >> squarings, x)
    for bit in reversed(range(squarings)):
        power = _modular_product(power, power, modulus)
        power = _near_residue(tl.where(gap & (1 << bit) != 0, power + power, power), modulus)
    rest = _modular_product(power, _near_residue(dividend * unit, modulus), modulus)
    rest = _times_sign(_scaled(tl.where(rest < 0, rest + modulus, rest) * (1 / unit), low), x)
    return tl.where(_is_finite(x) & (tl.abs(y) > 0), tl.where(tl.abs(x) < tl.abs(y), x, rest), _NAN)


def remainder(x, y):
    """Exact. The rest after dividing by 2 y also says whether the quotient is odd, which settles ties."""
    x, y = _all_widened(x, y)
    y = tl.abs(y)
    rest = fmod(tl.abs(x), y + y)
    is_odd = rest >= y
    rest = tl.where(is_odd, rest - y, rest)
    return _times_sign(tl.where((rest > y - rest) | (is_odd & (rest == y - rest)), rest - y, rest), x)
