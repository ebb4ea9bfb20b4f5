"""Aggregates and named tuples."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eft
import eft.language as tl


@eft.aggregate
class Span:
    base: tl.tensor
    size: tl.constexpr = 8

    @eft.jit
    def load(self):
        return tl.load(self.base + tl.arange(0, self.size))

    def __getitem__(self, index, _semantic=None):
        return tl.load(self.base + index, _semantic=_semantic)

    @property
    def end(self):
        return self.base + self.size

    @eft.constexpr_function
    def half(self):
        return self.size // 2

    @staticmethod
    def after(span):
        return Span(span.end, size=span.half())


@eft.aggregate
class Total(Span):
    sum: tl.tensor

    @eft.constexpr_function
    def __init__(self, span):
        self.base, self.size = span.base, tl.constexpr(span.size)
        self.sum = tl.zeros((self.size,), tl.float32)

    @eft.jit
    def step(self):
        return tl.aggregate_replace(self, base=self.end, sum=self.sum + self.load())


@eft.jit
def add_rows(span, out, rows):
    total = Total(span)
    for row in range(rows):
        if row != 1:
            total = total.step()
    tl.static_assert(isinstance(total, Span) and not isinstance(span, Total) and not isinstance(out, Span))
    tl.store(out + tl.arange(0, total.size), total.sum)
    following = Span.after(Span(out))
    tl.store(following.base + tl.arange(0, following.size), total[1])


@pytest.mark.parametrize("size", [8, 5])
def test_aggregates_come_from_the_host_and_pass_through_loops(launch, size):
    x, out = np.arange(64, dtype=np.float32), np.zeros(16, np.float32)
    launch(add_rows, (1,), Span(x, size), out, 4)
    assert_array_equal(out[:size], x[: 3 * size].reshape(3, size).sum(0))
    assert_array_equal(out[8:], [3 * size + 1] * 4 + [0] * 4)


def test_aggregates_on_the_host():
    span = tl.aggregate_replace(Span(1, size=6), base=2)
    assert (span.base, span.size.value, span.half()) == (2, 6, 3)
    with pytest.raises(TypeError, match="one value for each"):
        Span(1, 2, 3)


class Scale(NamedTuple):
    factor: float
    shift: float = 0.5


@eft.constexpr_function
def area(span):
    return span.base * span.size


def test_defaults_and_constant_records(launch):
    @eft.jit
    def kernel(x):
        scale = Scale(tl.load(x))
        tl.store(x, scale.factor * area(Span(3)) + scale.shift + (1, 2, 3)[tl.slice(1, None, None)][0])

    x = np.float32([2])
    launch(kernel, (1,), x)
    assert x[0] == 50.5


@pytest.mark.parametrize(
    "case, message",
    list(enumerate(["cannot assign to an attribute", "one value for each", "no field 'bass'", "did you mean 'base'"])),
)
def test_mistakes(case, message):
    @eft.jit
    def kernel(x, CASE: tl.constexpr):
        span = Span(x)
        if CASE == 0:
            span.base = x
        elif CASE == 1:
            Span(x, length=3)
        elif CASE == 2:
            tl.aggregate_replace(span, bass=x)
        tl.load(span.bse)

    with pytest.raises(eft.CompilationError, match=message):
        kernel[(1,)](np.zeros(8), case)
