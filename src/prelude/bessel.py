# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Bessel functions. Below 8, each zero has a polynomial of its own, so the relative error is small even there. From 8
up Hankel's expansion keeps the error small beside the amplitude."""

import eft.language as tl


def _in_pieces(x, first, table):
    """`first` until the table's pieces start."""
    result = first
    for start, centre, has_zero, coefficients in tl._pick_width(table, x):
        offset = (x - centre[0]) - centre[1]
        value = tl._horner(offset, coefficients)
        result = tl.where(x >= start, value * offset if has_zero else value, result)
    return result


def _hankel(x, table, lag):
    """sqrt(2 / (pi x)) (P cos t - Q sin t), where t is x - pi / 4 less `lag` quarter turns."""
    inverse = tl._div(1, x)
    p, q = [tl._horner(inverse * inverse, coefficients) for coefficients in tl._pick_width(table, x)]
    q *= inverse
    quadrant, (rest, _) = tl._quarter_turns(x)
    wave = (p + q) * tl._sine(quadrant + 1 - lag, rest) + (p - q) * tl._sine(quadrant - lag, rest)
    return tl.where(x == tl._INF, 0, tl._div(wave * tl._PI[1][0] ** -0.5, tl._sqrt(x)))


def j0(x):  # 4.0 and 3.1 ulp
    size = tl.abs(tl._widened(x))
    near = _in_pieces(size, tl._polynomial(size * size, tl._J0_SERIES), tl._J0)
    return tl.where(size < 8, near, _hankel(size, tl._HANKEL0, 0))


def j1(x):  # 4.3 and 3.4 ulp
    x = tl._widened(x)
    size = tl.abs(x)
    near = _in_pieces(size, size * tl._polynomial(x * x, tl._J1_SERIES), tl._J1)
    return tl._times_sign(tl.where(size < 8, near, _hankel(size, tl._HANKEL1, 1)), x)


def y0(x):  # 4.1 and 3.7 ulp
    x = tl._widened(x)
    singular = tl.log(x) * tl._polynomial(x * x, tl._J0_SERIES)
    near = _in_pieces(x, tl.fma(singular, 2 / tl._PI[1][0], tl._polynomial(x * x, tl._Y0_SERIES)), tl._Y0)
    return tl.where(x < 0, tl._NAN, tl.where(x < 8, near, _hankel(x, tl._HANKEL0, 1)))


def y1(x):  # 4.5 and 3.9 ulp
    x = tl._widened(x)
    singular = tl.log(x) * tl._polynomial(x * x, tl._J1_SERIES)
    series = tl.fma(singular, 2 / tl._PI[1][0], tl._polynomial(x * x, tl._Y1_SERIES))
    near = _in_pieces(x, tl.fma(x, series, tl._div(-2 / tl._PI[1][0], x)), tl._Y1)
    return tl.where(x < 0, tl._NAN, tl.where(x == 0, -tl._INF, tl.where(x < 8, near, _hankel(x, tl._HANKEL1, 2))))


def _largest(n):
    return tl.max(tl.ravel(n), 0)


def _climb(order, x, zeroth, first):
    """The function of this order, from those of orders 0 and 1. Once it has overflowed, it stays as it is."""
    current, following = zeroth, first
    for k in range(_largest(order)):
        after = tl.where(tl._is_finite(following), tl._div(2 * (k + 1.0), x) * following - current, following)
        current, following = tl.where(k < order, following, current), after
    return current


def yn(n, x):
    """The only maths functions with loops are this and jn. Both recur in fp64, where rounding errors have room."""
    n, x = tl.broadcast(tl._whole(n).to(tl.int32), tl._widened(x))
    wide = x.to(tl.float64)
    return tl.where(n < 0, tl._NAN, _climb(n, wide, y0(wide), y1(wide))).to(x.dtype)


def jn(n, x):
    """Climbing is stable while the order is below x. From there on, the ratio of each order to the one before comes
    from the continued fraction, started so far above n that its first value is forgotten."""
    n, x = tl.broadcast(tl._whole(n).to(tl.int32), tl._widened(x))
    size = tl.abs(x).to(tl.float64)
    stable = tl._min(n, size.to(tl.int32))
    result, ratio = _climb(stable, size, j0(size), j1(size)), tl.zeros_like(size)
    start = tl.where(stable < n, n + 16 + (8 * tl._sqrt(n.to(tl.float32))).to(tl.int32), 0)
    for k in range(_largest(start), 0, -1):
        ratio = tl.where(k <= start, tl._div(size, 2 * k - size * ratio), 0)
        result = tl.where((k > stable) & (k <= n), result * ratio, result)
    result = result.to(x.dtype)
    return tl.where(n < 0, tl._NAN, tl.where(n & 1 == 0, result, tl._times_sign(result, x)))


def _modified(size, series, table):
    """The series in x**2 up to 16, with the square's rounding error put back, and then exp(x) / sqrt(x) times a
    polynomial in 1 / x."""
    square, coefficients = tl._exact_product(size, size), tl._pick_width(series, size)
    near = tl._horner(square, [(c, 0) for c in coefficients[:10]] + coefficients[10:])
    factor = tl._pair_quotient(tl._polynomial(tl._div(1, size), table), tl._pair_root(tl._min(size, 1024)))
    return tl._rounded(near), tl._exp_times(size, factor)


def cyl_bessel_i0(x):  # 1.0 and 0.8 ulp
    size = tl.abs(tl._widened(x))
    near, far = _modified(size, tl._I0_SERIES, tl._I0)
    return tl.where(size < 16, near, far)


def cyl_bessel_i1(x):  # 1.6 and 1.4 ulp
    x = tl._widened(x)
    near, far = _modified(tl.abs(x), tl._I1_SERIES, tl._I1)
    return tl.where(tl.abs(x) < 16, x * near, tl._times_sign(far, x))
