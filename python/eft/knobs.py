"""Those of Triton's settings that mean something in Eft."""

import os


class _Flag:
    """An environment variable, which assigning sets."""

    def __init__(self, variable: str, default: str = "0") -> None:
        self.variable, self.default = variable, default

    def __get__(self, group: object, owner: object = None) -> bool:
        return os.environ.get(self.variable, self.default).lower() in ("1", "true", "on", "yes", "y")

    def __set__(self, group: object, value: object) -> None:
        os.environ[self.variable] = "1" if value else "0"


class _Autotuning:
    print = _Flag("TRITON_PRINT_AUTOTUNING")
    cache = _Flag("TRITON_CACHE_AUTOTUNING", "1")


class _Runtime:
    interpret = False  # kernels are always compiled, on the CPU too
    debug = _Flag("TRITON_DEBUG")


class _Cache:
    @property
    def dir(self) -> str:
        from ._library import cache_folder

        if folder := cache_folder():
            return folder
        raise OSError("Eft has no cache folder; set EFT_CACHE_DIR to one that can be written")


autotuning, runtime, cache = _Autotuning(), _Runtime(), _Cache()
