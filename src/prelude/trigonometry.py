# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Circular functions and their inverses. An angle is reduced to whole quarter turns and a rest of at most 1 radian."""

import eft.language as tl


def _turns_per_ulp(exponent, like):
    """Three words of the fraction of a turn that one ulp of 2**exponent radians makes. The table is shifted left by
    halves, as in a barrel shifter, since lanes cannot index it."""
    width = like.dtype.primitive_bitwidth
    words = [tl.cast(word, exponent.dtype) for word in tl._pick_width(tl._TURNS, like)]
    for step in tl._pick_width(((2, 1), (8, 4, 2, 1)), like):
        skips = exponent & (step * width) != 0
        words = [tl.where(skips, words[i + step], words[i]) for i in range(step + 3)]
    shift = exponent & (width - 1)
    return [words[i] << shift | words[i + 1] >> (width - shift) for i in range(3)]


def _quarter_turns(size):
    """Payne and Hanek's reduction of any positive angle: the quadrant, and the rest as a pair.

    The angle is a whole number of ulps, and the wrapping product of that with the turns in one ulp drops whole turns.
    Two words of it are enough, since no float comes closer to a quarter turn than 2**-30 (fp32) or 2**-62 of one."""
    width, fraction, bits = size.dtype.primitive_bitwidth, size.dtype.fp_mantissa_width, tl._bits(size, False)
    first, second, third = _turns_per_ulp((bits >> fraction) - size.dtype.exponent_bias, size)
    ulps = bits & ((1 << fraction) - 1) | 1 << fraction
    middle = ulps * second
    low = middle + tl.umulhi(ulps, third)
    # The last term pays for reading the low word as signed, which keeps a small negative rest from cancelling.
    high = ulps * first + tl.umulhi(ulps, second) + (low < middle).to(bits.dtype) + (low >> width - 1)
    quadrant = (high + (1 << width - 3)) >> width - 2
    whole = tl._bits(high << 2) >> 2
    head, tail = tl._ordered_sum((whole & -1024).to(size.dtype), (whole & 1023).to(size.dtype))
    tail = tl.fma(tl._bits(low).to(size.dtype), 0.5**width, tail)
    rest = tl._pair_product((head, tail), tl._times_exactly(tl._pick_width(tl._PI, size), 0.5 ** (width - 1)))
    head, tail = tl._either(size < 1, size, tl._ordered_sum(*rest))
    return tl.where(size < 1, 0, quadrant.to(tl.int32)), (tl.fma(size, 0, head), tail)  # NaN, unless size is finite


def _few_quarter_turns(x):
    """The same in a few instructions, with an absolute error that stays below an ulp of 1 for a million turns."""
    head, tail = tl._times_exactly(tl._pick_width(tl._PI, x), -0.5)
    count = tl._rint(x * (-1 / head))
    return count.to(tl.int32), tl.fma(count, tail, tl.fma(count, head, x))


def _half_turns(x):
    """The same for the angle pi x."""
    x = tl.fma(tl._rint(x * 0.5), -2, x)
    count = tl._rint(x + x)
    return count.to(tl.int32), tl._pair_product(tl.fma(count, -0.5, x), tl._pick_width(tl._PI, x))


def _sine(quadrant, rest):
    """The sine of a reduced angle, whose rest is a number or a pair. The next quadrant gives the cosine."""
    r = tl._head(rest)
    square = r * r
    if isinstance(rest, tuple):
        odd = r + tl.fma(r * square, tl._polynomial(square, tl._SIN), rest[1])
        even = 1 + tl.fma(square, tl._polynomial(square, tl._COS), -r * rest[1])
    else:
        odd, even = tl._odd_series(r, tl._SIN), tl.fma(square, tl._polynomial(square, tl._COS), 1)
    value = tl.where(quadrant & 1 == 0, odd, even)
    return tl.where(quadrant & 2 == 0, value, -value)


def sin(x):  # 1.5 and 1.5 ulp
    x = tl._widened(x)
    quadrant, rest = _quarter_turns(tl.abs(x))
    return tl._times_sign(_sine(quadrant, rest[0]), x)


