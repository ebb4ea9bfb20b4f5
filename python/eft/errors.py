"""What Eft raises. A mistake in a call's own arguments is a plain TypeError or ValueError."""


class Error(Exception):
    """The base of all of Eft's exceptions."""


class CompilationError(Error):
    """A mistake in a kernel's source. The message points at it."""


class CompileTimeAssertionFailure(CompilationError):
    """A tl.static_assert refuses the kernel's constants."""


class AutotunerError(Error):
    """An autotuner has nothing that it can try."""


class OutOfResources(Error):
    """The kernel needs more shared memory or registers than the device has."""


class KernelFault(Error, RuntimeError):
    """A running kernel went wrong, as by an access outside its arrays."""


class DeviceError(Error, RuntimeError):
    """The GPU's driver is missing or failed."""


class ToolError(Error, RuntimeError):
    """The C compiler that builds code for the CPU is missing or failed."""


# Triton's names, for code that catches them. Its assembler refuses a kernel that has too many registers.
TritonError = Error
PTXASError = OutOfResources
InterpreterError = CompilationError
