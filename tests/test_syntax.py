"""Python's syntax, and a file's top level as Eft reads it when there is no Python to run it."""

import ast
import pathlib
import subprocess
import sys

import pytest

import eft

COMMAND = pathlib.Path(eft.__file__).parent / "bin" / "eft"
IMPORTS = "import triton\nimport triton.language as tl\n"


@pytest.fixture
def show(tmp_path):
    """Compiles the file's `kernel`, and gives the error message or else ""."""

    def run(source):
        path = tmp_path / "my kernél.py"
        path.write_bytes(source.encode())
        done = subprocess.run([COMMAND, "show", path, "--ir", "-n", "kernel", "-s", "*fp32"], capture_output=True)
        assert done.returncode in (0, 1) and bool(done.stdout) != bool(done.returncode), done
        return done.stderr.decode()

    return run


def asserting(*conditions):
    return "@triton.jit\ndef kernel(x):\n" + "".join(f"    tl.static_assert({c})\n" for c in conditions)


PYTHON_311 = r'''
import a.b.c, d as e
from .. import (f, g as h,)
from ...i.j import k
global l, m
del n, o[0], (p, q)
r: int; s: list[int] = [*t, *u]; v.w: "x" = yield_
(a, b), [c, *d] = e = f, g
a += 1; a -= 1; a *= 1; a /= 1; a //= 1; a %= 1; a **= 1; a @= b; a &= 1; a |= 1; a ^= 1; a <<= 1; a >>= 1;
a = 1j + 1.e5J + 0_0 + .5 + 1_0.0_1e+1_0 + 0XaB + 0O7 + 0B1 + 1..real + 999999999999999999999999999999999999999999999
a = b"\x00" Rb'\'' + u"a" 'b' """c
"d" ""e""" + r"\"" + "\N{BULLET}\377\u00e9\
"
a = f"{a!r:>{w}.{p}} {{}} {b=} {c = !s:x} {d:%H:%M} {e['k']} {(lambda: 1)()} {f != g} {h:=5} \N{BULLET} {*i, j}"
a = rf"\{a}\n" F"""{
b
}"""
a = {}, {1}, {1: 2, **b}, {*a, 1,}, {k: v for k, v in c if k if v}, {x for x in y}, (x for x in y for z in x), [], ()
a = b[1:2, ::3, ..., None, :, *c][d := 1][:-1][x, ]
a = lambda: lambda x, /, y=lambda: 0, *z, w, **k: (yield)
a = -+~b ** -c if not d is not e not in f else g @ h
f(a, *b, c=1, *d, **e,)(x for x in y).z
assert a, "b"
match = case = type = print = 1
match(a)
match[a]: int = 1
match a, *b:
    case 1 | -2.5 + 3j | "a" "b" | None: pass
    case [a, *_] | (a, *_) if a > 1:
        pass
    case {"k": C(x, y=[z]), **rest} as whole: pass
    case _: pass
@a.b(c)[0]
@(d := e)
class C(B, *c, metaclass=M):
    "text"
    def f(self, a: int = 1, /, *b: *T, c, d=2, **e: "x") -> None:
        def g(*, a):
            nonlocal c
            yield from a
            x = yield a, b
            return *a, b
    async def g():
        async with a as b, c: await d ** await e
        async for a in b: [x async for x in y]
with (a as b, c as (d, e),): pass
with (a, b) as c, (d).e as f[0]: pass
with (a): pass
try: pass
except (A, B) as e: raise C from e
except: raise
else: pass
finally: pass
try: pass
except* A: pass
for a, *b in *c, d: continue
else: pass
while a := b: break
else: pass
if a: pass
elif b: pass
else:
  # a comment in another column
        π = 变量 = 1 + \
2
'''

PYTHON_313 = r"""
type Alias[T: int = int, *U = *tuple[int], **P] = list[T]
def generic[T, *U](a: T) -> T: pass
class Generic[T: (int, str),](B): pass
a = f"{"nested" + f"{"twice"}"} {'\n'.join(b)} {c # a comment
} {d:{e:{f}}}"
"""


def test_all_of_python_parses(show):
    ast.parse(PYTHON_311 + (PYTHON_313 if sys.version_info >= (3, 13) else ""))
    everything = PYTHON_311 + PYTHON_313
    untaken = "    if False:" + everything.replace("\n", "\n        ")
    assert show(everything + IMPORTS + asserting("True") + untaken) == ""


def test_literals(show):
    literals = [r"'\x41\101\u00e9\U0001F600\t\\\q'", r"r'\n\''", "'a' \"b\" '''c\nd'''", "'a\\\nb'", r"'a\0b'"]
    conditions = [f"len({text}) == {len(eval(text.replace(chr(92) + 'q', 'qq')))}" for text in literals]
    assert show(IMPORTS + asserting(*conditions, r"'\x41\101\u00e9\U0001F600' == 'AAé😀'", "1.e1 == 0_0 + .1e2")) == ""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("indent", ["  ", "\t"], ids=["spaces", "tabs"])
