"""Block pointers and tensor descriptors."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eft
import eft.language as tl
from eft.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged
from eft.tools.tensor_descriptor import TensorDescriptor


def numbered(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def window(x, offsets, shape, padding=0):
    """The block of x at these offsets, which may reach outside it."""
    margin = 64
    padded = np.pad(x, margin, constant_values=padding)
    return padded[tuple(slice(margin + at, margin + at + size) for at, size in zip(offsets, shape))]


@eft.jit(do_not_specialize=["i", "j"])
def take_blocks(x, out, M, N, i, j):
    at = out + tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)
    block = tl.make_block_ptr(x, (M, N), (N, 1), (i, j), (8, 16), (1, 0))
    tl.store(at, tl.load(block, boundary_check=(0, 1)))
    tl.store(at + 128, block.advance((1, -2)).load(boundary_check=(1, 0), padding_option="nan"))
    turned = tl.make_block_ptr(x, (N, M), (1, N), (j, i), (16, 8), (0, 1))
    tl.store(at + 256, tl.load(turned, boundary_check=(0, 1), padding_option="zero").T.to(turned.dtype.element_ty))
    desc = tl.make_tensor_descriptor(x, [M, N], [N, 1], [8, 16], padding_option="nan")
    tl.store(at + 384, desc.load([i, j]))


@pytest.mark.parametrize("offsets", [(0, 0), (-3, -5), (9, 11), (20, 0), (-8, 3)])
def test_loads_are_padded_on_every_side(launch, offsets):
    x, out = numbered(13, 20), np.full((4, 8, 16), -1, np.float32)
    launch(take_blocks, (1,), x, out, 13, 20, *offsets)
    assert_array_equal(out[0], window(x, offsets, (8, 16)))
    assert_array_equal(out[1], window(x, np.add(offsets, (1, -2)), (8, 16), np.nan))
    assert_array_equal(out[2], out[0])
    assert_array_equal(out[3], window(x, offsets, (8, 16), np.nan))


@eft.jit
def block_matmul(a, b, c, M, N, K):
    rows = tl.program_id(0) * 16
    left = tl.make_block_ptr(a, (M, K), (K, 1), (rows, 0), (16, 16), (1, 0))
    right = tl.make_block_ptr(b, (K, N), (N, 1), (0, 0), (16, 32), (1, 0))
    total = tl.zeros((16, 32), tl.float32)
    for _ in range(0, K, 16):
        total += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
        left = tl.advance(left, (0, 16))
        right = tl.advance(right, (16, 0))
    if rows == 0:
        out = tl.make_block_ptr(c, (16, N), (N, 1), (0, 0), (16, 32), (1, 0))
    else:
        out = tl.make_block_ptr(c, (M, N), (N, 1), (rows, 0), (16, 32), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))


def test_block_pointers_pass_through_loops_and_branches(launch):
    a, b = (numbered(*shape, dtype=np.float16) % 7 for shape in [(21, 40), (40, 27)])
    c = np.full((24, 27), -1, np.float32)
    launch(block_matmul, (2,), a, b, c, 21, 27, 40)
    assert_array_equal(c[:21], a.astype(np.float32) @ b.astype(np.float32))
    assert_array_equal(c[21:], -1)


def test_advancing_block_pointers_are_fetched_by_the_tma():
    a, b, c = np.zeros((64, 64), np.float16), np.zeros((64, 64), np.float16), np.zeros((64, 64), np.float32)
    compiled = block_matmul.warmup(a, b, c, 64, 64, 64, grid=(4,), device="sim", arch="sm_90")
    assert "cp.async.bulk.tensor" in compiled.asm["ptx"] and "ld.global" not in compiled.asm["ptx"]


def test_an_axis_that_is_not_named_is_not_checked(launch):
    @eft.jit
    def kernel(x, out):
        block = tl.make_block_ptr(x, (1, 3), (4, 1), (0, 0), (2, 4), (1, 0))
        tl.store(tl.make_block_ptr(out, (2, 4), (4, 1), (0, 0), (2, 4), (1, 0)), tl.load(block, boundary_check=(1,)))

    x, out = numbered(2, 4), np.zeros((2, 4), np.float32)
    launch(kernel, (1,), x, out)
    assert_array_equal(out, [[1, 2, 3, 0], [5, 6, 7, 0]])


@eft.jit
def copy_block(source, target, i, j, k):
    tl.static_assert(isinstance(source, tl.tensor_descriptor) and source.dtype == source.block_type.element_ty)
    tl.store_tensor_descriptor(target, [i, j, k], tl.load_tensor_descriptor(source, [i, j, k]) + source.shape[0])


@pytest.mark.parametrize("block", [[2, 4, 8], [1, 3, 5]])
def test_host_descriptors_are_read_at_each_launch(launch, block):
    x, out = numbered(3, 6, 12), np.zeros((3, 6, 12), np.int32)
    source, target = TensorDescriptor.from_tensor(x, [1, 1, 4]), TensorDescriptor.from_tensor(out, [1, 1, 4])
    source.block_shape = target.block_shape = block
    launch(copy_block, (1,), source, target, 2, -1, 8)
    expected = np.zeros_like(out)
    expected[2, : block[1] - 1, 8:] = x[2, : block[1] - 1, 8:] + 3
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float16, ml_dtypes.bfloat16])
def test_descriptor_atomics(launch, dtype):
    @eft.jit
    def kernel(x, out):
        values = tl.load(x + tl.program_id(0) * 8 + tl.arange(0, 8))[None]
        desc = tl.make_tensor_descriptor(out, [6, 6], [8, 1], [1, 8])
        desc.atomic_add([0, 0], values)
        desc.atomic_min([1, 0], values)
        desc.atomic_max([2, 0], values)
        if values.dtype.is_int():
            desc.atomic_and([3, 0], values)
            desc.atomic_or([4, 0], values)
            desc.atomic_xor([5, 0], values)

    x, out = np.random.default_rng(0).integers(-9, 9, (5, 8)).astype(dtype), np.full((6, 8), 3, dtype)
    launch(kernel, (5,), x, out)
    folds = [np.add, np.minimum, np.maximum] + [np.bitwise_and, np.bitwise_or, np.bitwise_xor] * (dtype == np.int32)
    for row, fold in zip(out.astype(int), folds):
        assert_array_equal(row, [*fold.reduce(x.astype(int)[:, :6], initial=3), 3, 3])


def test_descriptors_gather_and_scatter_rows(launch):
    @eft.jit
    def kernel(source, target, out, rows):
        rows = tl.load(rows + tl.arange(0, 8))
        block = source.gather(rows, 4)
        tl.store(out + tl.arange(0, 64).reshape(8, 8), block)
        target.scatter(block, rows, 4)

    x, y, out = numbered(9, 10), np.zeros((9, 10), np.float32), np.zeros((8, 8), np.float32)
    rows = np.int32([3, -1, 8, 9, 0, 5, 40, 1])
    launch(kernel, (1,), TensorDescriptor.from_tensor(x, [1, 8]), TensorDescriptor.from_tensor(y, [1, 8]), out, rows)
    assert_array_equal(out, [window(x, (row, 4), (1, 8))[0] for row in rows])
    assert_array_equal(y, x * np.isin(np.arange(9), rows)[:, None] * (np.arange(10) >= 4))


def test_ragged_accesses_stop_at_the_end_of_their_slice(launch):
    @eft.jit
    def kernel(source, target, out, start, size):
        block = load_ragged(source, start, size, [1, 0])
        tl.store(out + tl.arange(0, 32).reshape(4, 8), block)
        store_ragged(target, start, size, [1, 0], block + 1)
        atomic_add_ragged(target, start, size, [2, 0], tl.full((4, 8), 100, tl.float32))

    x, y, out = numbered(10, 8), np.zeros((10, 8), np.float32), np.zeros((4, 8), np.float32)
    launch(kernel, (1,), create_ragged_descriptor(x, [4, 8]), create_ragged_descriptor(y, [4, 8]), out, 4, 3)
    assert_array_equal(out, window(x[4:7], (1, 0), (4, 8)))
    assert_array_equal(y[5:7], x[5:7] + [[1], [101]])
    assert not y[:5].any() and not y[7:].any()


@pytest.mark.parametrize(
    "case, message",
    list(
        enumerate(
            [
                "as many strides",
                "in place of mask",
                "NaN is for floats",
                "axes of a block",
                "each of its 1 axes",
                "assign it",
            ]
        )
    ),
)
def test_misuse_is_explained(case, message):
    @eft.jit
    def kernel(x, CASE: tl.constexpr):
        block = tl.make_block_ptr(x, (8,), (1, 1) if CASE == 0 else (1,), (0,), (8,), (int(CASE == 4),))
        tl.load(block, True if CASE == 1 else None, None, (int(CASE == 3),), "nan" if CASE == 2 else "")
        tl.advance(block, (1,))

    with pytest.raises(eft.CompilationError, match=f"test_blocks.py:.*{message}"):
        kernel[(1,)](np.zeros(8, np.int32), case)
