"""A kernel that goes wrong on the sim, or PTX that is malformed, gives a message that says where."""

import ctypes
import random
import re

import numpy as np
import pytest

from ptx_device import MANAGED, PINNED, Device, Failure, compile_cuda, kernel
from sim_cases import FOLDER, load


@pytest.fixture(scope="module")
def sim():
    return Device("sim")


def failure(action, *arguments, **keywords):
    with pytest.raises(Failure) as caught:
        action(*arguments, **keywords)
    return caught.value


@pytest.mark.parametrize(
    "name, fault, words, block, thread",
    [
        ("past_the_end", "address", "offset 512 of the nearest allocation, which has 512 bytes", 1, 63),
        ("in_a_header", "address", "offset -4 of the nearest allocation", 0, 0),
        ("shared_overrun", "address", "offset 256 of the block's shared memory, which has 256 bytes", 0, 63),
        ("local_overrun", "address", "offset 32 of the thread's local memory", 0, 8),
        ("misaligned_vector", "alignment", "must be a multiple of 16", 0, 0),
        ("failed_assert", "assert", "assertion failed: blockIdx.x == 0 || threadIdx.x != 37", 1, 37),
        ("trap", "trap", "executed a trap", 0, 3),
        ("divergent_barrier", "deadlock", "note: thread (5, 0, 0) waits here", 0, 0),
        ("missing_lanes", "deadlock", "will never come", 0, 16),
        ("endless_wait", "deadlock", "no running thread", None, 0),
        ("endless_recursion", "address", "stack overflow", 0, 0),
        ("use_after_free", "address", "has been freed", 0, 0),
        ("wild_call", "address", "no function", 0, 0),
        ("awaited_block", "address", "offset -4", 1, 0),
    ],
)
def test_fault_names_its_line(sim, name, fault, words, block, thread):
    path = FOLDER / "faults.cu"
    [(number, line)] = [(i, s) for i, s in enumerate(path.read_text().splitlines(), 1) if s.endswith(f"// {name}")]
    error = failure(load(sim, compile_cuda(path)).launch, name, 2, 64, np.zeros(128, np.int32))
    assert (error.status, error.fault) == ("kernel_fault", fault)
    assert str(error).startswith(f"{path}:{number}: error: ")
    assert line.strip() in str(error) and words in str(error)
    assert re.search(
        rf"in kernel {name}, block \({'.' if block is None else block}, 0, 0\), thread \({thread},", str(error)
    )


@pytest.mark.parametrize(
    "line, fault, words",
    [
        ("ld.global.u32 %r0, [0];", "address", "the pointer is null"),
        ("ld.u32 %r0, [0xdeadbeef00000000];", "address", "not device memory"),
        ("ld.global.v2.u64 {%d0, %d1}, [out+48];", "address", "offset 48 of the nearest allocation, which has 60"),
        ("ld.global.u16 %h0, [out+1];", "alignment", "multiple of 2"),
        ("atom.global.add.u64 %d0, [out+4], 1;", "alignment", "multiple of 8"),
        ("st.shared.v2.u32 [cells+4], {1, 2};", "alignment", "offset 4 of the block's shared memory"),
        ("mov.u32 %r0, cells; st.shared.u8 [%r0+-1], 1;", "address", "offset -1 of the block's shared memory"),
        ("cvta.shared.u64 %d0, cells; ld.u32 %r0, [%d0+512];", "address", "offset 512 of the block's shared"),
        ("mov.u64 %d0, k_out; ld.param.u32 %r0, [%d0+8];", "address", "the kernel's parameters, which has 8"),
        ("cp.async.ca.shared.global [cells], [out+48], 16;", "address", "read of 16 bytes"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [cells+8];", "alignment", "multiple of 16"),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 2;", "other", "lane 0 is not in the member mask"),
        ("bar.sync 1, 96;", "deadlock", "will never come"),
        ("mbarrier.arrive.shared.b64 _, [cells];", "other", "not initialised"),
        (
            "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [0], [out, {0}], [8];",
            "address",
            "128",
        ),
        ("bar.sync 16;", "other", "below 16"),
        ("setp.eq.u32 %p0, %t, 9; @%p0 ret; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", "deadlock", "never come"),
        ("L: .branchtargets A; A: add.u32 %r0, %t, 1; brx.idx %r0, L;", "trap", "trap"),
    ],
)
def test_fault_without_line_information_shows_the_ptx(sim, line, fault, words):
    text = kernel(line, before=".shared .align 16 .b8 cells[512];")
    error = failure(sim.load(text).launch, "k", 1, 64, np.zeros(15, np.int32))
    assert error.fault == fault and words in str(error)
    assert str(error).startswith(f"PTX line {text.splitlines().index(line) + 1}: error: ") and line in str(error)


