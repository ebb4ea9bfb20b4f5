# modules: language.extra.libdevice language.extra.cuda.libdevice
"""The gamma function and its logarithm."""

import eft.language as tl


def _log_gamma(x):
    """log |gamma(x)| as a pair, for x above -1/2. Stirling's series serves from 7.5 up. Below that, the recurrence
    leads to a polynomial around 2, and the logarithm that Stirling needs is spent on the product of the steps."""
    steps = tl._rint(x)
    offset = x - steps
    product = tl._either(steps == 0, tl._pair_product(tl.abs(x), tl._exact_sum(1, x)), tl.where(steps == 1, x, 1))
    for step in tl.static_range(1, 6):
        product = tl._pair_product(product, tl.where(steps >= step + 2, x - step, 1))
    is_large = x >= 7.5
    logarithm = tl._log_pair(tl._either(is_large, x, product))

    around_two = tl._pair_product(offset, tl._polynomial(offset, tl._LOG_GAMMA))
    small = tl._pair_sum(around_two, tl._either(steps < 2, tl._negated(logarithm), logarithm))
    inverse = tl._div(1, x)
    rest = tl._pair_sum(
        tl._pick_width(tl._STIRLING_LIMIT, x), inverse * tl._polynomial(inverse * inverse, tl._STIRLING)
    )
    main = tl._pair_product(tl._exact_sum(x, -0.5), tl._pair_sum(logarithm, -1))
    large = tl._either(main[0] < tl._INF, tl._pair_sum(main, rest), tl._INF)
    return tl._either(is_large, large, small)


def _reflection(x):
    """Whether x is too low for _log_gamma, its argument then, and the pair gamma(x) gamma(-x) = -pi / (x sin(pi x))."""
    is_low = x <= -0.5
    divisor = tl._pair_product(-x, tl.extra.libdevice.sinpi(x))
    return is_low, tl.where(is_low, -x, x), tl._pair_quotient(tl._pick_width(tl._PI, x), divisor)


def _is_pole(x):
    return (x <= 0) & (tl._rint(x) == x)


def lgamma(x):  # 1.8 and 1.3 ulp
    x = tl._widened(x)
    is_low, argument, product = _reflection(x)
    direct = _log_gamma(argument)
    reflected = tl._pair_sum(
        tl._log_pair(tl._either(product[0] < 0, tl._negated(product), product)), tl._negated(direct)
    )
    result = tl._rounded(tl._either(is_low, reflected, direct))
    return tl.where(_is_pole(x), tl._INF, tl.where(x < tl._INF, result, x))


def tgamma(x):  # 1.9 and 1.8 ulp
    x = tl._widened(x)
    is_low, argument, product = _reflection(x)
    direct = tl._ordered_sum(*_log_gamma(tl._min(argument, 256)))
    sign = tl._times_sign(tl.cast(1, x.dtype), x)
    result = tl._exp_times(tl._either(is_low, tl._negated(direct), direct), tl._either(is_low, product, sign))
    return tl.where(x == 0, sign * tl._INF, tl.where(_is_pole(x) | (x != x), tl._NAN, result))
