"""Classes whose instances kernels make, pass and keep in variables."""

from __future__ import annotations

from types import FunctionType, SimpleNamespace

from ._host import ConstexprFunction
from ._jit import JITFunction
from .language.core import Record, constexpr, fields_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Aggregate(Record):
    """What `aggregate` adds to a class. The compiler reads `_fields`, and finds the methods in `_in_kernels`."""

    _fields: tuple[str, ...]
    _constants: set[str]
    _lineage: tuple[type, ...]  # itself and the aggregates that it extends
    _in_kernels: SimpleNamespace

    def __init__(self, /, *args: object, **keywords: object) -> None:
        given = dict(zip(self._fields, args), **keywords)
        missing = [name for name in self._fields if name not in given and not hasattr(self, name)]
        if missing or len(given) != len(args) + len(keywords) or given.keys() - self._fields:
            raise TypeError(f"{type(self).__name__} needs one value for each of its fields, {self._fields}")
        for name, value in given.items():
            setattr(self, name, constexpr(value) if name in self._constants else value)

    def _as_fields(self) -> tuple[object, ...]:
        values = (
            constexpr(getattr(self, name)) if name in self._constants else getattr(self, name) for name in self._fields
        )
        return fields_type(*self._fields)((constexpr(type(self)), *values))


def _for_kernels(member: Any) -> JITFunction | None:
    """A method runs on the kernel's values, so it is compiled whatever its decorators are."""
    if isinstance(member, (staticmethod, classmethod)):
        return _for_kernels(member.__func__)
    if isinstance(member, (property, ConstexprFunction)):
        return _for_kernels(member.fget if isinstance(member, property) else member.fn)
    if isinstance(member, FunctionType):
        return JITFunction(member)
    return member if isinstance(member, JITFunction) else None


def aggregate(cls: type) -> type:
    """Makes an immutable record of a class. Its fields are its annotations, after those of the classes it extends."""
    own = {name: member for name, member in vars(cls).items() if name not in ("__dict__", "__weakref__")}
    bases = [base for base in cls.__bases__ if base is not object]
    if strangers := [base.__name__ for base in bases if not issubclass(base, Aggregate)]:
        raise TypeError(f"the aggregate {cls.__name__} can extend only other aggregates, not {strangers[0]}")

    annotations: dict[str, object] = {}
    methods: dict[str, JITFunction] = {}
    for base in reversed(bases):
        annotations |= base.__annotations__
        methods |= vars(base._in_kernels)  # type: ignore[attr-defined]
    annotations |= cls.__annotations__
    for name, member in own.items():
        if not name.startswith("__annotate") and (compiled := _for_kernels(member)):
            methods[name] = compiled
            if isinstance(member, staticmethod) and isinstance(member.__func__, FunctionType):
                own[name] = compiled

    own |= {
        "__qualname__": cls.__qualname__,
        "__annotations__": annotations,
        "_fields": tuple(annotations),
        "_constants": {name for name, annotation in annotations.items() if "constexpr" in str(annotation)},
        "_in_kernels": SimpleNamespace(**methods),
    }
    made: Any = type(cls.__name__, (*bases, Aggregate), own)
    made._lineage = made.__mro__[: made.__mro__.index(Aggregate)]
    return made  # type: ignore[no-any-return]


def aggregate_replace(instance: Aggregate, /, **changes: object) -> Aggregate:
    """A copy with other values in some fields."""
    if not isinstance(instance, Aggregate):
        raise TypeError(f"aggregate_replace needs an aggregate, not {type(instance).__name__}")
    copy = object.__new__(type(instance))
    Aggregate.__init__(copy, **(vars(instance) | changes))
    return copy
