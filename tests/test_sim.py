"""The sim runs PTX as a GPU does. Tests that take `device` also run on a GPU, to show that they ask the right thing."""

import ctypes
import itertools

import numpy as np
import pytest

from ptx_device import Device, kernel
from ptx_forms import FLOATS, all_forms, digest, disagreements, operands, run_forms, to_bits, to_values
from sim_cases import CASES, FOLDER, assert_same, run_case

POISON = 0x7F7F7F7F
# Each thread's %r0 goes to out[%i].
STORE = "mad.wide.u32 %d31, %i, 4, out; st.global.u32 [%d31], %r0;"
# %r8 is the address of the thread's own word of them.
CELLS = ".shared .align 16 .b32 cells[256]; mov.u32 %r8, cells; mad.lo.u32 %r8, %t, 4, %r8;"


@pytest.fixture(scope="module")
def sim():
    return Device("sim")


@pytest.fixture(scope="module", params=["sim", "cuda"])
def device(request):
    return Device(request.param)


def results(device, body, block, grid=1, **keywords):
    out = np.zeros(grid * block, np.uint32)
    device.load(kernel(f"{body}\n{STORE}", **keywords)).launch("k", grid, block, out)
    return out.tolist()


def test_every_exact_form_gives_what_a_gpu_gave(sim):
    recorded = dict(line.split(" ", 1)[::-1] for line in FOLDER.with_name("ptx_forms.txt").read_text().splitlines())
    ours = run_forms(sim, [form for form in all_forms() if not form.is_approximate])
    assert [name for name in ours if digest(ours[name]) != recorded[name]] == []


