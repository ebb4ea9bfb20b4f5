"""What kind of device there is. In a kernel these are the compiler's own, and answer for the device of the launch."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def current_target() -> Any:
    from ..runtime import driver

    return driver.active.get_current_target()


def is_cuda() -> bool:
    return bool(current_target().backend == "cuda")


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return is_cuda() and current_target().arch >= 10 * major + minor


def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
