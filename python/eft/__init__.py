"""Eft runs Triton kernels on NVIDIA GPUs and on CPUs: `import eft as triton`, or `eft.install()`."""

from . import _aggregate, _eft, _host, language
from ._aggregate import aggregate
from ._alias import install
from ._compiled import CompiledKernel
from ._host import cdiv, constexpr_function, next_power_of_2
from ._jit import JITFunction, KernelInterface, MockTensor, jit, set_allocator
from ._lazy import lazy_attributes
from .errors import (
    CompilationError,
    DeviceError,
    Error,
    InterpreterError,
    KernelFault,
    OutOfResources,
    ToolError,
    TritonError,
)
from .language.core import must_use_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import testing
    from .runtime.autotuner import Config, autotune, heuristics
    from .runtime.jit import TensorWrapper, reinterpret
del TYPE_CHECKING

__version__ = _eft.version

__all__ = [
    "CompilationError",
    "CompiledKernel",
    "Config",
    "DeviceError",
    "Error",
    "InterpreterError",
    "JITFunction",
    "KernelFault",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "ToolError",
    "TritonError",
    "aggregate",
    "autotune",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "install",
    "jit",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "set_allocator",
    "testing",
]

__getattr__ = lazy_attributes(
    __name__,
    {"runtime.autotuner": ("Config", "autotune", "heuristics"), "runtime.jit": ("TensorWrapper", "reinterpret")},
)

vars(language).update(aggregate_replace=_aggregate.aggregate_replace)
_host.publish_builtins()
