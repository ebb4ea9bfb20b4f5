"""Every form of PTX's computing instructions, each over the same edge and random operands on any device.

`python tests/ptx_forms.py FOLDER`, on a GPU of sm_90 or later, writes all of its results there, and the digests that
tests/ptx_forms.txt records from an H200.
"""

import functools
import hashlib
import itertools
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from ptx_device import Device, kernel

COUNT = 4096
FORMS_PER_KERNEL = 100
FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


@dataclass(frozen=True)
class Form:
    name: str
    result: str
    sources: tuple
    code: str  # from a0, a1... to d
    is_approximate: bool = False


def bits_of(kind):
    if kind.endswith("x2"):
        return 2 * bits_of(kind[:-2])
    return {"pred": 1, "amount": 32, "e4m3": 8, "e5m2": 8}.get(kind) or int(kind.lstrip("bfstu"))


def spell(pattern):
    """ "add.rn|rz.|ftz.f32" stands for four names."""
    return [".".join(filter(None, words)) for words in itertools.product(*(p.split("|") for p in pattern.split(".")))]


def family(pattern, signature, code=None):
    """In a signature, T and U are the name's last type and the one before it, and W is twice as wide as T."""
    for name in spell(pattern):
        *_, before, last = name.split(".")
        wide = f"{last[0]}{2 * bits_of(last)}" if "W" in signature else None
        result, *sources = [{"T": last, "U": before, "W": wide}.get(word, word) for word in signature.split()]
        operands = ", ".join(f"a{i}" for i in range(len(sources)))
        text = (code or "$ d, @;").replace("$", name).replace("@", operands).replace("<T>", last)
        yield Form(name, result, tuple(sources), text, "approx" in name or "full" in name)


def named(suffix, forms):
    return (Form(f"{f.name} {suffix}", f.result, f.sources, f.code) for f in forms)


INTEGERS, LONG, BITS = "s16|u16|s32|u32|s64|u64", "s32|u32|s64|u64", "b16|b32|b64"
ROUNDINGS, WHOLE = "rn|rz|rm|rp", "rni|rzi|rmi|rpi"
ORDERS = "eq|ne|lt|le|gt|ge"
FLOAT_ORDERS = f"{ORDERS}|equ|neu|ltu|leu|gtu|geu|num|nan"


def integer_forms():
    yield from family(f"add|sub|div|rem|min|max.{INTEGERS}", "T T T")
    yield from family("add|sub.sat.s32", "T T T")
    yield from family("add|min|max.s16x2|u16x2", "T T T")
    yield from family("min|max.relu.s32|s16x2", "T T T")
    yield from family("neg|abs.s16|s32|s64", "T T")
    yield from family(f"mul.lo|hi.{INTEGERS}", "T T T")
    yield from family(f"mad.lo|hi.{INTEGERS}", "T T T T")
    yield from family("mul.wide.s16|u16|s32|u32", "W T T")
    yield from family("mad.wide.s16|u16|s32|u32", "W T T W")
    yield from family("mul24.lo|hi.s32|u32", "T T T")
    yield from family("mad24.lo|hi.s32|u32", "T T T T")
    yield from family("mad|mad24.hi.sat.s32", "T T T T")
    yield from family(f"sad.{INTEGERS}", "T T T T")
    yield from family("dp4a.s32|u32.s32|u32", "b32 b32 b32 b32")
    yield from family("dp2a.lo|hi.s32|u32.s32|u32", "b32 b32 b32 b32")
    for kind in "u32", "s32":
        yield from family(f"vabsdiff4.{kind}.{kind}.{kind}.|add", "b32 b32 b32 b32")
    for first, count in ("add.cc", 2), ("sub.cc", 2), ("mad.lo|hi.cc", 3):
        signature = " ".join("T" * (count + 1))
        yield from family(f"{first}.{LONG}", signature)
        yield from named("carry", family(f"{first}.{LONG}", signature, "$ d, @; addc.<T> d, 0, 0;"))
        yield from named("borrow", family(f"{first}.{LONG}", signature, "$ d, @; subc.<T> d, 0, 0;"))
    for name, operands in ("addc.cc", "a0, a1"), ("subc.cc", "a0, a1"), ("madc.lo|hi.cc", "a0, a1, a2"):
        start = "sub" if name == "subc.cc" else "add"
        code = f"{start}.cc.<T> d, a2, a0; $ d, {operands};"
        yield from family(f"{name}.{LONG}", "T T T T", code)
        yield from named("carry", family(f"{name}.{LONG}", "T T T T", f"{code} {start}c.<T> d, 0, 0;"))


