# modules: language
"""Reductions and scans, with Triton's result types."""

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
    return tl.reduce(tl._filled(_accumulator(input), axis, -0.0), axis, _add, keep_dims).to(input.dtype)


def cumsum(input, axis=0, reverse=False, dtype=None):
    input = _summand(_without_bfloat16(input), dtype)
    return tl.associative_scan(_accumulator(input), axis, _add, reverse).to(input.dtype)


def cumprod(input, axis=0, reverse=False, dtype=None):
    return tl.associative_scan(_without_bfloat16(input) if dtype is None else input.to(dtype), axis, _multiply, reverse)


def xor_sum(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, _xor, keep_dims)


def reduce_or(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, _or, keep_dims)


_NO_LANE = 2**31 - 1  # equals the extreme of lanes that are all NaN


def _comparable(input):
    input = tl.to_tensor(input)
    return input.to(tl.float32 if input.dtype.is_floating() else tl.int32) if _is_narrow(input.dtype) else input


def _extreme(input, axis, combine, keep_dims):
    input = _comparable(input)
    if input.dtype.is_floating():
        input = tl._filled(input, axis, float("nan"))
    return tl.reduce(input, axis, combine, keep_dims)


def _extreme_and_index(input, axis, combine, keep_dims):
    """Two plain reductions cost less than one of pairs. The first lane that equals the extreme wins."""
    input = _without_bfloat16(input)
    rank = len(input.shape)
    if axis is None:
        index = tl.arange(0, input.numel).reshape(input.shape)
    elif -rank <= axis < rank:
        index = tl.arange(0, input.shape[axis]).expand_dims([d for d in range(rank) if d != axis % rank])
    else:
        raise ValueError(f"a tile of shape {input.shape} has no axis {axis}")
    extreme = _extreme(input, axis, combine, True)
    first = tl.reduce(tl.where(_comparable(input) == extreme, index, _NO_LANE), axis, tl._min, keep_dims)
    return tl.reduce(extreme, axis, combine, keep_dims).to(input.dtype), tl.where(first == _NO_LANE, 0, first)


def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    if return_indices:
        return _extreme_and_index(input, axis, tl._max, keep_dims)
    return _extreme(input, axis, tl._max, keep_dims)


def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    if return_indices:
        return _extreme_and_index(input, axis, tl._min, keep_dims)
    return _extreme(input, axis, tl._min, keep_dims)


def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index(input, axis, tl._max, keep_dims)[1]


def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme_and_index(input, axis, tl._min, keep_dims)[1]
