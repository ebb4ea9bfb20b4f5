# modules: language
"""The language's functions that can be written in the language.

Every file here is part of the prelude, and its first line names the modules that its definitions appear in. All
functions are inlined like @jit ones, except that assignment leaves a constant as it is. A name with a leading
underscore is for the prelude alone, and `raise` reports an error at the user's call.
"""

import eft.language as tl


def cdiv(x, div):
    return (x + (div - 1)) // div


def zeros_like(input):
    return tl.zeros(input.shape, input.dtype)


def clamp(x, min, max, propagate_nan=None):
    return tl.minimum(tl.maximum(x, min, propagate_nan), max, propagate_nan)


def sigmoid(x):
    wide = tl._widened(x)
    return tl._narrowed(1 / (1 + tl.extra.libdevice.fast_expf(-wide)), x)


def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    """The result has the shape of x, so the reduced axis is kept whatever keep_dims says."""
    axis = 0 if dim is None else dim
    wide = tl._widened(x)
    weights = tl.exp(wide - tl.max(wide, axis, keep_dims=True))
    return weights / tl.sum(weights, axis, keep_dims=True)


def expect_zero(x, mask):
    tl.device_assert(x == 0, "expect_zero expected x == 0 where mask is true", mask)
    return x


def swizzle2d(i, j, size_i, size_j, size_g):
    """Renumbers a row-major grid so that bands of size_g rows are walked column by column."""
    index = i * size_j + j
    band_size = size_g * size_j
    top = index // band_size * size_g
    height = tl.minimum(size_i - top, size_g)
    within = index % band_size
    return top + within % height, within // height


# Shapes


def ravel(x, can_reorder=False):
    return tl.reshape(x, x.numel)


def item(input):
    return tl.reshape(input, ())


def squeeze(x, dim):
    rank = len(x.shape)
    if not -rank <= dim < rank or x.shape[dim] != 1:
        raise ValueError(f"tl.squeeze needs an axis of length 1, and a tile of shape {x.shape} has none at {dim}")
    return x.reshape([length for axis, length in enumerate(x.shape) if axis != dim % rank])


def unsqueeze(x, dim):
    return tl.expand_dims(x, dim)


def _stack(a, b, axis):
    """Two tiles along a new axis of size 2."""
    a, b = tl.broadcast(a, b)
    if a.dtype != b.dtype:
        raise TypeError(f"tiles of {a.dtype} and {b.dtype} cannot be put together; convert one with .to()")
    a, b = tl.expand_dims(a, axis), tl.expand_dims(b, axis)
    rank = len(a.shape)
    half = tl.arange(0, 2).reshape([2 if d == axis % rank else 1 for d in range(rank)])
    return tl.where(half == 0, a, b)


def join(a, b):
    return _stack(a, b, -1)


def interleave(a, b):
    pairs = join(a, b)
    return pairs.reshape(pairs.shape[:-2] + (2 * pairs.shape[-2],)) if len(pairs.shape) > 1 else pairs


def cat(input, other, can_reorder=False, dim=0):
    shape = input.shape
    if shape != other.shape or not -len(shape) <= dim < len(shape):
        raise ValueError(f"tl.cat needs two tiles of one shape with an axis {dim}, not {shape} and {other.shape}")
    axis = dim % len(shape)
    return _stack(input, other, axis).reshape(shape[:axis] + (2 * shape[axis],) + shape[axis + 1 :])


# What the functions in C leave to these


def _remainder(x, y, dtype):
    """Triton's float `%`, which is not fmod."""
    x, y = tl.cast(x, dtype), tl.cast(y, dtype)
    return tl.where(tl.abs(y) == float("inf"), x, tl.fma(-tl._trunc(tl._div(x, y)), y, x))


def _narrow_toward_zero(x, dtype):
    """Where rounding to nearest went away from zero, the bits one below are the answer, also from infinity."""
    nearest = x.to(dtype)
    bits = nearest.to(tl.get_int_dtype(dtype.primitive_bitwidth, False), bitcast=True)
    return tl.where(tl.abs(nearest.to(x.dtype)) > tl.abs(x), bits - 1, bits).to(dtype, bitcast=True)