def bit_forms():
    yield from family(f"and|or|xor.pred|{BITS}", "T T T")
    yield from family(f"not.pred|{BITS}", "T T")
    yield from family(f"cnot.{BITS}", "T T")
    for table in 0x1B, 0x96, 0xCA, 0xE8:
        yield from named(hex(table), family("lop3.b32", "T T T T", f"$ d, @, {table};"))
    yield from family(f"shl.{BITS}", "T T amount")
    yield from family(f"shr.{BITS}|{INTEGERS}", "T T amount")
    yield from family("shf.l|r.wrap|clamp.b32", "T T T amount")
    yield from family("popc|clz.b32|b64", "u32 T")
    yield from family("brev.b32|b64", "T T")
    yield from family(f"bfind.|shiftamt.{LONG}", "u32 T")
    yield from family("fns.b32", "T T b32 amount", "and.b32 d, a1, 31; $ d, a0, d, a2;")
    yield from family(f"bfe.{LONG}", "T T amount amount")
    yield from family("bfi.b32|b64", "T T T amount amount")
    yield from family("bmsk.wrap|clamp.b32", "T amount amount")
    yield from family("szext.wrap|clamp.s32|u32", "T T amount")
    yield from family("prmt.b32.|f4e|b4e|rc8|ecl|ecr|rc16", "b32 b32 b32 b32")
    yield from family(f"selp.{BITS}|f32|f64", "T T T pred")
    yield from family("slct.b32|f64.s32|f32", "U U U T")
    yield from family("slct.ftz.b32.f32", "U U U T")
    yield from named("pack", family("mov.b32", "T b16 b16", "$ d, {@};"))
    yield from named("pack", family("mov.b64", "T b16 b16 b16 b16", "$ d, {@};"))
    yield from named("high", family("mov.b64", "b32 T", "$ {_, d}, @;"))


def comparison_forms():
    yield from family(f"setp.{ORDERS}.{INTEGERS}", "pred T T")
    yield from family("setp.lo|ls|hi|hs.u32", "pred T T")
    yield from family(f"setp.{FLOAT_ORDERS}.f16|bf16|f32|f64", "pred T T")
    yield from family("setp.eq|lt|gtu.ftz.f16|f32", "pred T T")
    yield from family("setp.lt.and|or|xor.s32|f32", "pred T T pred", "$ d, a0, a1, !a2;")
    yield from named("second", family("setp.lt.and|or|xor.s32|f32|f16x2", "pred T T pred", "$ %p1|d, @;"))
    yield from family("set.lt|ne.u32|s32|f32.s32|u64|f32|f64", "U T T")
    yield from family("set.lt|neu.f16|u16|u32.f16", "U T T")
    yield from family("set.lt|neu.f16x2|u32.f16x2", "U T T")
    yield from family("set.lt|neu.bf16x2|u32.bf16x2", "U T T")
    yield from family("set.lt.f16|bf16.f32|s32", "U T T")
    yield from family("testp.finite|infinite|number|notanumber|normal|subnormal.f32|f64", "pred T")


def float_forms():
    for name, signature in ("add|sub|mul", "T T T"), ("fma|mad", "T T T T"):
        yield from family(f"{name}.{ROUNDINGS}.|ftz.|sat.f32", signature)
        yield from family(f"{name}.{ROUNDINGS}.f64", signature)
    for name, signature in ("add|sub|mul", "T T T"), ("fma", "T T T T"):
        yield from family(f"{name}.rn.|ftz.|sat.f16|f16x2", signature)
        yield from family(f"{name}.rn.bf16|bf16x2", signature)
    yield from family("fma.rn.relu.f16|f16x2|bf16|bf16x2", "T T T T")
    for name, signature in ("div", "T T T"), ("rcp|sqrt", "T T"):
        yield from family(f"{name}.{ROUNDINGS}|approx.|ftz.f32", signature)
        yield from family(f"{name}.{ROUNDINGS}.f64", signature)
    yield from family("div.full.|ftz.f32", "T T T")
    yield from family("rsqrt|lg2|ex2.approx.|ftz.f32", "T T")
    # The error of these is absolute, and grows with the argument.
    yield from family("sin|cos.approx.|ftz.f32", "T T", "min.f32 d, a0, 4.0; max.f32 d, d, -4.0; $ d, d;")
    yield from family("rcp|rsqrt.approx.ftz.f64", "T T")
    yield from family("rsqrt.approx.f64", "T T")
    yield from family("tanh.approx.f32|f16|f16x2|bf16|bf16x2", "T T")
    yield from family("ex2.approx.f16|f16x2", "T T")
    yield from family("ex2.approx.ftz.bf16|bf16x2", "T T")
    yield from family("neg|abs.f16|f16x2|bf16|bf16x2|f32|f64", "T T")
    yield from family("neg|abs.ftz.f16|f16x2|f32", "T T")
    yield from family("copysign.f32|f64", "T T T")
    yield from family("min|max.f64", "T T T")
    for variant in "|NaN", "|NaN.xorsign.abs":
        yield from family(f"min|max.|ftz.{variant}.f16|f16x2|f32", "T T T")
        yield from family(f"min|max.{variant}.bf16|bf16x2", "T T T")


