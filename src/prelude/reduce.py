# modules: language
"""Reductions, scans and dot, with Triton's result types."""

import eft.language as tl


def _add(a, b):
    return a + b


def _multiply(a, b):
    return a * b


def _xor(a, b):
    return a ^ b


def _or(a, b):
    return a | b


def _is_narrow(dtype):
    return dtype.primitive_bitwidth < 32


def _summand(input, dtype):
    """The input in the type of its sum."""
    input = tl.to_tensor(input)
    if dtype is not None:
        return input.to(dtype)
    if input.dtype.is_int() and _is_narrow(input.dtype):
        return input.to(tl.int32 if input.dtype.is_int_signed() else tl.uint32)
    return input


def _accumulator(input):
    return input.to(tl.float32) if input.dtype.is_floating() and _is_narrow(input.dtype) else input


def _without_bfloat16(input):
    input = tl.to_tensor(input)
    return input.to(tl.float32) if input.dtype.is_bf16() else input


def sum(input, axis=None, keep_dims=False, dtype=None):
    input = _summand(input, dtype)
    return tl.reduce(_accumulator(input), axis, _add, keep_dims).to(input.dtype)


def cumsum(input, axis=0, reverse=False, dtype=None):
    input = _summand(_without_bfloat16(input), dtype)
    return tl.associative_scan(_accumulator(input), axis, _add, reverse).to(input.dtype)


def cumprod(input, axis=0, reverse=False):
    return tl.associative_scan(_without_bfloat16(input), axis, _multiply, reverse)


def xor_sum(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, _xor, keep_dims)


def reduce_or(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, _or, keep_dims)


def _pick(a, i, b, j, a_is_better):
    """NaN loses to any number and ties go to the lower index: a total order, so every device picks the same."""
    is_tie = (a == b) | ((a != a) & (b != b))
    takes_a = tl.where(is_tie, i < j, a_is_better | (b != b))
    return tl.where(takes_a, a, b), tl.where(takes_a, i, j)


def _pick_greater(a, i, b, j):
    return _pick(a, i, b, j, a > b)


def _pick_less(a, i, b, j):
    return _pick(a, i, b, j, a < b)


def _extreme(input, axis, combine, keep_dims):
    input = tl.to_tensor(input)
    if _is_narrow(input.dtype):
        input = input.to(tl.float32 if input.dtype.is_floating() else tl.int32)
    return tl.reduce(input, axis, combine, keep_dims)


def _extreme_and_index(input, axis, pick, keep_dims):
    input = _without_bfloat16(input)
    rank = len(input.shape)
    if axis is None:
        index = tl.arange(0, input.numel).reshape(input.shape)
    elif -rank <= axis < rank:
        index = tl.arange(0, input.shape[axis]).expand_dims([d for d in range(rank) if d != axis % rank])
    else:
        raise ValueError(f"a tile of shape {input.shape} has no axis {axis}")
    return tl.reduce((input, index), axis, pick, keep_dims)


def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    if return_indices:
        return _extreme_and_index(input, axis, _pick_greater, keep_dims)
    return _extreme(input, axis, tl._max, keep_dims)


def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    if return_indices:
        return _extreme_and_index(input, axis, _pick_less, keep_dims)
    return _extreme(input, axis, tl._min, keep_dims)


def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index(input, axis, _pick_greater, keep_dims)[1]


def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index(input, axis, _pick_less, keep_dims)[1]


def _dot_precision(input_precision, allow_tf32):
    if input_precision is None:
        return "tf32" if allow_tf32 is None or allow_tf32 else "ieee"
    if allow_tf32 is not None:
        raise ValueError("tl.dot takes input_precision or allow_tf32, but not both")
    if input_precision not in ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"):
        raise ValueError(f"tl.dot needs 'tf32', 'tf32x3' or 'ieee' for 'input_precision', not {input_precision!r}")
    return input_precision


def _split_tf32(x):
    """The nearest tf32, ties away from zero, and the rest. What would round past the largest float is truncated."""
    bits = x.to(tl.uint32, bitcast=True)
    is_ordinary = tl.abs(x) < 3.4e38
    high = (tl.where(is_ordinary, bits + 0x1000, bits) & 0xFFFFE000).to(tl.float32, bitcast=True)
    return tl.where(x == x, high, x), tl.where(tl.abs(x) < float("inf"), x - high, 0.0)


def _dot_tf32x3(a, b, acc):
    a_high, a_low = _split_tf32(a)
    b_high, b_low = _split_tf32(b)
    small = tl._dot(a_high, b_low, tl._dot(a_low, b_high, tl.zeros_like(acc), True), True)
    # An infinite input makes the small products NaN or infinite, and the large one says all there is to say.
    return tl._dot(a_high, b_high, acc + tl.where(tl.abs(small) < float("inf"), small, 0.0), True)


def dot(input, other, acc=None, input_precision=None, allow_tf32=None, max_num_imprecise_acc=None, out_dtype=None):
    a, b = tl.to_tensor(input), tl.to_tensor(other)
    if len(a.shape) < 2 or len(a.shape) != len(b.shape) or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"tl.dot needs shapes (..., M, K) and (..., K, N), not {a.shape} and {b.shape}")
    if a.dtype != b.dtype and a.dtype.is_fp8() and b.dtype.is_fp8():
        a, b = a.to(tl.float16), b.to(tl.float16)
    if a.dtype != b.dtype or not (a.dtype.is_floating() or a.dtype.is_int8()):
        raise TypeError(f"tl.dot needs floats or int8 of one type, not {a.dtype} and {b.dtype}; convert with .to()")
    if out_dtype == tl.bfloat16:
        raise TypeError("tl.dot cannot accumulate in bf16; leave out_dtype out, and convert the result with .to()")

    working = tl.int32 if a.dtype.is_int8() else tl.float64 if a.dtype.is_fp64() else tl.float32
    wanted = acc.dtype if out_dtype is None and acc is not None else out_dtype
    is_half = wanted == tl.float16 and (a.dtype.is_fp16() or a.dtype.is_fp8())
    result = tl.float16 if is_half else working
    shape = a.shape[:-1] + b.shape[-1:]
    acc = tl.zeros(shape, result) if acc is None else tl.to_tensor(acc)
    if acc.shape != shape or acc.dtype != result:
        raise TypeError(f"this tl.dot needs an accumulator of {result} and {shape}, not of {acc.dtype} and {acc.shape}")

    precision = _dot_precision(input_precision, allow_tf32)
    if a.dtype.is_fp32() and precision == "tf32x3":
        return _dot_tf32x3(a, b, acc)
    return tl._dot(a, b, acc.to(working), a.dtype.is_fp32() and precision == "tf32").to(result)
