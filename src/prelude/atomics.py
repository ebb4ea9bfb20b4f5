# modules: language
"""The atomics that are made of others."""

import eft.language as tl


def _atomic_extreme(pointer, value, mask, sem, scope, is_max):
    """Floats with a clear sign bit are ordered as signed integers, and the others in reverse as unsigned ones."""
    if value.dtype.primitive_bitwidth == 16:
        return _swap_extreme(pointer, value, mask, sem, scope, tl._max if is_max else tl._min)
    signed = tl.get_int_dtype(value.dtype.primitive_bitwidth, True)
    unsigned = tl.get_int_dtype(value.dtype.primitive_bitwidth, False)
    bits = value.to(signed, bitcast=True)
    forward, backward = (tl.atomic_max, tl.atomic_min) if is_max else (tl.atomic_min, tl.atomic_max)
    old_if_positive = forward(pointer.to(tl.pointer_type(signed)), bits, mask & (bits >= 0), sem, scope)
    old_if_negative = backward(pointer.to(tl.pointer_type(unsigned)), bits, mask & (bits < 0), sem, scope)
    return tl.where(bits >= 0, old_if_positive, old_if_negative.to(signed)).to(value.dtype, bitcast=True)


def _swap_extreme(pointer, value, pending, sem, scope, extreme):
    """Each lane tries until what it replaces is what it expected."""
    old = tl.zeros_like(value)
    while tl.reduce_or(pending):
        found = tl.atomic_cas(pointer, old, extreme(old, value), sem, scope, pending)
        pending &= found.to(tl.uint16, bitcast=True) != old.to(tl.uint16, bitcast=True)
        old = tl.where(pending, found, old)
    return old


def _is_ordered(sem, ordering, scope):
    if sem not in (None, "relaxed", ordering) or scope not in (None, "gpu", "cta", "sys"):
        raise ValueError(
            f"sem must be '{ordering}' or 'relaxed' and scope 'gpu', 'cta' or 'sys', not {sem!r}, {scope!r}"
        )
    return sem != "relaxed"


def _fence(scope):
    """The barrier makes the program's other threads part of the ordering."""
    tl.debug_barrier()
    tl.inline_asm_elementwise(f"fence.acq_rel.{scope or 'gpu'};", "", (), (), False, 1)
    tl.debug_barrier()


def atomic_load(pointer, mask=None, sem=None, scope=None):
    value = tl.load(pointer, mask, volatile=True)
    if _is_ordered(sem, "acquire", scope):
        _fence(scope)
    return value


def atomic_store(pointer, val, mask=None, sem=None, scope=None):
    if _is_ordered(sem, "release", scope):
        _fence(scope)
    tl._store_volatile(pointer, val, mask)


def _now():
    """Each thread reads its own clock, and a loop's condition must be one value."""
    lanes = tl.zeros((2,), tl.int32)
    return tl.max(tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,r", (lanes,), tl.int64, False, 1))


def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    expected = tl.cast(expected_value, pointer.dtype.element_ty)
    start = None if timeout_ns is None else _now()
    seen = tl.load(pointer, volatile=True) == expected
    while tl.reduce_or(~seen) and (timeout_ns is None or _now() - start < timeout_ns):
        seen |= tl.load(pointer, ~seen, expected, volatile=True) == expected
    if _is_ordered(sem, "acquire", scope):
        _fence(scope)
    return seen