def test_one_check_for_many_shared_accesses_blames_the_right_one(sim):
    loads = "".join(f"ld.shared.u32 %r{i}, [%r9+{offset}];\n" for i, offset in enumerate((4, 0, 260, 8)))
    body = f".shared .align 4 .b8 cells[512]; mov.u32 %r9, cells; mad.lo.u32 %r9, %t, 4, %r9;\n{loads}"
    module = sim.load(kernel(body, ""))
    module.launch("k", 1, 63)
    message = str(failure(module.launch, "k", 1, 64))
    assert "[%r9+260]" in message and "thread (63, 0, 0)" in message


def test_source_path_as_people_write_it(sim, tmp_path):
    path = tmp_path / "mé x.cu"
    path.write_bytes(b"\xef\xbb\xbffirst\r\n\tsecond %s\r\n")
    escaped = "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in bytes(path))
    text = kernel(".loc 7 2 1\ntrap;", "") + f'.file 7 "{escaped}"\n'
    error = failure(sim.load("\ufeff" + text.replace("\n", "\r\n")).launch, "k", 1, 1)
    assert str(error).startswith(f"{path}:2: error: the kernel executed a trap\n    second %s\nPTX line 11: trap;\n")


INCREMENT = kernel("mad.wide.u32 %d0, %i, 4, out; ld.global.u32 %r0, [%d0]; add.u32 %r0, %r0, 1; st.u32 [%d0], %r0;")


def test_host_memory_is_reached_only_within_the_given_arrays(sim):
    module, whole = sim.load(INCREMENT), np.zeros(12, np.int32)
    part, pointer = whole[1:11], ctypes.c_void_p(whole.ctypes.data + 4)
    assert "not device memory" in str(failure(module.launch, "k", 1, 10, pointer))
    module.launch("k", 1, 10, pointer, host_arrays=[part])
    assert "thread (10, 0, 0)" in str(failure(module.launch, "k", 1, 11, pointer, host_arrays=[part]))
    assert whole.tolist() == [0, *[2] * 10, 0]
    part.flags.writeable = False
    assert "read-only" in str(failure(module.launch, "k", 1, 1, pointer, host_arrays=[part]))


def test_an_array_with_no_storage_allows_all_that_is_mapped(sim):
    module, array = sim.load(INCREMENT), np.zeros(4, np.int32)
    module.launch("k", 1, 4, ctypes.c_void_p(array.ctypes.data), host_arrays=[None])
    assert array.tolist() == [1] * 4
    error = failure(module.launch, "k", 1, 4, ctypes.c_void_p(0xFFFF_8000_0000_0000), host_arrays=[None])
    assert error.fault == "address" and str(error).startswith("PTX line 10") and "thread (0, 0, 0)" in str(error)


@pytest.mark.parametrize("kind", [PINNED, MANAGED])
def test_memory_that_both_sides_reach_until_it_is_freed(sim, kind):
    module, pointer = sim.load(INCREMENT), sim.allocate(16, kind)
    cells = (ctypes.c_int * 4).from_address(pointer.value)
    cells[:] = 1, 2, 3, 4
    module.launch("k", 1, 4, pointer)
    assert cells[:] == [2, 3, 4, 5]
    sim.free(pointer)
    assert "has been freed" in str(failure(module.launch, "k", 1, 4, pointer))
    assert failure(sim.free, pointer).status == "bad_argument"


