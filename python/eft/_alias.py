"""Answers `import triton` with Eft."""

from __future__ import annotations

import builtins
import os
import sys
from types import CodeType, FrameType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from importlib.machinery import ModuleSpec

# The Triton release whose language Eft speaks. Libraries choose their kernels by it, and some refuse
# to run on Hopper below this one, for wrong results that Eft does not have.
TRITON_VERSION = "3.7.1"

# Holds a `triton` that installs Eft in a new process.
FOLDER_FOR_CHILDREN = os.path.join(os.path.dirname(__file__), "_children")

# "1" lets PyTorch's "cuda" be the CPU where there is no GPU. `python -m eft` sets it, unless it is set already.
CUDA_ON_CPU = "EFT_CUDA_ON_CPU"

# The top-level packages that have imported `triton`.
kernel_packages: set[str] = set()


def _is_under(package: str, name: str) -> bool:
    return name.partition(".")[0] == package


def package_of(namespace: Mapping[str, object]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_programs_own(namespace: Mapping[str, object]) -> bool:
    """Whether these globals are of a module that is neither an installed package nor Python's, PyTorch's or Eft's."""
    package, path = package_of(namespace), str(namespace.get("__file__"))
    if package == "__main__":
        return True
    is_installed = "site-packages" in path or "dist-packages" in path or path.startswith(os.path.dirname(os.__file__))
    return not is_installed and package not in ("torch", "eft")


def _names_cuda(constant: object) -> bool:
    if isinstance(constant, CodeType):
        return not {"cuda", "is_cuda"}.isdisjoint(constant.co_names) or _names_cuda(constant.co_consts)
    if isinstance(constant, (tuple, frozenset)):
        return any(map(_names_cuda, constant))
    return isinstance(constant, str) and constant.rpartition("=")[2].partition(":")[0] == "cuda"


class _CudaWatch:
    """Waits until PyTorch is loaded and the program has named CUDA, in its arguments or in code that imports anything.
    Until then nothing of PyTorch is touched, and nothing asks for a GPU."""

    def __init__(self) -> None:
        self._is_waiting = os.environ.get(CUDA_ON_CPU) == "1"
        self._is_named = _names_cuda(tuple(sys.argv))
        self._latest: CodeType | None = None

    def notice(self, importer: FrameType | None) -> None:
        if not self._is_waiting or not importer or not is_programs_own(importer.f_globals):
            return
        if not self._is_named and importer.f_code is not self._latest:
            self._latest = importer.f_code
            self._is_named = _names_cuda(importer.f_code)
        torch = sys.modules.get("torch")
        if self._is_named and torch and not getattr(getattr(torch, "__spec__", None), "_initializing", True):
            self._is_waiting = False
            if not torch.cuda.device_count():  # which, unlike is_available(), does not start CUDA
                from ._cuda_on_cpu import begin

                begin()


class _TritonFinder:
    """Makes each triton.x the very module eft.x. The top module is a copy, so that it has a version of its own."""

    def __init__(self) -> None:
        self._sees_imports = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "torch":
            self.see_imports()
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
            public = {name: value for name, value in vars(real).items() if not name.startswith("_")}
            vars(module).update(public, __version__=TRITON_VERSION, __file__=real.__file__)
            vars(module).update(__getattr__=real.__getattr__, __all__=real.__all__)
        else:
            sys.modules[module.__name__] = real

    def see_imports(self) -> None:
        """PyTorch's compiler reaches into Triton's own internals as soon as `import triton` succeeds. To PyTorch's
        modules alone it fails, so they behave as they do where Triton is not installed."""
        if self._sees_imports:
            return
        self._sees_imports = True
        ordinary_import, cuda_watch = builtins.__import__, _CudaWatch()

        def import_unless_torch_asks(
            name: str,
            globals: Mapping[str, object] | None = None,
            locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> ModuleType:
            if not level and globals and _is_under("triton", name):
                if package_of(globals) == "torch":
                    raise ModuleNotFoundError("Eft answers for Triton here, but not to PyTorch's compiler", name=name)
                kernel_packages.add(package_of(globals))
            module = ordinary_import(name, globals, locals, fromlist, level)
            importer = sys._getframe().f_back
            while globals and importer and importer.f_globals is not globals:  # an import made in another's name
                importer = importer.f_back
            cuda_watch.notice(importer if globals else None)
            return module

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
    if "torch" in sys.modules or os.environ.get(CUDA_ON_CPU) == "1":
        finder.see_imports()
