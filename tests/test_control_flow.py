"""Control flow follows Python: each function here gives in a kernel what it gives when Python runs it."""

import types

import numpy as np
import pytest

import eft
import eft.language as tl

INPUTS = range(-3, 14)


@eft.jit
def tabulate(out, first, FUNCTIONS: tl.constexpr):
    for k, function in enumerate(FUNCTIONS):
        tl.store(out + k * tl.num_programs(0) + tl.program_id(0), function(first + tl.program_id(0)))


def in_python(function):
    language = types.SimpleNamespace(static_range=range, range=lambda *bounds, **hints: range(*bounds))
    return types.FunctionType(function.fn.__code__, {"tl": language})


@eft.jit
def chain_of_branches(n):
    if n < 0:
        x = 100
    elif n == 0:
        x = 200
    elif n & 1:
        x = n
    else:
        x = -n
    return x


@eft.jit
def early_returns(n):
    if n < 0:
        return -1
    if n > 5:
        if n > 9:
            return n * n
        n += 50
    return n + 1


@eft.jit
def both_arms_return(n):
    if n:
        return 1
    else:
        return 2


@eft.jit
def conditional_expressions(n):
    return (n if n > 2 else -n) + (1000 if 3 <= n < 7 else 2000 if n in (0, 9) else 0)


@eft.jit
def logic(n):
    return (n or 7) + 10 * (n and 3) + 100 * (not n) + 1000 * (n > 1 and n < 5 or n == 8) + 10000 * (n not in (1, 2))


@eft.jit
def tuples_through_branches(n):
    pair = (n, (1, 2))
    if n > 3:
        pair = (pair[1][1], (n, pair[0] + 1))
    a, (b, c) = pair
    return a + 100 * b + 10000 * c


@eft.jit
def walrus(n):
    if (square := n * n) > 20:
        square -= 20
    return square


@eft.jit
def ranges(n):
    total = 0
    for i in range(n):
        total += i
    for i in range(n, -2, -3):
        total = total * 3 + i
    for i in tl.range(-5, 9, n | 1, num_stages=2):
        total += i * i
    for i in range(9, -5, -(n | 1)):
        total -= i
    return total


@eft.jit
def bounds_are_read_once(n):
    total = 0
    for i in range(n):
        n += 1
        i += 10
        total += i
    return total + n


@eft.jit
def index_outlives_its_loop(n):
    i = -7
    for i in range(n):  # noqa: B007
        pass
    return i


@eft.jit
def swaps(n):
    a, b = 0, 1
    before = a
    for _ in range(n):
        before = a
        a, b = b, a + b
    return a * 1000 + before


@eft.jit
def breaks_and_continues(n):
    total = 0
    for i in range(20):
        if i & 1:
            continue
        if i > n:
            break
        for j in range(i):
            if j == 3:
                break
            total += 100
        total += i
    return total


@eft.jit
def loop_else(n):
    for i in range(2, n):
        if n % i == 0:
            found = i
            break
    else:
        found = -1
    while n > 0:
        n -= 3
        if n == 1:
            break
    else:
        found += 100
    return found


@eft.jit
def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return steps


@eft.jit
def endless_loop(n):
    while True:
        n += 5
        last = n * 2
        if n & 3 == 0:
            break
    while 1:
        if last > 50:
            return last
        last += 17


@eft.jit
def return_from_nested_loops(n):
    for i in range(5):
        for j in range(5):
            if i * j == n:
                return 10 * i + j
    return -1


@eft.jit
def unrolled_jumps(n):
    total = 0
    for i in tl.static_range(8):
        if i == 1:
            continue
        if i == 6:
            break
        if n == i:
            continue
        if n - 5 == i:
            break
        if n == -i:
            return 999
        total += 1 << i
    for step in (3, 500):
        total += step
    return total + i


@eft.jit
def scratch_changes_type(n):
    scratch = 0.5
    total = 0
    for i in range(n):
        scratch = i * 2
        total += scratch
    return total


@eft.jit
def loops_that_never_run(n):
    while False:
        n = no_such_name  # noqa: F821
    for _ in range(0):
        n += 1
    return n


