# modules: language
"""Matrix products, with Triton's result types."""

import eft.language as tl


def _dot_precision(input_precision, allow_tf32):
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("tl.dot takes input_precision or allow_tf32, but not both")
    precision = input_precision or tl._dot_default() or ("tf32" if allow_tf32 is None or allow_tf32 else "ieee")
    if precision not in ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"):
        name = "'input_precision'" if input_precision else "TRITON_F32_DEFAULT"
        raise ValueError(f"tl.dot needs 'tf32', 'tf32x3', 'bf16x3', 'bf16x6' or 'ieee' for {name}, not {precision!r}")
    return precision


def _split(x, dropped, count):
    """Parts that add up to x, largest first. Each but the last is rounded, ties away from zero, to lose `dropped` bits.
    What would round past the largest float is truncated."""
    if count == 1:
        return (x,)
    bits = x.to(tl.uint32, bitcast=True)
    rounded = tl.where(tl.abs(x) < 3.38e38, bits + 2 ** (dropped - 1), bits) & (2**32 - 2**dropped)
    high = rounded.to(tl.float32, bitcast=True)
    return (tl.where(x == x, high, x),) + _split(tl.where(tl.abs(x) < float("inf"), x - high, 0.0), dropped, count - 1)


def _dot_in_parts(a, b, acc, precision):
    """Adds the products of parts that matter, smallest first."""
    is_tf32 = precision == "tf32x3"
    count = 3 if precision == "bf16x6" else 2
    a = [part if is_tf32 else part.to(tl.bfloat16) for part in _split(a, 13 if is_tf32 else 16, count)]
    b = [part if is_tf32 else part.to(tl.bfloat16) for part in _split(b, 13 if is_tf32 else 16, count)]
    small = tl.zeros_like(acc)
    for i, j in [(i, order - i) for order in range(count - 1, 0, -1) for i in range(order + 1)]:
        small = tl._dot(a[i], b[j], small, is_tf32)
    # An infinite input makes the small products NaN or infinite, and the large one says all there is to say.
    return tl._dot(a[0], b[0], acc + tl.where(tl.abs(small) < float("inf"), small, 0.0), is_tf32)


def dot(input, other, acc=None, input_precision=None, allow_tf32=None, max_num_imprecise_acc=None, out_dtype=None):
    a, b = tl.to_tensor(input), tl.to_tensor(other)
    if len(a.shape) < 2 or len(a.shape) != len(b.shape) or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"tl.dot needs shapes (..., M, K) and (..., K, N), not {a.shape} and {b.shape}")
    # Hopper adds up products of fp8 with fewer bits than fp32 has, and those of fp16 with all of them.
    if a.dtype.is_fp8() and b.dtype.is_fp8() and (a.dtype != b.dtype or max_num_imprecise_acc is not None):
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

    a, b = tl._filled(a, -1, 0), tl._filled(b, -2, 0)
    precision = _dot_precision(input_precision, allow_tf32)
    # Without tensor cores, the exact product is also the quickest.
    if a.dtype.is_fp32() and precision not in ("tf32", "ieee") and tl.target_info.cuda_capability_geq(8):
        return _dot_in_parts(a, b, acc, precision)
    return tl._dot(a, b, acc.to(working), a.dtype.is_fp32() and precision == "tf32").to(result)


# Microscaling formats


def _unpack_e2m1(x):
    """Two to a byte along the last axis, the lower first. Their bits are those of an fp16 that is 2**14 too small."""
    codes = tl.interleave(x & 15, x >> 4).to(tl.uint16)
    return ((codes & 8) << 12 | (codes & 7) << 9).to(tl.float16, bitcast=True).to(tl.float32) * 2.0**14


def _decode(x, format, is_packed_along_k):
    """An operand with K last."""
    formats = [("e2m1", tl.uint8), ("e4m3", tl.float8e4nv), ("e5m2", tl.float8e5), ("bf16", tl.bfloat16)]
    types = [dtype for name, dtype in formats + [("fp16", tl.float16)] if name == format]
    if not types:
        raise ValueError(f"tl.dot_scaled needs the format 'e2m1', 'e4m3', 'e5m2', 'bf16' or 'fp16', not {format!r}")
    if x.dtype not in (types[0], tl.get_int_dtype(types[0].primitive_bitwidth, False)):
        raise TypeError(f"tl.dot_scaled needs {types[0]} or its unsigned bits for {format!r}, not {x.dtype}")
    if format == "e2m1":
        return _unpack_e2m1(x) if is_packed_along_k else _unpack_e2m1(x.T).T
    if not is_packed_along_k:
        raise ValueError(f"only 'e2m1' can be packed along another axis than K, not {format!r}")
    return x.to(types[0], bitcast=True)


def _apply_scale(x, scale):
    """A scale is a float, or a byte that is an fp32's exponent."""
    if scale is None:
        return x
    if scale.shape[:-1] != x.shape[:-1] or x.shape[-1] % scale.shape[-1]:
        raise ValueError(f"tl.dot_scaled needs a scale for each group along K of {x.shape}, not {scale.shape}")
    if scale.dtype.is_int():
        exponent = scale.to(tl.uint8).to(tl.uint32)
        scale = tl.where((exponent == 0) | (exponent == 255), exponent << 23 | 1 << 22, exponent << 23)
        scale = scale.to(tl.float32, bitcast=True)
    groups = x.to(tl.float32).reshape(scale.shape + (x.shape[-1] // scale.shape[-1],))
    return (groups * scale.to(tl.float32)[..., None]).reshape(x.shape)


def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    a = _apply_scale(_decode(lhs, lhs_format, lhs_k_pack), lhs_scale)
    b = _apply_scale(_decode(rhs.T, rhs_format, rhs_k_pack), rhs_scale)
    return dot(a.to(dtype), b.to(dtype).T, acc, out_dtype=out_dtype)
