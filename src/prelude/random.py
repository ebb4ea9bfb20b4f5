# modules: language language.random
"""Random numbers from Philox (Salmon, Moraes, Dror and Shaw, 2011), a keyed bijection of a four-word counter. The
streams are Triton's."""

import eft.language as tl

# The two multipliers, and the steps of the two halves of the key.
_PHILOX_32 = (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85)
_PHILOX_64 = (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)


def _word_type(x):
    return tl.get_int_dtype(tl._whole(x).dtype.primitive_bitwidth, False)


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    if not isinstance(n_rounds, int):
        raise TypeError("n_rounds must be a constant integer; annotate it with tl.constexpr")
    word = _word_type(c0)
    c0, c1, c2, c3, k0, k1 = [tl._whole(value).to(word) for value in (c0, c1, c2, c3, k0, k1)]
    m0, m1, step0, step1 = [tl.cast(n, word) for n in (_PHILOX_32 if word == tl.uint32 else _PHILOX_64)]
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = tl.umulhi(c2, m1) ^ c1 ^ k0, c2 * m1, tl.umulhi(c0, m0) ^ c3 ^ k1, c0 * m0
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed, c0, c1, c2, c3, n_rounds=10):
    seed = tl._whole(seed).to(tl.uint64)
    return philox_impl(c0, c1, c2, c3, seed, seed >> _word_type(c0).primitive_bitwidth, n_rounds)


def randint4x(seed, offset, n_rounds=10):
    offset = tl._unsigned(offset)
    zero = tl.zeros_like(offset)
    return philox(seed, offset.to(tl.uint32), offset >> 32 if offset.dtype == tl.uint64 else zero, zero, zero, n_rounds)


def randint(seed, offset, n_rounds=10):
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x):
    """In [0, 1). The sign bit only complements the others, and the scale falls just short of a power of two."""
    x = tl._bits(tl._whole(x))
    scale = 2.0**-31 - 2.0**-55 if x.dtype == tl.int32 else 2.0**-63 - 2.0**-86
    return (x ^ x >> x.dtype.primitive_bitwidth - 1).to(tl.float32) * scale


def rand(seed, offset, n_rounds=10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed, offsets, n_rounds=10):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


def pair_uniform_to_normal(u1, u2):
    """Box and Muller's transform. The angle is less than a turn, so the short reduction is enough."""
    radius = tl.sqrt(-2 * tl.log(tl._max(tl._widened(u1), 1e-7)))
    angle = tl._widened(u2) * (2 * tl._PI[1][0])
    return radius * tl.extra.libdevice.fast_cosf(angle), radius * tl.extra.libdevice.fast_sinf(angle)


def randn4x(seed, offset, n_rounds=10):
    u1, u2, u3, u4 = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(u1, u2) + pair_uniform_to_normal(u3, u4)


def randn(seed, offset, n_rounds=10):
    return randn4x(seed, offset, n_rounds)[0]
