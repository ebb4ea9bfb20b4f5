"""tl.dot. Inputs are small integers, which every type and precision holds and multiplies exactly."""

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl


def integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def exact(array):
    return array.astype(np.float64)


@eft.jit
def block(pointer, R: tl.constexpr, C: tl.constexpr):
    return pointer + tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "warps"),
    [
        (1, 1, 16, np.float32, 4),
        (2, 4, 16, np.float16, 1),
        (1, 128, 32, ml_dtypes.bfloat16, 4),
        (64, 1, 16, np.float32, 2),
        (16, 16, 16, np.float16, 1),
        (32, 8, 64, ml_dtypes.bfloat16, 4),
        (64, 64, 32, np.float32, 4),
        (128, 256, 32, np.float16, 8),
        (64, 128, 64, ml_dtypes.bfloat16, 4),
        (32, 64, 64, np.int8, 4),
        (4, 2, 32, np.int8, 2),
        (16, 32, 16, np.float64, 4),
        (32, 32, 32, ml_dtypes.float8_e5m2, 4),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_shapes_and_types(launch, m, n, k, dtype, warps):
    @eft.jit
    def kernel(a, b, c, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        left, right, start = tl.load(block(a, M, K)), tl.load(block(b, K, N)), tl.load(block(c, M, N))
        tl.store(block(out, M, N), tl.dot(left, right, start, out_dtype=start.dtype))

    total = {np.int8: np.int32, np.float64: np.float64}.get(dtype, np.float32)
    a, b, c = integers((m, k), dtype), integers((k, n), dtype, 1), integers((m, n), total, 2)
    out = np.zeros_like(c)
    launch(kernel, (1,), a, b, c, out, m, n, k, num_warps=warps)
    np.testing.assert_array_equal(out, exact(a) @ exact(b) + c)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16], ids=np.dtype)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_ragged_matrices_in_either_order(launch, dtype, orders):
    @eft.jit
    def kernel(a, b, out, M, N, K, a_row, a_column, b_row, b_column):
        m = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
        n = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
        k = tl.arange(0, 32)
        a += m * a_row + k[None, :] * a_column
        b += k[:, None] * b_row + n * b_column
        total = tl.zeros((32, 64), tl.float32)
        for left in range(K, 0, -32):
            total += tl.dot(tl.load(a, (m < M) & (k[None, :] < left)), tl.load(b, (k[:, None] < left) & (n < N)))
            a += 32 * a_column
            b += 32 * b_row
        tl.store(out + m * N + n, total, (m < M) & (n < N))

    a, b = (
        np.asarray(integers((45, 77), dtype), order=orders[0]),
        np.asarray(integers((77, 90), dtype), order=orders[1]),
    )
    out = np.zeros((45, 90), np.float32)
    launch(kernel, (2, 2), a, b, out, 45, 90, 77, *(stride // a.itemsize for stride in a.strides + b.strides))
    np.testing.assert_array_equal(out, exact(a) @ exact(b))


def test_batches(launch):
    @eft.jit
    def kernel(a, b, out):
        left = tl.reshape(tl.load(block(a, 64, 32)), (4, 16, 32))
        right = tl.reshape(tl.load(block(b, 128, 128)), (4, 32, 128))
        tl.store(block(out, 64, 128), tl.reshape(tl.dot(left, right), (64, 128)))

    a, b = integers((4, 16, 32), np.float16), integers((4, 32, 128), np.float16, 1)
    out = np.zeros((4, 16, 128), np.float32)
    launch(kernel, (1,), a, b, out)
    np.testing.assert_array_equal(out, exact(a) @ exact(b))


def test_ieee_keeps_every_bit_of_its_inputs(launch):
    @eft.jit
    def kernel(a, b, out):
        tl.store(
            block(out, 16, 16), tl.dot(tl.load(block(a, 16, 16)), tl.load(block(b, 16, 16)), input_precision="ieee")
        )

    a, out = np.random.default_rng(0).random((16, 16), np.float32), np.zeros((16, 16), np.float32)
    launch(kernel, (1,), a, np.eye(16, dtype=np.float32), out)
    np.testing.assert_array_equal(out, a)


def test_a_tile_may_be_all_three_operands(launch):
    @eft.jit
    def kernel(x, rounds):
        tile = tl.load(block(x, 32, 32))
        for _ in range(rounds):
            tile = tl.dot(tile, tile, tile, input_precision="ieee")
        tl.store(block(x, 32, 32), tile)

    x = integers((32, 32), np.float32)
    want = exact(x)
    for _ in range(2):
        want = want @ want + want
    launch(kernel, (1,), x, 2)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("warps", [2, 8])
def test_attention_feeds_one_product_to_the_next(launch, warps):
    @eft.jit
    def kernel(q, k, v, out):
        scores = tl.dot(tl.load(block(q, 64, 32)), tl.trans(tl.load(block(k, 64, 32)))) * 0.125
        weights = tl.exp(scores - tl.max(scores, 1)[:, None])
        mixed = tl.dot(weights.to(tl.float16), tl.load(block(v, 64, 32)))
        tl.store(block(out, 64, 32), mixed / tl.sum(weights, 1)[:, None])

    q, k, v = integers((3, 64, 32), np.float16)
    out = np.zeros((64, 32), np.float32)
    launch(kernel, (1,), q, k, v, out, num_warps=warps)
    weights = np.exp(exact(q) @ exact(k).T / 8)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ exact(v), atol=5e-3)


@eft.jit
def square_product(a, b, c, PRECISION: tl.constexpr):
    at = tl.arange(0, 32 * 32).reshape(32, 32)
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION))


