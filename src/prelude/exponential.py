# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Exponentials, powers and hyperbolic functions."""

import eft.language as tl


def _exp_reduced(a):
    """The int32 n, and r and c with exp(a) = 2**n (1 + r + c), where r is exact and c is small. `a` may be a pair.

    Far past overflow and underflow the argument is clamped, which leaves a caller room to multiply by a factor."""
    x = tl._head(a)
    ln_2, limit = tl._pick_width(tl._LN_2, x), 1.25 * x.dtype.exponent_bias
    is_far = tl.abs(x) > limit
    x = tl.where(is_far, tl._times_sign(tl.cast(limit, x.dtype), x), x)
    # Adding this leaves the nearest whole number in the lowest bits.
    rounder = tl.cast(3 << x.dtype.fp_mantissa_width - 1, x.dtype)
    shifted = tl.fma(x, tl._pick_width(tl._LOG2_E, x)[0], rounder)
    n = shifted - rounder
    exact, small = tl.fma(n, -ln_2[0], x), n * -ln_2[1]
    if isinstance(a, tuple):
        small += tl.where(is_far, 0, a[1])
    r = exact + small
    return (tl._bits(shifted) - tl._bits(rounder)).to(tl.int32), exact, tl.fma(r * r, tl._polynomial(r, tl._EXP), small)


def _exp(a):
    n, r, c = _exp_reduced(a)
    return tl._scaled(1 + (r + c), n)


def _exp_pair(a):
    """n and the pair m, with exp(a) = 2**n m."""
    n, r, c = _exp_reduced(a)
    head, tail = tl._ordered_sum(1, r)
    return n, tl._ordered_sum(head, tail + c)


def _exp_times(a, factor, doublings=0):
    """exp(a) * factor * 2**doublings, which overflows or underflows only if the whole does."""
    n, power = _exp_pair(a)
    return tl._scaled(tl._rounded(tl._pair_product(power, factor)), n + doublings)


def exp(x):  # 0.9 and 0.9 ulp
    return _exp(tl._widened(x))


def exp2(x):  # 0.9 and 0.9 ulp
    x = tl._widened(x)
    return _exp(tl._pair_product(x, tl._pick_width(tl._LN_2, x)))


def exp10(x):  # 0.9 and 0.9 ulp
    x = tl._widened(x)
    return _exp(tl._pair_product(x, tl._pick_width(tl._LN_10, x)))


def _inverse_power_of_two(n, like):
    """2**-n, or a smaller power where that is too large or small to matter beside 1."""
    return tl._power_of_two(-tl._clamped(n, 2 * tl._precision(like)), like)


def expm1(x):  # 1.2 and 1.3 ulp
    """2**n (1 - 2**-n + r + c), summed from the left."""
    x = tl._widened(x)
    n, r, c = _exp_reduced(x)
    head, tail = tl._pair_sum(tl._exact_sum(1, -_inverse_power_of_two(n, x)), r)
    return tl.where(x == 0, x, tl.where(x < -tl._precision(x), -1, tl._scaled(head + (tail + c), n)))


def _sinh_and_cosh(x):
    """n and two pairs, which are sinh |x| and cosh x when multiplied by 2**n."""
    n, rising = _exp_pair(tl.abs(x))
    falling = tl._times_exactly(tl._pair_quotient(1, rising), _inverse_power_of_two(2 * n, x))
    return n - 1, tl._ordered_sum(*tl._pair_sum(rising, tl._negated(falling))), tl._pair_sum(rising, falling)


def _odd_with_unit_slope(x, magnitude):
    return tl.where(tl.abs(x) < 0.5 ** (tl._precision(x) // 2 + 1), x, tl._times_sign(magnitude, x))


def sinh(x):  # 1.0 and 1.1 ulp
    x = tl._widened(x)
    n, odd, _ = _sinh_and_cosh(x)
    return _odd_with_unit_slope(x, tl._scaled(odd[0], n))


def cosh(x):  # 0.7 and 0.7 ulp
    x = tl._widened(x)
    n, _, even = _sinh_and_cosh(x)
    return tl._scaled(tl._rounded(even), n)


def tanh(x):  # 1.4 and 1.0 ulp
    x = tl._widened(x)
    if tl._is_double(x):
        _, odd, even = _sinh_and_cosh(x)
        return _odd_with_unit_slope(x, tl._rounded(tl._pair_quotient(odd, even)))
    # From 1 up the fraction is below a quarter, which hides the errors of the approximate instructions.
    size = tl.abs(x)
    far = 1 - 2 / (tl._fast_exp2(size * (2 * tl._LOG2_E[0][0])) + 1)
    return tl._times_sign(tl.where(size < 1, tl._odd_series(size, tl._TANH), far), x)


def pow(x, y):  # 0.9 and 0.9 ulp
    """With C's special cases. The logarithm is a pair, since the exponential magnifies its error up to 700 times."""
    if isinstance(y, (int, float)) and y in (1, 2, 3):
        return tl._widened(x) ** int(y)
    if isinstance(y, tl.tensor) and y.dtype.is_int():
        x, whole = tl._widened(x), tl._whole(y)
        exponent = tl._ordered_sum((whole >> 8 << 8).to(x.dtype), (whole & 255).to(x.dtype))
        y, is_odd = exponent[0], whole & 1 != 0
    else:
        x, y = tl._all_widened(x, y)
        exponent, is_odd = y, tl._is_odd(y)
    size = tl.abs(x)
    logarithm = tl._log_pair(size)
    power = _exp(tl._pair_product((tl._with_log_limits(size, logarithm[0]), logarithm[1]), exponent))
    power = tl.where((y == 0) | (x == 1) | ((x == -1) & (y == y)), 1, power)
    is_complex = (x < 0) & (x > -tl._INF) & (tl._rint(y) != y)
    return tl.where(is_complex, tl._NAN, tl.where(is_odd, tl._times_sign(power, x), power))


def fast_expf(x):
    x = tl._widened(x)
    return exp(x) if tl._is_double(x) else tl._fast_exp2(x * tl._LOG2_E[0][0])


def fast_exp10f(x):
    return tl.exp2(tl._widened(x) * (tl._LN_10[1][0] / tl._LN_2[1][0]))


def fast_powf(x, y):
    x, y = tl._all_widened(x, y)
    return tl.exp2(y * tl.log2(x))


def fast_tanhf(x):
    return tanh(x)
