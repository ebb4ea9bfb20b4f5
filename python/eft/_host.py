"""The host's side of the language: the objects that kernels know by name, and the functions that they call here."""

from __future__ import annotations

import builtins
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType

from . import _eft
from .language.core import Builtin, unwrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

builtins_by_name: dict[str, object] = {}


def cdiv(x: int, y: int) -> int:
    """x / y, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least n; 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


class ConstexprFunction:
    """A Python function that kernels call on constants, while they compile."""

    def __init__(self, fn: Callable[..., object]) -> None:
        self.fn = fn
        self.__name__ = fn.__name__
        self.__module__ = fn.__module__
        self.__doc__ = fn.__doc__

    def __call__(self, /, *args: object, **keywords: object) -> object:
        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in keywords.items()})

    def __get__(self, instance: object, owner: object = None) -> object:
        return self if instance is None else MethodType(self, instance)


constexpr_function = ConstexprFunction


def _submodule(parent: ModuleType, name: str) -> ModuleType:
    if not hasattr(parent, name):
        module = sys.modules[f"{parent.__name__}.{name}"] = ModuleType(f"{parent.__name__}.{name}")
        module.__path__ = []
        module.__spec__ = type(__spec__)(module.__name__, None, is_package=True)  # without importing importlib
        setattr(parent, name, module)
    found: ModuleType = getattr(parent, name)
    return found


def publish_builtins() -> None:
    """Gives each of the language's names an object, unless the package defines one, and tells the extension."""
    for dotted in _eft.list_builtins():
        *parents, name = dotted.split(".")
        module = sys.modules["eft"]
        for parent in parents:
            module = _submodule(module, parent)
        builtins_by_name[dotted] = vars(module).setdefault(name, Builtin(dotted))
    for name, value in vars(builtins).items():
        if isinstance(value, (type, BuiltinFunctionType)) and name.islower() and not name.startswith("_"):
            builtins_by_name["builtins." + name] = value
    _eft.builtin_names.update({id(value): name for name, value in builtins_by_name.items()})


def named_tuple(fields: dict[str, object]) -> object:
    """A kernel's named tuple or aggregate, as an argument of a host function."""
    from collections import namedtuple

    if "__class__" in fields:
        made: object = object.__new__(fields.pop("__class__"))  # type: ignore[arg-type]
        vars(made).update(fields)
        return made
    return namedtuple("Fields", fields)(**fields)


def _names_in(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names_in(nested))]


def _is_filled(cell: object) -> bool:
    try:
        return hasattr(cell, "cell_contents")
    except ValueError:
        return False


def variables_read_by(callee: object) -> list[tuple[object, str]]:
    """Each (dict or cell, name) that a call may read: the function's globals and closure, the attributes that it names
    of the modules among them, and the same for the constexpr functions and the neighbours that it calls."""
    variables: list[tuple[object, str]] = []
    visited: set[FunctionType] = set()

    def visit(value: object, home: dict[str, object] | None) -> None:
        if isinstance(value, MethodType):
            value = value.__func__
        if isinstance(value, ConstexprFunction):
            value, home = value.fn, None
        if not isinstance(value, FunctionType) or value in visited:
            return
        if home is not None and value.__globals__ is not home:
            return
        visited.add(value)
        names = _names_in(value.__code__)
        cells = list(filter(_is_filled, value.__closure__ or ()))
        variables.extend((cell, "cell_contents") for cell in cells)
        found = [cell.cell_contents for cell in cells]

        def read(scope: dict[str, object]) -> None:
            variables.extend((scope, name) for name in names if name in scope)
            found.extend(scope[name] for name in names if name in scope)

        read(value.__globals__)
        for module in [item for item in found if isinstance(item, ModuleType)]:
            read(vars(module))
        for item in found:
            visit(item, value.__globals__)

    visit(callee, None)
    return variables
