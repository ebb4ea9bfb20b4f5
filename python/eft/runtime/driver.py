"""`driver.active` answers for the device that a program would put its tensors on: the current GPU, or else the CPU."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import _eft
from .._library import Device, open_device
from ..backends.compiler import GPUTarget

# What every GPU from sm_75 on has in a multiprocessor. The CPU claims the same, and an A100's shared memory, so that
# code that sizes its tiles or its grid by these works there too.
REGISTERS, WARP_SIZE, CPU_SHARED_MEMORY = 65536, 32, 163 << 10


def started_torch_cuda() -> Any:
    """torch.cuda, if the program has used a GPU through it."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


def target_of(device: Device) -> GPUTarget:
    if device.kind == "cuda":
        return GPUTarget("cuda", device.info.capability, WARP_SIZE)
    return GPUTarget("cpu", device.info.target.decode(), WARP_SIZE)


class Driver:
    @property
    def utils(self) -> "Driver":
        return self

    def _has_gpu(self) -> bool:
        return os.environ.get("EFT_DEVICE") not in ("cpu", "sim") and _eft.cuda_device_count() > 0

    def _device(self, index: int | None = None) -> Device:
        if self._has_gpu():
            return open_device(f"cuda:{self.get_current_device() if index is None else index}")
        return open_device(os.environ.get("EFT_DEVICE") or "cpu")

    def is_active(self) -> bool:
        return True

    def get_current_device(self) -> int:
        cuda = started_torch_cuda()
        return int(cuda.current_device()) if cuda else 0

    def set_current_device(self, index: int) -> None:
        self.get_device_interface().set_device(index)

    def get_current_stream(self, index: int | None = None) -> int:
        cuda = started_torch_cuda()
        return int(cuda.current_stream(index).cuda_stream) if cuda else 0

    def get_current_target(self) -> GPUTarget:
        return target_of(self._device())

    def get_device_capability(self, index: int | None = None) -> tuple[int, int]:
        return divmod(int(self._device(index).info.capability), 10)

    def get_device_properties(self, index: Any = None) -> dict[str, int]:
        info = self._device(getattr(index, "index", index)).info
        return {
            "max_shared_mem": info.shared_memory or CPU_SHARED_MEMORY,
            "max_num_regs": REGISTERS,
            "multiprocessor_count": info.multiprocessors,
            "warpSize": WARP_SIZE,
        }

    def get_active_torch_device(self) -> Any:
        import torch

        if self._has_gpu():
            return torch.device("cuda", self.get_current_device())
        # Callers go on to use getattr(torch, device.type) as they would torch.cuda and its streams.
        vars(torch.cpu).setdefault("set_stream", lambda stream: None)
        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda if self._has_gpu() else torch.cpu

    def get_benchmarker(self) -> Callable[..., Any]:
        """A `do_bench` brief enough for autotuning."""
        from ..testing import do_bench

        return partial(do_bench, warmup=0.5, rep=3)


active = default = Driver()

# In Triton, `runtime.driver` and `runtime.driver.driver` are one object.
driver = sys.modules[__name__]