def conversion_forms():
    every = f"s8|u8|{INTEGERS}"
    yield from family(f"cvt.{every}.{every}", "U T")
    for to, source in itertools.product(every.split("|"), repeat=2):
        if bits_of(to) < bits_of(source) + (to[0] != source[0]) or (to[0], source[0]) == ("u", "s"):
            yield from family(f"cvt.sat.{to}.{source}", "U T")
    yield from named("to 32 bits", family("cvt.s8|u8|s16|u16.u32", "b32 T"))
    yield from family(f"cvt.{WHOLE}.{every}.f16|f32|f64", "U T")
    yield from family(f"cvt.{WHOLE}.{INTEGERS}.bf16", "U T")
    yield from family("cvt.rmi|rpi.ftz.s32|u64.f32", "U T")
    yield from family(f"cvt.{ROUNDINGS}.f16|f32|f64.{every}", "U T")
    yield from family(f"cvt.{ROUNDINGS}.bf16.{INTEGERS}", "U T")
    yield from family("cvt.rn.sat.f16|f32|f64.s32", "U T")
    for kind in "f16", "bf16", "f32", "f64":
        yield from family(f"cvt.|{WHOLE}.{kind}.{kind}", "U T")
    yield from family("cvt.|rmi.ftz.|sat.f32.f32", "U T")
    yield from family("cvt.sat.f16|f32|f64.f16", "U T")
    yield from family("cvt.sat.f32|f64.f32", "U T")
    yield from family("cvt.sat.f64.f64", "U T")
    yield from family("cvt.f32|f64.f16|bf16", "U T")
    yield from family("cvt.ftz.f32.f16|bf16", "U T")
    yield from family("cvt.|ftz.f64.f32", "U T")
    yield from family(f"cvt.{ROUNDINGS}.|ftz.|sat.f32.f64", "U T")
    yield from family(f"cvt.{ROUNDINGS}.f16|bf16.f32|f64", "U T")
    yield from family("cvt.rn|rp.ftz.|sat.f16.f32", "U T")
    yield from family(f"cvt.{ROUNDINGS}.f16.bf16", "U T")
    yield from family(f"cvt.{ROUNDINGS}.bf16.f16", "U T")
    yield from family("cvt.rn|rz.relu.|satfinite.f16|bf16.f32", "U T")
    yield from family("cvt.rn|rz.satfinite.f16|bf16.f32", "U T")
    yield from family("cvt.rn|rz.|relu.|satfinite.f16x2|bf16x2.f32", "U T T")
    yield from family("cvt.rna.|satfinite.tf32.f32", "b32 T")
    yield from family("cvt.rn|rz.|relu.tf32.f32", "b32 T")
    yield from family("cvt.rn.satfinite.|relu.e4m3x2|e5m2x2.f32", "U T T")
    yield from family("cvt.rn.satfinite.|relu.e4m3x2|e5m2x2.f16x2", "U T")
    yield from family("cvt.rn.|relu.f16x2.e4m3x2|e5m2x2", "U T")
    yield from family("cvt.pack.sat.u16|s16.s32", "b32 T T")
    yield from family("cvt.pack.sat.u8|s8|u4|s4.s32.b32", "b32 U U T")


