# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Square and cube roots, and the lengths of vectors."""

import eft.language as tl


def sqrt(x):
    return tl._sqrt(tl._widened(x))


def rsqrt(x):  # 1.5 and 1.5 ulp
    x = tl._widened(x)
    if tl._is_double(x):
        return 1 / tl._sqrt(x)
    is_subnormal = x < 2.0**-126
    root = tl._fast_rsqrt(tl.where(is_subnormal, x * 2.0**24, x))
    return tl.where(is_subnormal, root * 2.0**12, root)


def rsqrt_rn(x):
    """No fp32 has a reciprocal root so near a tie that fp64's two roundings change the result."""
    x = tl._widened(x)
    return rsqrt(x.to(tl.float64)).to(x.dtype)


def _cube_root(x):
    """n and the pair m, where 2**n m is the cube root of |x|: an estimate, and one step of Newton's method."""
    mantissa, exponent = tl._decompose(tl.abs(x))
    n = exponent // 3
    cube = mantissa * tl._power_of_two(exponent - 3 * n, x)
    root = tl.exp2(tl.log2(cube) * (1 / 3))
    head, tail = tl._pair_product(tl._exact_product(root, root), root)
    return n, (root, ((cube - head) - tail) / (3 * root * root))


def _signed_root(x, n, root, otherwise):
    root = tl._times_sign(tl._rounded(root) * tl._power_of_two(n, x), x)
    return tl.where(tl._is_finite(x) & (x != 0), root, otherwise)


def cbrt(x):  # 0.5 and 0.5 ulp
    x = tl._widened(x)
    n, root = _cube_root(x)
    return _signed_root(x, n, root, x)


def rcbrt(x):  # 0.5 and 0.5 ulp
    x = tl._widened(x)
    n, root = _cube_root(x)
    return _signed_root(x, -n, tl._pair_quotient(1, root), 1 / x)


def _length(components, is_reciprocal):
    """The components are scaled by the largest, so that no square overflows. An infinity wins over NaN."""
    components = tl._all_widened(*components)
    largest = tl.abs(components[0])
    for x in components[1:]:
        largest = tl._max(largest, tl.abs(x))
    n = tl._clamped(tl._decompose(largest)[1], largest.dtype.exponent_bias - 1)
    total = None
    for x in components:
        x *= tl._power_of_two(-n, x)
        total = tl._exact_product(x, x) if total is None else tl._pair_sum(total, tl._exact_product(x, x))
    root = tl._pair_root(total)
    if is_reciprocal:
        result = tl._rounded(tl._pair_quotient(1, root)) * tl._power_of_two(-n, largest)
        return tl.where(largest == tl._INF, 0, tl.where(root[0] == 0, tl._INF, result))
    return tl.where(largest == tl._INF, largest, tl._rounded(root) * tl._power_of_two(n, largest))


def hypot(x, y):  # 0.8 and 0.8 ulp
    return _length((x, y), False)


def rhypot(x, y):  # 0.8 and 0.8 ulp
    return _length((x, y), True)


def norm3d(x, y, z):  # 0.8 and 0.8 ulp
    return _length((x, y, z), False)


def rnorm3d(x, y, z):  # 0.8 and 0.8 ulp
    return _length((x, y, z), True)


def norm4d(x, y, z, w):  # 0.8 and 0.7 ulp
    return _length((x, y, z, w), False)


def rnorm4d(x, y, z, w):  # 0.8 and 0.8 ulp
    return _length((x, y, z, w), True)
