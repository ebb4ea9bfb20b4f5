"""Where Triton keeps what a launch returns."""

from .._compiled import CompiledKernel

__all__ = ["CompiledKernel"]
