"""Triton's `runtime` package. Its larger parts are imported when they are first used."""

from .._lazy import lazy_attributes

__getattr__ = lazy_attributes(
    __name__,
    {
        "runtime.autotuner": ("Autotuner", "Config", "Heuristics", "autotune", "heuristics"),
        "runtime.jit": ("JITFunction", "KernelInterface", "MockTensor", "TensorWrapper", "reinterpret"),
        "errors": ("InterpreterError", "OutOfResources"),
    },
)
