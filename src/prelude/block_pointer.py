# modules: block_pointer
"""The methods of a block pointer, which tl.load and tl.store call too. get_x gives the attribute x."""

import eft.language as tl


def get_dtype(self):
    return self.base.dtype


def get_type(self):
    return self.base.dtype


def advance(self, offsets):
    steps = tl._indices(offsets, len(self.offsets), "offsets")
    return tl.aggregate_replace(self, offsets=[offset + step for offset, step in zip(self.offsets, steps)])


def _locate_checked(self, boundary_check, refused):
    if refused:
        raise ValueError("a block pointer takes boundary_check and padding_option in place of mask and other")
    rank = len(self.offsets)
    axes = boundary_check if isinstance(boundary_check, tuple) else () if boundary_check is None else (boundary_check,)
    if [axis for axis in axes if not -rank <= axis < rank]:
        raise ValueError(f"boundary_check needs axes of a block that has {rank}, not {axes}")
    return tl._locate(self, self.offsets, axes)


def load(
    self,
    mask=None,
    other=None,
    boundary_check=(),
    padding_option="",
    cache_modifier="",
    eviction_policy="",
    volatile=False,
):
    pointers, inside = _locate_checked(self, boundary_check, mask is not None or other is not None)
    padding = tl._padding(padding_option, self.base)
    return tl.load(pointers, inside, padding, (), "", cache_modifier, eviction_policy, volatile)


def store(self, value, mask=None, boundary_check=(), cache_modifier="", eviction_policy=""):
    pointers, inside = _locate_checked(self, boundary_check, mask is not None)
    tl.store(pointers, value, inside, (), cache_modifier, eviction_policy)
