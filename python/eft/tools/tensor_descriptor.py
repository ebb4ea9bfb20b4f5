"""Tensor descriptors that the host makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..language.core import Record, constexpr, fields_type

_Fields = fields_type("base", "shape", "strides", "block_shape", "padding", "round_f32_to_tf32")
_CLASS = constexpr("tensor_descriptor")


@dataclass
class TensorDescriptor(Record):
    """An array and the shape of the blocks that a kernel takes from it. Strides count elements. The fields are read at
    each launch, so a hook may change them."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        if not len(self.shape) == len(self.strides) == len(self.block_shape) > 0:
            sizes = f"{list(self.shape)}, {list(self.strides)} and {list(self.block_shape)}"
            raise ValueError(f"a descriptor's shape, strides and block_shape need one length, unlike {sizes}")
        if self.padding not in ("zero", "nan"):
            raise ValueError(f"a descriptor's padding must be 'zero' or 'nan', not {self.padding!r}")

    @classmethod
    def from_tensor(
        cls, tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        return cls(tensor, tensor.shape, element_strides(tensor), block_shape, padding, round_f32_to_tf32)

    def _as_fields(self) -> tuple[object, ...]:
        constants = tuple(self.block_shape), self.padding, self.round_f32_to_tf32
        return _Fields((_CLASS, self.base, tuple(self.shape), tuple(self.strides), *map(constexpr, constants)))


def element_strides(array: Any) -> Sequence[int]:
    """PyTorch counts elements, and NumPy and CuPy count bytes."""
    strides: Sequence[int] = (
        array.stride() if hasattr(array, "stride") else [stride // array.itemsize for stride in array.strides]
    )
    return strides
