"""The path that is vectorised across threads gives what the ordinary one does, and faults where that does.

A kernel earns that path by running for long, so these tests have the C compiler put it into every kernel.
"""

import os
import random

import numpy as np
import pytest

from ptx_device import Device, Failure, kernel


@pytest.fixture
def launch_both(monkeypatch, tmp_path):
    """Launches a kernel on each path, with each set of arguments, and gives the arrays or the message of each."""
    sim, compiler = Device("sim"), os.environ.get("CC", "cc")

    def outcome(module, grid, block, *arguments):
        copies = [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
        try:
            module.launch("k", grid, block, *copies)
        except Failure as error:
            assert error.status == "kernel_fault", error
            return str(error).split("in kernel")[1]
        return [a.tolist() for a in copies if isinstance(a, np.ndarray)]

    def launch(body, parameters, launches):
        outcomes = []
        for i, flags in enumerate(("-UVECTORS", "-O2 -ftree-vectorize -DVECTORS")):
            script = tmp_path / f"cc{i}"
            script.write_text(f'#!/bin/sh\nexec {compiler} "$@" {flags}\n')
            script.chmod(0o755)
            monkeypatch.setenv("CC", str(script))
            # The process keeps code by its text, so the two must differ.
            module = sim.load(kernel(f"mov.u32 %r63, {i};{body}", parameters))
            outcomes.append([outcome(module, *arguments) for arguments in launches])
        assert outcomes[0] == outcomes[1]
        return outcomes[1]

    return launch


def test_edges_of_arrays_and_of_integers(launch_both):
    body = """cvt.u32.u64 %r1, start; add.s32 %r1, %r1, %i; cvt.u32.u64 %r2, end; setp.ge.s32 %p0, %r1, %r2; @%p0 ret;
    cvt.s64.s32 %d0, %r1; sub.s64 %d0, %d0, start; mad.lo.s64 %d0, %d0, 4, out;
    ld.global.u32 %r0, [%d0]; add.u32 %r0, %r0, %r1; st.global.u32 [%d0], %r0;"""
    array, top = np.arange(150, dtype=np.int32), 2**31 - 1
    bounds = [(0, 150), (0, 77), (-70, 3), (0, 0), (0, 151), (top - 100, top)]
    outcomes = launch_both(body, "out start end", [(3, 64, array, *np.int64(pair)) for pair in bounds])
    assert outcomes[1] == [[*range(0, 154, 2), *range(77, 150)]]
    assert "block (2, 0, 0), thread (22, 0, 0)" in outcomes[4]
    assert "block (1, 0, 0), thread (37, 0, 0)" in outcomes[5]  # whose index wraps


def test_a_register_that_only_looks_affine(launch_both):
    body = """mov.u32 %r1, %t; mad.wide.u32 %d0, %t, 4, out; ld.global.u32 %r2, [%d0]; setp.eq.u32 %p0, %r2, 0;
    @%p0 bra JOIN; add.u32 %r1, %r1, 64; JOIN: bar.sync 0; mad.wide.u32 %d0, %r1, 4, out; st.global.u32 [%d0], 9;"""
    flags = np.int32([[0] * 128, [1] * 64 + [0] * 64, [0] * 41 + [1] + [0] * 86])
    outcomes = launch_both(body, "out", [(1, 64, row) for row in flags])
    assert outcomes[2] == [[9] * 41 + [1] + [9] * 22 + [0] * 41 + [9] + [0] * 22]


def random_index(generator, target):
    """Mostly affine in the thread, and mostly from 0 to 300."""
    code = f"mov.u32 {target}, %t;"
    for _ in range(generator.randint(0, 2)):
        operation = generator.choice(
            ["add.s32 $, $, 7", "sub.s32 $, 140, $", "shl.b32 $, $, 1", "or.b32 $, $, 64", "xor.b32 $, $, 32"]
            + ["and.b32 $, $, 63", "mad.lo.s32 $, %r9, 20, $", "add.s32 $, $, %b", "mul.lo.s32 $, $, 0"]
        )
        code += operation.replace("$", target) + ";"
    return code


@pytest.mark.parametrize("seed", range(8))
def test_random_phases(launch_both, seed):
    """Between barriers, threads read the source and shared memory anywhere, and write their own word."""
    generator = random.Random(seed)
    body = """.shared .align 4 .b32 cells[2][320]; mov.u32 %r9, %tid.y; mov.u32 %r7, %ntid.x; mov.u32 %r0, %t;
    mad.lo.u32 %r7, %r9, %r7, %t; mov.u32 %r6, cells; mad.lo.u32 %r8, %r7, 4, %r6;"""
    for phase in range(2):
        test = f"{generator.choice(['lt', 'le', 'gt', 'ge', 'eq', 'ne'])}.{generator.choice(['s32', 'u32'])}"
        body += f"""{random_index(generator, f"%r1{phase}")} {random_index(generator, f"%r2{phase}")}
        sub.s32 %r3{phase}, %r1{phase}, 9; setp.{test} %p{phase}, %r3{phase}, {generator.randint(-5, 30)};
        st.shared.u32 [%r8+{1280 * phase}], %r0; bar.sync 0; @%p{phase} bra SKIP{phase};
        mad.wide.s32 %d{phase}, %r1{phase}, 4, source; ld.global.u32 %r1, [%d{phase}+4];
        mad.lo.s32 %r4{phase}, %r2{phase}, 4, %r6; ld.shared.u32 %r2, [%r4{phase}+{1280 * phase}];
        mad.lo.u32 %r0, %r2, %r1, %r0; SKIP{phase}:"""
    body += "mad.lo.u32 %r5, %b, 256, %r7; mad.wide.u32 %d5, %r5, 4, out; st.global.u32 [%d5], %r0;"
    source, out = np.arange(1, 400, dtype=np.int32) ** 2, np.zeros(512, np.int32)
    outcomes = launch_both(body, "source out", [(2, block, source, out) for block in (16, 70, (33, 3), (3, 5), 256)])
    assert any(isinstance(outcome, list) for outcome in outcomes)
