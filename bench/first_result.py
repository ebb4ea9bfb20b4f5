"""Prints the seconds from importing `eft` or `triton` to a first result, with PyTorch already on the GPU."""

import importlib
import sys
import time

import torch

x = torch.ones(1000, device="cuda")
out = x + x
torch.cuda.synchronize()

start = time.perf_counter()
triton = importlib.import_module(sys.argv[1])
tl = importlib.import_module(f"{sys.argv[1]}.language")


@triton.jit
def triple(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 3 * tl.load(x + i, i < n), i < n)


triple[(1,)](x, out, 1000, BLOCK=1024)
torch.cuda.synchronize()
print(time.perf_counter() - start)
assert out.eq(3).all()
