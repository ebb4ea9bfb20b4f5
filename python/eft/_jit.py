"""The `jit` decorator. Launching is in the extension; this is only what happens once, or after a mistake."""

from __future__ import annotations

from types import FunctionType

from ._eft import Kernel, cuda_device_count
from ._source import source_of
from .language.core import constexpr, dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, NoReturn


def _is_constexpr(annotation: object) -> bool:
    return annotation is constexpr or (isinstance(annotation, str) and "constexpr" in annotation)


class MockTensor:
    """Stands in `warmup` for an aligned array that overlaps no other."""

    def __init__(self, dtype: object, shape: object = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(value: object) -> object:
        is_dtype = any(base.__name__ == "dtype" for base in type(value).__mro__)  # ours, NumPy's or PyTorch's
        return MockTensor(value) if is_dtype else value

    def data_ptr(self) -> int:
        return id(self) * self.nbytes()

    def nbytes(self) -> int:
        return 1 << 12

    def untyped_storage(self) -> MockTensor:
        return self


class KernelInterface:
    """Anything that is launched as `kernel[grid](...)`. A subclass supplies `run`."""

    def run(self, /, *args: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define run(*args, grid, warmup, **keywords)")

    def warmup(self, /, *args: object, grid: object, **keywords: object) -> Any:
        """Compiles what `kernel[grid](...)` would run. A dtype may stand in for an array."""
        kernel: Any = self
        while not isinstance(kernel, JITFunction) and hasattr(kernel, "fn"):
            kernel = kernel.fn
        names, constants = getattr(kernel, "arg_names", []), getattr(kernel, "_constexprs", ())

        def stand_in(name: str, value: object) -> object:
            return MockTensor.wrap_dtype(value) if name in names and name not in constants else value

        args = (*map(stand_in, names, args), *args[len(names) :])
        keywords = {name: stand_in(name, value) for name, value in keywords.items()}
        arrays = [value for value in (*args, *keywords.values()) if hasattr(value, "dtype")]
        is_torchs = (isinstance(array, MockTensor) and str(array.dtype).startswith("torch.") for array in arrays)
        if arrays and all(is_torchs) and "device" not in names and cuda_device_count():
            keywords.setdefault("device", "cuda")
        return self.run(*args, grid=grid, warmup=True, **keywords)

    def __getitem__(self, grid: object) -> Callable[..., Any]:
        return lambda *args, **keywords: self.run(*args, grid=grid, warmup=False, **keywords)

    def __class_getitem__(cls, signature: object) -> type:
        return cls


class KernelParam:
    """One of a kernel's `params`."""

    def __init__(self, num: int, parameter: Any, do_not_specialize: bool, do_not_specialize_on_alignment: bool) -> None:
        self.num = num
        self.name = parameter.name
        self.default = parameter.default
        self.has_default = parameter.default is not parameter.empty
        self.is_constexpr = _is_constexpr(parameter.annotation)
        annotation = "" if parameter.annotation is parameter.empty else parameter.annotation
        self.annotation = str(getattr(annotation, "__name__", annotation))
        self.is_const = "const" in self.annotation and not self.is_constexpr
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment


class JITFunction(Kernel, KernelInterface):
    """A function in the kernel language. `kernel[grid](...)` launches it, and other kernels may call it.

    The options are those of `jit`. If the function came from `exec`, assign its text to `src` before launching."""

    def __init__(
        self,
        fn: Callable[..., object],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: object = None,
        noinline: object = None,
        repr: object = None,
        launch_metadata: object = None,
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
        self.__globals__ = function.__globals__
        self.version, self.debug, self.noinline, self.launch_metadata = version, debug, noinline, launch_metadata
        self.arg_names = names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self._constexprs = {name for name in names if _is_constexpr(function.__annotations__.get(name))}

        self.do_not_specialize = any_value = self._named("do_not_specialize", do_not_specialize)
        any_alignment = self._named("do_not_specialize_on_alignment", do_not_specialize_on_alignment)
        self.do_not_specialize_on_alignment = any_alignment
        defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ())))
        defaults |= function.__kwdefaults__ or {}
        parameters = tuple(
            (name, name in self._constexprs, name in any_alignment, name in any_value)
            + ((defaults[name],) if name in defaults else ())
            for name in names
        )
        cells: dict[str, object] = dict(zip(code.co_freevars, function.__closure__ or ()))
        cells |= {f":{name}": note for name, note in function.__annotations__.items() if isinstance(note, (dtype, str))}
        super().__init__(self.__name__, code.co_filename, code.co_firstlineno, function.__globals__, cells, parameters)
        if debug:
            self._debug()
        try:
            self.src = source_of(function)
        except OSError as error:
            self._source_error = str(error)

    @property
    def src(self) -> str:
        """As in Triton, whose users patch it: from `def` on, with that in the first column."""
        import re

        source = self._source if "_source" in vars(self) else self._refuse_without_source()
        start = re.search(r"^([ \t]*)def\b", source, re.MULTILINE)
        return re.sub(f"(?m)^{start[1]}", "", source[start.start() :]) if start else source

    @src.setter
    def src(self, source: str) -> None:
        self._set_source(source)
        self._source: str = source

    def _unsafe_update_src(self, source: str) -> None:
        """Triton's name for assigning to `src`. The parameters must stay the same."""
        self.src = source

    def _refuse_without_source(self) -> NoReturn:
        if "_source_error" in vars(self):
            raise OSError(self._source_error)
        raise TypeError("this kernel was never initialised")

    @property
    def cache_key(self) -> str:
        """A digest of this function's own text."""
        from hashlib import sha256

        return sha256(self.src.encode()).hexdigest()

    @property
    def signature(self) -> Any:
        import inspect

        return inspect.signature(self.fn)

    @property
    def params(self) -> list[KernelParam]:
        if "_params" not in vars(self):
            self._params = [
                KernelParam(num, parameter, name in self.do_not_specialize, name in self.do_not_specialize_on_alignment)
                for num, (name, parameter) in enumerate(self.signature.parameters.items())
            ]
        return self._params

    @property
    def constexprs(self) -> list[int]:
        return [position for position, name in enumerate(self.arg_names) if name in self._constexprs]

    def _named(self, option: str, parameters: Iterable[int | str] | None) -> set[str]:
        """Like Triton, this lets a list name parameters that the kernel lacks, so that kernels can share one."""
        given = {parameters} if isinstance(parameters, str) else set(parameters or ())
        names = {name for position, name in enumerate(self.arg_names) if name in given or position in given}
        if constants := names & self._constexprs:
            raise ValueError(f"{self.__name__}: {option} names '{min(constants)}', a constexpr; remove one of the two")
        return names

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
        options = version, do_not_specialize, do_not_specialize_on_alignment, debug, noinline, repr, launch_metadata
        kernel = JITFunction(function, *options)
        if "_source" not in vars(kernel):
            kernel._refuse_without_source()
        return kernel

    return decorate if fn is None else decorate(fn)


def set_allocator(allocator: object) -> None:
    """Triton asks for one to hold a kernel's tensor descriptors. Eft's take no memory, so it is never called."""
