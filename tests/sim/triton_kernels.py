"""Prints, as JSON, the PTX that Triton itself compiles these kernels to for sm_80 or sm_90. It needs no GPU."""

import json

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def elementwise(source, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(source + i, mask=i < n)
    tl.store(out + i, tl.where(x > 0, x.to(tl.float16).to(tl.float32), tl.floor(x * 8)), mask=i < n)


@triton.jit
def softmax(source, out, n):
    i = tl.arange(0, 1024)
    x = tl.load(source + tl.program_id(0) * n + i, mask=i < n, other=-float("inf"))
    e = tl.exp(x - tl.max(x))
    tl.store(out + tl.program_id(0) * n + i, e / tl.sum(e), mask=i < n)


@triton.jit
def scan(source, out, n):
    i = tl.arange(0, 32)[:, None] * n + tl.arange(0, 64)[None, :]
    x = tl.load(source + i)
    tl.store(out + i, tl.cumsum(x, 0) + tl.sort(x, 1) + tl.argmax(x, 1)[:, None])


@triton.jit
def dot(source, out, n):
    rows, columns, depth = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), out.dtype.element_ty)
    for k in range(0, n, 32):
        a = tl.load(source + rows[:, None] * n + k + depth[None, :])
        b = tl.load(source + (k + depth[:, None]) * n + columns[None, :])
        total = tl.dot(a, b, total, out_dtype=out.dtype.element_ty)
    tl.store(out + rows[:, None] * 64 + columns[None, :], total)


def compile_kernel(function, source, out, capability=80):
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(2 if function is softmax else 3)}
    signature = {"source": f"*{source}", "out": f"*{out}", "n": "i32"}
    target = GPUTarget("cuda", capability, 32)
    compiled = triton.compile(triton.compiler.ASTSource(function, signature, attrs=aligned), target)
    return {"ptx": compiled.asm["ptx"], "name": compiled.name, "shared": compiled.metadata.shared}


if __name__ == "__main__":
    variants = {
        "elementwise": (elementwise, "fp32", "fp32"),
        "softmax": (softmax, "fp32", "fp32"),
        "scan": (scan, "i32", "i32"),
        "dot_f16": (dot, "fp16", "fp32"),
        "dot_tf32": (dot, "fp32", "fp32"),
        "dot_s8": (dot, "i8", "i32"),
        "wgmma_f16": (dot, "fp16", "fp32", 90),
        "wgmma_tf32": (dot, "fp32", "fp32", 90),
        "wgmma_s8": (dot, "i8", "i32", 90),
    }
    print(json.dumps({name: compile_kernel(*variant) for name, variant in variants.items()}))
