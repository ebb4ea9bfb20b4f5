# modules: language
"""Block pointers and tensor descriptors. Both are records of scalars that describe an array, and an access through one
is an ordinary masked access. Their methods are in block_pointer.py and tensor_descriptor.py."""

import eft.language as tl


def _integers(values, rank, name):
    values = tuple(values) if isinstance(values, tuple) else (values,)
    if len(values) != rank:
        raise ValueError(f"a block of {rank} axes needs as many {name}, not {values}")
    for value in values:
        if not tl.to_tensor(value).dtype.is_int() or value.numel != 1:
            raise TypeError(f"a block's {name} must be single integers, not {values}")
    return [tl.reshape(value, ()) for value in values]


def _indices(values, rank, name):
    """In int32 where that holds them, whether or not they are constants, so that branches and loops see one type."""
    values = _integers(values, rank, name)
    return [x.to(tl.int32 if x.dtype.get_int_max_value() < 2**31 else tl.int64) for x in values]


def _array(base, shape, strides, block_shape):
    """The fields that the two have in common."""
    if not isinstance(base, tl.tensor) or not base.dtype.is_ptr() or base.shape:
        raise TypeError(f"a block's base must be a single pointer, not {base}")
    block_shape = tl.block_type(tl.int32, block_shape).shape
    rank = len(block_shape)
    strides = [stride.to(tl.int64) for stride in _integers(strides, rank, "strides")]
    return base, _indices(shape, rank, "sizes"), strides, block_shape


def _padding(option, base):
    if option not in (None, "", "zero", "nan"):
        raise ValueError(f"padding_option must be 'zero' or 'nan', not {option!r}")
    if option == "nan" and not base.dtype.element_ty.is_floating():
        raise TypeError(f"padding with NaN is for floats, not for {base.dtype.element_ty}")
    return float("nan") if option == "nan" else 0


def _along(axis, rank, values):
    return values.expand_dims([d for d in range(rank) if d != axis])


def _locate(array, offsets, checked):
    """The pointers and the mask of a block. Only a scalar part of the address depends on the offsets."""
    rank = len(array.block_shape)
    offsets = _indices(offsets, rank, "offsets")
    pointers, mask = array.base, True
    for offset, stride in zip(offsets, array.strides):
        pointers += offset.to(tl.int64) * stride
    for axis, length in enumerate(array.block_shape):
        steps = _along(axis, rank, tl.arange(0, length))
        pointers += steps.to(tl.int64) * array.strides[axis]
        if axis in checked or axis - rank in checked:
            index = offsets[axis] + steps
            mask &= (0 <= index) & (index < array.shape[axis])
    return pointers, mask


def make_block_ptr(base, shape, strides, offsets, block_shape, order):
    base, shape, strides, block_shape = _array(base, shape, strides, block_shape)
    rank = len(block_shape)
    order = order if isinstance(order, tuple) else (order,)
    if len(order) != rank or [axis for axis in range(rank) if axis not in order]:
        raise ValueError(f"a block pointer's order must name each of its {rank} axes once, not {order}")
    base = base.to(tl.pointer_type(tl.int8)) if base.dtype.element_ty.is_bool() else base
    offsets = _indices(offsets, rank, "offsets")
    return tl._record(
        "block_pointer", base=base, shape=shape, strides=strides, offsets=offsets, block_shape=block_shape
    )


def advance(base, offsets):
    if not hasattr(base, "offsets"):
        raise TypeError(f"tl.advance needs a block pointer, not {base}")
    return base.advance(offsets)


def make_tensor_descriptor(base, shape, strides, block_shape, padding_option="zero"):
    base, shape, strides, block_shape = _array(base, shape, strides, block_shape)
    _padding(padding_option, base)
    return tl._record(
        "tensor_descriptor",
        base=base,
        shape=shape,
        strides=strides,
        block_shape=block_shape,
        padding=padding_option,
        round_f32_to_tf32=False,
    )


def load_tensor_descriptor(desc, offsets):
    return desc.load(offsets)


def store_tensor_descriptor(desc, offsets, value):
    desc.store(offsets, value)
