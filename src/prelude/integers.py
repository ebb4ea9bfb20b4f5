# modules: language.extra.libdevice language.extra.cuda.libdevice
"""libdevice's functions of integers and their bits."""

import eft.language as tl


def _whole(x):
    """An integer of 32 or 64 bits."""
    x = tl.to_tensor(x)
    if not x.dtype.is_int():
        raise TypeError(f"expected integers, but found {x.dtype}; convert with .to(tl.int32)")
    return x if x.dtype.primitive_bitwidth >= 32 else x.to(tl.int32)


def _both_whole(x, y):
    dtype = _whole(tl.where(True, x, y)).dtype
    return tl.cast(x, dtype), tl.cast(y, dtype)


def _unsigned(x):
    return tl._bits(_whole(x), False)


def _low_halves(x, size):
    """The mask with the lower `size` bits set in each group of twice as many."""
    return ((1 << x.dtype.primitive_bitwidth) - 1) // ((1 << size) + 1)


def _group_sizes(x):
    return (1, 2, 4, 8, 16, 32) if x.dtype.primitive_bitwidth == 64 else (1, 2, 4, 8, 16)


def popc(x):
    """Counts in pairs of bits, in fours and in bytes; a product then adds up the bytes."""
    x = _unsigned(x)
    x -= x >> 1 & _low_halves(x, 1)
    x = (x & _low_halves(x, 2)) + (x >> 2 & _low_halves(x, 2))
    x = (x + (x >> 4)) & _low_halves(x, 4)
    return (x * (_low_halves(x, 4) // 15) >> x.dtype.primitive_bitwidth - 8).to(tl.int32)


def clz(x):
    x = _unsigned(x)
    for size in _group_sizes(x):
        x |= x >> size
    return popc(~x)


def ffs(x):
    x = _unsigned(x)
    return tl.where(x == 0, 0, popc(x ^ (x - 1)))


def brev(x):
    bits = _unsigned(x)
    for size in _group_sizes(bits):
        bits = (bits & _low_halves(bits, size)) << size | bits >> size & _low_halves(bits, size)
    return bits.to(_whole(x).dtype)


def byte_perm(x, y, selectors):
    x, y, selectors = [_whole(value).to(tl.int32) for value in (x, y, selectors)]
    result = 0
    for i in tl.static_range(4):
        selector = selectors >> 4 * i
        result |= (tl.where(selector & 4 == 0, x, y) >> (selector & 3) * 8 & 255) << 8 * i
    return result


def mulhi(x, y):
    """Read as unsigned, a negative factor is 2**width too large, which adds the other factor to the upper half."""
    x, y = _both_whole(x, y)
    high = tl.umulhi(x, y)
    return high - tl.where(x < 0, y, 0) - tl.where(y < 0, x, 0)


def mul24(x, y):
    x, y = _both_whole(x, y)
    unused = x.dtype.primitive_bitwidth - 24
    return (x << unused >> unused) * (y << unused >> unused)


def sad(x, y, z):
    x, y = _both_whole(x, y)
    return tl._max(x, y) - tl._min(x, y) + _whole(z).to(x.dtype)


def hadd(x, y):
    x, y = _both_whole(x, y)
    return (x & y) + ((x ^ y) >> 1)


def rhadd(x, y):
    x, y = _both_whole(x, y)
    return (x | y) - ((x ^ y) >> 1)
