"""The kernel language, `tl`. Its functions are the compiler's: importing `eft` adds an object for each of them."""

from .core import *  # noqa: F403
