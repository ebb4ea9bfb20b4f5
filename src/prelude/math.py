# modules: language language.math
"""tl.math. Each function works in fp32 or fp64: narrower floats are widened and the result is rounded back, and
integers become fp32. Where Triton uses the GPU's approximate instructions, so do these, and the rest are libdevice's.
The ops of the IR are tl._div, tl._rint, tl._fast_exp2 and so on, in front/builtin_element.c.
"""

import eft.language as tl

_libdevice = tl.extra.libdevice


def _narrowed(result, x):
    return result.to(x.dtype) if x.dtype.is_floating() else result


def _apply(x, single, double):
    """Calls the function for the width of x."""
    wide = tl._widened(x)
    return _narrowed(double(wide) if tl._is_double(wide) else single(wide), x)


def floor(x):
    return _apply(x, tl._floor, tl._floor)


def ceil(x):
    return _apply(x, tl._ceil, tl._ceil)


def fdiv(x, y, ieee_rounding=False):
    quotient = tl.to_tensor(x) / y
    return tl._div(tl.cast(x, quotient.dtype), tl.cast(y, quotient.dtype)) if ieee_rounding else quotient


def div_rn(x, y):
    return _libdevice.div_rn(x, y)


def sqrt(x):
    return _apply(x, tl._fast_sqrt, tl._sqrt)


def sqrt_rn(x):
    return _apply(x, tl._sqrt, tl._sqrt)


def rsqrt(x):
    return _apply(x, tl._fast_rsqrt, _libdevice.rsqrt)


def exp2(x):
    return _apply(x, tl._fast_exp2, _libdevice.exp2)


def _exp_single(x):
    """Rounding the exponent adds up to 1.25 |x| ulp."""
    return tl._gradual_exp2(x * tl._pick_width(tl._LOG2_E, x)[0])


def exp(x):
    return _apply(x, _exp_single, _libdevice.exp)


def log(x):
    return _narrowed(_libdevice.log(x), x)


def log2(x):
    return _narrowed(_libdevice.log2(x), x)


def sin(x):
    return _narrowed(_libdevice.sin(x), x)


def cos(x):
    return _narrowed(_libdevice.cos(x), x)


def erf(x):
    return _narrowed(_libdevice.erf(x), x)
