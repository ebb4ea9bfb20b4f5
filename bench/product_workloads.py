"""More kernels that multiply matrices, in the form of workloads.py."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from workloads import Case, case, pick, randn


@triton.jit
def linear_kernel(x, w, bias, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """x @ w.T + bias, then a ReLU. Rows past the edge wrap round instead of being masked."""
    m = tl.program_id(1) * BM + tl.arange(0, BM)
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    x += (m % M)[:, None] * K + k[None, :]
    w += (n % N)[None, :] * K + k[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = tl.load(x, mask=k[None, :] < K - step * BK, other=0.0)
        total = tl.dot(left, tl.load(w, mask=k[:, None] < K - step * BK, other=0.0), total)
        x += BK
        w += BK
    total = tl.maximum(total + tl.load(bias + n, mask=n < N)[None, :], 0.0)
    tl.store(out + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


def linear(device, shape, dtype, tile, **options):
    M, N, K = shape
    x, w = (randn(rows, K, device=device).to(dtype) for rows in (M, N))
    bias = randn(N, device=device, dtype=torch.bfloat16)
    out = torch.empty(M, N, device=device, dtype=torch.bfloat16)
    grid = (triton.cdiv(N, tile[1]), triton.cdiv(M, tile[0]))
    run = lambda: linear_kernel[grid](x, w, bias, out, M, N, K, *tile, **options)
    return Case(run, out, lambda x, w, bias: F.linear(x.to(bias.dtype), w.to(bias.dtype), bias).relu(), (x, w, bias))


@case
def linear_relu_bf16(device, size):
    shape = pick(size, (150, 136, 208), (1000, 1024, 768), (8000, 3072, 1536))
    return linear(device, shape, torch.bfloat16, (128, 128, 64), num_warps=4, num_stages=3)


@case
def skinny_linear_bf16(device, size):
    shape = pick(size, (5, 200, 400), (16, 4096, 2048), (16, 28672, 8192))
    return linear(device, shape, torch.bfloat16, (16, 64, 128), num_warps=4, num_stages=4)


@case
def linear_fp8(device, size):
    shape = pick(size, (150, 144, 208), (1024, 1024, 1024), (4096, 6144, 4096))
    return linear(device, shape, torch.float8_e4m3fn, (128, 256, 128), num_warps=8, num_stages=3)


@triton.jit
def int4_matmul_kernel(x, packed, scales, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    """A byte holds two weights of one column, half a group apart. Each group of rows has its own scales."""
    m = tl.program_id(1) * BM + tl.arange(0, BM)
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.arange(0, GROUP // 2)
    total = tl.zeros((BM, BN), tl.float32)
    for group in range(K // GROUP):
        both = tl.load(packed + (group * (GROUP // 2) + k[:, None]) * N + n[None, :], mask=n[None, :] < N)
        scale = tl.load(scales + group * N + n, mask=n < N)[None, :]
        at = x + m[:, None] * K + group * GROUP + k[None, :]
        total = tl.dot(tl.load(at, mask=m[:, None] < M), ((both & 15).to(tl.float16) - 8) * scale, total)
        total = tl.dot(tl.load(at + GROUP // 2, mask=m[:, None] < M), ((both >> 4).to(tl.float16) - 8) * scale, total)
    tl.store(out + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


@case
def int4_matmul_fp16(device, size):
    M, N, K = pick(size, (21, 80, 256), (128, 2048, 2048), (256, 14336, 4096))
    x = randn(M, K, device=device, dtype=torch.float16)
    packed = torch.randint(256, (K // 128, 64, N), device=device, dtype=torch.uint8)
    scales = randn(K // 128, 1, N, device=device, dtype=torch.float16) / 8
    out = torch.empty(M, N, device=device, dtype=torch.float16)
    grid = (triton.cdiv(N, 64), triton.cdiv(M, 128))
    run = lambda: int4_matmul_kernel[grid](x, packed, scales, out, M, N, K, 128, 64, 128)

    def reference(x, packed, scales):
        return x @ ((torch.cat([packed & 15, packed >> 4], 1).to(x.dtype) - 8) * scales).view(K, N)

    return Case(run, out, reference, (x, packed, scales))


@triton.jit
def attention_backward_kernel(
    q, k, v, grad, top, delta, out, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """The gradients of a block of keys and values. `top` is each row's logsumexp, in base 2."""
    head = tl.program_id(1).to(tl.int64) * length
    cols, d = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    at = (head + cols[:, None]) * D + d[None, :]
    keys, values = tl.load(k + at), tl.load(v + at)
    key_grad, value_grad = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, length, BM):
        rows = head + start + tl.arange(0, BM)
        queries = tl.load(q + rows[:, None] * D + d[None, :])
        grads = tl.load(grad + rows[:, None] * D + d[None, :])
        weights = tl.exp2(tl.dot(keys, tl.trans(queries)) * 1.4426950408889634 - tl.load(top + rows)[None, :])
        value_grad += tl.dot(weights.to(grads.dtype), grads)
        scores_grad = weights * (tl.dot(values, tl.trans(grads)) - tl.load(delta + rows)[None, :])
        key_grad += tl.dot(scores_grad.to(queries.dtype), queries)
    tl.store(out + 2 * at - d[None, :], key_grad)
    tl.store(out + 2 * at - d[None, :] + D, value_grad)


@case
def attention_backward_bf16(device, size):
    heads, length, D = pick(size, (2, 256, 32), (4, 1024, 64), (96, 2048, 64))
    q, k, v, grad = (randn(heads, length, D, device=device, dtype=torch.bfloat16) * D**-0.25 for _ in range(4))
    scores = q.float() @ k.float().mT
    top, delta = scores.logsumexp(-1) * 1.4426950408889634, (scores.softmax(-1) @ v.float() * grad).sum(-1)
    out = torch.empty(heads, length, 2 * D, device=device, dtype=torch.bfloat16)
    grid = (length // 128, heads)
    run = lambda: attention_backward_kernel[grid](q, k, v, grad, top, delta, out, length, D, 64, 128, num_warps=8)

    def reference(q, k, v, grad, delta):
        weights = (q @ k.mT).softmax(-1)
        scores_grad = weights * (grad @ v.mT - delta[..., None].to(q.dtype))
        return torch.cat([scores_grad.mT @ q, weights.mT @ grad], -1)

    return Case(run, out, reference, (q, k, v, grad, delta))
