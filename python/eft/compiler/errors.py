"""Where Triton keeps the exceptions of its compiler."""

from ..errors import CompilationError, CompileTimeAssertionFailure, TritonError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "TritonError"]