@pytest.mark.parametrize("precision, error", [("bf16x3", 2**-15), ("bf16x6", 2**-21), ("tf32x3", 2**-20)])
@pytest.mark.parametrize("by_environment", [False, True])
def test_products_of_parts(launch, monkeypatch, precision, error, by_environment):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 32, 32)).astype(np.float32)
    a[3, 4], c = np.inf, np.zeros((32, 32), np.float32)
    monkeypatch.setenv("TRITON_F32_DEFAULT", precision if by_environment else "tf32")
    launch(eft.jit(square_product.fn), (1,), a, b, c, None if by_environment else precision)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), error)


FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
}


@pytest.mark.parametrize(
    "left, right, along_k",
    [("e2m1", "e4m3", True), ("e5m2", "e2m1", False), ("bf16", "e2m1", True), ("e4m3", "fp16", True)],
)
def test_dot_scaled(launch, left, right, along_k):
    @eft.jit
    def kernel(arrays, SHAPES: tl.constexpr, LEFT: tl.constexpr, RIGHT: tl.constexpr, ALONG_K: tl.constexpr, c):
        a, a_scale, b, b_scale = [tl.load(x + tl.arange(0, m * n).reshape(m, n)) for x, (m, n) in zip(arrays, SHAPES)]
        product = tl.dot_scaled(a, a_scale, LEFT, b.T, b_scale if RIGHT != "fp16" else None, RIGHT, rhs_k_pack=ALONG_K)
        tl.store(c + tl.arange(0, 256).reshape(16, 16), product)

    def operand(format, along_k):
        codes, scale = rng.integers(0, 16, (16, 64), np.uint8), rng.integers(125, 130, (16, 2), np.uint8)
        values = codes.view(ml_dtypes.float4_e2m1fn).astype(float)
        packed = codes[:, ::2] | codes[:, 1::2] << 4 if along_k else codes[::2] | codes[1::2] << 4
        stored = packed if format == "e2m1" else values.astype(FORMATS[format])
        return stored, scale, values * (1 if format == "fp16" else np.repeat(2 ** (scale - 127.0), 32, 1))

    rng, c = np.random.default_rng(0), np.zeros((16, 16), np.float32)
    (*first, a), (*second, b) = operand(left, True), operand(right, along_k)
    first[1][5, 0], a[5] = 255, np.nan
    arrays = (*first, *second)
    launch(kernel, (1,), arrays, tuple(x.shape for x in arrays), left, right, along_k, c)
    np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_left_input_that_is_used_again_stays_until_it_has_been_read(launch, dtype):
    @eft.jit
    def kernel(a, b, out):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        left = tl.load(a + at)
        for i in tl.static_range(2):
            tl.store(out + 4096 * i + at, tl.dot(left, tl.load(b + 4096 * i + at) * 2))

    values = np.random.default_rng(0).integers(-2, 3, (3, 64, 64)).astype(dtype)
    out = np.zeros_like(values[1:])
    launch(kernel, (1,), values[0], values[1:], out, num_warps=2)
    np.testing.assert_array_equal(out, values[0] @ values[1:] * 2)
