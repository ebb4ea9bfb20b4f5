"""Eft runs Triton kernels on NVIDIA GPUs and on CPUs: `import eft as triton`, or `eft.install()`."""

from . import _aggregate, _eft, _host, language
from ._aggregate import aggregate
from ._alias import install
from ._compiled import CompiledKernel
from ._host import cdiv, constexpr_function, next_power_of_2
from ._jit import JITFunction, jit
from .errors import CompilationError, DeviceError, Error, KernelFault, OutOfResources, ToolError

__version__ = _eft.version

__all__ = [
    "CompilationError",
    "CompiledKernel",
    "DeviceError",
    "Error",
    "JITFunction",
    "KernelFault",
    "OutOfResources",
    "ToolError",
    "aggregate",
    "cdiv",
    "constexpr_function",
    "install",
    "jit",
    "language",
    "next_power_of_2",
]

vars(language).update(aggregate_replace=_aggregate.aggregate_replace)
_host.publish_builtins()
