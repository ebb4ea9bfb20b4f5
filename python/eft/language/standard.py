"""Triton's module of the functions that it writes in the language. Libraries use a few of its private ones."""

from __future__ import annotations

from .._host import constexpr_function
from .._jit import jit
from . import core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = core.__getattr__


@constexpr_function
def _log2(i: int) -> int:
    return max(i.bit_length() - 1, 0)


@constexpr_function
def _is_power_of_two(i: int) -> bool:
    return i.bit_count() == 1


@jit
def _sum_combine(a: Any, b: Any) -> Any:
    return a + b


@jit
def _prod_combine(a: Any, b: Any) -> Any:
    return a * b


@jit
def _elementwise_max(a: Any, b: Any) -> Any:
    return core.maximum(a, b)


@jit
def _elementwise_min(a: Any, b: Any) -> Any:
    return core.minimum(a, b)
