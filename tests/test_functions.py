"""Calls, and the names that a kernel takes from the program around it."""

import collections
import math

import numpy as np

import eft
import eft.language as tl
from eft.language import store as put

Point = collections.namedtuple("Point", "x y")
WRAPPED = tl.constexpr(11)
PLAIN = 12
TABLE = (1, (2.5, "three"))


@eft.jit
def store_each(out, *values):
    for k in tl.static_range(len(values)):
        put(out + k, values[k])


def results(launch, kernel, count, *args):
    out = np.zeros(count, np.float32)
    launch(kernel, (1,), out, *args)
    return out.tolist()


@eft.jit
def digits(a, /, b, c=3, *, d=PLAIN - 8):
    return ((a * 10 + b) * 10 + c) * 10 + d


@eft.jit
def forward(function, *args, **keywords):
    return function(*args, **keywords)


def test_binding(launch):
    @eft.jit
    def kernel(out, n):
        first, *middle, last = n, 1, 2, n + 1
        a = b = n * 2
        calls = (digits(n, 2), digits(1, c=n, b=0), digits(*middle, d=last), forward(digits, first, 0, d=0))
        store_each(out, *calls, forward(forward, tl.maximum, a, y=b + 1), forward(min, 9, n, 8))

    assert results(launch, kernel, 6, 5) == [5234, 1054, 1236, 5030, 11, 5]


@eft.jit
def power(x, N: tl.constexpr):
    if N == 0:
        return 1
    return x * power(x, N - 1)


@eft.jit
def halve(x):
    return x // 2


@eft.jit
def minus_seven():
    return -7


@eft.constexpr_function
def bits_for(n, extra=0):
    return n.bit_length() + extra


@eft.jit
def rebinds(x):
    x += 1


def test_what_stays_constant(launch):
    @eft.jit
    def kernel(out, n):
        SIZE: tl.constexpr = 1 << bits_for(5, extra=1)
        folded = SIZE // 2
        nothing = rebinds(n)
        tl.static_assert(nothing is None and tl.arange(0, folded).numel == 8 and tl.zeros([SIZE], tl.int8).numel == 16)
        store_each(out, power(n, 4), halve(-7), halve(n - 10), minus_seven() // 2, bits_for(64) // -2, n)

    assert results(launch, kernel, 6, 3) == [81, -4, -3, -3, -4, 3]


def test_globals_and_closures(launch):
    scale, language = 3, tl

    @eft.jit
    def kernel(out):
        PLAIN = language.full((), 4, language.int32)
        store_each(out, WRAPPED, WRAPPED.value + scale, PLAIN, TABLE[1][0], len(TABLE[1][1]), math.floor(math.pi))

    assert results(launch, kernel, 6) == [11, 14, 4, 2.5, 5, 3]


@eft.jit
def moved(point, step):
    return Point(point.x + step, y=point[1] - step)


def test_named_tuples(launch):
    @eft.jit
    def kernel(out, point, rounds):
        start = Point(1, 2)
        for _ in range(rounds):
            point = moved(point, start.y)
        x, y = point
        store_each(out, point.x, point.y, x + y, start.x)

    assert results(launch, kernel, 4, Point(10, 20), 3) == [16, 14, 30, 1]


def test_one_function_is_a_name_a_method_and_part_of_math(launch):
    @eft.jit
    def kernel(out, x):
        tl.static_assert(tl.abs is tl.math.abs and tl.floor is tl.math.floor)
        hinted = tl.max_contiguous(tl.multiple_of(x.to(tl.int32) * 4, 4), 1)
        tl.assume(hinted < 0)
        tl.device_assert(hinted > 0, "only Triton's debug mode checks this")
        assert hinted > 0, "or this"
        tl.debug_barrier()
        store_each(out, tl.abs(x), tl.math.floor(x), x.abs(), x.ceil(), hinted, (x < 0).logical_and(x > 0), int(x))

    assert results(launch, kernel, 7, -2.5) == [2.5, -3, 2.5, -2, -8, 0, -2]


def test_static_print(capfd):
    @eft.jit
    def kernel(x, NAME: tl.constexpr):
        tl.static_print(NAME, 1.5, (1, "a"), None, tl.load(x + tl.arange(0, 4)), sep="; ")

    kernel.warmup(np.zeros(4, np.float16), "100%s", grid=(1,), device="cpu")
    assert capfd.readouterr().out == "100%s; 1.5; (1, 'a'); None; fp16[4]\n"
