# modules: language
"""Arithmetic at twice the precision, and polynomials.

A pair (head, tail) stands for the sum of its floats, and the tail is far the smaller. An operand may be a pair or a
plain number. Where a head is infinite the tail is NaN, so callers deal with infinities themselves. A tail that nothing
uses costs nothing. Contraction cannot spoil the exact steps, since they use each operand twice.
"""

import eft.language as tl


def _head(a):
    return a[0] if isinstance(a, tuple) else a


def _plus_tail(x, a, factor=1):
    return x + a[1] * factor if isinstance(a, tuple) else x


def _rounded(a):
    return _plus_tail(_head(a), a)


def _times_exactly(a, factor):
    """For a factor that is a power of two or its negative."""
    return a[0] * factor, a[1] * factor


def _negated(a):
    return (-a[0], -a[1]) if isinstance(a, tuple) else -a


def _either(condition, a, b):
    tails = [value[1] if isinstance(value, tuple) else 0 for value in (a, b)]
    return tl.where(condition, _head(a), _head(b)), tl.where(condition, tails[0], tails[1])


def _ordered_sum(large, small):
    """Exact if the first is the larger, or is zero."""
    head = large + small
    return head, small - (head - large)


def _exact_sum(x, y):
    head = x + y
    part = head - x
    return head, (x - (head - part)) + (y - part)


def _exact_product(x, y):
    head = x * y
    return head, tl.fma(x, y, -head)


def _pair_sum(a, b):
    head, tail = _exact_sum(_head(a), _head(b))
    return head, _plus_tail(_plus_tail(tail, a), b)


def _pair_product(a, b):
    head, tail = _exact_product(_head(a), _head(b))
    return head, _plus_tail(_plus_tail(tail, a, _head(b)), b, _head(a))


def _pair_quotient(a, b):
    head = _head(a) / _head(b)
    return head, _plus_tail(_plus_tail(tl.fma(-head, _head(b), _head(a)), a), b, -head) / _head(b)


def _pair_root(a):
    head = tl._sqrt(_head(a))
    return head, tl.where(head == 0, 0, _plus_tail(tl.fma(-head, head, _head(a)), a) / (head + head))


def _horner(x, coefficients):
    """A step is done in pairs, and so is the result, if its coefficient is a pair."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        if isinstance(coefficient, tuple):
            total = _pair_sum(coefficient, _pair_product(total, x))
        else:
            total = tl.fma(total, _head(x), coefficient)
    return total


def _polynomial(x, table):
    return _horner(x, tl._pick_width(table, _head(x)))


def _odd_series(x, table):
    """x + x**3 P(x**2). For -0 the sign of the result is lost."""
    square = x * x
    return tl.fma(x * square, _polynomial(square, table), x)
