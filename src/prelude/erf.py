# modules: language.extra.libdevice language.extra.cuda.libdevice
"""The error function, the normal distribution and their inverses."""

import eft.language as tl


def erf(x):  # 1.0 and 1.0 ulp
    """From 1 up erfc is below a sixth, which hides the errors of the approximate exponential."""
    x = tl._widened(x)
    size = tl.abs(x)
    far = 1 - tl.exp2(tl._polynomial(tl._min(size - 1, tl._pick_width((3, 5), x)), tl._LOG2_ERFC))
    return tl._times_sign(tl.where(size >= 1, far, tl.fma(size, tl._polynomial(x * x, tl._ERF), size)), x)


def _erfcx_numerator(size):
    """(size + 1/2) erfcx(size) as a pair. It only rises from 0.5 to 0.66 and falls to 0.56, over all positive sizes."""
    size = tl._min(size, 2.0 ** (tl._precision(size) + 6))
    return tl._polynomial(tl._rounded(tl._pair_quotient(tl._exact_sum(size, -3), tl._exact_sum(size, 3))), tl._ERFCX)


def _erfcx_pair(size):
    return tl._pair_quotient(_erfcx_numerator(size), tl._exact_sum(size, 0.5))


def _erfc(x, square, doublings=0):
    """erfc(x) * 2**doublings. The result is far more sensitive to the square, a pair, than to x."""
    tail = tl._exp_times(tl._negated(square), _erfcx_pair(tl._min(tl.abs(x), 32)), doublings)
    return tl.where(x < 0, 2.0 ** (1 + doublings) - tail, tail)


def erfc(x):  # 2.0 and 1.9 ulp
    x = tl._widened(x)
    return _erfc(x, tl._exact_product(x, x))


def normcdf(x):  # 2.0 and 2.1 ulp
    x = tl._widened(x)
    return _erfc(x * -(0.5**0.5), tl._exact_product(x, 0.5 * x), -1)


def erfcx(x):  # 2.4 and 2.3 ulp
    x = tl._widened(x)
    positive = tl.where(tl.abs(x) == tl._INF, 0, tl._rounded(_erfcx_pair(tl.abs(x))))
    return tl.where(x < 0, 2 * tl._exp(tl._exact_product(x, x)) - positive, positive)


def _inverse_erf(x, product, reaches_far, factor=None):
    """factor * erfinv(x), given x and 1 - x**2 as pairs. Only a complement that is given directly reaches far."""
    w = tl._negated(tl._log_pair(product))
    root = tl._pair_root(w)
    near = tl._polynomial(tl._pair_sum(w, -2), tl._ERFINV_NEAR)
    ratio = tl._either(w[0] < 4, near, tl._polynomial(tl._pair_sum(root, -3), tl._ERFINV_MIDDLE))
    if reaches_far:
        far = tl._polynomial(tl._div(1, tl._sqrt(root[0])) - 0.375, tl._ERFINV_FAR)
        ratio = tl._either(w[0] < 17, ratio, tl._pair_product(far, root))
    if factor is not None:
        ratio = tl._pair_product(ratio, factor)
    result = tl._rounded(tl._pair_product(ratio, x))
    return tl.where(product[0] > 0, result, tl.where(product[0] == 0, tl._head(x) * tl._INF, tl._NAN))


def erfinv(x):  # 1.1 and 1.0 ulp
    x = tl._widened(x)
    size = tl.abs(x)
    product = tl._pair_product(tl._exact_sum(1, -size), tl._exact_sum(1, size))
    return tl._times_sign(_inverse_erf(size, product, tl._is_double(x)), x)


def _inverse_erfc(x, factor=None):
    return _inverse_erf(tl._exact_sum(1, -x), tl._pair_product(x, tl._exact_sum(2, -x)), True, factor)


def erfcinv(x):  # 0.8 and 0.9 ulp
    return _inverse_erfc(tl._widened(x))


def normcdfinv(x):  # 0.8 and 0.9 ulp
    x = tl._widened(x)
    return 0 - _inverse_erfc(x + x, tl._pair_root(tl.cast(2, x.dtype)))
