"""Lets a package offer names whose modules it has not imported yet."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _imported(name: str) -> object:
    __import__(name)
    return sys.modules[name]


def lazy_attributes(package: str, names_by_module: dict[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A __getattr__ for `package` that finds its public submodules, and the given names of modules under `eft`."""

    def find(name: str) -> object:
        for module, names in names_by_module.items():
            if name in names:
                return vars(sys.modules[package]).setdefault(name, getattr(_imported("eft." + module), name))
        try:
            if not name.startswith("_"):
                return _imported(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
