"""The kernel language, `tl`. Its functions are the compiler's: importing `eft` adds an object for each of them."""

from .._lazy import lazy_attributes
from . import target_info  # noqa: F401
from .core import *  # noqa: F403

__getattr__ = lazy_attributes(__name__, {})
