"""More cases in the form of workloads.py, of other kinds and in odd shapes."""

import torch
import triton
import triton.language as tl

from workloads import Case, case, pick, randn


@triton.jit
def rms_norm_backward_kernel(dy, x, gain, scales, dx, partial_dgain, rows, cols, each, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    live = c < cols
    g = tl.load(gain + c, mask=live, other=0.0).to(tl.float32)
    dgain = tl.zeros((BLOCK,), tl.float32)
    first = tl.program_id(0) * each
    for row in range(first, min(first + each, rows)):
        scale = tl.load(scales + row)
        d = tl.load(dy + row * cols + c, mask=live, other=0.0).to(tl.float32)
        normed = tl.load(x + row * cols + c, mask=live, other=0.0).to(tl.float32) * scale
        tl.store(dx + row * cols + c, scale * (d * g - normed * (tl.sum(d * g * normed) / cols)), mask=live)
        dgain += d * normed
    tl.store(partial_dgain + tl.program_id(0) * cols + c, dgain, mask=live)


@case
def rms_norm_backward_bf16(device, size):
    rows, cols, programs = pick(size, (23, 300, 4), (2001, 3584, 16), (32001, 3584, 256))
    dy, x = (randn(rows, cols, device=device, dtype=torch.bfloat16) for _ in range(2))
    gain = randn(cols, device=device, dtype=torch.bfloat16)
    scales = x.float().square().mean(1).rsqrt()
    dx, partial = torch.empty_like(x), torch.empty(programs, cols, device=device)
    arguments = dy, x, gain, scales, dx, partial, rows, cols, triton.cdiv(rows, programs)
    block = triton.next_power_of_2(cols)

    def reference(dy, x, gain, scales):
        normed, d = x * scales[:, None], dy * gain
        return scales[:, None] * (d - normed * (d * normed).mean(1, keepdim=True))

    run = lambda: rms_norm_backward_kernel[(programs,)](*arguments, BLOCK=block, num_warps=8)
    return Case(run, dx, reference, (dy, x, gain, scales))


@triton.jit
def rope_kernel(x, cos, sin, out, length, heads, half, HEADS: tl.constexpr, HALF: tl.constexpr):
    token = tl.program_id(0)
    h, d = tl.arange(0, HEADS)[:, None], tl.arange(0, HALF)[None, :]
    c = tl.load(cos + token % length * half + d, mask=d < half)
    s = tl.load(sin + token % length * half + d, mask=d < half)
    at = (token * heads + h) * 2 * half + d
    live = (h < heads) & (d < half)
    low, high = tl.load(x + at, mask=live), tl.load(x + at + half, mask=live)
    tl.store(out + at, low * c - high * s, mask=live)
    tl.store(out + at + half, high * c + low * s, mask=live)


@case
def rope_fp16(device, size):
    batch, length, heads, half = pick(size, (2, 7, 3, 10), (2, 1500, 28, 40), (16, 3000, 28, 40))
    x = randn(batch, length, heads, 2 * half, device=device, dtype=torch.float16)
    angles = randn(length, 1, half, device=device)
    cos, sin, out = angles.cos().half(), angles.sin().half(), torch.empty_like(x)
    blocks = triton.next_power_of_2(heads), triton.next_power_of_2(half)

    def reference(x, cos, sin):
        low, high = x.chunk(2, -1)
        return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)

    run = lambda: rope_kernel[(batch * length,)](x, cos, sin, out, length, heads, half, *blocks)
    return Case(run, out, reference, (x, cos, sin))


@triton.jit
def stencil_kernel(x, out, rows, cols, BR: tl.constexpr, BC: tl.constexpr):
    r = tl.program_id(1) * BR + tl.arange(0, BR)[:, None]
    c = tl.program_id(0) * BC + tl.arange(0, BC)[None, :]
    live = (r < rows) & (c < cols)
    centre = x + (r + 1) * (cols + 2) + c + 1
    around = tl.load(centre - 1, mask=live) + tl.load(centre + 1, mask=live)
    around += tl.load(centre - (cols + 2), mask=live) + tl.load(centre + (cols + 2), mask=live)
    tl.store(out + r * cols + c, around - 4 * tl.load(centre, mask=live), mask=live)


@case
def five_point_stencil(device, size):
    rows, cols = pick(size, (21, 135), (3000, 4000), (9000, 10000))
    x, out = randn(rows + 2, cols + 2, device=device), torch.empty(rows, cols, device=device)
    grid = (triton.cdiv(cols, 128), triton.cdiv(rows, 8))
    reference = lambda x: x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1] - 4 * x[1:-1, 1:-1]
    return Case(lambda: stencil_kernel[grid](x, out, rows, cols, 8, 128), out, reference, (x,))


@triton.jit
def top_expert_kernel(scores, bias, out, experts, BLOCK: tl.constexpr):
    token, e = tl.program_id(0), tl.arange(0, BLOCK)
    score = tl.load(scores + token * experts + e, mask=e < experts, other=float("-inf"))
    tl.store(out + token, tl.argmax(score + tl.load(bias + e, mask=e < experts, other=0.0), 0))


