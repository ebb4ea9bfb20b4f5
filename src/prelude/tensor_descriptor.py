# modules: tensor_descriptor
"""The methods of a tensor descriptor, whether a kernel or the host made it. get_x gives the attribute x."""

import eft.language as tl


def get_dtype(self):
    return self.base.dtype.element_ty


def get_block_type(self):
    return tl.block_type(self.dtype, self.block_shape)


def _locate_block(self, offsets):
    return tl._locate(self, offsets, range(len(self.block_shape)))


def _locate_rows(self, rows, column):
    if len(self.block_shape) != 2 or self.block_shape[0] != 1 or len(rows.shape) != 1:
        raise ValueError(f"a block of one row and a vector of rows are needed, not {self.block_shape} and {rows.shape}")
    pointers, mask = tl._locate(self, (0, column), (1,))
    rows = rows[:, None]
    return pointers + rows.to(tl.int64) * self.strides[0], mask & (0 <= rows) & (rows < self.shape[0])


def _read(self, pointers, mask):
    block = tl.load(pointers, mask, tl._padding(self.padding, self.base))
    if not self.round_f32_to_tf32:
        return block
    bits = block.to(tl.uint32, bitcast=True)
    rounded = (bits + 0xFFF + ((bits >> 13) & 1)) & 0xFFFFE000
    return tl.where(block == block, rounded.to(tl.float32, bitcast=True), block)


def _update(self, offsets, value, atomic):
    pointers, mask = _locate_block(self, offsets)
    atomic(pointers, value, mask, "relaxed")


def load(self, offsets):
    return _read(self, *_locate_block(self, offsets))


def store(self, offsets, value):
    pointers, mask = _locate_block(self, offsets)
    tl.store(pointers, value, mask)


def gather(self, x_offsets, y_offset):
    return _read(self, *_locate_rows(self, x_offsets, y_offset))


def scatter(self, value, x_offsets, y_offset):
    pointers, mask = _locate_rows(self, x_offsets, y_offset)
    tl.store(pointers, value, mask)


def atomic_add(self, offsets, value):
    _update(self, offsets, value, tl.atomic_add)


def atomic_min(self, offsets, value):
    _update(self, offsets, value, tl.atomic_min)


def atomic_max(self, offsets, value):
    _update(self, offsets, value, tl.atomic_max)


def atomic_and(self, offsets, value):
    _update(self, offsets, value, tl.atomic_and)


def atomic_or(self, offsets, value):
    _update(self, offsets, value, tl.atomic_or)


def atomic_xor(self, offsets, value):
    _update(self, offsets, value, tl.atomic_xor)
