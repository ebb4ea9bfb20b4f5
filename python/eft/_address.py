"""Finds out what an integer is the address of, for the extension."""

import sys
from types import FrameType
from typing import Any

# Modules whose frames may lie between the launching one and the kernel.
_GO_BETWEENS = "eft.", "torch._dynamo."


def _address_of(value: Any) -> int | None:
    """Asks only what is certainly an array, since a frame may hold anything."""
    kind = type(value)
    try:
        if hasattr(kind, "data_ptr") and hasattr(value, "dtype"):
            return int(value.data_ptr())
        for interface in "__array_interface__", "__cuda_array_interface__":
            if hasattr(kind, interface) and hasattr(kind, "__setitem__"):
                return int(getattr(value, interface)["data"][0])
    except (AttributeError, RuntimeError, TypeError):  # it has no memory, as a sparse tensor has not
        pass
    return None


def _launching_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_GO_BETWEENS):
        frame = frame.f_back
    return frame


def array_at(address: int) -> object:
    """The array that starts there among the launching frame's locals and globals, or else the integer."""
    frame = _launching_frame()
    variables = [*frame.f_locals.items(), *frame.f_globals.items()] if frame and address else []
    found = [(name, value) for name, value in variables if _address_of(value) == address]
    types = {str(value.dtype).rpartition(".")[2]: name for name, value in found}
    if len(types) > 1:
        arrays = " and ".join(f"'{name}' of {dtype}" for dtype, name in types.items())
        raise TypeError(
            f"it is used as a pointer, and both {arrays} start at that address; "
            "pass the array itself, or annotate the parameter with tl.pointer_type(...)"
        )
    return found[0][1] if found else address


def gpu_holding(address: int) -> int | None:
    """PyTorch's current GPU, if the address is in its memory."""
    if "torch.cuda" not in sys.modules:
        return None
    from ._library import open_device
    from .runtime.driver import started_torch_cuda

    cuda = started_torch_cuda()
    return int(cuda.current_device()) if cuda and open_device(f"cuda:{cuda.current_device()}").holds(address) else None
