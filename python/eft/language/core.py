"""The language's types and constants, as the host sees them."""

from __future__ import annotations

import _operator
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

__all__ = [
    *("constexpr", "dtype", "pointer_type", "tensor", "const", "PropagateNan", "void", "pi32_t"),
    *("get_int_dtype", "str_to_ty", "TRITON_MAX_TENSOR_NUMEL"),
    *("int1", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8e4nv", "float8e5", "float8e4b15", "float16", "bfloat16", "float32", "float64"),
]

TRITON_MAX_TENSOR_NUMEL = 1 << 20


class Builtin:
    """One of the language's functions, such as `tl.load`."""

    def __init__(self, dotted_name: str) -> None:
        self.__name__ = dotted_name.rpartition(".")[2]
        self._spelling = dotted_name.replace("language.", "tl.", 1)

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise RuntimeError(f"{self._spelling} works only inside a kernel; call it in a function decorated with @jit")

    def __repr__(self) -> str:
        return f"<kernel function {self._spelling}>"


class Record:
    """An object that a kernel receives field by field."""

    def _as_fields(self) -> tuple[object, ...]:
        """A `fields_type` that holds its class, as a constant, and then its values."""
        raise NotImplementedError


_fields_types: dict[tuple[str, ...], type[tuple[object, ...]]] = {}


def fields_type(*names: str) -> type[tuple[object, ...]]:
    if names not in _fields_types:
        _fields_types[names] = type("Fields", (tuple,), {"__slots__": (), "_fields": ("__class__", *names)})
    return _fields_types[names]


class constexpr:
    """As an annotation, marks a parameter that is compiled in. `constexpr(value)` is such a constant anywhere, and on
    the host it computes like its value."""

    __slots__ = ("value",)
    value: Any

    def __init__(self, value: object) -> None:
        object.__setattr__(self, "value", unwrap(value))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a constexpr cannot be changed; bind the name to a new one")

    def __reduce__(self) -> tuple[object, ...]:
        return constexpr, (self.value,)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return _operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[object]:
        yield from self.value

    def __getitem__(self, key: object) -> object:
        return self.value[unwrap(key)]

    def __call__(self, /, *args: object, **keywords: object) -> object:
        return self.value(*args, **keywords)


def unwrap(value: object) -> object:
    return value.value if isinstance(value, constexpr) else value


_unwrap_if_constexpr = unwrap


def _forward_operators() -> None:
    def forwarded(operate: Callable[..., object], order: int) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(operate(*map(unwrap, operands[::order])))

    for name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
        operate = getattr(_operator, name + "_" if name in ("and", "or") else name)
        setattr(constexpr, f"__{name}__", forwarded(operate, 1))
        setattr(constexpr, f"__r{name}__", forwarded(operate, -1))
    for name in "lt le gt ge eq ne neg pos invert".split():
        setattr(constexpr, f"__{name}__", forwarded(getattr(_operator, name), 1))


_forward_operators()

# Libraries that copied Triton's sort use this as a default.
CONSTEXPR_0 = constexpr(0)

# In the order of eft_scalar: each type's width, and for a float its fraction bits and exponent bias.
_SCALARS: dict[str, tuple[int, ...]] = {
    "void": (0,),
    "int1": (1,),
    **{f"{kind}{width}": (width,) for kind in ("int", "uint") for width in (8, 16, 32, 64)},
    "fp8e4nv": (8, 3, 7),
    "fp8e5": (8, 2, 15),
    "fp8e4b15": (8, 3, 15),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}


class dtype:
    """An element type. Beside the methods here, it has a test for each type: `is_fp32()`, `is_int64()` and so on."""

    SINT_TYPES = ["int8", "int16", "int32", "int64"]
    UINT_TYPES = ["int1", "uint8", "uint16", "uint32", "uint64"]
    STANDARD_FP_TYPES = ["fp16", "bf16", "fp32", "fp64"]
    FP_TYPES = ["fp8e4nv", "fp8e5", "fp8e4b15", *STANDARD_FP_TYPES]

    def __init__(self, name: str) -> None:
        if name not in _SCALARS:
            raise ValueError(f"there is no dtype {name!r}; choose from {', '.join(_SCALARS)}")
        self.name = name
        self._code = list(_SCALARS).index(name)  # for the extension: an eft_scalar, plus 256 for each indirection
        self.primitive_bitwidth, *floating = _SCALARS[name]
        self.itemsize = self.primitive_bitwidth // 8
        if floating:
            self.fp_mantissa_width, self.exponent_bias = floating
        elif self.is_int():
            self.int_bitwidth = self.primitive_bitwidth

    @property
    def scalar(self) -> dtype:
        return self

    def is_floating(self) -> bool:
        return self.name in self.FP_TYPES

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.is_floating() and not self.is_standard_floating()

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_ptr(self) -> bool:
        return False

    def is_block(self) -> bool:
        return False

    def is_const(self) -> bool:
        return False

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return -self.get_int_max_value() - 1 if self.is_int_signed() else 0

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return "tl." + self.name.replace("fp", "float").replace("bf", "bfloat")


for _name in _SCALARS:
    setattr(dtype, "is_" + _name, lambda self, name=_name: self.name == name)


class pointer_type(dtype):
    """The type of a pointer to `element_ty`."""

    def __init__(self, element_ty: object, address_space: int = 1, const: bool = False) -> None:
        element_ty = unwrap(element_ty)
        if not isinstance(element_ty, dtype):
            raise TypeError(f"pointer_type takes a dtype such as tl.float32, not {element_ty!r}")
        self.element_ty = element_ty
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{element_ty}>"
        self._code = element_ty._code + 256

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const

    def __repr__(self) -> str:
        return self.name


_dtypes = [dtype(name) for name in _SCALARS]
void, int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64 = _dtypes[:10]
float8e4nv, float8e5, float8e4b15, float16, bfloat16, float32, float64 = _dtypes[10:]
pi32_t = pointer_type(int32)


def dtype_of(scalar: int, indirection: int) -> dtype:
    """From an eft_type."""
    return pointer_type(dtype_of(scalar, indirection - 1)) if indirection else _dtypes[scalar]


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return int1 if bitwidth == 1 else dtype(f"{'int' if signed else 'uint'}{unwrap(bitwidth)}")


def str_to_ty(name: str, constant: object = None) -> dtype:
    """From a signature's spelling, as "*fp32" or "u8"."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    return get_int_dtype(int(name[1:]), name[0] == "i") if name[0] in "iu" and name[1:].isdigit() else dtype(name)


class tensor:
    """As an annotation, marks a run-time value: a scalar or a tile."""


class const:
    """As an annotation, marks a pointer that the kernel only reads."""


class PropagateNan:
    """What `minimum`, `maximum` and `clamp` give for a NaN: the other operand (NONE), or NaN (ALL)."""

    NONE = constexpr("none")
    ALL = constexpr("all")


def must_use_result(function: Any, message: str | None = None) -> Any:
    """Triton's mark for a function whose result must not be dropped, with or without a message. Eft does not check."""
    return must_use_result if isinstance(function, str) else function


def __getattr__(name: str) -> Any:
    """Triton defines most of the language in this module. Its builtins are compiled here like any other function."""
    package = sys.modules["eft"]
    if name in ("builtin", "_aggregate"):
        return package.jit if name == "builtin" else package.aggregate
    if name.startswith("_") or name not in vars(package.language):
        raise AttributeError(f"the language has no attribute {name!r}")
    return vars(package.language)[name]