GROUPS = {
    "branches": (
        *(chain_of_branches, early_returns, both_arms_return, conditional_expressions),
        *(logic, tuples_through_branches, walrus),
    ),
    "loops": (ranges, bounds_are_read_once, index_outlives_its_loop, swaps, collatz, scratch_changes_type),
    "jumps": (
        *(breaks_and_continues, loop_else, endless_loop, return_from_nested_loops),
        *(unrolled_jumps, loops_that_never_run),
    ),
}


@pytest.mark.parametrize("group", GROUPS)
def test_as_python(launch, group):
    functions = GROUPS[group]
    out = np.zeros((len(functions), len(INPUTS)), np.int32)
    launch(tabulate, (len(INPUTS),), out, INPUTS.start, functions)
    for function, row in zip(functions, out):
        assert row.tolist() == [in_python(function)(n) for n in INPUTS], function


def test_ranges_at_the_ends_of_their_types(launch):
    @eft.jit
    def summary(start, stop, step):
        rounds, last = 0, tl.zeros((), tl.int64)
        for i in range(start, stop, step):
            tl.static_assert(i.dtype == start.dtype)
            rounds += 1
            last = i.to(tl.int64)
        return rounds, last

    @eft.jit
    def kernel(out, top, zero):
        results = (
            summary(top - 10, top, 7),
            summary(-top - 1, top, top),
            summary(top, -top - 1, -top),
            summary((top - 2).to(tl.uint32), top.to(tl.uint32) + 3, 2),
            summary((zero + 5).to(tl.uint32), zero, -2),
            summary(top.to(tl.int64), 1 << 33, top),
            summary(zero, 10, zero),
        )
        for k, (rounds, last) in enumerate(results):
            tl.store(out + 2 * k + tl.arange(0, 2), tl.join(rounds.to(tl.int64), last))

    top = 2**31 - 1
    out = np.zeros((7, 2), np.int64)
    launch(kernel, (1,), out, top, 0)
    wanted = [range(top - 10, top, 7), range(-top - 1, top, top), range(top, -top - 1, -top)]
    wanted += [range(top - 2, top + 3, 2), range(5, 0, -2), range(top, 1 << 33, top)]
    assert out.tolist() == [[len(r), r[-1]] for r in wanted] + [[0, 0]]


def test_tiles_and_pointers_are_carried(launch):
    @eft.jit
    def kernel(x, out, rounds, bias, START: tl.constexpr, WIDTH: tl.constexpr):
        program = tl.program_id(0)
        if program == 1:
            return
        x += tl.arange(0, WIDTH)
        state = (tl.zeros((WIDTH,), tl.float32), x)
        for i in range(rounds):
            if bias is not None:
                bias += 1
                WIDTH = 3
            total, at = state
            row = tl.load(at)
            START += 1
            if (i + program) % 3 == 0:
                row = -row
            elif tl.max(row) > 40:
                break
            state = (total + row, at + WIDTH)
        tl.store(out + program * WIDTH + tl.arange(0, WIDTH), state[0] + START)

    x = np.arange(64, dtype=np.float32).reshape(8, 8)
    out = np.full((3, 8), -1, np.float32)
    launch(kernel, (3,), x, out, 8, None, 100, 8)
    assert out[0].tolist() == (106 - x[0] + x[1] + x[2] - x[3] + x[4]).tolist()
    assert out[1].tolist() == [-1] * 8
    assert out[2].tolist() == (106 + x[0] - x[1] + x[2] + x[3] - x[4]).tolist()


def test_a_scalar_test_guards_the_load_after_it(launch):
    @eft.jit
    def kernel(x, out, n):
        i = tl.program_id(0) * 1000
        tl.store(out + tl.program_id(0), i < n and tl.load(x + i) > 0)
        tl.store(out + 3 + tl.program_id(0), i >= n or tl.load(x + i) < 0)

    out = np.zeros(6, np.int32)
    launch(kernel, (3,), np.ones(4, np.int32), out, 4)
    assert out.tolist() == [1, 0, 0, 0, 1, 1]
