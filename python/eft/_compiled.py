"""What a launch returns."""

from __future__ import annotations

from types import SimpleNamespace

from ._eft import Generation, Kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._jit import JITFunction

# What a kernel does to an argument, as in eft.h.
READS, WRITES = 1, 2


class CompiledKernel:
    """A kernel's code for one device and one kind of arguments. Launches that share code return the same object.

    Programs divide by `n_regs` and `metadata.shared` to size their grids, so neither is ever 0."""

    def __init__(
        self, function: JITFunction, generation: Generation, variant: int, device: str, options: dict[str, Any]
    ) -> None:
        self.name = function.__name__
        self.kernel_function = function
        self._generation = generation
        self._variant = variant
        self._device = device
        self._options = options

    def _describe(self) -> dict[str, Any]:
        return self._generation.describe(self._variant)

    def _init_handles(self) -> None:
        """Builds and loads the code, as its first launch would."""
        from ._library import load_variant

        load_variant(self._variant)

    def _describe_loaded(self) -> dict[str, Any]:
        if self._device != "cpu":
            self._init_handles()
        return self._describe()

    @property
    def asm(self) -> dict[str, str]:
        """The tile IR as "ir", and the generated code as "ptx" or "c"."""
        about = self._describe()
        return {"ir": about["ir"], "c" if self._device == "cpu" else "ptx": about["code"]}

    @property
    def n_regs(self) -> int:
        """The registers of one thread."""
        return self._describe_loaded()["registers"] or 1

    @property
    def n_spills(self) -> int:
        """The 32-bit words of one thread that did not fit in its registers."""
        return int(self._describe_loaded()["local_memory"]) // 4

    @property
    def hash(self) -> str:
        from hashlib import sha256

        return sha256(self._describe()["code"].encode()).hexdigest()

    @property
    def metadata(self) -> SimpleNamespace:
        from ._library import open_device
        from .runtime.driver import target_of

        about = self._describe()
        return SimpleNamespace(
            name=self.name,
            num_warps=about["threads"] // 32,
            num_stages=self._options.get("num_stages", 3),
            num_ctas=1,
            maxnreg=self._options.get("maxnreg"),
            shared=about["shared_memory"] or 1,
            target=target_of(open_device(self._device)),
        )

    def __getitem__(self, grid: object) -> Callable[..., CompiledKernel]:
        """Launches with the options that this was compiled with. Arguments that it does not suit get code that does."""
        from functools import partial

        place: dict[str, Any] = {"device": "sim"} if self._device == "sim" else {}
        return partial(Kernel.run, self.kernel_function, grid=grid, **self._options, **place)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name}>"