@case
def top_expert(device, size):
    tokens, experts = pick(size, (19, 60), (50001, 160), (500001, 160))
    scores, bias = randn(tokens, experts, device=device), randn(experts, device=device)
    out = torch.empty(tokens, device=device, dtype=torch.int32)
    block = triton.next_power_of_2(experts)
    run = lambda: top_expert_kernel[(tokens,)](scores, bias, out, experts, BLOCK=block)
    return Case(run, out, lambda s, b: (s.float() + b.float()).argmax(1), (scores, bias))


@triton.jit
def paged_decode_kernel(q, k, v, tables, lengths, out, scale, pages, heads, D: tl.constexpr, PAGE: tl.constexpr):
    head, sequence = tl.program_id(0), tl.program_id(1)
    t, d = tl.arange(0, PAGE), tl.arange(0, D)
    query = tl.load(q + (sequence * heads + head) * D + d).to(tl.float32) * scale
    length = tl.load(lengths + sequence)
    mixed, top, total = tl.zeros((D,), tl.float32), float("-inf"), 0.0
    for i in range(tl.cdiv(length, PAGE)):
        page = tl.load(tables + sequence * pages + i)
        at = ((page * heads + head) * PAGE + t[:, None]) * D + d[None, :]
        live = i * PAGE + t < length
        keys = tl.load(k + at, mask=live[:, None], other=0.0).to(tl.float32)
        scores = tl.where(live, tl.sum(keys * query[None, :], 1), float("-inf"))
        new_top = tl.maximum(top, tl.max(scores))
        weights, decay = tl.exp(scores - new_top), tl.exp(top - new_top)
        values = tl.load(v + at, mask=live[:, None], other=0.0).to(tl.float32)
        mixed = mixed * decay + tl.sum(weights[:, None] * values, 0)
        total = total * decay + tl.sum(weights)
        top = new_top
    tl.store(out + (sequence * heads + head) * D + d, mixed / total)


@case
def paged_decode_fp16(device, size):
    sequences, heads, pages = pick(size, (3, 2, 4), (6, 12, 30), (45, 20, 50))
    D, PAGE = 128, 32
    q = randn(sequences, heads, D, device=device, dtype=torch.float16)
    k, v = (randn(sequences * pages, heads, PAGE, D, device=device, dtype=torch.float16) for _ in range(2))
    tables = torch.randperm(sequences * pages, device=device).int().view(sequences, pages)
    lengths = torch.linspace(pages * PAGE / 2, pages * PAGE, sequences, device=device).int()
    out = torch.empty_like(q)

    def reference(q, k, v, tables, lengths):
        keys, values = (cache[tables].transpose(1, 2).flatten(2, 3) for cache in (k, v))
        live = torch.arange(pages * PAGE, device=device) < lengths[:, None, None, None]
        return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], keys, values, live)[:, :, 0]

    run = lambda: paged_decode_kernel[(heads, sequences)](q, k, v, tables, lengths, out, D**-0.5, pages, heads, D, PAGE)
    return Case(run, out, reference, (q, k, v, tables, lengths))


@triton.jit
def int4_matvec_kernel(packed, scales, x, out, N, K, BN: tl.constexpr, GROUP: tl.constexpr):
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.arange(0, GROUP // 2)
    total = tl.zeros((BN, GROUP // 2), tl.float32)
    for group in range(K // GROUP):
        pairs = tl.load(packed + n[:, None] * (K // 2) + group * (GROUP // 2) + k[None, :], mask=n[:, None] < N)
        scale = tl.load(scales + n * (K // GROUP) + group, mask=n < N).to(tl.float32)
        low = tl.load(x + group * GROUP + k).to(tl.float32)
        high = tl.load(x + group * GROUP + GROUP // 2 + k).to(tl.float32)
        both = ((pairs & 15).to(tl.float32) - 8) * low[None, :] + ((pairs >> 4).to(tl.float32) - 8) * high[None, :]
        total += both * scale[:, None]
    tl.store(out + n, tl.sum(total, 1), mask=n < N)


@case
def int4_matvec(device, size):
    N, K = pick(size, (37, 768), (4100, 3584), (29568, 8192))
    GROUP = 256
    packed = torch.randint(256, (N, K // GROUP, GROUP // 2), device=device, dtype=torch.uint8)
    scales = randn(N, K // GROUP, 1, device=device, dtype=torch.float16) / 16
    x, out = randn(K, device=device, dtype=torch.float16), torch.empty(N, device=device, dtype=torch.float16)
    reference = lambda p, s, x: ((torch.cat((p & 15, p >> 4), -1).to(s.dtype) - 8) * s).view(N, K) @ x
    run = lambda: int4_matvec_kernel[(triton.cdiv(N, 16),)](packed, scales, x, out, N, K, 16, GROUP)
    return Case(run, out, reference, (packed, scales, x))