def test_approximate_forms(sim):
    functions = {"div": np.divide, "rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x)}
    functions |= {"lg2": np.log2, "ex2": np.exp2, "tanh": np.tanh, "sin": np.sin, "cos": np.cos}
    forms = [form for form in all_forms() if form.is_approximate and form.result in FLOATS]
    for form, ours in zip(forms, run_forms(sim, forms).values()):
        values = to_values(operands(form.sources), form.result)
        is_ordinary = ((abs(values) > 2.0**-10) & (abs(values) < 4)).all(0)
        with np.errstate(all="ignore"):
            exact = to_bits(functions[form.name.split(".")[0]](*values), form.result)
        assert is_ordinary.sum() > 100 and not disagreements(form, ours, exact)[is_ordinary].any(), form.name


@pytest.mark.parametrize("name", CASES)
def test_compiled_kernel(sim, name):
    launch, out = run_case(sim, name)
    assert_same(out, launch.expected, launch.tolerance)


@pytest.mark.parametrize("name", ["library_maths", "calls", "virtual_calls", "spaces", "groups", "grid_reverse"])
def test_debug_build(sim, name):
    launch, out = run_case(sim, name, "-G")
    assert_same(out, launch.expected, launch.tolerance)


def test_syntax(device):
    body = """
    .reg .v2 .b32 pair; .reg.b32 a$1, r<3>;
    mov.b32 a$1, 0X10U + 010 + 0b11 * (1 << 2); /* 36 */ mov.b32 pair.y, WARP_SZ; // 32
    { .reg .b32 a$1; mov.b32 a$1, 0; AGAIN: add.u32 a$1, a$1, 2; setp.lt.u32 %p0, a$1, 5; @%p0 bra AGAIN;
      mov.b32 r1, a$1; }
    { bra.uni AGAIN; mov.b32 r1, 0; AGAIN: }
    add.f32 r2, -1.5e1, 0f41a00000; cvt.rzi.s32.f32 r2, r2;
    CHOICES: .branchtargets EVEN, ODD;
    and.b32 r0, %t, 1; brx.idx r0, CHOICES;
    ODD: add.u32 r2, r2,
        100;
    EVEN: mov.b32 %r1, pair.y; add.u32 %r0, a$1, %r1; add.u32 %r0, %r0, r1; add.u32 %r0, %r0, r2;"""
    assert results(device, body, 2) == [79, 179]


def test_indices_in_three_dimensions(device):
    body = "mov.u32 %r0, 0; mov.u32 %r3, 0;"
    for index, size in itertools.product(("ctaid", "tid"), "zyx"):
        body += f"mov.u32 %r1, %{index}.{size}; mov.u32 %r2, %n{index}.{size};"
        body += "mad.lo.u32 %r0, %r0, 10, %r1; mad.lo.u32 %r3, %r3, %r2, %r1;"
    body += "mov.u32 %r1, %laneid; mad.lo.u32 %r0, %r0, 100, %r1; mov.u32 %i, %r3;"
    out = np.zeros((2, 3, 4, 3, 5, 7), np.uint32)
    device.load(kernel(body + STORE)).launch("k", (4, 3, 2), (7, 5, 3), out)
    digits = np.tensordot(10 ** np.arange(7, 1, -1), np.indices(out.shape), 1)
    np.testing.assert_array_equal(out, digits + np.arange(105).reshape(3, 5, 7) % 32)


def test_variables(device):
    before = """.global .u32 table[2][3] = {{1, 2, 6}, {3, 4}}; .const .f64 half = 0.5; .global .u32 count;
    .global .u64 pointers[] = {generic(table), generic(table) + 12};"""
    body = """ld.global.u64 %d0, [pointers+8]; mad.wide.u32 %d0, %t, 4, %d0; ld.u32 %r0, [%d0+-8];
    ld.const.f64 %d1, [half]; mov.b64 {_, %r1}, %d1; atom.global.add.u32 %r2, [count], %r1;"""
    module, out, count = device.load(kernel(body + STORE, before=before)), np.zeros(4, np.uint32), ctypes.c_uint32()
    module.launch("k", 1, 4, out)
    device.copy(ctypes.byref(count), *module.variable("count"))
    assert (out.tolist(), count.value, module.variable("pointers")[1]) == ([2, 6, 3, 4], 4 * 0x3FE00000, 16)


def test_producer_and_consumer_on_named_barriers(device):
    body = f"""{CELLS} mov.u32 %r0, 0; mov.u32 %r1, 1; setp.ge.u32 %p0, %t, 64; @%p0 bra DONE;
    setp.lt.u32 %p0, %t, 32; @%p0 bra CONSUME;
    PRODUCE: mul.lo.u32 %r2, %r1, %t; st.shared.u32 [%r8], %r2; bar.arrive 1, 64; bar.sync 2, 64;
    add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, 4; @%p0 bra PRODUCE; bra DONE;
    CONSUME: bar.sync 1, 64; ld.shared.u32 %r2, [%r8+128]; add.u32 %r0, %r0, %r2; bar.arrive 2, 64;
    add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, 4; @%p0 bra CONSUME;
    DONE: barrier.sync 0;"""
    assert results(device, body, 96) == [10 * (t + 32) for t in range(32)] + [0] * 64


def test_threads_that_have_exited_are_not_waited_for(device):
    body = """setp.ge.u32 %p0, %t, 40; @%p0 exit; bar.sync 0; vote.sync.ballot.b32 %r0, !%p0, -1;
    activemask.b32 %r1; xor.b32 %r0, %r0, %r1; popc.b32 %r1, %r1; add.u32 %r0, %r0, %r1;"""
    assert results(device, body, 100) == [32] * 32 + [8] * 8 + [0] * 60


def test_barrier_in_memory(device):
    body = f"""{CELLS} .shared .b64 gate; setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [gate], 64; bar.sync 0;
    st.shared.u32 [%r8], %t; mbarrier.arrive.shared.b64 %d0, [gate];
    WAIT: mbarrier.test_wait.shared.b64 %p1, [gate], %d0; @!%p1 bra WAIT;
    xor.b32 %r8, %r8, 128; ld.shared.u32 %r0, [%r8];"""
    assert results(device, body.replace(".align 16", ".align 256"), 64) == [t ^ 32 for t in range(64)]


def test_what_a_gpu_leaves_to_chance_is_not_made_to_work(sim):
    assert results(sim, f"{CELLS} ld.shared.u32 %r0, [%r8]; st.shared.u32 [%r8], 0;", 1, 3) == [POISON] * 3
    assert results(sim, "", 2) == [POISON] * 2
    # With no barrier, one warp does not see the other's store, even across a shuffle.
    racy = f"{CELLS} st.shared.u32 [%r8], 1; bar.warp.sync -1; xor.b32 %r8, %r8, 128; ld.shared.u32 %r0, [%r8];"
    assert results(sim, racy, 64) == [POISON] * 32 + [1] * 32


def test_a_copy_takes_effect_at_its_wait(sim):
    body = f"""{CELLS} st.shared.v2.u32 [cells], {{0, 0}};
    cp.async.ca.shared.global [cells], [out], 4; cp.async.commit_group;
    cp.async.ca.shared.global [cells+4], [out+4], 4, 1; cp.async.commit_group;
    cp.async.cg.shared.global [cells+16], [0], 16, 0;"""
    for i, wait in enumerate(("wait_group 2", "wait_group 1", "wait_group 0", "wait_all")):
        body += f"cp.async.{wait}; ld.shared.v2.u32 {{%r0, %r1}}, [cells]; ld.shared.u32 %r2, [cells+28];"
        body += f"st.global.v4.u32 [out+{16 * i + 16}], {{%r0, %r1, %r2, 0}};"
    out = np.full((5, 4), 0x1234, np.uint32)
    sim.load(kernel(body)).launch("k", 1, 1, out)
    assert out[1:, :3].tolist() == [[POISON] * 3, [0x1234, POISON, POISON], [0x1234, 0x34, POISON], [0x1234, 0x34, 0]]


@pytest.mark.parametrize("swizzle, transposes", list(np.ndindex(4, 2)))
def test_every_layout_of_a_warpgroup_product(device, swizzle, transposes):
    """A's lines hold m or k, as in the manual's canonical layouts; B is the same matrix, read as its transpose."""
    if device.capability() != 90:
        pytest.skip("wgmma needs sm_90")
    width, leading, strided = (16, 128, 64, 32)[swizzle], 4096 if swizzle else 8192, 1024
    a = np.random.default_rng(swizzle).integers(-4, 5, (64, 16)).astype(np.float16)
    line, along = np.indices(a.shape)[:: -1 if transposes else 1]
    panel, group = (strided, leading) if transposes and not swizzle else (leading, strided)
    at = line % 8 * width + line // 8 * group + 2 * along % width + 2 * along // width * panel
    image = np.zeros(8192, np.float16)
    image[(at ^ (at >> 7) % (width // 16) << 4) // 2] = a
    sums = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"
    body = """.shared .align 1024 .b8 tile[16384]; mov.u32 %r8, tile; mad.lo.u32 %r9, %t, 128, %r8;
    mad.wide.u32 %d0, %t, 128, image;"""
    for i in range(0, 128, 16):
        body += f"ld.global.v2.u64 {{%d2, %d3}}, [%d0+{i}]; st.shared.v2.u64 [%r9+{i}], {{%d2, %d3}};"
    body += f"""fence.proxy.async; bar.sync 0; bfe.u32 %r8, %r8, 4, 14; cvt.u64.u32 %d1, %r8;
    or.b64 %d1, %d1, {swizzle << 62 | strided << 28 | leading << 12}; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {sums}, %d1, %d1, 0, 1, -1, {transposes}, {transposes};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; mad.wide.u32 %d0, %t, 32, out;
    st.global.v4.b32 [%d0], {{%r0, %r1, %r2, %r3}}; st.global.v4.b32 [%d0+16], {{%r4, %r5, %r6, %r7}};"""
    out = np.zeros((4, 8, 4, 2, 2, 2), np.float32)  # warp, row, pair, block, half, column
    device.load(kernel(body, "image out", "sm_90a")).launch("k", 1, 128, image, out)
    np.testing.assert_array_equal(out.transpose(0, 4, 1, 3, 2, 5).reshape(64, 16), -(a @ a[:16].T))


def test_a_product_reads_and_writes_at_its_wait(sim):
    fill = "bar.sync 0; st.shared.u32 [%r8], {}; bar.sync 0;".format
    body = f"""{CELLS} {fill(0)} mov.b32 %r1, 5; mov.b32 %r2, 5; mov.b32 %r3, 5; mov.b32 %r4, 5;
    wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {{%r1, %r2, %r3, %r4}}, 0, 0, 1; wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 1; mul.lo.u32 %r0, %r1, 1000; {fill(0x02020202)}
    wgmma.wait_group.sync.aligned 0; add.u32 %r0, %r0, %r1;"""
    assert results(sim, body, 128) == [5000 + 5 + 32 * 2 * 2] * 128


def test_printf(sim):
    form = b"%5d|%-4u|%#x|%lld|%hhd|%c|%.2f|%*.*e|%6.2s|%s|%%|%n|%q\n"
    before = f""".global .b8 form[] = {{{", ".join(map(str, form))}, 0}}; .global .b8 word[4] = {{97, 98, 99}};
    .extern .func (.param .b32 count) vprintf(.param .b64 form, .param .b64 values);"""
    body = """.param .b64 first, second; .param .b32 count; cvta.global.u64 %d0, form; cvta.global.u64 %d1, word;
    st.global.u64 [out+56], %d1; st.param.b64 [first], %d0; st.param.b64 [second], out;
    call (count), vprintf, (first, second);"""
    values = np.zeros(1, np.dtype("i4,u4,u4,i8,i4,i4,f8,i4,i4,f8,u8,u8", align=True))
    values[0] = -12, 7, 255, -(2**40), 0x1FF, 65, 2.5, 10, 1, 1234.5, 0, 0
    module = sim.load(kernel(body, before=before))
    module.launch("k", 1, 2, values)
    assert module.printed == [b"  -12|7   |0xff|-1099511627776|-1|A|2.50|   1.2e+03|    ab|(null)|%|%n|%q\n"] * 2


def test_long_kernels_with_many_joins(sim):
    """Each branch may skip a shuffle, so that every later instruction can be reached from every earlier one."""
    body, expected = "mov.u32 %r0, %t;", np.arange(64, dtype=np.uint32)
    for i in range(300):
        body += f"setp.eq.u32 %p0, %b, {i % 3}; @%p0 bra SKIP{i}; shfl.sync.bfly.b32 %r0, %r0, {i % 32}, 31, -1;"
        body += f"SKIP{i}: mad.lo.u32 %r0, %r0, 3, %t;"
        expected = (expected[np.arange(64) ^ i % 32] if i % 3 else expected) * 3 + np.arange(64, dtype=np.uint32)
    assert results(sim, body + "add.u32 %r0, %r0, 1;" * 1000, 64) == (expected + 1000).tolist()


def test_a_launch_that_outlasts_the_quick_code_runs_each_block_once(sim):
    body = "mad.wide.u32 %d0, %i, 4, out; ld.global.u32 %r0, [%d0]; mov.u32 %r1, 0; TURN:" + "add.u32 %r0, %r0, 3;" * 50
    body += "add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20000; @%p0 bra TURN;"
    assert results(sim, body, 4, 400) == [3_000_000] * 1600
