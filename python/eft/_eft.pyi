from collections.abc import Callable

from ._compiled import CompiledKernel

version: str
builtin_names: dict[int, str]

def list_builtins() -> list[str]: ...
def cuda_device_count() -> int: ...
def cut_function(text: str, first_line: int, /) -> str: ...

class Kernel:
    def __init__(
        self,
        name: str,
        source: str,
        path: str,
        first_line: int,
        globals: dict[str, object],
        cells: dict[str, object],
        parameters: tuple[tuple[object, ...], ...],
        /,
    ) -> None: ...
    def __getitem__(self, grid: object, /) -> Callable[..., CompiledKernel]: ...
    def _debug(self) -> None: ...
    def _compiler(self, grid: object, /) -> Callable[..., CompiledKernel]: ...

class Generation:
    def describe(self, variant: int, /) -> tuple[str, str, int, int, int]: ...