def warp_forms():
    yield from family("shfl.sync.up|down|bfly|idx.b32", "T T amount T", "$ d, @, -1;")
    yield from named("in range", family("shfl.sync.up|down|bfly|idx.b32", "pred T amount T", "$ %r9|d, @, -1;"))
    # Block by block, this goes from true in no lane to true in all.
    rising = "and.b32 %r1, a0, 63; mul.lo.u32 %r2, %b, 3; setp.lt.u32 %p1, %r1, %r2; selp.b32 %r1, %b, a0, %p1;"
    yield from family("vote.sync.any|all|uni.pred", "T b32", f"{rising} $ d, !%p1, -1;")
    yield from family("vote.sync.ballot.b32", "T pred", "$ d, @, -1;")
    yield from family("match.any.sync.b32|b64", "b32 T", "$ d, @, -1;")
    yield from family("match.all.sync.b32", "b32 b32", f"{rising} $ d, %r1, -1;")
    yield from family("redux.sync.add|min|max.s32|u32", "T T", "$ d, @, -1;")
    yield from family("redux.sync.and|or|xor.b32", "T T", f"{rising} $ d, %r1, -1;")
    yield from family("movmatrix.sync.aligned.m8n8.trans.b16", "b32 b32")


def atomic_forms():
    """The result is what the operation leaves in memory."""
    operations = (
        "add.u32|s32|u64|f32|f64",
        "add.noftz.f16|f16x2|bf16|bf16x2",
        f"min|max.{LONG}",
        "and|or|xor|exch.b32|b64",
        "inc|dec.u32",
        "cas.b16|b32|b64",
    )
    for (space, address), operation in itertools.product((("global", "%d1"), ("shared", "%r8")), operations):
        for form in family(f"atom.{space}.{operation}", "T T T T" if "cas" in operation else "T T T"):
            access = f"volatile.{space}.b{bits_of(form.result)}"
            operands = "a1, a2" if "cas" in operation else "a1"
            code = f"st.{access} [{address}], a0; {form.name} d, [{address}], {operands}; ld.{access} d, [{address}];"
            yield Form(form.name, form.result, form.sources, code)


# Random bits become (bits & mask | base): numbers so short that every sum of products is exact.
SHORT_NUMBERS = {
    "f16": (0x84008400, 0x38003800),
    "bf16": (0x80E080E0, 0x3F003F00),
    "tf32": (0x80E01FFF, 0x3F000000),
    "f32": (0x80E00000, 0x3F000000),
    "f64": (0x801C000000000000, 0x3FE0000000000000),
    "e4m3": (0x8E8E8E8E, 0x30303030),
    "e5m2": (0x87878787, 0x38383838),
}


def random_registers(name, kind, count):
    """Their declaration and values, which come from a0, and their list."""
    bits = 64 if kind == "f64" else 32
    mask, base = SHORT_NUMBERS.get(kind, (2**32 - 1, 0))
    code = f".reg .b{bits} {name}<{count}>;"
    for register in (f"{name}{i}" for i in range(count)):
        code += " mad.lo.u64 a0, a0, 6364136223846793005, 1;"
        code += f" mov.b64 {register}, a0;" if bits == 64 else f" mov.b64 {{_, {register}}}, a0;"
        code += f" and.b{bits} {register}, {register}, {mask:#x}; or.b{bits} {register}, {register}, {base:#x};"
    return code, "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"


def fold(name, bits, count):
    return f"mov.b{bits} d, 0;" + "".join(f" mad.lo.u{bits} d, d, 31, {name}{i};" for i in range(count))


