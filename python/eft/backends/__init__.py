"""Of Triton's back ends, only the description of a target."""

from . import compiler

__all__ = ["compiler"]
