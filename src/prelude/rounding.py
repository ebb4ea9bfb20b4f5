# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Arithmetic that rounds as asked: to nearest (rn), toward zero (rz), down (rd) or up (ru). All of it is exact.

The result rounded to nearest is either right or one step off, and the sign of its error says which. The error is
computed on mantissas, where it cannot underflow. It is NaN if an operand is not finite, and then nothing moves.
"""

import eft.language as tl


def _directed(nearest, error, mode):
    """`error` has the sign of the exact result less `nearest`, and may be of any type."""
    bits = tl._bits(nearest)
    is_negative = bits < 0
    if mode == "rz":
        return tl._from_bits(tl.where(tl.where(is_negative, error > 0, error < 0), bits - 1, bits))
    grows = is_negative if mode == "rd" else ~is_negative
    return tl._from_bits(tl.where(error < 0 if mode == "rd" else error > 0, tl.where(grows, bits + 1, bits - 1), bits))


def _rounded_sum(x, y, mode):
    x, y = tl._all_widened(x, y)
    if mode == "rd":  # this way, terms that cancel leave -0
        return -_rounded_sum(-x, -y, "ru")
    is_ordered = tl.abs(x) > tl.abs(y)
    return _directed(*tl._ordered_sum(tl.where(is_ordered, x, y), tl.where(is_ordered, y, x)), mode)


def _rounded_product(x, y, mode):
    x, y = tl._all_widened(x, y)
    (a, m), (b, n) = tl._mantissa_and_exponent(x), tl._mantissa_and_exponent(y)
    nearest = x * y
    return _directed(nearest, tl.fma(a, b, -tl.extra.libdevice.ldexp(nearest, -m - n)), mode)


def _rounded_quotient(x, y, mode):
    x, y = tl._all_widened(x, y)
    (a, m), (b, n) = tl._mantissa_and_exponent(x), tl._mantissa_and_exponent(y)
    nearest = tl._div(x, y)
    return _directed(nearest, tl._times_sign(tl.fma(-tl.extra.libdevice.ldexp(nearest, n - m), b, a), y), mode)


def _rounded_root(x, mode):
    x = tl._widened(x)
    nearest = tl._sqrt(x)
    scale = tl.where(x < 1, 2.0 ** (2 * tl._precision(x)), tl.cast(1, x.dtype))
    return _directed(nearest, tl.fma(-nearest * scale, nearest * scale, x * scale * scale), mode)


def _sign_of_sum(terms):
    """A number with the sign of the exact sum. The terms become an expansion, whose parts share no bit positions."""
    parts = []
    for carry in terms:
        smaller = []
        for part in parts:
            carry, lost = tl._exact_sum(carry, part)
            smaller += [lost]
        parts = smaller + [carry]
    leading = parts[0]
    for part in parts[1:]:
        leading = tl.where(part == 0, leading, part)
    return leading


def _rounded_fma(x, y, z, mode):
    x, y, z = tl._all_widened(x, y, z)
    if mode == "rd":
        return -_rounded_fma(-x, y, -z, "ru")
    (a, m), (b, n), (c, k) = [tl._mantissa_and_exponent(value) for value in (x, y, z)]
    nearest, top = tl.fma(x, y, z), tl._max(m + n, k)
    # A term that lies wholly below the other counts only by its sign, so it need not shrink any further.
    least = -2 * tl._precision(x) - 8
    a *= tl._power_of_two(tl._max(m + n - top, least), x)
    c *= tl._power_of_two(tl._max(k - top, least), x)
    error = _sign_of_sum((*tl._exact_product(a, b), c, -tl.extra.libdevice.ldexp(nearest, -top)))
    return _directed(nearest, tl.where(tl._is_finite(nearest), error, tl.fma(a, b, c) - nearest), mode)


def fast_dividef(x, y):
    x, y = tl._all_widened(x, y)
    return x / y


def rcp64h(x):
    """The reciprocal, with only the upper words of the operand and the result."""
    upper = tl._from_bits(tl._bits(tl.cast(x, tl.float64)) >> 32 << 32)
    return tl._from_bits(tl._bits(1 / upper) >> 32 << 32)


def fma(x, y, z):
    return tl.fma(*tl._all_widened(x, y, z))


def fma_rn(x, y, z):
    return fma(x, y, z)


def add_rn(x, y):
    """As in CUDA, add_rn, sub_rn and mul_rn are never contracted. Being an fma already keeps them from it."""
    return fma(x, 1, y)


def sub_rn(x, y):
    return fma(y, -1, x)


def mul_rn(x, y):
    return fma(x, y, -0.0)


def div_rn(x, y):
    return tl._div(*tl._all_widened(x, y))


def rcp_rn(x):
    return div_rn(1, x)


def sqrt_rn(x):
    return tl._sqrt(tl._widened(x))


def add_rz(x, y):
    return _rounded_sum(x, y, "rz")


def add_rd(x, y):
    return _rounded_sum(x, y, "rd")


def add_ru(x, y):
    return _rounded_sum(x, y, "ru")


def sub_rz(x, y):
    return _rounded_sum(x, -y, "rz")


def sub_rd(x, y):
    return _rounded_sum(x, -y, "rd")


def sub_ru(x, y):
    return _rounded_sum(x, -y, "ru")


def mul_rz(x, y):
    return _rounded_product(x, y, "rz")


def mul_rd(x, y):
    return _rounded_product(x, y, "rd")


def mul_ru(x, y):
    return _rounded_product(x, y, "ru")


def div_rz(x, y):
    return _rounded_quotient(x, y, "rz")


def div_rd(x, y):
    return _rounded_quotient(x, y, "rd")


def div_ru(x, y):
    return _rounded_quotient(x, y, "ru")


def rcp_rz(x):
    return _rounded_quotient(1, x, "rz")


def rcp_rd(x):
    return _rounded_quotient(1, x, "rd")


def rcp_ru(x):
    return _rounded_quotient(1, x, "ru")


def sqrt_rz(x):
    return _rounded_root(x, "rz")


def sqrt_rd(x):
    return _rounded_root(x, "rd")


def sqrt_ru(x):
    return _rounded_root(x, "ru")


def fma_rz(x, y, z):
    return _rounded_fma(x, y, z, "rz")


def fma_rd(x, y, z):
    return _rounded_fma(x, y, z, "rd")


def fma_ru(x, y, z):
    return _rounded_fma(x, y, z, "ru")