def test_files_as_people_save_them(show, newline, indent):
    source = f"""\ufeff{IMPORTS}\f
@triton.jit
def kernel(x):  # é
>'''Two
lines.'''

# outdented
>größe = 1 + \\
2
>if größe == 3:
>>tl.static_assert(len('''
''') == 1)
>>tl.static_assert('é' != größe and False)"""
    heading, line, caret = show(source.replace(">", indent).replace("\n", newline)).splitlines()
    assert heading.endswith(f"my kernél.py:15:{2 * len(indent) + 1}: error: static assertion failed")
    assert line == 2 * indent + "tl.static_assert('é' != größe and False)"
    assert caret == 2 * indent + "^"


SYNTAX_ERRORS = [
    ("a = (1,\n2", "1:5: error: this bracket is never closed"),
    ("a = [1)", "1:7: error: this ')' does not match the '[' on line 1"),
    ("a = 1]", "1:6: error: this bracket closes nothing"),
    ("a = 'b\n'", "1:5: error: this string is never closed"),
    ("a = f'{b:c'", "1:7: error: this field is never closed"),
    ("a = f'}'", "1:7: error: this '}' closes no field"),
    ("a = '\\x4'", "lacks hexadecimal digits"),
    ("a = 0x", "this number has no digits"),
    ("a = 017", "1:5: error: an integer cannot start with 0"),
    ("a = $", "1:5: error: this character has no meaning"),
    ("a = 1 \\ \n+ 2", "nothing may follow a backslash"),
    ("a = 1\n  b = 2", "2:3: error: this line is indented more than its block"),
    ("if a:\n    b\n  c", "3:3: error: this line's indentation matches no enclosing block's"),
    ("if a:\nb", "2:1: error: invalid syntax: expected an indented block, but found 'b'"),
    ("if a\n  b", "1:5: error: invalid syntax: expected ':', but found the end of the line"),
    ("f(a b)", "1:5: error: invalid syntax: expected ',' or ')', but found 'b'"),
    ("a = 1 +", "1:8: error: invalid syntax: expected an expression"),
    ("(" * 100_000, "brackets are nested too deeply"),
    ("f'{" * 100_000, "brackets are nested too deeply"),
    ("-" * 100_000 + "1", "nested too deeply"),
    ("1" + "+1" * 100_000, "nested too deeply"),
    ("lambda a=" * 100_000, "nested too deeply"),
    ("if a: pass\n" + "elif a: pass\n" * 100_000, "nested too deeply"),
    ("".join(" " * k + "if a:\n" for k in range(200)), "blocks are nested too deeply"),
]


@pytest.mark.parametrize(("source", "message"), SYNTAX_ERRORS, ids=[ascii(case[0][:16]) for case in SYNTAX_ERRORS])
def test_syntax_error(show, source, message):
    assert message in show(source).splitlines()[0]


def test_top_level(show):
    source = """
import os
import torch
try:
    import eft as lib
    from eft import language as tl, jit as compiled, constexpr_function
    from eft.language.core import *
    from eft.language import math as tlm
except ImportError:
    tl = None
import math, math as maths
from math import log2

DEVICE = torch.device(os.environ["NOT_EVALUATED"])
BLOCK = 4
EARLY = BLOCK * 2
BLOCK += 12
WIDE: tl.constexpr = tl.constexpr(-7 // 2)
ROWS, (COLUMNS, TYPE) = COPY = 2, (lib.next_power_of_2(BLOCK + 1), tl.float16)
floor = tlm.floor

@constexpr_function
def bits(n):
    count = 0
    while n:
        n, count = n >> 1, count + 1
    return count

BITS = bits(2**70)

if DEVICE:
    @compiled(noinline=True)
    def helper(a, b=EARLY):
        return a + b

@lib.autotune(configs=[lib.Config({"A": a}) for a in (1, 2)], key=[])
@lib.jit
def kernel(x):
    static_assert(BLOCK == 16 and EARLY == 8 and WIDE == -4 and COPY == (ROWS, (32, TYPE)) and LATE == 3)
    static_assert(BITS == 71 and bits(COLUMNS) == 6 and helper(1) == 9 and log2(8) == 3 and math is maths)
    store(x, maximum(floor(load(x)), 0, tl.PropagateNan.ALL).to(float16))

LATE = 3

if __name__ == "__main__":
    BLOCK = 5
"""
    assert show(source) == ""


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("import os\nA = os.cpu_count()", "'os' is not part of the kernel language"),
        ("A = 1\nif input():\n    A = 2", "only running the file would tell what 'A' is"),
        ("A = 1\nfor A in range(3): pass", "only running the file would tell what 'A' is"),
        ("def A(): pass", "'A' is a plain Python function"),
        ("A = B\nB = 1", "the name 'B' is not defined"),
        ("A = tl.arange(0, 4)", "only constants can be computed outside a kernel"),
        ("@triton.constexpr_function\ndef f(): return A\nA = f()", "is defined by itself"),
        ("@triton.constexpr_function\ndef f():\n    while True: pass\nA = f()", "must end on constants alone"),
    ],
)
def test_global_that_only_python_could_tell(show, top, message):
    error = show(f"{IMPORTS}{top}\n{asserting('A')}")
    assert "cannot use 'A'" in error.splitlines()[0]
    assert message in error
