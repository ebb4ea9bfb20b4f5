"""The `jit` decorator. Launching is in the extension; this is only what happens once, or after a mistake."""

from __future__ import annotations

from types import FunctionType

from ._eft import Kernel
from ._source import source_of
from .language.core import constexpr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import NoReturn

    from ._compiled import CompiledKernel


def _is_constexpr(annotation: object) -> bool:
    return annotation is constexpr or (isinstance(annotation, str) and "constexpr" in annotation)


class _Placeholder:
    """Stands in `warmup` for an aligned array that overlaps no other."""

    def __init__(self, element: object, position: int) -> None:
        self.dtype = element
        self._address = (position + 1) * 2 * self.nbytes()

    def data_ptr(self) -> int:
        return self._address

    def nbytes(self) -> int:
        return 1 << 20

    def untyped_storage(self) -> _Placeholder:
        return self


class JITFunction(Kernel):
    """A function in the kernel language. `kernel[grid](...)` launches it, and other kernels may call it."""

    def __init__(
        self,
        fn: Callable[..., object],
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    ) -> None:
        function: object = fn
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
            raise TypeError(f"jit decorates a function defined with def, not {fn!r}")
        code = function.__code__
        self.fn = fn
        self.__name__ = function.__name__
        self.__qualname__ = function.__qualname__
        self.__module__ = function.__module__
        self.__doc__ = function.__doc__
        self.src = source_of(function)
        self.arg_names = names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self._constexprs = {name for name in names if _is_constexpr(function.__annotations__.get(name))}

        any_value = self._named("do_not_specialize", do_not_specialize)
        any_alignment = self._named("do_not_specialize_on_alignment", do_not_specialize_on_alignment)
        defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ())))
        defaults |= function.__kwdefaults__ or {}
        parameters = tuple(
            (name, name in self._constexprs, name in any_alignment, name in any_value)
            + ((defaults[name],) if name in defaults else ())
            for name in names
        )
        cells: dict[str, object] = dict(zip(code.co_freevars, function.__closure__ or ()))
        super().__init__(
            self.__name__, self.src, code.co_filename, code.co_firstlineno, function.__globals__, cells, parameters
        )

    def _named(self, option: str, parameters: Iterable[int | str] | None) -> set[str]:
        """Like Triton, this lets a list name parameters that the kernel lacks, so that kernels can share one."""
        given = {parameters} if isinstance(parameters, str) else set(parameters or ())
        names = {name for position, name in enumerate(self.arg_names) if name in given or position in given}
        if constants := names & self._constexprs:
            raise ValueError(f"{self.__name__}: {option} names '{min(constants)}', a constexpr; remove one of the two")
        return names

    def warmup(self, /, *args: object, grid: object, **keywords: object) -> CompiledKernel:
        """Compiles what `kernel[grid](...)` would run. A dtype may stand in for an array."""

        def stand_in(name: str, value: object) -> object:
            is_dtype = any(base.__name__ == "dtype" for base in type(value).__mro__)  # ours, NumPy's or PyTorch's
            if is_dtype and name in self.arg_names and name not in self._constexprs:
                return _Placeholder(value, self.arg_names.index(name))
            return value

        args = (*map(stand_in, self.arg_names, args), *args[len(self.arg_names) :])
        return self._compiler(grid)(*args, **{name: stand_in(name, value) for name, value in keywords.items()})

    def _explain(self, problem: str, detail: str | int) -> str:
        """Words the extension's refusal of a launch's arguments."""
        signature = f"{self.__name__}({', '.join(self.arg_names)})"
        if problem == "too many":
            return f"{signature} takes {len(self.arg_names)} arguments, but {detail} were given"
        if problem == "missing":
            return f"{signature} is missing the argument '{detail}'; pass it, or give the parameter a default"
        if problem == "repeated":
            return f"{signature} got the argument '{detail}' both by position and by name; pass it once"
        from difflib import get_close_matches

        known = [*self.arg_names, "num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "arch", "device"]
        by_lower = {name.lower(): name for name in known}
        close = get_close_matches(str(detail).lower(), by_lower, 1)
        advice = f"did you mean '{by_lower[close[0]]}'?" if close else "remove it, or add it to the kernel"
        return f"{signature} has no parameter or launch option '{detail}'; {advice}"

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise RuntimeError(f"{self.__name__} is a kernel; launch it with a grid, as in {self.__name__}[(n,)](...)")

    def __reduce__(self) -> str:
        """Pickled and copied by name, as functions are."""
        return self.__qualname__

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.__qualname__})"


def jit(
    fn: Callable[..., object] | None = None,
    *,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: object = None,
    launch_metadata: object = None,
    noinline: object = None,
    repr: object = None,
    version: object = None,
) -> JITFunction | Callable[[Callable[..., object]], JITFunction]:
    """Makes a kernel of a function. The last four keywords are Triton's, and have no effect."""

    def decorate(function: Callable[..., object]) -> JITFunction:
        kernel = JITFunction(function, do_not_specialize, do_not_specialize_on_alignment)
        if debug:
            kernel._debug()
        return kernel

    return decorate if fn is None else decorate(fn)