def test_bad_requests(sim):
    pointer, module = sim.allocate(16), sim.load(INCREMENT)
    assert failure(sim.copy, ctypes.create_string_buffer(17), pointer, 17).status == "bad_argument"
    assert failure(sim.allocate, 2**63).status == "out_of_memory"
    assert failure(module.entry, "other").status == failure(module.variable, "k").status == "not_found"
    for grid, block in (0, 1), ((1, 65536), 1), (1, 0), (1, (32, 33)), (1, (1, 1, 65)):
        assert failure(module.launch, "k", grid, block, pointer).status == "bad_argument"
    assert failure(module.launch, "k", 1, 1, pointer, shared=1 << 20).status == "out_of_resources"
    fixed = sim.load(INCREMENT.replace("\n{\n", ".reqntid 4\n{\n"))
    assert "requires blocks of (4, 1, 1)" in str(failure(fixed.launch, "k", 1, 2, pointer))
    sim.free(pointer)


@pytest.mark.parametrize(
    "line, words",
    [
        ("barrier.cluster.arrive;", "the instruction barrier.cluster.arrive is not supported"),
        ("tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [out, {%t}];", "the instruction tex.1d.v4.s32.s32 is not supported"),
        ("add.sideways.u32 %r0, %t, 1;", "the instruction add.sideways.u32 is not supported"),
        ("add.u32 %r0, %t;", "takes 3 operands, not 2"),
        ("add.u32 %r64, %t, 1;", "must go to a register"),
        ("add.u32 %r0, %r64, 1;", "%r64 is neither a declared register"),
        ("add.u64 %d0, %t, 1;", "needs a .b64 here, not a register of 32 bits"),
        ("ld.global.v4.u32 {%r0, %r1}, [out];", "needs a list of 4"),
        ("bra NOWHERE;", "NOWHERE is not declared"),
        ("{ INNER: } bra INNER;", "INNER is not declared"),
        ("@%t ret;", "a guard must be a predicate"),
        ("mov.u32 %r0 1;", "expected ',' or ';', not '1'"),
        ("mov.u32 %r0, 0x1g;", "expected a number"),
        (f"mov.u32 %r0, {'(' * 100}1;", "nested too deeply"),
        (".local .b8 huge[1<<30];", "local memory"),
        ("call elsewhere;", "the function elsewhere is neither defined nor supported"),
        ("/* ret;", "this comment never ends"),
    ],
)
def test_bad_ptx_names_its_line(sim, line, words):
    text = kernel(line, before=".extern .func elsewhere();")
    error = failure(lambda: sim.load(text).translate("k"))
    assert error.status == "compile_error" and words in str(error)
    assert str(error).startswith(f"PTX line {text.splitlines().index(line) + 1}: error: ")


def test_damaged_ptx_never_crashes(sim):
    text = re.sub(r"\t\.loc.*\n|\.section[^}]*}", "", compile_cuda(FOLDER / "kernels.cu", "-fmad=false"))
    head, *kernels = re.split(r"(?=\.visible \.entry)", text)
    generator, refused = random.Random(0), 0
    for _ in range(1500):
        body = generator.choice([k for k in kernels if len(k) < 8000])
        tokens = re.findall(r"\.?[\w%$]+|\s+|.", head + body)
        for _ in range(generator.randint(1, 2)):
            tokens[generator.randrange(len(tokens))] = generator.choice([generator.choice(tokens), "", "-1", "\0"])
        try:
            sim.load("".join(tokens)).translate(re.search(r"entry (\w+)", body)[1])
        except Failure as error:
            assert error.status == "not_found" or "PTX line" in str(error) or "cannot allocate" in str(error)
            refused += 1
    assert 500 < refused < 1500
