"""What a launch returns."""

from types import SimpleNamespace

from ._eft import Generation


class CompiledKernel:
    """A kernel's code for one device and one kind of arguments. Launches that share code return the same object."""

    def __init__(self, name: str, generation: Generation, variant: int, is_ptx: bool, num_stages: int) -> None:
        self.name = name
        self._generation = generation
        self._variant = variant
        self._is_ptx = is_ptx
        self._num_stages = num_stages or 3

    @property
    def asm(self) -> dict[str, str]:
        """The tile IR as "ir", and the generated code as "ptx" or "c"."""
        ir, code, *_ = self._generation.describe(self._variant)
        return {"ir": ir, "ptx" if self._is_ptx else "c": code}

    @property
    def n_regs(self) -> int:
        """The registers of one thread; 0 until the code has been loaded on a GPU."""
        return self._generation.describe(self._variant)[3]

    @property
    def metadata(self) -> SimpleNamespace:
        _, _, threads, _, shared = self._generation.describe(self._variant)
        return SimpleNamespace(name=self.name, num_warps=threads // 32, num_stages=self._num_stages, shared=shared)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name}>"
