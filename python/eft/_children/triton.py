"""What `import triton` finds in a process started by one that runs under Eft. It gives way to the real alias."""

import sys
from types import FrameType

import eft

eft.install()

# The import is repeated in the name of whoever asked, since PyTorch gets another answer.
_frame: FrameType | None = sys._getframe(1)
while _frame and "importlib" in _frame.f_globals.get("__name__", ""):
    _frame = _frame.f_back
__import__("triton", _frame.f_globals if _frame else None)