def cos(x):  # 1.5 and 1.5 ulp
    quadrant, rest = _quarter_turns(tl.abs(tl._widened(x)))
    return _sine(quadrant + 1, rest[0])


def tan(x):  # 1.1 and 1.1 ulp
    x = tl._widened(x)
    quadrant, (r, tail) = _quarter_turns(tl.abs(x))
    square = tl._pair_product((r, tail), (r, tail))
    odd = tl._ordered_sum(
        r, tl.fma(r * square[0], tl._polynomial(square[0], tl._SIN), tail * tl.fma(square[0], -0.5, 1))
    )
    even = tl._pair_sum(1, tl._pair_product(square, tl._polynomial(square[0], tl._COS)))
    is_even = quadrant & 1 == 0
    ratio = tl._pair_quotient(tl._either(is_even, odd, tl._negated(even)), tl._either(is_even, even, odd))
    return tl._times_sign(tl._rounded(ratio), x)


def sinpi(x):  # 1.2 and 1.2 ulp
    x = tl._widened(x)
    return tl._times_sign(_sine(*_half_turns(tl.abs(x))) + 0.0, x)  # adding 0 turns -0 into 0


def cospi(x):  # 1.2 and 1.2 ulp
    quadrant, rest = _half_turns(tl._widened(x))
    return _sine(quadrant + 1, rest) + 0.0


def fast_sinf(x):
    return _sine(*_few_quarter_turns(tl._widened(x)))


def fast_cosf(x):
    quadrant, rest = _few_quarter_turns(tl._widened(x))
    return _sine(quadrant + 1, rest)


def fast_tanf(x):
    return fast_sinf(x) / fast_cosf(x)


def _turned(quarters, x, small):
    """quarters * pi / 2 + x + small, for 0, 1 or 2 quarters."""
    head, tail = tl._times_exactly(tl._pick_width(tl._PI, x), 0.5)
    return tl.fma(quarters, head, x) + tl.fma(quarters, tail, small)


def _arcsine_parts(x):
    """Whether |x| is above a half, and two terms of asin |x|, or if so of acos |x| = 2 asin(sqrt((1 - |x|) / 2))."""
    size = tl.abs(x)
    is_far = size > 0.5
    square = tl.where(is_far, tl.fma(size, -0.5, 0.5), x * x)
    first = tl.where(is_far, 2 * tl._sqrt(square), size)
    return is_far, first, first * square * tl._polynomial(square, tl._ASIN)


def asin(x):  # 2.0 and 2.0 ulp
    x = tl._widened(x)
    is_far, first, second = _arcsine_parts(x)
    return tl._times_sign(tl.where(is_far, _turned(1, -first, -second), first + second), x)


def acos(x):  # 1.2 and 1.2 ulp
    x = tl._widened(x)
    is_far, first, second = _arcsine_parts(x)
    sign = tl.where(is_far, x, -x)
    quarters = tl.where(is_far, 2 * (x < 0).to(x.dtype), 1)
    return _turned(quarters, tl._times_sign(first, sign), tl._times_sign(second, sign))


def _arctangent(quarters, ratio):
    square = ratio * ratio
    return _turned(quarters, ratio, ratio * square * tl._polynomial(square, tl._ATAN))


def atan(x):  # 1.3 and 1.2 ulp
    x = tl._widened(x)
    size = tl.abs(x)
    return tl._times_sign(_arctangent((size > 1).to(x.dtype), tl.where(size > 1, tl._div(-1, size), size)), x)


def atan2(y, x):  # 1.6 and 1.6 ulp
    y, x = tl._all_widened(y, x)
    rise, run = tl.abs(y), tl.abs(x)
    is_steep, is_behind = rise > run, tl._bits(x) < 0
    ratio = tl._div(tl.where(is_steep, run, rise), tl.where(is_steep, rise, run))
    ratio = tl.where(rise == run, (run != 0).to(x.dtype), ratio)  # two zeros or two infinities have no quotient
    quarters = tl.where(is_steep, 1, 2 * is_behind.to(x.dtype))
    return tl._times_sign(_arctangent(quarters, tl.where(is_steep != is_behind, -ratio, ratio)), y)
