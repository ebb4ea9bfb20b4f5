"""Loops around dots, which a GPU turns into pipelines. Inputs are small whole numbers, so results are exact."""

import random

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


@eft.jit
def product(
    a,
    b,
    scales,
    rows,
    out,
    M,
    N,
    K,
    a_strides,
    b_strides,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    FORM: tl.constexpr,
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    source = tl.load(rows + m, m < M) if FORM == "gathered" else m % M if FORM == "wrapped" else m
    a += source[:, None] * a_strides[0] + k[None, :] * a_strides[1]
    total = tl.zeros((BM, BN), out.dtype.element_ty)
    for start in range(0, K, BK):
        left = tl.load(a, (m[:, None] < M) & (k[None, :] < K - start), 1 if FORM == "padded" else 0)
        at = start + k
        if FORM == "transposed":
            right = tl.load(b + n[:, None] * b_strides[1] + at * b_strides[0], (n[:, None] < N) & (at < K)).T
        else:
            right = tl.load(b + at[:, None] * b_strides[0] + n * b_strides[1], (at[:, None] < K) & (n < N))
        if FORM == "scaled left":
            left *= tl.load(scales + at, at < K)
        if FORM == "scaled right":
            right *= tl.load(scales + at, at < K)[:, None]
        total = tl.dot(left, right, total, out_dtype=total.dtype, input_precision="ieee" if FORM == "ieee" else None)
        if FORM == "touched":
            total += 1
        a += BK * a_strides[1]
    tl.store(out + m[:, None] * N + n, total, (m[:, None] < M) & (n < N))


FORMS = "plain", "transposed", "gathered", "wrapped", "padded", "scaled left", "scaled right", "touched", "ieee"


def check_product(launch, seed):
    choice, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    form, dtype = FORMS[seed % len(FORMS)], choice((np.float16, np.float16, ml_dtypes.bfloat16, np.float32, np.int8))
    BM, BN = choice(((16, 16), (64, 8), (64, 32), (64, 64), (128, 64), (32, 64), (256, 16), (64, 256)))
    BK = choice((32, 64, 128) if dtype == np.int8 else (16, 32, 32, 64) if form != "ieee" else (16,))
    M, N, K = (
        choice((block, block + 16, 5 * block + 16 if block == BK else block + 16, block + 3)) for block in (BM, BN, BK)
    )
    whole = lambda *shape: numbers.integers(-2, 3, shape).astype(dtype, order=choice("CCF"))
    a, b, scales, rows = whole(M, K), whole(K, N), whole(K), numbers.permutation(M).astype(np.int32)
    out = np.full((M, N), 77, np.int32 if dtype == np.int8 else np.float32)
    strides = [tuple(stride // x.itemsize for stride in x.strides) for x in (a, b)]

    launch(product, (eft.cdiv(M, BM), eft.cdiv(N, BN)), a, b, scales, rows, out, M, N, K, *strides, BM, BN, BK, form,
           num_warps=choice((2, 4, 4, 8)), num_stages=choice((1, 2, 3, 4)))  # fmt: skip
    left = (a[rows] if form == "gathered" else a).astype(int) * (scales.astype(int) if "scaled" in form else 1)
    np.testing.assert_array_equal(out, left @ b.astype(int) + (eft.cdiv(K, BK) if form == "touched" else 0))


@pytest.mark.parametrize("seed", range(27))
def test_products_of_every_form(launch, seed):
    check_product(launch, seed)


@eft.jit
def chained(q, k, v, out, pages, length, tiles, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    d = tl.arange(0, D)
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        at = (tile * BM + tl.arange(0, BM))[:, None] * D + d
        query = tl.load(q + at)
        total = tl.zeros((BM, D), tl.float32)
        for page in range(tl.cdiv(length, BN) - tile):
            where = (tl.load(pages + page) * BN + tl.arange(0, BN))[:, None] * D + d
            live = page * BN + tl.arange(0, BN)[:, None] < length
            scores = tl.dot(query, tl.load(k + where, live).T)
            total = tl.dot((scores - tl.max(scores, 1)[:, None]).to(tl.float16), tl.load(v + where, live), total)
        tl.store(out + at, total)


@pytest.mark.parametrize(
    ("D", "BM", "BN", "warps"), [(32, 64, 16, 4), (64, 128, 32, 8), (128, 64, 32, 8), (16, 16, 16, 1)]
)
def test_chained_products_over_pages_in_an_outer_loop(launch, D, BM, BN, warps):
    """The later tiles have fewer rounds than there are stages, down to none."""
    numbers, tiles, length = np.random.default_rng(0), 7, 5 * BN + 3
    q, k, v = (numbers.integers(-2, 3, (rows, D)).astype(np.float16) for rows in (tiles * BM, 6 * BN, 6 * BN))
    pages, out = numbers.permutation(6).astype(np.int32), np.full(q.shape, 77, np.float32)
    launch(chained, (2,), q, k, v, out, pages, length, tiles, D, BM, BN, num_warps=warps)

    expected = np.zeros((tiles, BM, D))
    for tile in range(tiles):
        for page in range(6 - tile):
            live = (page * BN + np.arange(BN) < length)[:, None]
            keys, values = (x.reshape(6, BN, D)[pages[page]].astype(float) * live for x in (k, v))
            scores = q.reshape(tiles, BM, D)[tile] @ keys.T
            expected[tile] += (scores - scores.max(1, keepdims=True)) @ values
    np.testing.assert_array_equal(out, expected.reshape(out.shape))


def test_a_load_does_not_overtake_the_store_that_feeds_it(launch):
    @eft.jit
    def powers(x, step, count):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        for i in range(count):
            tl.store(x + (i + 1) * 4096 + at, tl.dot(tl.load(x + i * 4096 + at), tl.load(step + at)))

    step = np.roll(np.eye(64, dtype=np.float16), 1, 0)
    x = np.zeros((6, 64, 64), np.float16)
    x[0] = np.arange(64)
    launch(powers, (1,), x, step, 5)
    np.testing.assert_array_equal(x[5], np.roll(x[0], -5, 1))


def test_blocks_that_fill_a_multiprocessor_take_programs_in_turn(launch):
    @eft.jit
    def kernel(a, b, out, K):
        m, n, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 256), tl.arange(0, 64)
        total = tl.zeros((64, 256), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m[:, None] * K + start + k), tl.load(b + (start + k)[:, None] * 256 + n))
        tl.store(out + m[:, None] * 256 + n, total + tl.num_programs(0))

    programs, numbers = 301 if launch.device == "cuda" else 5, np.random.default_rng(0)
    a, b = (numbers.integers(-2, 3, shape).astype(np.float16) for shape in ((programs * 64, 320), (320, 256)))
    out = np.zeros((programs * 64, 256), np.float16)
    compiled = launch(kernel, (programs,), a, b, out, 320, num_stages=4)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32) + programs)
    assert "wgmma" not in compiled.asm.get("ptx", "") or "[programs]" in compiled.asm["ptx"]


@pytest.mark.parametrize(("limit", "rows"), [(2**63 - 1, 64), (-(2**63), 0), (20, 26)])
def test_a_masks_limit_may_be_any_distance_away(launch, limit, rows):
    @eft.jit
    def kernel(ones, out, rounds, limit: tl.int64):
        lanes, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        at = lanes[:, None] * 64 + lanes
        for i in range(rounds):
            total += tl.dot(tl.load(ones + at, (lanes - 5)[:, None] <= limit), tl.load(ones + i * 4096 + at))
        tl.store(out + at, total)

    out = np.zeros((64, 64), np.float32)
    launch(kernel, (1,), np.ones((8, 64, 64), np.float16), out, 8, limit)
    np.testing.assert_array_equal(out.T, np.tile(512 * (np.arange(64) < rows), (64, 1)))
