"""The names that libraries take from Triton's compiler. A kernel compiles by `warmup`, or at its first launch."""

from . import compiler, errors
from .compiler import CompiledKernel
from .errors import CompilationError

__all__ = ["CompilationError", "CompiledKernel", "compiler", "errors"]
