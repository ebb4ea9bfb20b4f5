"""Answers `import triton` with Eft."""

from __future__ import annotations

import builtins
import os
import sys
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from importlib.machinery import ModuleSpec

# The Triton release whose language Eft speaks. Libraries choose their kernels by it.
TRITON_VERSION = "3.6.0"

# Holds a `triton` that installs Eft in a new process.
FOLDER_FOR_CHILDREN = os.path.join(os.path.dirname(__file__), "_children")


def _is_under(package: str, name: str) -> bool:
    return name.partition(".")[0] == package


class _TritonFinder:
    """Makes each triton.x the very module eft.x. The top module is a copy, so that it has a version of its own."""

    def __init__(self) -> None:
        self._hides_from_torch = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "torch":
            self.hide_from_torch()
        if not _is_under("triton", name):
            return None
        from importlib.machinery import ModuleSpec, PathFinder

        ours = "eft" + name.removeprefix("triton")
        parent = sys.modules.get(ours.rpartition(".")[0])
        if ours not in sys.modules and not PathFinder.find_spec(ours, getattr(parent, "__path__", [])):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        ours = "eft" + module.__name__.removeprefix("triton")
        __import__(ours)
        real = sys.modules[ours]
        if ours == "eft":
            vars(module).update({name: getattr(real, name) for name in real.__all__})
            vars(module).update(errors=real.errors, __version__=TRITON_VERSION, __file__=real.__file__)
        else:
            sys.modules[module.__name__] = real

    def hide_from_torch(self) -> None:
        """PyTorch's compiler reaches into Triton's own internals as soon as `import triton` succeeds. To PyTorch's
        modules alone it fails, so they behave as they do where Triton is not installed."""
        if self._hides_from_torch:
            return
        self._hides_from_torch = True
        ordinary_import = builtins.__import__

        def import_unless_torch_asks(
            name: str,
            globals: Mapping[str, object] | None = None,
            locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> ModuleType:
            if not level and globals and _is_under("triton", name) and _is_under("torch", str(globals.get("__name__"))):
                raise ModuleNotFoundError("Eft answers for Triton here, but not to PyTorch's compiler", name=name)
            return ordinary_import(name, globals, locals, fromlist, level)

        builtins.__import__ = import_unless_torch_asks


def install() -> None:
    """From now on `import triton` gives Eft, in this process and its multiprocessing workers, even if Triton is
    installed."""
    if any(isinstance(finder, _TritonFinder) for finder in sys.meta_path):
        return
    for name in [name for name in sys.modules if _is_under("triton", name)]:
        del sys.modules[name]
    finder = _TritonFinder()
    sys.meta_path.insert(0, finder)
    sys.path.insert(1, FOLDER_FOR_CHILDREN)  # multiprocessing hands sys.path to the processes that it spawns
    if "torch" in sys.modules:
        finder.hide_from_torch()