def matrix_forms():
    products = (
        "m16n8k8|m16n8k16.row.col.f32.f16.f16.f32",
        "m16n8k8|m16n8k16.row.col.f16.f16.f16.f16",
        "m16n8k8|m16n8k16.row.col.f32.bf16.bf16.f32",
        "m16n8k4|m16n8k8.row.col.f32.tf32.tf32.f32",
        "m8n8k4|m16n8k4|m16n8k8|m16n8k16.row.col.f64.f64.f64.f64",
        "m16n8k32.row.col.f32.e4m3|e5m2.e4m3|e5m2.f32",
        "m8n8k16|m16n8k16|m16n8k32.row.col.|satfinite.s32.s8|u8.s8|u8.s32",
        "m8n8k32|m16n8k32|m16n8k64.row.col.s32.s4|u4.s4.s32",
        "m8n8k128|m16n8k128|m16n8k256.row.col.and|xor.popc.s32.b1.b1.s32",
    )
    for name in (name for pattern in products for name in spell(f"mma.sync.aligned.{pattern}")):
        m, n, k = map(int, re.search(r"m(\d+)n(\d+)k(\d+)", name).groups())
        a, b, c = name.split(".")[-3:]
        bits = max(bits_of(c), 32)
        counts = [size * bits_of(kind) // 32 // bits for kind, size in ((a, m * k), (b, k * n), (c, m * n))]
        setups, (x, y, z) = zip(*map(random_registers, "xyz", (a, b, c), counts))
        code = f"{' '.join(setups)} {name} {z}, {x}, {y}, {z}; {fold('z', bits, counts[2])}"
        yield Form(name, f"b{bits}", ("b64",), code)

    # Each lane owns 16 bytes, and points the instruction at those of another.
    rows = "mov.u32 %r2, cells; xor.b32 %r3, %t, 5; mad.lo.u32 %r3, %r3, 16, %r2; mad.lo.u32 %r2, %t, 16, %r2;"
    for name in spell("ldmatrix|stmatrix.sync.aligned.m8n8.x1|x2|x4.|trans.shared.b16"):
        count = int(name.split(".")[4][1])
        (own, x), (moved, y) = random_registers("x", "b32", 4), random_registers("y", "b32", count)
        code = f"{own} {moved} {rows} bar.sync 0; st.shared.v4.b32 [%r2], {x}; bar.sync 0;"
        if name.startswith("ld"):
            code += f" {name} {y}, [%r3]; {fold('y', 32, count)}"
        else:
            code += f" {name} [%r3], {y}; bar.sync 0; ld.shared.v4.b32 {x}, [%r2]; {fold('x', 32, 4)}"
        yield Form(name, "b32", ("b64",), f"{code} bar.sync 0;")


@functools.cache
def all_forms():
    scalar = integer_forms, bit_forms, comparison_forms, float_forms, conversion_forms, atomic_forms
    return list({form.name: form for group in (*scalar, warp_forms, matrix_forms) for form in group()}.values())


# Operands


def noise(seed):
    """The same on every version of NumPy."""
    return np.frombuffer(hashlib.shake_128(repr(seed).encode()).digest(8 * COUNT), np.uint64)


def to_bits(values, kind):
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float64).astype(FLOATS[kind]).view(f"u{bits_of(kind) // 8}").astype(np.uint64)


def to_values(bits, kind):
    with np.errstate(all="ignore"):
        return bits.astype(f"u{bits_of(kind) // 8}").view(FLOATS[kind]).astype(np.float64)


def edges(kind):
    """The most telling first."""
    bits = bits_of(kind)
    top = 1 << (bits - 1)
    if kind == "amount":
        return [0, 1, 31, 32, 33, 64, 255, 256, 2**32 - 1, 7, 8, 15, 16, 17, 63, 65, 257, 2**31, 2**32 - 2]
    if kind not in FLOATS:
        small = [2, 3, 127, 128, 255, 256, 32767, 32768, 65535, 65504, 65520, 2**23, 2**24 + 1, 2**31, 2**32, 2**53 + 1]
        return [n % (2 * top) for n in [0, 1, -1, top, top - 1, top + 1, -2, *small, -128, -129, -32769, -(2**24) - 1]]
    fraction = ml_dtypes.finfo(FLOATS[kind]).nmant
    least, one = 1 << fraction, int(to_bits([1], kind)[0])
    infinity = top - least
    numbers = [0.5, 1.5, 2.5, -0.5, -2.5, 3, 255.5, 448, 464, 65504, 65520, 2**31, -(2**31), 2**32, 2**63, 2**64]
    return [
        *(0, top, one, top | one, infinity, top | infinity, infinity | least >> 1 | 1, top | infinity | 2),
        *(1, infinity - 1, least, one - 1, one + 1, top | 1, least - 1, least + 1, top | infinity - 1),
        *map(int, to_bits([*numbers, 2**-14, 2**-25, 2**-126 - 2**-150, 2**-126 - 2**-151], kind)),
    ]


