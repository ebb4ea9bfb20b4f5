"""Tiles whose lengths are not powers of two. Their padding must never show."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eft
import eft.language as tl


@eft.jit
def put(out, x):
    tl.store(out + tl.arange(0, x.numel).reshape(x.shape), x)


@eft.jit
def take(x, M: tl.constexpr, N: tl.constexpr):
    return tl.load(x + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :])


def check(launch, kernel, inputs, expected, *constants):
    """Each output has room after it, which must stay as it is."""
    outs = tuple(np.full(np.size(each) + 40, -77, np.float32) for each in expected)
    launch(kernel, (1,), *inputs, outs, *constants)
    for out, wanted in zip(outs, expected):
        assert_allclose(out, [*np.ravel(wanted), *[-77] * 40], 1e-5, 1e-6)


@eft.jit
def multiply(a, b):
    return a * b


@eft.jit
def compose(a, b, c, d):
    return a * c, b * c + d


@pytest.mark.parametrize("shape", [(3, 5), (4, 37), (6, 8)])
def test_reductions_and_scans(launch, shape):
    @eft.jit
    def kernel(x, outs, M: tl.constexpr, N: tl.constexpr):
        x = take(x, M, N) - 3
        results = (
            *(tl.sum(x), tl.sum(x, 0), tl.max(x, 1), tl.min(-x, 0, keep_dims=True), tl.max(x.to(tl.int32), 1)),
            *(tl.argmin(x, 1), tl.argmin(x, None), tl.reduce(x, 0, multiply), tl.softmax(x, 1)),
            *(tl.cumsum(x, 1), tl.cumsum(x, 1, reverse=True), tl.cumprod(x, 0, reverse=True)),
            tl.associative_scan((x, x), 0, compose, reverse=True)[1],
        )
        for out, result in zip(outs, results):
            put(out, result)

    given = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    x = given - 3
    composed = x.copy()
    for row in range(len(x) - 2, -1, -1):
        composed[row] = composed[row + 1] * x[row] + x[row]
    expected = [
        *(x.sum(), x.sum(0), x.max(1), (-x).min(0), x.astype(int).max(1)),
        *(x.argmin(1), x.argmin(), x.prod(0), np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        *(x.cumsum(1), x[:, ::-1].cumsum(1)[:, ::-1], x[::-1].cumprod(0)[::-1], composed),
    ]
    check(launch, kernel, [given], expected, *shape)


def test_shapes(launch):
    @eft.jit
    def kernel(x, outs):
        x = take(x, 6, 10)
        tl.static_assert(x.shape == (6, 10) and x.numel == 60 and x.T[:, None].type.shape == (10, 1, 6))
        results = (
            *(x.T, x.reshape(4, 15), x.reshape(3, 2, 5, 2).permute(2, 0, 3, 1), x.flip(0), x.flip(1)),
            *(*x.reshape(6, 5, 2).split(), tl.join(x, -x), tl.interleave(x, -x), tl.cat(x, -x, dim=1)),
            *(tl.arange(2, 5)[:, None].broadcast_to(2, 3, 7), tl.full((3, 3), 2, tl.int8), tl.zeros_like(x)),
        )
        for out, result in zip(outs, results):
            put(out, result)

    x = np.arange(60, dtype=np.float32).reshape(6, 10)
    expected = [
        *(x.T, x, x.reshape(3, 2, 5, 2).transpose(2, 0, 3, 1), x[::-1], x[:, ::-1]),
        *(x[:, ::2], x[:, 1::2], np.stack([x, -x], -1), np.stack([x, -x], -1), np.hstack([x, -x])),
        *(np.broadcast_to(np.arange(2, 5)[:, None], (2, 3, 7)), np.full(9, 2), 0 * x),
    ]
    check(launch, kernel, [x], expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_dot_in_a_loop(launch, dtype):
    @eft.jit
    def kernel(a, b, rounds, outs):
        total = tl.zeros((20, 7), tl.float32)
        for _ in range(rounds):
            total += tl.dot((12 / take(a, 20, 24)).to(b.dtype.element_ty), take(b, 24, 7) + 1)
        put(outs[0], total)

    rng = np.random.default_rng(0)
    a, b = 2 ** rng.integers(0, 3, (20, 24)), rng.integers(1, 5, (24, 7))
    check(launch, kernel, [a.astype(dtype), b.astype(dtype), 3], [3 * (12 // a) @ (b + 1)])


def test_atomics_and_assertions(launch):
    @eft.jit(debug=True)
    def kernel(counts):
        lanes = tl.arange(0, 5)
        tl.device_assert(lanes < 5)
        tl.atomic_add(counts + 0 * lanes, 1)
        tl.atomic_cas(counts + 1 + lanes, 0, 9)

    counts = np.zeros(9, np.int32)
    launch(kernel, (3,), counts)
    assert_array_equal(counts, [15, 9, 9, 9, 9, 9, 0, 0, 0])


@pytest.mark.parametrize(
    "case, message",
    list(
        enumerate(
            [r"\[5\] and \[8\] do not", "has 5 elements", r"\[5\] tile .* but a \[6\] tile", "shape, \\[5\\]", "PTX"]
        )
    ),
)
def test_true_lengths_must_agree(case, message):
    @eft.jit
    def kernel(p, CASE: tl.constexpr):
        x = tl.arange(0, 5)
        if CASE == 0:
            x += tl.arange(0, 8)
        elif CASE == 1:
            x.reshape(2, 4)
        elif CASE == 2:
            for _ in range(tl.load(p)):
                x = tl.arange(0, 6) + tl.sum(x)
        elif CASE == 3:
            tl.store(p + x, tl.arange(0, 7))
        else:
            tl.inline_asm_elementwise("ld.global.u32 $0, [$1];", "=r,l", [p + x], tl.int32, True, 1)

    with pytest.raises(eft.CompilationError, match=message):
        kernel[(1,)](np.zeros(8, np.int32), case)
