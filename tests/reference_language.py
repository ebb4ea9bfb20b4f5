"""Just enough of the kernel language, in NumPy, to evaluate the kernels of random_kernels.py independently.

Operands of one operation have one type, as the generator sees to, so there is no promotion here. Whatever would make
the right answer depend on the device raises Undefined.
"""

import ml_dtypes
import numpy as np

int1, int8, int16, int32, int64 = np.bool_, np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
bfloat16, float8e4nv, float8e5 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
constexpr = None
program = 0


class Undefined(Exception):
    pass


def lanes(value, like=None):
    if isinstance(value, Tile):
        return value.lanes
    dtype = int32 if like is None else like.dtype
    if dtype != int1 and np.issubdtype(dtype, np.integer) and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise Undefined("the literal does not fit")
    return np.asarray(value, dtype)


def quotient(a, b):
    a, b = np.broadcast_arrays(a, b)
    remainder = np.where(b == 0, a, np.fmod(a, np.where(b == 0, 1, b).astype(b.dtype)))
    return np.where(b == 0, 0, (a - remainder) // np.where(b == 0, 1, b).astype(b.dtype)).astype(a.dtype), remainder


def shift(a, count, is_left):
    width = 8 * a.itemsize
    is_out = (count < 0) | (count >= width)
    count = np.where(is_out, width - 1, count).astype(a.dtype)
    gone = 0 if is_left else np.where(a < 0, -1, 0).astype(a.dtype)
    return np.where(is_out, gone, a << count if is_left else a >> count).astype(a.dtype)


def operator(compute):
    return lambda a, b: NotImplemented if isinstance(b, Pointer) else Tile(compute(a.lanes, lanes(b, a.lanes)))


class Tile:
    def __init__(self, values):
        self.lanes = np.asarray(values)
        # Floats hold small whole numbers, so that no order of summation can change them.
        if self.lanes.dtype.kind == "f" and np.abs(self.lanes.astype(float64)).max() > 1000:
            raise Undefined("a float is too large to be exact")

    __add__, __sub__, __mul__ = operator(np.add), operator(np.subtract), operator(np.multiply)
    __and__, __or__, __xor__ = operator(np.bitwise_and), operator(np.bitwise_or), operator(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = map(operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = operator(np.equal), operator(np.not_equal)
    __floordiv__, __mod__ = operator(lambda a, b: quotient(a, b)[0]), operator(lambda a, b: quotient(a, b)[1])
    __lshift__, __rshift__ = operator(lambda a, b: shift(a, b, True)), operator(lambda a, b: shift(a, b, False))

    __radd__ = __add__

    def __bool__(self):
        return bool(self.lanes)

    def __getitem__(self, index):
        return Tile(self.lanes[index])

    def to(self, dtype):
        if self.lanes.dtype.kind == "f" and np.dtype(dtype).kind == "u" and (self.lanes < 0).any():
            raise Undefined("a negative float has no unsigned value")
        return Tile(self.lanes.astype(int64 if self.lanes.dtype.kind == "f" else self.lanes.dtype).astype(dtype))


class Pointer:
    def __init__(self, array, offsets=0):
        self.array, self.offsets = array, np.asarray(offsets, int64)

    def __add__(self, step):
        step = lanes(step)
        if step.dtype == int32 and np.abs(step.astype(int64)).max() > 1 << 30:
            raise Undefined("offsets may not wrap")
        return Pointer(self.array, self.offsets + step.astype(int64))

    def active(self, mask, *more):
        offsets, mask, *more = np.broadcast_arrays(self.offsets, True if mask is None else mask.lanes, *more)
        if ((offsets[mask] < 0) | (offsets[mask] >= self.array.size)).any():
            raise Undefined("out of bounds")
        return offsets, mask, *more


def load(pointer, mask=None, other=0):
    offsets, mask, other = pointer.active(mask, lanes(other, pointer.array))
    return Tile(np.where(mask, pointer.array[np.where(mask, offsets, 0)], other))


def store(pointer, value, mask=None):
    offsets, mask, value = pointer.active(mask, value.lanes)
    if offsets.shape != pointer.offsets.shape or np.unique(offsets[mask]).size != mask.sum():
        raise Undefined("lanes share an address")
    pointer.array[offsets[mask]] = value[mask]


def atomic_add(pointer, value, mask=None, sem=None):
    offsets, mask, value = pointer.active(mask, value.lanes)
    np.add.at(pointer.array, offsets[mask], value[mask])


def fold(compute):
    def apply(x, axis, keep_dims=False):
        Tile(np.abs(x.lanes).sum(axis, dtype=x.lanes.dtype))
        return Tile(compute(x.lanes, axis, keepdims=keep_dims).astype(x.lanes.dtype))

    return apply


def cumsum(x, axis, reverse=False):
    Tile(np.abs(x.lanes).sum(axis, dtype=x.lanes.dtype))
    turn = (lambda values: np.flip(values, axis)) if reverse else (lambda values: values)
    return Tile(turn(np.cumsum(turn(x.lanes), axis, dtype=x.lanes.dtype)))


def loop(*bounds):
    dtype = np.result_type(*map(lanes, bounds))
    return (Tile(dtype.type(i)) for i in range(*(int(lanes(bound)) for bound in bounds)))


def associative_scan(tiles, axis, combine, reverse=False):
    """Of a pair of tiles. Each turn doubles the lanes that every lane has taken in."""
    turn = (lambda values: np.flip(values, 0)) if reverse else (lambda values: values)
    rows = [turn(np.moveaxis(tile.lanes, axis, 0)).copy() for tile in tiles]
    for bit in range(len(rows[0]).bit_length() - 1):
        combined = combine(*(Tile(row[: -(1 << bit)]) for row in rows), *(Tile(row[1 << bit :]) for row in rows))
        for row, values in zip(rows, [tile.lanes.copy() for tile in combined]):
            row[1 << bit :] = values
    return [Tile(np.moveaxis(turn(row), 0, axis)) for row in rows]


def reduce(tiles, axis, combine):
    return [Tile(tile.lanes.take(-1, axis)) for tile in associative_scan(tiles, axis, combine)]


def dot(a, b, total=None, input_precision=None):
    product = (a.lanes.astype(float64) @ b.lanes.astype(float64)).astype(int32 if a.lanes.dtype == int8 else float32)
    return Tile(product if total is None else product + total.lanes)


sum, max, min = fold(np.sum), fold(np.max), fold(np.min)
argmax = lambda x, axis: Tile(np.argmax(x.lanes, axis).astype(int32))
maximum, minimum = operator(np.maximum), operator(np.minimum)
program_id = lambda axis: Tile(int32(program))
arange = lambda start, end: Tile(np.arange(start, end, dtype=int32))
full = lambda shape, value, dtype: Tile(np.full(shape, value, dtype))
where = lambda condition, a, b: Tile(np.where(condition.lanes, a.lanes, b.lanes))
reshape = lambda x, shape: Tile(x.lanes.reshape(shape))
permute = lambda x, order: Tile(x.lanes.transpose(order))
broadcast_to = lambda x, shape: Tile(np.broadcast_to(x.lanes, shape))
flip = lambda x, axis: Tile(np.flip(x.lanes, axis))
join = lambda a, b: Tile(np.stack([a.lanes, b.lanes], -1))
split = lambda x: (Tile(x.lanes[..., 0]), Tile(x.lanes[..., 1]))
