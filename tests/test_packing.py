"""Many small programs, which a device packs into fewer, give what they would one by one."""

import numpy as np
import pytest

import eft
import eft.language as tl

LONG = 5003


def assert_packed(launch, compiled, expected=True):
    is_packed = "param programs" in compiled.asm["ir"]
    assert is_packed == expected or (launch.device == "cpu" and not is_packed)  # a CPU packs only where it gains


@eft.jit
def one_element(x, out, n):
    i = tl.program_id(0)
    if i < n:
        tl.store(out + i, tl.load(x + i) + tl.num_programs(0))


@pytest.mark.parametrize("programs, n", [(7, 5), (LONG, 1 << 20), (40000, 39989), (1 << 19, 1 << 19), (600001, 600000)])
def test_neither_the_guard_nor_the_grid_is_passed(launch, programs, n):
    x, out = np.arange(min(programs, n), dtype=np.int32), np.full(programs + 1024, -1, np.int32)
    assert_packed(launch, launch(one_element, (programs,), x, out, n), programs > 7)
    np.testing.assert_array_equal(out[: x.size], x + programs)
    assert (out[x.size :] == -1).all()


@eft.jit
def branching(x, out, visits, missing, rounds, flag):
    i = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    c = tl.arange(0, 4)
    tl.atomic_add(visits, 1, sem="relaxed")
    if i % 5 == 0:
        return
    row = tl.load(x + tl.multiple_of(i * 4, 4) + c)
    if tl.sum(row) > 20:
        row = tl.cumsum(row, 0)
        if flag:
            row += 100
    elif i % 2 == 0:
        for r in range(rounds):
            row = row * 2 + r
    elif i < 0:
        row += tl.load(missing + (1 << 29))
        for _ in range(1 << 30):
            row += tl.flip(row, 0)
    tl.store(out + i * 4 + c, row)


@pytest.mark.parametrize("grid, flag", [((LONG, 1), True), ((13, 400), False)])
def test_programs_take_their_own_branches(launch, grid, flag):
    count = grid[0] * grid[1]
    x = np.random.default_rng(0).integers(0, 10, (count, 4), dtype=np.int32)
    out, visits = np.full_like(x, -1), np.zeros(1, np.int32)
    assert_packed(launch, launch(branching, grid, x, out, visits, np.zeros(1, np.int32), 3, flag))

    i = np.arange(count)[:, None]
    expected = np.where(x.sum(1, keepdims=True) > 20, x.cumsum(1) + 100 * flag, np.where(i % 2 == 0, x * 8 + 4, x))
    np.testing.assert_array_equal(out, np.where(i % 5 == 0, -1, expected))
    assert visits[0] == count


@eft.jit
def own_rounds(out):
    total = 0
    for i in range(tl.program_id(0) % 7):
        total = total * 2 + i
    tl.store(out + tl.program_id(0), total)


@eft.jit
def take_ticket(counter, out):
    tl.store(out + tl.program_id(0), tl.atomic_add(counter, 1))


def test_programs_that_loop_apart_or_communicate_stay_apart(launch):
    out = np.zeros(LONG, np.int32)
    assert_packed(launch, launch(own_rounds, (LONG,), out), False)
    np.testing.assert_array_equal(out, np.resize([0, 0, 1, 4, 11, 26, 57], LONG))
    assert_packed(launch, launch(take_ticket, (LONG,), np.zeros(1, np.int32), out), False)
    np.testing.assert_array_equal(np.sort(out), np.arange(LONG))


@eft.jit
def row_sums(x, out, rounds, WIDTH: tl.constexpr):
    at = tl.program_id(0) * 3 * WIDTH + tl.arange(0, WIDTH)
    total = tl.load(x + at)
    if rounds is not None:
        for i in range(1, rounds):
            total += tl.load(x + at + i * WIDTH)
    tl.store(out + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize("width, rounds", [(64, None), (256, 3)])
def test_rounding_does_not_depend_on_the_grid(launch, width, rounds):
    x = np.random.default_rng(0).standard_normal((LONG, 3, width), np.float32)
    few, many = np.zeros(37, np.float32), np.zeros(LONG, np.float32)
    launch(row_sums, few.shape, x, few, rounds, width)
    launch(row_sums, many.shape, x, many, rounds, width)
    np.testing.assert_allclose(many, x[:, : rounds or 1].sum((1, 2)), atol=1e-4)
    np.testing.assert_array_equal(few, many[: few.size])


def test_a_promise_says_nothing_of_the_programs_that_do_not_make_it(launch):
    @eft.jit
    def kernel(out):
        count = tl.program_id(0) + 1
        if count % 16 == 0:
            count = tl.multiple_of(count, 16) // 16
        tl.store(out + tl.program_id(0), count)

    out = np.zeros(1 << 19, np.int32)
    launch(kernel, out.shape, out)
    count = np.arange(out.size) + 1
    np.testing.assert_array_equal(out, np.where(count % 16, count, count // 16))
