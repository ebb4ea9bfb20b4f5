# modules: language.extra.libdevice language.extra.cuda.libdevice
"""Conversions that round as asked, and ones that keep the bits. Floats saturate as integers, and NaN becomes 0. As in
Triton, an unsigned result has the signed type of its width."""

import eft.language as tl


def _to_integer(x, rounding, dtype):
    return tl._bits(rounding(tl._widened(x)).to(dtype))


def _from_integer(x, source, dtype, mode):
    x = tl._whole(x).to(source)
    nearest = x.to(dtype)
    if mode == "rn":
        return nearest
    back = nearest.to(source)
    is_above = (back > x) | (nearest == source.get_int_max_value() + 1.0)  # that one saturated on the way back
    return tl._directed(nearest, tl.where(is_above, -1, (back < x).to(tl.int32)), mode)


def _from_double(x, mode):
    x = tl.cast(x, tl.float64)
    nearest = x.to(tl.float32)
    return nearest if mode == "rn" else tl._directed(nearest, x - nearest, mode)


def int_as_float(x):
    return tl._from_bits(tl._whole(x).to(tl.int32))


def uint_as_float(x):
    return int_as_float(x)


def longlong_as_double(x):
    return tl._from_bits(tl._whole(x).to(tl.int64))


def float_as_int(x):
    return tl._bits(tl.cast(x, tl.float32))


def float_as_uint(x):
    return float_as_int(x)


def double_as_longlong(x):
    return tl._bits(tl.cast(x, tl.float64))


def double2hiint(x):
    return (double_as_longlong(x) >> 32).to(tl.int32)


def double2loint(x):
    return double_as_longlong(x).to(tl.int32)


def hiloint2double(high, low):
    return tl._from_bits(tl._whole(high).to(tl.int64) << 32 | tl._whole(low).to(tl.uint32))


def int2double_rn(x):
    return _from_integer(x, tl.int32, tl.float64, "rn")


def uint2double_rn(x):
    return _from_integer(x, tl.uint32, tl.float64, "rn")


def double2float_rn(x):
    return _from_double(x, "rn")


def double2float_rz(x):
    return _from_double(x, "rz")


def double2float_rd(x):
    return _from_double(x, "rd")


def double2float_ru(x):
    return _from_double(x, "ru")


def float2int_rn(x):
    return _to_integer(x, tl._rint, tl.int32)


def float2int_rz(x):
    return _to_integer(x, tl._trunc, tl.int32)


def float2int_rd(x):
    return _to_integer(x, tl._floor, tl.int32)


def float2int_ru(x):
    return _to_integer(x, tl._ceil, tl.int32)


def float2uint_rn(x):
    return _to_integer(x, tl._rint, tl.uint32)


def float2uint_rz(x):
    return _to_integer(x, tl._trunc, tl.uint32)


def float2uint_rd(x):
    return _to_integer(x, tl._floor, tl.uint32)


def float2uint_ru(x):
    return _to_integer(x, tl._ceil, tl.uint32)


def float2ll_rn(x):
    return _to_integer(x, tl._rint, tl.int64)


def float2ll_rz(x):
    return _to_integer(x, tl._trunc, tl.int64)


def float2ll_rd(x):
    return _to_integer(x, tl._floor, tl.int64)


def float2ll_ru(x):
    return _to_integer(x, tl._ceil, tl.int64)


def float2ull_rn(x):
    return _to_integer(x, tl._rint, tl.uint64)


def float2ull_rz(x):
    return _to_integer(x, tl._trunc, tl.uint64)


def float2ull_rd(x):
    return _to_integer(x, tl._floor, tl.uint64)


def float2ull_ru(x):
    return _to_integer(x, tl._ceil, tl.uint64)


def double2int_rn(x):
    return _to_integer(x, tl._rint, tl.int32)


def double2int_rz(x):
    return _to_integer(x, tl._trunc, tl.int32)


def double2int_rd(x):
    return _to_integer(x, tl._floor, tl.int32)


def double2int_ru(x):
    return _to_integer(x, tl._ceil, tl.int32)


def double2uint_rn(x):
    return _to_integer(x, tl._rint, tl.uint32)


def double2uint_rz(x):
    return _to_integer(x, tl._trunc, tl.uint32)


def double2uint_rd(x):
    return _to_integer(x, tl._floor, tl.uint32)


def double2uint_ru(x):
    return _to_integer(x, tl._ceil, tl.uint32)


def double2ll_rn(x):
    return _to_integer(x, tl._rint, tl.int64)


def double2ll_rz(x):
    return _to_integer(x, tl._trunc, tl.int64)


def double2ll_rd(x):
    return _to_integer(x, tl._floor, tl.int64)


def double2ll_ru(x):
    return _to_integer(x, tl._ceil, tl.int64)


def double2ull_rn(x):
    return _to_integer(x, tl._rint, tl.uint64)


def double2ull_rz(x):
    return _to_integer(x, tl._trunc, tl.uint64)


def double2ull_rd(x):
    return _to_integer(x, tl._floor, tl.uint64)


def double2ull_ru(x):
    return _to_integer(x, tl._ceil, tl.uint64)


def int2float_rn(x):
    return _from_integer(x, tl.int32, tl.float32, "rn")


def int2float_rz(x):
    return _from_integer(x, tl.int32, tl.float32, "rz")


def int2float_rd(x):
    return _from_integer(x, tl.int32, tl.float32, "rd")


def int2float_ru(x):
    return _from_integer(x, tl.int32, tl.float32, "ru")


def uint2float_rn(x):
    return _from_integer(x, tl.uint32, tl.float32, "rn")


def uint2float_rz(x):
    return _from_integer(x, tl.uint32, tl.float32, "rz")


def uint2float_rd(x):
    return _from_integer(x, tl.uint32, tl.float32, "rd")


def uint2float_ru(x):
    return _from_integer(x, tl.uint32, tl.float32, "ru")


def ll2float_rn(x):
    return _from_integer(x, tl.int64, tl.float32, "rn")


def ll2float_rz(x):
    return _from_integer(x, tl.int64, tl.float32, "rz")


def ll2float_rd(x):
    return _from_integer(x, tl.int64, tl.float32, "rd")


def ll2float_ru(x):
    return _from_integer(x, tl.int64, tl.float32, "ru")


def ull2float_rn(x):
    return _from_integer(x, tl.uint64, tl.float32, "rn")


def ull2float_rz(x):
    return _from_integer(x, tl.uint64, tl.float32, "rz")


def ull2float_rd(x):
    return _from_integer(x, tl.uint64, tl.float32, "rd")


def ull2float_ru(x):
    return _from_integer(x, tl.uint64, tl.float32, "ru")


def ll2double_rn(x):
    return _from_integer(x, tl.int64, tl.float64, "rn")


def ll2double_rz(x):
    return _from_integer(x, tl.int64, tl.float64, "rz")


def ll2double_rd(x):
    return _from_integer(x, tl.int64, tl.float64, "rd")


def ll2double_ru(x):
    return _from_integer(x, tl.int64, tl.float64, "ru")


def ull2double_rn(x):
    return _from_integer(x, tl.uint64, tl.float64, "rn")


def ull2double_rz(x):
    return _from_integer(x, tl.uint64, tl.float64, "rz")


def ull2double_rd(x):
    return _from_integer(x, tl.uint64, tl.float64, "rd")


def ull2double_ru(x):
    return _from_integer(x, tl.uint64, tl.float64, "ru")
