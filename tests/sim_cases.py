"""Launches of PTX that nvcc and Triton wrote, with what NumPy says that they give."""

import ctypes
import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import toolkit
from ptx_device import compile_cuda

FOLDER = Path(__file__).with_name("sim")
CASES = {}


@dataclass
class Launch:
    """Of a kernel with the parameters (source, out, n)."""

    grid: object
    block: object
    source: np.ndarray
    n: int
    expected: np.ndarray
    tolerance: float = 0  # relative; 0 means bit for bit
    shared: int = 0
    cooperative: bool = False


def case(function):
    CASES[function.__name__] = function
    return function


def integers(*shape, limit=1000):
    return np.random.default_rng(1).integers(-limit, limit, shape, np.int32)


def reals(*shape, dtype=np.float32):
    return np.random.default_rng(2).normal(0, 3, shape).astype(dtype)


@functools.cache
def triton_kernels():
    if not importlib.util.find_spec("triton"):
        pytest.skip("no Triton")
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, FOLDER / "triton_kernels.py"], os.environ | {"TRITON_CACHE_DIR": cache}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    return json.loads(toolkit.output(result))


@functools.cache
def load(device, text):
    return device.load(text)


def run_case(device, name, *flags):
    """The launch, and what it wrote."""
    if "wgmma" in name and device.capability() != 90:
        pytest.skip("wgmma needs sm_90")
    launch = CASES[name]()
    out = np.zeros_like(launch.expected, order="C")
    arguments, shared = [launch.source.copy(), out, launch.n], launch.shared
    if name.startswith("triton_"):
        compiled = triton_kernels()[name.removeprefix("triton_")]
        text, name, shared = compiled["ptx"], compiled["name"], compiled["shared"]
        arguments += [ctypes.c_void_p(), ctypes.c_void_p()]  # scratch memory, which these do not use
    else:
        text = compile_cuda(FOLDER / "kernels.cu", "-fmad=false", *flags)
    load(device, text).launch(
        name, launch.grid, launch.block, *arguments, shared=shared, cooperative=launch.cooperative
    )
    return launch, out


def assert_same(actual, expected, tolerance):
    if tolerance:
        np.testing.assert_allclose(actual, expected, rtol=tolerance)
    else:
        np.testing.assert_array_equal(*(array.view(f"u{actual.itemsize}") for array in (actual, expected)))


# tests/sim/kernels.cu


@case
def ieee():
    x = reals(1000)
    return Launch(4, 256, x, 1000, np.sqrt(abs(x)) / (x[::-1] + 3) - (1 / x.astype(float)).astype(np.float32))


@case
def library_maths():
    x = reals(512)
    y, turns = x.astype(float), (np.float32(1e5) * x).astype(float)
    expected = [np.exp(y), np.log(abs(y)), np.sin(turns), abs(y) ** y, np.tanh(y), np.cos(1e9 * y)]
    return Launch(4, 128, x, 512, np.array(expected, np.float32), 1e-6)


@case
def halves():
    x = reals(256, 2, dtype=np.float16)
    return Launch(2, 128, x, 256, np.maximum(x * x[::-1], x + x[::-1, ::-1]))


@case
def tree_sum():
    x = integers(100_000)
    return Launch(391, 256, x, x.size, np.int32([x.sum()]), shared=1024)


@case
def warp_synchronous_sum():
    x = integers(5, 64)
    return Launch(5, 64, x, 0, x.sum(1, np.int32))


@case
def transpose():
    x = integers(50, 50)
    return Launch((4, 4), (16, 16), x, 50, x.T)


@case
def barrier_votes():
    x = integers(8, 96)
    answers = 4 * (x & 1).sum(1) + 2 * (x > -990).all(1) + (x > 990).any(1)
    return Launch(8, 96, x, x.size, answers.repeat(96).astype(np.int32))


@case
def chained_sum():
    x = integers(300, 32)
    return Launch(300, 32, x, 0, np.int32([x.sum(1).cumsum(), np.ones(300)]))


@case
def locked_sum():
    x = integers(6, 70)
    return Launch(6, 70, x, 0, np.int32([x.sum(), 0]))


@case
def grid_reverse():
    x = integers(100 * 64)
    return Launch(100, 64, x, x.size, np.int32([x[::-1] + 1, x + 1]), cooperative=True)


@case
def groups():
    x = integers(4, 32)
    first_odd, last_even = (np.int32([[row[row & 1 == odd][at]] for row in x]) for odd, at in ((1, 0), (0, -1)))
    sums = x.reshape(-1, 8).cumsum(1, np.int32).reshape(x.shape)
    return Launch(2, 64, x, 0, sums + np.where(x & 1, first_odd, -last_even))


@case
def calls():
    x, numbers = integers(3, 64), np.int32([0, 1, 1, 2, 3, 5, 8, 13, 21])
    leaves = numbers[(x & 7) + 1]
    return Launch(3, 64, x, 0, (1000 * leaves + 10 * numbers[x & 7] + leaves % 3 + 1)[:, np.arange(64) ^ 33])


@case
def virtual_calls():
    x, i = integers(200), np.arange(200, dtype=np.int32)
    return Launch(4, 50, x, 0, i * np.where(x & 1, i, x))


@case
def spaces():
    x, primes = integers(128), np.int32([2, 3, 5, 7, 11, 0, 0, 0])
    return Launch(2, 64, x, 0, primes[x & 7] + (1 + 3 * (x & 1)) + ord("x") + ((3 - x) & 7) + 101 * x)


@case
def pipelined():
    x = integers(7, 64)
    return Launch(1, 64, x, 7, x.sum(0, np.int32)[::-1].copy())


@case
def tile_products():
    x, expected = integers(32, 32, limit=4).astype(np.float32), np.zeros((6, 32, 32), np.float32)
    tiles = (16, 16, 16, "rcr"), (32, 8, 16, "crc"), (8, 32, 16, "rrr"), (16, 16, 8, "ccr"), (16, 16, 16, "rcc")
    for out, (m, n, k, layouts) in zip(expected, (*tiles, (8, 8, 4, "rcr"))):
        a, b, c = (matrix if layout == "r" else matrix.T for matrix, layout in zip((x, x, out), layouts))
        c[:m, :n] = a[:m, :k] @ b[:k, :n] + 1
    return Launch(1, 32, x, 0, expected)


# tests/sim/triton_kernels.py


@case
def triton_elementwise():
    x = reals(3008)
    return Launch(3, 128, x, x.size, np.where(x > 0, x.astype(np.float16).astype(np.float32), np.floor(x * 8)))


@case
def triton_softmax():
    x = reals(5, 781)
    e = np.exp(x - x.max(1, keepdims=True))
    return Launch(5, 128, x, 781, e / e.sum(1, keepdims=True), 1e-5)


@case
def triton_scan():
    x = integers(32, 64)
    return Launch(1, 128, x, 64, (x.cumsum(0) + np.sort(x, 1) + x.argmax(1)[:, None]).astype(np.int32))


def product(source, out):
    x = integers(128, 128, limit=8)
    return Launch(2, 128, x.astype(source), 128, (x @ x[:, :64]).astype(out))


for family in "dot", "wgmma":
    CASES[f"triton_{family}_f16"] = functools.partial(product, np.float16, np.float32)
    CASES[f"triton_{family}_tf32"] = functools.partial(product, np.float32, np.float32)
    CASES[f"triton_{family}_s8"] = functools.partial(product, np.int8, np.int32)
