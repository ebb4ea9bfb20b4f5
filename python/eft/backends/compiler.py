"""What code is generated for."""

from typing import NamedTuple


class GPUTarget(NamedTuple):
    backend: str  # "cuda" or "cpu", which is also PyTorch's name for the device
    arch: int | str  # 90 for sm_90, or the processor's instruction set
    warp_size: int
