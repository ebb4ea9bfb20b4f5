"""Those of Triton's settings that mean something in Eft."""

import os


class _Flag:
    """Follows an environment variable until it is assigned."""

    def __init__(self, variable: str) -> None:
        self.variable = variable

    def __get__(self, group: object, owner: object = None) -> bool:
        return os.environ.get(self.variable, "").lower() in ("1", "true", "on", "yes", "y")


class _Autotuning:
    print = _Flag("TRITON_PRINT_AUTOTUNING")
    cache = True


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
