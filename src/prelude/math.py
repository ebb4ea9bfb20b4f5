# modules: language language.math
"""Mathematical functions. Each works in fp32 or fp64: narrower floats are widened and the result is rounded back, and
integers become fp32. The ops of the IR are tl._div, tl._rint, tl._fast_exp2 and so on, in front/builtin_element.c.
"""

import eft.language as tl

_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453


def _widened(x):
    x = tl.to_tensor(x)
    if x.dtype.is_ptr():
        raise TypeError(f"expected numbers, but found {x.dtype}; tl.load reads what it points to")
    return x if x.dtype.is_fp64() else x.to(tl.float32)


def _narrowed(result, x):
    return result.to(x.dtype) if x.dtype.is_floating() else result


def _apply(x, single, double):
    """Calls the function for the width of x."""
    wide = _widened(x)
    return _narrowed(double(wide) if wide.dtype.is_fp64() else single(wide), x)


def _missing_double(x):
    raise NotImplementedError("this function of fp64 is not supported yet; convert with .to(tl.float32)")


def floor(x):
    return _apply(x, tl._floor, tl._floor)


def ceil(x):
    return _apply(x, tl._ceil, tl._ceil)


def fdiv(x, y, ieee_rounding=False):
    return tl.to_tensor(x) / y


def div_rn(x, y):
    return tl._div(_widened(x), _widened(y))


def sqrt(x):
    return _apply(x, tl._fast_sqrt, tl._sqrt)


def sqrt_rn(x):
    return _apply(x, tl._sqrt, tl._sqrt)


def _rsqrt_double(x):
    return 1 / tl._sqrt(x)


def rsqrt(x):
    return _apply(x, tl._fast_rsqrt, _rsqrt_double)


def exp2(x):
    return _apply(x, tl._fast_exp2, _missing_double)


def _exp_single(x):
    return tl._fast_exp2(x * _LOG2_E)


def exp(x):
    return _apply(x, _exp_single, _missing_double)


def _log_parts(x):
    """e and log(m), where x is m * 2**e and m lies between sqrt(1/2) and sqrt(2).

    With f = m - 1 and s = f / (2 + f), log(m) is 2 atanh(s), which is f - s * (f - 2 s**2 / 3 - 2 s**4 / 5 - ...).
    """
    is_tiny = x < 2.0**-126
    bits = tl.where(is_tiny, x * 2.0**23, x).to(tl.int32, bitcast=True)
    exponent = (bits - 0x3F3504F3) >> 23
    f = (bits - (exponent << 23)).to(tl.float32, bitcast=True) - 1
    s = tl._div(f, 2 + f)
    z = s * s
    series = tl.fma(tl.fma(tl.fma(2 / 9, z, 2 / 7), z, 2 / 5), z, 2 / 3)
    return tl.where(is_tiny, exponent - 23, exponent).to(tl.float32), tl.fma(s, tl.fma(series, z, -f), f)


def _with_log_limits(x, result):
    outside = tl.where(x == 0, float("-inf"), tl.where(x < 0, float("nan"), x))
    return tl.where((x > 0) & (x < float("inf")), result, outside)


def _log_single(x):
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, tl.fma(exponent, _LN_2, rest))


def log(x):
    return _apply(x, _log_single, _missing_double)


def _log2_single(x):
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, tl.fma(rest, _LOG2_E, exponent))


def log2(x):
    return _apply(x, _log2_single, _missing_double)
