"""Kernels, and the things that stand in for their arguments."""

from __future__ import annotations

from .._host import ConstexprFunction, constexpr_function
from .._jit import JITFunction, KernelInterface, KernelParam, MockTensor, jit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "reinterpret",
]


class TensorWrapper:
    """A PyTorch tensor's memory, which kernels see as elements of another type."""

    def __init__(self, base: Any, dtype: object) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        if name in (
            "data",
            "data_ptr",
            "device",
            "element_size",
            "numel",
            "shape",
            "size",
            "stride",
            "untyped_storage",
        ):
            return getattr(self.base, name)
        raise AttributeError(f"a reinterpreted tensor has no attribute {name!r}; use its `base`")

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: object) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def new_empty(self, sizes: object) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def zero_(self) -> None:
        self.base.zero_()

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: object) -> Any:
    """The same bits as `dtype`, for a kernel's argument."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)
    if not hasattr(tensor, "data_ptr"):
        raise TypeError(f"reinterpret takes a tensor, not {type(tensor).__name__}; for a NumPy array, use its view()")
    return TensorWrapper(tensor, dtype)