def random_operands(kind, seed):
    bits, choice, other = bits_of(kind), noise((seed, 1)), noise((seed, 2))
    raw = noise(seed) >> np.uint64(64 - bits)
    mode, shift = choice % np.uint64(4), (other >> np.uint64(8)) % np.uint64(bits)
    if kind == "amount":
        return np.where(mode == 0, raw, raw % np.uint64(70))
    if kind not in FLOATS:
        small = raw >> shift
        return np.select([mode == 0, mode == 1], [small, ~small & np.uint64(2**bits - 1)], raw)
    # Values of like size cancel, and those with few bits make ties.
    near = to_bits(np.ldexp(noise(seed).view(np.int64) / 2.0**63, (other % np.uint64(24)).astype(int) - 8), kind)
    return np.select([mode == 0, mode == 1], [raw, near >> shift // np.uint64(2) << shift // np.uint64(2)], near)


@functools.cache
def operands(sources):
    """One row for each source: every combination of their edges, as far as room allows, and then random values."""
    parts = [kind.removesuffix("x2") for kind in sources]
    limit = {1: 99, 2: 40, 3: 13, 4: 6}[len(sources)]
    combinations = np.array(list(itertools.product(*(edges(kind)[:limit] for kind in parts))), np.uint64).T
    rows = np.array([random_operands(kind, (sources, i)) for i, kind in enumerate(parts)])
    rows[:, : combinations.shape[1]] = combinations
    for row, kind, part in zip(rows, sources, parts):
        if kind != part:
            row |= row[::-1] << np.uint64(bits_of(part))
    return rows


# Running


def register_type(kind):
    return "pred" if kind == "pred" else f"b{max(bits_of(kind), 16)}"


def write_form(form, row):
    lines = [f"{{ .reg .{register_type(form.result)} d;"]
    for i, kind in enumerate(form.sources):
        lines.append(f".reg .{register_type(kind)} a{i};")
        if kind == "pred":
            lines.append(f"ld.global.u32 %r1, [%d0+{8 * COUNT * (row + i)}]; setp.ne.u32 a{i}, %r1, 0;")
        else:
            lines.append(f"ld.global.{register_type(kind)} a{i}, [%d0+{8 * COUNT * (row + i)}];")
    lines.append(form.code)
    if form.result == "pred":
        lines.append("selp.u32 %r1, 1, 0, d; st.global.u32 [%d1], %r1;")
    else:
        lines.append(f"st.global.b{bits_of(form.result)} [%d1], d;")
    return " ".join([*lines, f"add.u64 %d1, %d1, {8 * COUNT}; }}"])


def write_kernel(forms):
    """Its text, and its input."""
    starts, rows = {}, []
    for sources in dict.fromkeys(form.sources for form in forms):
        starts[sources] = len(rows)
        rows.extend(operands(sources))
    body = [
        ".shared .align 16 .b8 cells[2048]; mov.u32 %r8, cells; mad.lo.u32 %r8, %t, 8, %r8;",
        "mad.wide.u32 %d0, %i, 8, source; mad.wide.u32 %d1, %i, 8, out;",
        *(write_form(form, starts[form.sources]) for form in forms),
    ]
    return kernel("\n".join(body), "source out", "sm_90"), np.array(rows)


def run_forms(device, forms):
    """Each form's results, by its name."""
    results = {}
    for start in range(0, len(forms), FORMS_PER_KERNEL):
        batch = forms[start : start + FORMS_PER_KERNEL]
        text, source = write_kernel(batch)
        out = np.zeros((len(batch), COUNT), np.uint64)
        device.load(text).launch("k", COUNT // 128, 128, source, out)
        results |= {form.name: row for form, row in zip(batch, out)}
    return results


def disagreements(form, ours, theirs):
    """A mask of the operands on which two devices' results differ by more than the form allows."""
    if not form.is_approximate:
        return ours != theirs
    kind = form.result.removesuffix("x2")
    limits = ml_dtypes.finfo(FLOATS[kind])
    relative = 2.0**-10 if "tanh" in form.name else 2.0**-19
    absolute = 2.0**-19 if form.name[:3] in ("sin", "cos", "lg2") else 2 * float(limits.smallest_subnormal)
    wrong = np.zeros(COUNT, bool)
    for shift in range(0, bits_of(form.result), bits_of(kind)):
        a, b = (to_values(bits >> np.uint64(shift), kind) for bits in (ours, theirs))
        with np.errstate(all="ignore"):
            wrong |= ~np.isclose(a, b, max(relative, 2 * float(limits.eps)), absolute, equal_nan=True)
    return wrong


def digest(results):
    return hashlib.sha256(results.tobytes()).hexdigest()[:8]


if __name__ == "__main__":
    recorded = run_forms(Device("cuda"), all_forms())
    narrowed = {f.name: recorded[f.name].astype(f"u{max(bits_of(f.result) // 8, 1)}") for f in all_forms()}
    np.savez_compressed(Path(sys.argv[1], "ptx_forms.npz"), **narrowed)
    lines = [f"{digest(recorded[form.name])} {form.name}\n" for form in all_forms() if not form.is_approximate]
    Path(sys.argv[1], "ptx_forms.txt").write_text("".join(lines))
