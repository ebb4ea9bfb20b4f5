"""Where Triton keeps `set_allocator`."""

from .._jit import set_allocator

__all__ = ["set_allocator"]
