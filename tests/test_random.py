"""Random numbers: Triton's check values, and whole streams against Philox written with Python's integers."""

import numpy as np
import pytest

import eft
import eft.language as tl
from accuracy import evaluate

PHILOX = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}


def philox(seed, counter, width=32, rounds=10):
    m0, m1, step0, step1 = PHILOX[width]
    size = 1 << width
    (k1, k0), (c0, c1, c2, c3) = divmod(seed % 2**64, size), counter
    for _ in range(rounds):
        (p_high, p_low), (q_high, q_low) = divmod(m0 * c0, size), divmod(m1 * c2, size)
        c0, c1, c2, c3 = q_high ^ c1 ^ k0, q_low, p_high ^ c3 ^ k1, p_low
        k0, k1 = (k0 + step0) % size, (k1 + step1) % size
    return c0, c1, c2, c3


@eft.jit
def draw(seed, offsets, words, uniforms, normals, N: tl.constexpr, ROUNDS: tl.constexpr):
    at = tl.arange(0, N)
    offset = tl.load(offsets + at)
    for out, four, one in (
        (words, tl.randint4x, tl.randint),
        (uniforms, tl.rand4x, tl.random.rand),
        (normals, tl.randn4x, tl.randn),
    ):
        for row, values in enumerate((*four(seed, offset, ROUNDS), one(seed, offset, n_rounds=ROUNDS))):
            tl.static_assert(values.dtype == out.dtype.element_ty)
            tl.store(out + row * N + at, values)


def drawn(launch, seed, offsets, rounds=10):
    outputs = [np.zeros((5, offsets.size), dtype) for dtype in (np.uint32, np.float32, np.float32)]
    launch(draw, (1,), seed, offsets, *outputs, offsets.size, rounds)
    for out in outputs:
        np.testing.assert_array_equal(out[4], out[0])
    return [out[:4] for out in outputs]


@pytest.mark.parametrize(
    ("seed", "check", "uniform", "normal"),
    [
        (0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8], 0.7980929, 0.0465515),
        (42, [0x9CEAF053, 0x77F5493B, 0x12BF50AD, 0x5742B3D7], 0.77408016, 0.660613),
    ],
)
def test_tritons_check_values(launch, seed, check, uniform, normal):
    words, uniforms, normals = drawn(launch, seed, np.arange(128, dtype=np.int32))
    assert list(words[:, 0]) == check
    assert uniforms[0, 0] == np.float32(uniform)
    assert normals[0, 0] == pytest.approx(normal, rel=2e-6)


@pytest.mark.parametrize(("seed", "dtype", "rounds"), [(-7, np.int32, 10), (0xFEDCBA9876543210, np.int64, 7)])
def test_streams(launch, seed, dtype, rounds):
    offsets = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 128, dtype)
    words, uniforms, normals = drawn(launch, seed, offsets, rounds)
    counters = [(n % 2**32, n % 2**64 >> 32 if dtype == np.int64 else 0, 0, 0) for n in offsets.tolist()]
    np.testing.assert_array_equal(words.T, [philox(seed, counter, rounds=rounds) for counter in counters])

    signed = words.view(np.int32)
    scale = np.uint32(0x2FFFFFFF).view(np.float32)
    np.testing.assert_array_equal(uniforms, np.where(signed < 0, ~signed, signed).astype(np.float32) * scale)

    radius = np.sqrt(-2 * np.log(uniforms[0::2].astype(float)))
    angle = (uniforms[1::2] * np.float32(2 * np.pi)).astype(float)
    np.testing.assert_allclose(normals[0::2], radius * np.cos(angle), rtol=5e-7)
    np.testing.assert_allclose(normals[1::2], radius * np.sin(angle), rtol=5e-7)


@eft.jit
def encrypt(seed, counters, N: tl.constexpr):
    rows = [counters + row * N + tl.arange(0, N) for row in range(4)]
    for row, word in zip(rows, tl.philox(seed, *[tl.load(row) for row in rows])):
        tl.store(row, word)


@pytest.mark.parametrize("width", [32, 64])
def test_philox_on_whole_counters(launch, width):
    counters = np.random.default_rng(0).integers(0, 2**width, (4, 32), f"u{width // 8}")
    expected = [list(philox(-(2**40) - 3, counter, width)) for counter in counters.T.tolist()]
    launch(encrypt, (1,), -(2**40) - 3, counters, 32)
    assert counters.T.tolist() == expected


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_uniform_floats_stay_below_one(launch, dtype):
    top = 2 ** (np.iinfo(dtype).bits - 1)
    words = np.array([0, 2 * top - 1, top - 1, top, top // 2], f"u{np.dtype(dtype).itemsize}").view(dtype)
    (got,) = evaluate(launch, [tl.uint_to_uniform_float], words, dtype=np.float32)
    largest = 1 - 2.0 ** (-24 if top == 2**31 else -23)
    assert got.tolist() == [0, 0, largest, largest, largest / 2]


@eft.jit
def edges(out, seed):
    tl.store(out, tl.rand(seed, 0))
    tl.store(out + 1, tl.pair_uniform_to_normal(0.0, 0.0)[0])


def test_a_scalar_offset_and_a_uniform_of_zero(launch):
    out = np.zeros(2, np.float32)
    launch(edges, (1,), out, 42)
    np.testing.assert_allclose(out, [0.77408016, np.sqrt(-2 * np.log(1e-7))], rtol=3e-7)


def test_a_seed_must_be_an_integer(launch):
    with pytest.raises(eft.CompilationError, match="expected integers, but found fp32"):
        launch(edges, (1,), np.zeros(2, np.float32), 0.5)
