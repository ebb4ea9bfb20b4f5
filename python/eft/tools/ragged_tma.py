"""Descriptors for an array that is a run of slices of unequal length, where an access stops at the end of its slice.

The ragged axis is given a fixed, large length, and an index on it is shifted so that the slice's end falls on that
bound. Two more axes, with blocks of one element, undo the shift in the address.
"""

# mypy: disable-error-code="call-arg, misc, has-type"
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from .._jit import jit
from .tensor_descriptor import TensorDescriptor, element_strides

_BOUND = 1 << 30


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    shape, strides = list(T.shape), element_strides(T)
    if shape[ragged_dim] > _BOUND:
        raise ValueError(f"a ragged axis may have {_BOUND} elements, not {shape[ragged_dim]}")
    shape[ragged_dim] = _BOUND
    stride = strides[ragged_dim]
    return TensorDescriptor(T, [_BOUND + 1, _BOUND + 1, *shape], [-stride, stride, *strides], [1, 1, *block_shape])


@jit
def to_ragged_indices(slice_off: Any, slice_size: Any, row: Any) -> Any:
    """The offsets on the two added axes and on the ragged one."""
    return _BOUND, slice_off + slice_size, _BOUND - slice_size + row


@jit
def _offsets(slice_off: Any, slice_size: Any, coords: Any, ragged_dim: tl.constexpr) -> Any:
    shift, end, row = to_ragged_indices(slice_off, slice_size, coords[ragged_dim])
    return shift, end, *coords[:ragged_dim], row, *coords[ragged_dim:][1:]


@jit
def load_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: Any = 0) -> Any:
    return TMA.load(_offsets(slice_off, slice_size, coords, ragged_dim)).reshape(TMA.block_shape[2:])


@jit
def store_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: Any = 0) -> None:
    TMA.store(_offsets(slice_off, slice_size, coords, ragged_dim), data)


@jit
def atomic_add_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: Any = 0) -> None:
    TMA.atomic_add(_offsets(slice_off, slice_size, coords, ragged_dim), data)
