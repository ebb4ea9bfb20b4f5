"""Triton kernels of the kinds that users write, each with a PyTorch reference.

Every case is a function of (device, size) that returns a `Case`. Sizes are
"small" (ragged, for checking), "medium" (fills a CPU) and "large" (fills a GPU).
The kernels run under whichever package answers `import triton`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

CASES = {}
SIZES = ("small", "medium", "large")
TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}
randn = torch.randn


def case(make):
    CASES[make.__name__] = make
    return make


def pick(size, *choices):
    return choices[SIZES.index(size)]


@dataclass
class Case:
    run: Callable
    out: torch.Tensor
    reference: Callable
    inputs: tuple

    def poison(self):
        self.out.fill_(float("nan") if self.out.is_floating_point() else -77)

    def is_right(self, exact):
        """Relative error in norm; `exact` computes the reference in float64, else in float32."""
        wide = torch.float64 if exact else torch.float32
        want = self.reference(*(t.to(wide) if t.is_floating_point() else t for t in self.inputs))
        if not self.out.is_floating_point():
            return torch.equal(self.out.long(), want.long())
        error = torch.linalg.vector_norm(self.out.to(wide) - want) / torch.linalg.vector_norm(want)
        return bool(error < TOLERANCE[self.out.dtype])


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    tl.store(out + i, tl.load(x + i, mask=live) + tl.load(y + i, mask=live), mask=live)


@case
def vector_add(device, size):
    n = pick(size, 1003, 1 << 24, 1 << 27)
    x, y = randn(n, device=device), randn(n, device=device)
    out = torch.empty_like(x)
    grid = (triton.cdiv(n, 1024),)
    return Case(lambda: add_kernel[grid](x, y, out, n, BLOCK=1024), out, torch.add, (x, y))


@triton.jit
def scalar_add_kernel(x, y, out, n):
    i = tl.program_id(0)
    if i < n:
        tl.store(out + i, tl.load(x + i) + tl.load(y + i))


@case
def one_element_a_program(device, size):
    n = pick(size, 203, 1 << 22, 1 << 24)
    x, y = randn(n, device=device), randn(n, device=device)
    out = torch.empty_like(x)
    return Case(lambda: scalar_add_kernel[(n,)](x, y, out, n), out, torch.add, (x, y))


@triton.jit
def bias_add_kernel(a, bias, out, rows, cols, stride, BR: tl.constexpr, BC: tl.constexpr):
    r = tl.program_id(1) * BR + tl.arange(0, BR)
    c = tl.program_id(0) * BC + tl.arange(0, BC)
    live = (r[:, None] < rows) & (c[None, :] < cols)
    at = r[:, None] * stride + c[None, :]
    row = tl.load(bias + c, mask=c < cols)
    tl.store(out + at, tl.load(a + at, mask=live) + row[None, :], mask=live)


@case
def matrix_add_odd_width(device, size):
    rows, cols = pick(size, (37, 131), (4096, 4099), (16384, 8195))
    a, bias = randn(rows, cols, device=device), randn(cols, device=device)
    out = torch.empty_like(a)
    grid = (triton.cdiv(cols, 128), triton.cdiv(rows, 16))
    return Case(lambda: bias_add_kernel[grid](a, bias, out, rows, cols, cols, 16, 128), out, torch.add, (a, bias))


@triton.jit
def swiglu_kernel(gate, up, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, mask=i < n).to(tl.float32)
    u = tl.load(up + i, mask=i < n).to(tl.float32)
    tl.store(out + i, g * tl.sigmoid(g) * u, mask=i < n)


@case
def swiglu_bf16(device, size):
    n = pick(size, 3001, 1 << 24, 1 << 28)
    g, u = (randn(n, device=device, dtype=torch.bfloat16) for _ in range(2))
    out = torch.empty_like(g)
    grid = lambda meta: (triton.cdiv(n, meta["BLOCK"]),)
    return Case(lambda: swiglu_kernel[grid](g, u, out, n, BLOCK=2048), out, lambda g, u: F.silu(g) * u, (g, u))


@triton.jit
def softmax_kernel(x, out, cols, stride, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * stride + c
    v = tl.load(x + at, mask=c < cols, other=float("-inf"))
    e = tl.exp(v - tl.max(v, axis=0))
    tl.store(out + at, e / tl.sum(e, axis=0), mask=c < cols)


@case
def softmax(device, size):
    rows, cols = pick(size, (13, 781), (4096, 2000), (32768, 4000))
    x = randn(rows, cols, device=device)
    out = torch.empty_like(x)
    block = triton.next_power_of_2(cols)
    run = lambda: softmax_kernel[(rows,)](x, out, cols, cols, BLOCK=block, num_warps=8)
    return Case(run, out, lambda x: x.softmax(1), (x,))


@triton.jit
def layer_norm_kernel(x, gain, shift, out, cols, eps, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    live = c < cols
    at = tl.program_id(0).to(tl.int64) * cols + c
    v = tl.load(x + at, mask=live, other=0.0).to(tl.float32)
    centred = tl.where(live, v - tl.sum(v) / cols, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / cols + eps)
    y = centred * scale * tl.load(gain + c, mask=live) + tl.load(shift + c, mask=live)
    tl.store(out + at, y.to(out.dtype.element_ty), mask=live)


@case
def layer_norm_fp16(device, size):
    rows, cols = pick(size, (9, 300), (4096, 4096), (32768, 4096))
    x = randn(rows, cols, device=device, dtype=torch.float16)
    gain, shift = (randn(cols, device=device, dtype=torch.float16) for _ in range(2))
    out = torch.empty_like(x)
    block = triton.next_power_of_2(cols)
    run = lambda: layer_norm_kernel[(rows,)](x, gain, shift, out, cols, 1e-5, BLOCK=block, num_warps=8)
    return Case(run, out, lambda x, g, s: F.layer_norm(x, (cols,), g, s), (x, gain, shift))


@triton.jit
def cross_entropy_kernel(logits, labels, loss, vocab, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits += row.to(tl.int64) * vocab
    top, total = float("-inf"), 0.0
    for start in range(0, vocab, BLOCK):
        c = start + tl.arange(0, BLOCK)
        v = tl.load(logits + c, mask=c < vocab, other=float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(v))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(v - new_top))
        top = new_top
    chosen = tl.load(logits + tl.load(labels + row)).to(tl.float32)
    tl.store(loss + row, top + tl.log(total) - chosen)


@case
def cross_entropy_odd_vocab(device, size):
    rows, vocab = pick(size, (5, 9001), (256, 50257), (4096, 50257))
    logits = randn(rows, vocab, device=device, dtype=torch.bfloat16)
    labels = torch.randint(vocab, (rows,), device=device)
    out = torch.empty(rows, device=device)
    run = lambda: cross_entropy_kernel[(rows,)](logits, labels, out, vocab, BLOCK=4096, num_warps=8)
    reference = lambda v, k: F.cross_entropy(v if v.dtype == torch.float64 else v.float(), k, reduction="none")
    return Case(run, out, reference, (logits, labels))


@triton.jit
def transpose_kernel(x, out, rows, cols, TILE: tl.constexpr):
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)
    c = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(x + r[:, None] * cols + c[None, :], mask=(r[:, None] < rows) & (c[None, :] < cols))
    tl.store(out + c[:, None] * rows + r[None, :], tl.trans(tile), mask=(c[:, None] < cols) & (r[None, :] < rows))


@case
def transpose(device, size):
    rows, cols = pick(size, (70, 133), (4096, 4000), (16384, 8192))
    x = randn(rows, cols, device=device)
    out = torch.empty(cols, rows, device=device)
    grid = (triton.cdiv(rows, 64), triton.cdiv(cols, 64))
    return Case(lambda: transpose_kernel[grid](x, out, rows, cols, TILE=64), out, lambda x: x.t().contiguous(), (x,))


@triton.jit
def column_sum_kernel(x, out, rows, cols, BR: tl.constexpr, BC: tl.constexpr):
    c = tl.program_id(0) * BC + tl.arange(0, BC)
    total = tl.zeros((BR, BC), tl.float32)
    for start in range(0, rows, BR):
        r = start + tl.arange(0, BR)
        total += tl.load(x + r[:, None] * cols + c, mask=(r[:, None] < rows) & (c < cols), other=0.0)
    tl.store(out + c, tl.sum(total, axis=0), mask=c < cols)


@case
def column_sum(device, size):
    rows, cols = pick(size, (101, 77), (4096, 4096), (8192, 16384))
    x = randn(rows, cols, device=device)
    out = torch.empty(cols, device=device)
    run = lambda: column_sum_kernel[(triton.cdiv(cols, 64),)](x, out, rows, cols, 32, 64)
    return Case(run, out, lambda x: x.sum(0), (x,))


@triton.jit
def cumsum_kernel(x, out, cols, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    tl.store(out + at, tl.cumsum(tl.load(x + at, mask=c < cols, other=0.0), 0), mask=c < cols)


@case
def row_cumsum(device, size):
    rows, cols = pick(size, (7, 500), (4096, 2048), (65536, 2048))
    x = randn(rows, cols, device=device)
    out = torch.empty_like(x)
    block = triton.next_power_of_2(cols)
    return Case(lambda: cumsum_kernel[(rows,)](x, out, cols, BLOCK=block), out, lambda x: x.cumsum(1), (x,))


@triton.jit
def embedding_kernel(table, ids, out, count, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    c = tl.arange(0, WIDTH)
    live = (r < count)[:, None]
    token = tl.load(ids + r, mask=r < count, other=0)
    tl.store(out + r[:, None] * WIDTH + c, tl.load(table + token[:, None] * WIDTH + c, mask=live), mask=live)


@case
def embedding(device, size):
    vocab, count = pick(size, (50, 21), (50000, 65536), (200000, 1 << 19))
    table = randn(vocab, 256, device=device)
    ids = torch.randint(vocab, (count,), device=device)
    out = torch.empty(count, 256, device=device)
    run = lambda: embedding_kernel[(triton.cdiv(count, 8),)](table, ids, out, count, 256, 8)
    return Case(run, out, lambda t, i: F.embedding(i, t), (table, ids))


@triton.jit
def scatter_add_kernel(values, bins, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    tl.atomic_add(out + tl.load(bins + i, mask=live), tl.load(values + i, mask=live), mask=live, sem="relaxed")


@case
def scatter_add(device, size):
    n, width = pick(size, (2500, 64), (1 << 22, 1 << 16), (1 << 25, 1 << 20))
    values = randn(n, device=device)
    bins = torch.randint(width, (n,), device=device, dtype=torch.int32)
    out = torch.empty(width, device=device)

    def run():
        out.zero_()
        scatter_add_kernel[(triton.cdiv(n, 1024),)](values, bins, out, n, BLOCK=1024)

    return Case(run, out, lambda v, b: v.new_zeros(width).index_add_(0, b, v), (values, bins))


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr):
    BAND: tl.constexpr = 8
    per_band = BAND * tl.cdiv(N, BN)
    band, within = tl.program_id(0) // per_band, tl.program_id(0) % per_band
    height = min(tl.cdiv(M, BM) - band * BAND, BAND)
    m = (band * BAND + within % height) * BM + tl.arange(0, BM)
    n = (within // height) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    a += m[:, None] * K + k[None, :]
    b += k[:, None] * N + n[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for left in range(K, 0, -BK):
        lhs = tl.load(a, mask=(m[:, None] < M) & (k[None, :] < left), other=0.0)
        rhs = tl.load(b, mask=(k[:, None] < left) & (n[None, :] < N), other=0.0)
        total = tl.dot(lhs, rhs, total, input_precision=PRECISION)
        a += BK
        b += BK * N
    tl.store(c + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


def matmul(device, shape, dtype, tile, precision, **options):
    M, N, K = shape
    a, b = randn(M, K, device=device, dtype=dtype), randn(K, N, device=device, dtype=dtype)
    out = torch.empty(M, N, device=device, dtype=dtype)
    grid = (triton.cdiv(M, tile[0]) * triton.cdiv(N, tile[1]),)
    run = lambda: matmul_kernel[grid](a, b, out, M, N, K, *tile, precision, **options)
    return Case(run, out, torch.matmul, (a, b))


@case
def matmul_fp16(device, size):
    shape = pick(size, (150, 272, 208), (1024, 1024, 1024), (4096, 4096, 4096))
    return matmul(device, shape, torch.float16, (128, 256, 64), None, num_warps=8, num_stages=3)


@case
def matmul_fp32(device, size):
    shape = pick(size, (67, 90, 45), (1024, 1024, 1024), (2048, 2048, 2048))
    return matmul(device, shape, torch.float32, (64, 64, 32), "ieee")


@triton.jit
def attend(q, k, v, state, rows, begin, end, length, D: tl.constexpr, BN: tl.constexpr, DIAGONAL: tl.constexpr):
    mixed, top, total, scale = state
    d = tl.arange(0, D)
    for start in range(begin, end, BN):
        cols = start + tl.arange(0, BN)
        at = cols[:, None] * D + d[None, :]
        scores = tl.dot(q, tl.trans(tl.load(k + at, mask=cols[:, None] < length, other=0.0))) * scale
        if DIAGONAL:
            scores = tl.where(rows[:, None] >= cols[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp2(scores - new_top[:, None])
        decay = tl.exp2(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + at, mask=cols[:, None] < length, other=0.0)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
        top = new_top
    return mixed, top, total, scale


@triton.jit
def attention_kernel(q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1).to(tl.int64) * length * D
    first = tl.program_id(0) * BM
    rows = first + tl.arange(0, BM)
    at = head + rows[:, None] * D + tl.arange(0, D)[None, :]
    query = tl.load(q + at, mask=rows[:, None] < length, other=0.0)
    state = (
        tl.zeros((BM, D), tl.float32),
        tl.full((BM,), float("-inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
        scale * 1.4426950408889634,
    )
    state = attend(query, k + head, v + head, state, rows, 0, first, length, D, BN, False)
    mixed, _, total, _ = attend(query, k + head, v + head, state, rows, first, first + BM, length, D, BN, True)
    tl.store(out + at, mixed / total[:, None], mask=rows[:, None] < length)


@case
def causal_attention_bf16(device, size):
    heads, length, D = pick(size, (2, 200, 64), (8, 1024, 64), (64, 4096, 128))
    q, k, v = (randn(1, heads, length, D, device=device, dtype=torch.bfloat16) for _ in range(3))
    out = torch.empty_like(q)
    grid = (triton.cdiv(length, 128), heads)
    run = lambda: attention_kernel[grid](q, k, v, out, length, D**-0.5, D, 128, 64, num_warps=8, num_stages=3)
    return Case(run, out, lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), (q, k, v))
