"""Inline PTX, and functions that are mapped over lanes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eft
import eft.language as tl

ADD_AND_HALVE = tl.constexpr("""{
    .reg .b32 low, both;  // comments and $$ signs are kept
    xor.b32 low, $1, ${2};
    and.b32 both, $1, $2;
    and.b32 low, low, 0xfefefefe;
    shr.b32 low, low, 1;
    add.u32 $0, low, both;
}""")

COUNT_DOWN = tl.constexpr("""{
    .reg .pred more;
    .reg .b32 left;
    mov.b32 left, $2;
$$again:
    add.u32 $0, $1, left;
    sub.u32 left, left, 1;
    setp.gt.s32 more, left, 0;
    @more bra $$again;
}""")


@pytest.mark.parametrize("n", [1, 2, 24, 1024])
def test_every_constraint_and_pack(launch, n):
    @eft.jit
    def kernel(x, y, outs, N: tl.constexpr):
        at = tl.arange(0, N)
        a, b = tl.load(x + at), tl.load(y + at)
        half, real = a.to(tl.float16), a.to(tl.float32) / 64
        widen = "{.reg .b16 l, h; mov.b32 {l, h}, $3; cvt.f32.f16 $0, l; cvt.f32.f16 $1, h; neg.f16x2 $2, $3;}"
        results = (
            tl.inline_asm_elementwise(ADD_AND_HALVE, "=r,r,r", [a, b], tl.uint8, True, 4),
            tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [real], tl.float32, is_pure=True, pack=1),
            *tl.inline_asm_elementwise(widen, "=f,=f,=r,r", [half], (tl.float32, tl.float16), True, 2),
            tl.inline_asm_elementwise("add.f16 $0, $1, $1;", "=h,h", [half], tl.float16, True, 1),
            tl.inline_asm_elementwise("mul.f64 $0, $1, $1;", "=d,d", [a.to(tl.float64)], tl.float64, True, 1),
            tl.inline_asm_elementwise("shl.b64 $0, $1, $2;", "=l,l,r", [a.to(tl.int64), 33], tl.int64, True, 1),
            tl.inline_asm_elementwise("not.pred $0, $1;", "=b,b", [a < b], tl.int1, True, 1),
            tl.inline_asm_elementwise("neg.s16 $0, $1;", "=c,c", [a], tl.int8, True, 1),
            tl.inline_asm_elementwise(COUNT_DOWN, "=r,0,r,~{memory}", [7, 1 + b.to(tl.int32)], tl.int32, True, 1),
            tl.inline_asm_elementwise("mov.b32 $0, 5;", "=r", [], tl.int32, False, 1),
        )
        for i in tl.static_range(len(results)):
            tl.store(outs + i * N + at, results[i])

    x, y = np.random.default_rng(0).integers(0, 256, (2, n)).astype(np.uint8)
    outs, a, b = np.zeros((11, n)), x.astype(np.int64), y.astype(np.int64)
    launch(kernel, (1,), x, y, outs, n)
    assert_allclose(outs[1], np.tanh(a / 64), 1e-3)
    exact = [a, -a, 2 * a, a * a, a << 33, a >= b, (-a).astype(np.int8), 7 + (b + 1) * (b + 2) // 2, [5] * n]
    assert_array_equal(outs[[0, *range(2, 11)]], [(a + b) // 2, *exact])


def test_ptx_that_reaches_past_its_lane_needs_a_gpu(launch):
    @eft.jit
    def kernel(x):
        at = x + tl.arange(0, 128)
        tl.store(at, tl.inline_asm_elementwise("ld.global.u32 $0, [$1];", "=r,l", [at + 128], tl.int32, False, 1))

    x = np.arange(256, dtype=np.int32)
    if launch.device == "cpu":
        with pytest.raises(eft.CompilationError, match=r"test_assembly.py:\d+.*cannot run on the CPU: ld.global.u32"):
            launch(kernel, (1,), x)
    else:
        launch(kernel, (1,), x)
        assert_array_equal(x[:128], x[128:])


@pytest.mark.parametrize(
    "text, constraints, message",
    [
        ("mov.b32 $0, $2;", "=r,r", r"uses \$2"),
        ("mov.b32 $0, $1;", "=r,r,r", "take 1 registers, but the constraints give them 2"),
        ("mov.b32 $0, $1;", "=r,q", "letters among"),
        ("mov.b32 $0, $1", "=r,r", "cannot run on the CPU: expected"),
        ("}} */ int x; {{", "=r,r", "cannot run on the CPU"),
        ("mov.b32 $0, %tid.x;", "=r,r", "%tid.x belongs to the GPU"),
    ],
)
def test_mistakes(text, constraints, message):
    @eft.jit
    def kernel(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
        tl.store(x, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x)], tl.int32, True, 1))

    with pytest.raises(eft.CompilationError, match=message):
        kernel[(1,)](np.zeros(1, np.int32), text, constraints)


def test_what_a_kernel_may_ask_about_its_device(launch):
    @eft.jit
    def kernel(out):
        start = tl.extra.cuda.globaltimer()
        tl.extra.cuda.gdc_wait()
        tl.store(out, tl.arange(0, tl.extra.cuda.num_threads()).numel + tl.extra.cuda.num_warps())
        tl.store(out + 1, tl.target_info.is_cuda() + tl.target_info.cuda_capability_geq(7, 5) + tl.target_info.is_hip())
        tl.store(out + 2, (0 <= tl.extra.cuda.smid() < 1024) & (0 < start <= tl.extra.cuda.globaltimer()))
        tl.extra.cuda.gdc_launch_dependents()

    out = np.zeros(3, np.int32)
    launch(kernel, (1,), out, num_warps=2)
    assert_array_equal(out, [66, 0 if launch.device == "cpu" else 2, 1])


@eft.jit
def classify(x, limit):
    if x < 0:
        return -1, x
    elif x > limit:
        x = limit
    return 1, x * 2


@eft.jit
def swap_pair(a0, a1, b0, b1):
    return a1 + b0, a0 + b1


@pytest.mark.parametrize("n", [6, 512])
def test_map_elementwise(launch, n):
    @eft.jit
    def kernel(x, out, N: tl.constexpr):
        at = tl.arange(0, N)
        values = tl.load(x + at)
        signs, clipped = tl.map_elementwise(classify, values, 3.0)
        tl.store(out + at, signs)
        tl.store(out + N + at, clipped)
        tl.store(out + 2 * N + at, tl.map_elementwise(swap_pair, values, at, pack=2))

    x, out = np.random.default_rng(0).integers(-5, 8, n).astype(np.float32), np.zeros((3, n), np.float32)
    launch(kernel, (1,), x, out, n)
    swapped = x.reshape(-1, 2)[:, ::-1].ravel() + np.arange(n)
    assert_array_equal(out, [np.where(x < 0, -1, 1), np.where(x < 0, x, 2 * np.minimum(x, 3)), swapped])
