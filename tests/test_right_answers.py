"""Kinds of kernel that compilers of this language have got wrong, where no other file covers the kind."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eft
import eft.language as tl


@pytest.mark.parametrize("start", [-64, -37, -16, 0, 5])
def test_quotients_and_remainders_of_negative_lanes_as_offsets(launch, start):
    @eft.jit
    def kernel(table, out, start):
        lanes = tl.arange(0, 64)
        i = start + lanes
        for k, offset in enumerate((i // 32, i % 32, i // -8, i % 24, i >> 4, i & 15, (lanes - 64) // 32, -i // 4)):
            tl.store(out + 64 * k + lanes, tl.load(table + 100 + offset))

    out, i = np.zeros((8, 64), np.int32), start + np.arange(64)
    launch(kernel, (1,), np.arange(-100, 100, dtype=np.int32), out, start)
    expected = [i / 32, np.fmod(i, 32), i / -8, np.fmod(i, 24), i >> 4, i & 15, (i - start - 64) / 32, -i / 4]
    assert_array_equal(out, np.trunc(expected))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_narrow_offsets_extend_by_their_own_sign_and_wrap_in_their_own_type(launch, dtype):
    @eft.jit
    def kernel(table, first, out):
        lanes = tl.arange(0, 32)
        offsets = tl.load(first) + lanes.to(first.dtype.element_ty)
        tl.store(out + lanes, tl.load(table + 2**16 + offsets))
        tl.store(out + 32 + lanes, tl.load(table + 2**16 - offsets))

    first, out = np.array([np.iinfo(dtype).max - 15], dtype), np.zeros((2, 32), np.int32)
    launch(kernel, (1,), np.arange(-(2**16), 2**16, dtype=np.int32), first, out)
    offsets = (first + np.arange(32, dtype=dtype)).astype(int)
    assert_array_equal(out, [offsets, -offsets])


@pytest.mark.parametrize("k", [4, 16])
def test_a_broadcast_product_is_summed_along_the_named_axis_at_full_precision(launch, k):
    @eft.jit
    def kernel(a, b, outs, K: tl.constexpr):
        at = tl.arange(0, 16 * K)
        product = tl.load(a + at).reshape(16, K, 1) * tl.load(b + at).reshape(1, K, 16)
        for axis, out in enumerate(outs):
            total = tl.sum(product, axis).ravel()
            tl.store(out + tl.arange(0, total.numel), total)

    a, b = np.random.default_rng(0).standard_normal((2, 16 * k), np.float32)
    expected = [(a.reshape(16, k, 1) * b.reshape(1, k, 16)).sum(axis) for axis in range(3)]
    outs = tuple(map(np.zeros_like, expected))
    launch(kernel, (1,), a, b, outs, k)
    for out, wanted in zip(outs, expected):
        assert_allclose(out, wanted, 1e-5, 1e-5)


@pytest.mark.parametrize("n", [0, 1, 2, 16])
def test_an_arguments_value_never_decides_whether_a_kernel_compiles(launch, n):
    @eft.jit
    def kernel(out, n, pair):
        tl.store(out, n.to(tl.float32) / 4 + pair[0].to(n.dtype) + (-3 * n) // 2)
        while n < 20:
            n += 7
        tl.store(out + 1, n)

    out = np.zeros(2, np.float32)
    launch(kernel, (1,), out, n, (n,))
    assert_array_equal(out, [n / 4 + n + int(-3 * n / 2), n + 7 * len(range(n, 20, 7))])


def test_a_promise_made_as_a_statement_holds_only_where_it_was_made(launch):
    @eft.jit
    def kernel(x, starts, out):
        start, lanes = tl.load(starts + tl.program_id(0)), tl.arange(0, 512)
        if start % 16 == 0:
            tl.multiple_of(start, 16)
            tl.store(out + lanes, tl.load(x + start + lanes))
        tl.store(out + 512 * (1 + tl.program_id(0)) + lanes, tl.load(x + start + lanes))

    x, out = np.arange(600, dtype=np.float32), np.zeros((3, 512), np.float32)
    compiled = launch(kernel, (2,), x, np.int32([32, 3]), out)
    assert_array_equal(out, [x[32:544], x[32:544], x[3:515]])
    assert launch.device == "cpu" or "ld.global.nc.v" in compiled.asm["ptx"]


@pytest.mark.parametrize("dtype", [tl.float64, tl.float16, "fp64"])
def test_an_annotation_may_be_a_variable_of_the_enclosing_function(launch, dtype):
    @eft.jit
    def kernel(out, x: dtype):
        tl.store(out, x)

    out = np.zeros(1)
    launch(kernel, (1,), out, 0.1)
    assert out[0] == (float(np.float16(0.1)) if dtype == tl.float16 else 0.1)


def test_a_const_pointer_is_only_read():
    @eft.jit
    def kernel(x: tl.const, out, BACK: tl.constexpr):
        tl.atomic_add((x if BACK else out) + tl.arange(0, 2), tl.load(x))

    x, out = np.ones(2), np.ones(2)
    kernel[(1,)](x, out, False)
    assert_array_equal(out, 2)
    with pytest.raises(eft.CompilationError, match="through 'x', which is annotated with tl.const"):
        kernel[(1,)](x, out, True)


def test_fdiv_rounds_correctly_when_asked(launch):
    @eft.jit
    def kernel(x, y):
        at = tl.arange(0, 1024)
        tl.store(x + at, tl.fdiv(tl.load(x + at), tl.load(y + at), ieee_rounding=True))

    x, y = np.random.default_rng(0).standard_normal((2, 1024), np.float32)
    expected = x / y
    launch(kernel, (1,), x, y)
    assert_array_equal(x, expected)


@pytest.mark.parametrize("sem", ["relaxed", "release"])
def test_a_lock_that_is_taken_without_acquiring_works_as_in_triton(launch, sem):
    @eft.jit
    def kernel(data, lock, SEM: tl.constexpr):
        at = data + tl.arange(0, 128)
        while tl.atomic_cas(lock, 0, 1, SEM) == 1:
            pass
        tl.store(at, tl.load(at) + 1)
        tl.atomic_xchg(lock, 0)

    data, programs = np.zeros(128, np.int32), 2000 if launch.device == "cuda" else 20
    launch(kernel, (programs,), data, np.zeros(1, np.int32), sem)
    assert_array_equal(data, programs)


def test_patched_source_is_indented_from_its_def(launch):
    @eft.jit
    def kernel(x):
        PATCH  # noqa: B018, F821
        tl.store(x + 1, 2)

    kernel._unsafe_update_src(kernel.src.replace("PATCH", "\n    if True:\n        tl.store(x, 1)"))
    x = np.zeros(2)
    launch(kernel, (1,), x)
    assert_array_equal(x, [1, 2])


@pytest.mark.parametrize("by_keyword", [True, False])
def test_an_fp8_dot_that_limits_its_imprecise_sums_keeps_small_terms(launch, by_keyword):
    @eft.jit
    def kernel(a, b, c, BY_KEYWORD: tl.constexpr):
        at = tl.arange(0, 64 * 64).reshape(64, 64)
        total = tl.full((64, 64), 2.0**18, tl.float32)
        a, b = tl.load(a + at), tl.load(b + at).T
        tl.store(c + at, tl.dot(a, b, total, max_num_imprecise_acc=32) if BY_KEYWORD else total + tl.dot(a, b))

    a, b = np.random.default_rng(0).integers(0, 3, (2, 64, 64)).astype(ml_dtypes.float8_e4m3fn)
    c = np.zeros((64, 64), np.float32)
    launch(kernel, (1,), a, b, c, by_keyword)
    assert_array_equal(c - 2**18, a.astype(float) @ b.astype(float).T)
