# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Logarithms, and the inverse hyperbolic functions."""

import eft.language as tl


def _log_reduced(x):
    """e and f, where x is 2**e (1 + f) and 1 + f lies between sqrt(1/2) and sqrt(2)."""
    mantissa, exponent = tl._decompose(x, 0.5**0.5)
    return exponent.to(x.dtype), mantissa - 1


def _with_log_limits(x, result):
    return tl.where(x < 0, tl._NAN, tl.where(x == 0, -tl._INF, tl.where(x < tl._INF, result, x)))


def _log_of_parts(e, f, small=None):
    """log(2**e (1 + f)) + small."""
    ln_2 = tl._pick_width(tl._LN_2, f)
    small = e * ln_2[1] if small is None else tl.fma(e, ln_2[1], small)
    return tl.fma(e, ln_2[0], f + tl.fma(f * f, tl._polynomial(f, tl._LOG), small))


def _log_pair(a):
    """The logarithm of a positive, finite number or pair, with about 10 more bits than a float has.

    log(1 + f) is 2 atanh(s) for s = f / (2 + f), a series whose later terms are too small to need pairs."""
    e, f = _log_reduced(tl._head(a))
    s = tl._pair_quotient(f, tl._ordered_sum(2, f))
    square = tl._pair_product(s, s)
    rest = tl._pair_product(tl._pair_product(s, square), tl._polynomial(square, tl._ATANH))
    whole = tl._pair_product(e, tl._pick_width(tl._LN_2, f))
    head, tail = tl._pair_sum(whole, tl._pair_sum(tl._times_exactly(s, 2), rest))
    return tl._ordered_sum(head, tail + a[1] / a[0] if isinstance(a, tuple) else tail)


def log(x):  # 0.9 and 0.9 ulp
    x = tl._widened(x)
    return _with_log_limits(x, _log_of_parts(*_log_reduced(x)))


def log2(x):  # 1.1 and 1.1 ulp
    x = tl._widened(x)
    e, f = _log_reduced(x)
    head, tail = tl._pick_width(tl._LOG2_E, x)
    return _with_log_limits(x, e + tl.fma(f, head, tl.fma(f * f * tl._polynomial(f, tl._LOG), head, f * tail)))


def log10(x):  # 0.5 and 0.5 ulp
    x = tl._widened(x)
    return _with_log_limits(x, tl._rounded(tl._pair_product(_log_pair(x), tl._pick_width(tl._LOG10_E, x))))


def _log1p(a, doublings=None):
    """log((1 + a) 2**doublings), for a number or pair. What rounding 1 + a loses is put back, to first order."""
    x = tl._head(a)
    total, lost = tl._pair_sum(1, a)
    e, f = _log_reduced(total)
    is_near = e == 0
    lost = tl.where(is_near, a[1] if isinstance(a, tuple) else 0, lost)
    result = _log_of_parts(e if doublings is None else e + doublings, tl.where(is_near, x, f), lost / total)
    return _with_log_limits(total, result)


def log1p(x):  # 0.9 and 0.9 ulp
    x = tl._widened(x)
    return tl.where(x == 0, x, _log1p(x))


def _log1p_or_double(a, x):
    """log(1 + a), where 1 + a approaches 2 x. That takes over before the square inside `a` overflows."""
    is_huge = x > 2.0 ** (tl._precision(x) + 6)
    return _log1p(tl._either(is_huge, x, tl._ordered_sum(*a)), is_huge.to(x.dtype))


def asinh(x):  # 0.9 and 0.8 ulp
    x = tl._widened(x)
    size = tl.abs(x)
    root = tl._pair_root(tl._pair_sum(1, tl._exact_product(x, x)))
    return tl._odd_with_unit_slope(x, _log1p_or_double(tl._pair_sum(size, tl._pair_sum(root, -1)), size))


def acosh(x):  # 0.8 and 0.9 ulp
    x = tl._widened(x)
    below = tl._exact_sum(x, -1)
    root = tl._pair_root(tl._pair_product(below, tl._exact_sum(x, 1)))
    return tl.where(x < 1, tl._NAN, _log1p_or_double(tl._pair_sum(below, root), x))


def atanh(x):  # 0.9 and 0.9 ulp
    x = tl._widened(x)
    size = tl.abs(x)
    return tl._odd_with_unit_slope(x, 0.5 * _log1p(tl._pair_quotient(size + size, tl._ordered_sum(1, -size))))


def fast_logf(x):
    return log(x)


def fast_log2f(x):
    return log2(x)


def fast_log10f(x):
    return log(x) * tl._LOG10_E[1][0]
