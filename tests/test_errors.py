"""A mistake in a kernel is reported at its place, with the values found and a way forward."""

import runpy
import textwrap

import numpy as np
import pytest

import eft

FILE = """\
import math
import eft
import eft.language as tl

@eft.jit
def helper(value, factor=2):
    return value * factor

@eft.jit
def forever(value):
    return forever(value)

@eft.jit
def two_minds(value):
    if value > 0:
        return 1.5
    return 1

@eft.jit
def widening(a, b):
    return a + b * 0.5

@eft.jit
def kernel(x, n, SIZE: tl.constexpr = 8):
    lanes = tl.arange(0, SIZE)
    tile = tl.load(x + lanes)
"""

# Each is the rest of the kernel, where ▸ marks the place of the error, and part of the message.
MISTAKES = [
    # Names
    ("▸tlie + 1", "the name 'tlie' is not defined; did you mean 'tile'?"),
    ("▸load(x)", "did you mean 'tl.load'?"),
    ("▸sum(tile)", "did you mean 'tl.sum'?"),
    ("▸round(tile)", "Python's round cannot be used in a kernel"),
    ("tl.▸arrange(0, 4)", "has no attribute 'arrange'; did you mean 'arange'?"),
    ("tile.to(tl.▸flaot32)", "did you mean 'float32'?"),
    ("tile.▸dtpye", "a [8] tile of fp32 has no attribute 'dtpye'; did you mean 'dtype'?"),
    ("tile.dtype.▸element_ty", "only the type of a pointer or of a tile has one"),
    ("tile.▸_sqrt()", "has no attribute '_sqrt'"),
    ("del tile\n▸tile", "'tile' has been deleted"),
    # Calls
    ("tl.load(x, ▸maks=True)", "tl.load has no keyword 'maks'; did you mean 'mask'?"),
    ("helper(1, ▸size=2)", "it is called as helper(value, factor)"),
    ("helper(1, 2, ▸n + 3)", "one argument too many for helper(value, factor)"),
    ("helper(1, ▸value=2)", "'value' is given twice"),
    ("▸tl.zeros((4,))", "the argument 'dtype' is missing from this call of tl.zeros(shape, dtype)"),
    ("▸tl.float32(1)", "the type fp32 cannot be called; to convert a value"),
    ("math.sqrt(▸tile)", "runs while the kernel compiles, so it cannot take a [8] tile of fp32"),
    ("▸math.sqrt(-1)", "ValueError"),
    ("▸max(tile)", "to reduce a tile, use tl.max"),
    ("▸tl.static_assert(SIZE > 8, f'SIZE is {SIZE}')", "static assertion failed: SIZE is 8"),
    ("tl.static_assert(▸n > 0)", "needs a constant for 'cond', not a run-time int1"),
    ("▸raise ValueError(f'no {SIZE}')", "compilation reached this 'raise': no 8"),
    # Shapes
    ("tl.arange(0, ▸n)", "not a run-time int32; annotate the parameters that it comes from with tl.constexpr"),
    ("▸tl.arange(4, 4)", "is empty"),
    ("▸tl.zeros((1025, 513), tl.int8)", "padded to powers of two, has more than the 1048576 elements"),
    ("tile ▸+ tl.arange(0, 4)", "the shapes [8] and [4] do not broadcast together"),
    ("tl.arange(0, 2048)[:, None] ▸* tl.arange(0, 1024)", "a [2048, 1024] tile has more than the 1048576 elements"),
    ("tile▸[0]", "a tensor's index can only be None or ':', not the integer 0"),
    ("x▸[n]", "to read memory, write tl.load(pointer + i)"),
    ("tile▸[0] = 1", "a kernel cannot assign to a subscript"),
    ("▸tile.reshape(2, 2)", "has 8 elements, so it cannot take the shape [2, 2], which has 4"),
    ("▸tl.sum(tile, 1)", "needs an axis from -1 to 0 for 'axis', not the integer 1"),
    ("tl.permute(tile[None], ▸0, 0)", "each of the tile's 2 axes once"),
    ("tl.split(▸tile)", "a tile whose last axis has size 2"),
    ("▸tl.join(tile, lanes)", "tiles of fp32 and int32 cannot be put together"),
    ("▸tl.dot(tile[None], tile[None])", "needs shapes (..., M, K) and (..., K, N), not (1, 8) and (1, 8)"),
    ("▸tl.dot(tile[None], lanes[:, None])", "not fp32 and int32"),
    ("tl.program_id(▸3)", "needs 0, 1 or 2 for 'axis'"),
    # Types
    ("lanes ▸& 0xFFFFFFFF", "the integer 4294967295 does not fit in int32"),
    ("lanes.to(tl.uint8) ▸+ -1", "the integer -1 does not fit in uint8"),
    ("lanes ▸// n.to(tl.uint32)", "one is signed and the other is not"),
    ("tile ▸// 2", "for floats, write tl.floor(a / b)"),
    ("tile < 1.0 ▸& tile > 0.0", "so write (a < b) & (c < d)"),
    ("2 ▸** tile", "the exponent must be a constant whole number"),
    ("x ▸+ n / 2", "an offset must be an integer"),
    ("x ▸* 2", "a pointer can only be moved by an integer"),
    ("tile ▸+ None", "'+' cannot be applied to a [8] tile of fp32 and None"),
    ("tile.to(tl.float8e5) ▸* 2", "fp8e5 is only for storage and tl.dot"),
    ("▸tile.to(tl.int16, bitcast=True)", "fp32 has 32 bits and int16 has 16"),
    ("tile.to(▸'fp16')", "needs a type such as tl.float32"),
    ("▸tl.reduce(lanes, 0, widening)", "must return a run-time int32, as it takes, but returns a run-time fp32"),
    # Constants
    ("SIZE ▸// 0", "division of the constant 8 by zero"),
    ("2 ▸** 200", "needs more than 128 bits"),
    ("▸big = 1 << 64", "does not fit in 64 bits"),
    ("(1, 2)▸[2]", "index 2 is outside the tuple (1, 2)"),
    ("(1, 2)▸[n]", "use tl.static_range"),
    ("▸a, b = 1, 2, 3", "cannot be unpacked into 2 targets"),
    ("float(▸'many')", "needs a number"),
    ("t = ()\nfor _ in tl.static_range(99):\n    ▸t = (t, t)", "a tuple may be nested 64 deep"),
    # Memory
    ("tl.load(▸n)", "needs a pointer, not a run-time int32; add the offsets to an array argument"),
    ("tl.load(x + lanes, ▸lanes)", "needs booleans"),
    ("tl.store(x, ▸tile)", "needs a scalar, as there is one pointer, for 'value', not a [8] tile of fp32"),
    ("tl.store(x + lanes, ▸tile[:, None])", "broadcasts to the pointers' shape, [8], for 'value', not a [8, 1] tile"),
    ("tl.load(x, ▸cache_modifier='.wb')", "needs '.ca', '.cg', '.cs' or '.cv'"),
    ("tl.load(x, ▸boundary_check=(0,))", "is for block pointers"),
    ("▸tl.atomic_or(x, 1)", "tl.atomic_or does not work on fp32"),
    # Control flow
    ("if ▸tile > 0:\n    pass", "a condition must be a single value, not a [8] tile of int1"),
    ("if n > 0:\n    y = 1\n▸y", "'y' is assigned on only some of the paths that lead here"),
    ("if n > 0:\n    n = 0.5\n▸n", "'n' is a run-time fp32 after line 28 but a run-time int32 after line 27"),
    ("y = tile ▸if n > 0 else 0", "is a [8] tile of fp32 after line 27 but a run-time int32"),
    ("for i in range(n):\n    y = i\n▸y", "'y' is assigned only in the loop on line 27"),
    ("y = 0\n▸for i in range(n):\n    y += tile", "'y' is a run-time int32 before the loop on line 28 but a [8] tile"),
    ("y = 0\nfor i in range(n):\n    y = 0.5\n▸y", "'y' is a run-time int32 before the loop"),
    ("y = 0\nwhile True:\n    if tl.load(x):\n        break\n    y = 0.5\n▸y", "'y' is a run-time int32 before"),
    ("▸for i in range(n):\n    if i > SIZE:\n        SIZE = 1", "copy a tl.constexpr to a plain variable"),
    ("for i in ▸tl.static_range(n):\n    pass", "an unrolled range needs constant bounds"),
    ("for i in range(▸0.5):\n    pass", "needs a single integer"),
    ("for i in range(0, n, ▸0):\n    pass", "a step other than zero"),
    ("for value in ▸tile:\n    pass", "expected a tuple or a range"),
    ("for i in ▸tl.static_range(10**9):\n    pass", "use a run-time loop"),
    # The rest of Python, and of Triton
    ("f = ▸lambda: 1", "a kernel cannot contain a lambda; define a @jit function"),
    ("▸try:\n    pass\nfinally:\n    pass", "a kernel cannot contain 'try'"),
    ("y = ▸{}", "a kernel cannot contain a dict or a set"),
    ("tl.map_elementwise(▸tile.abs, tile)", "needs a @jit function for 'scalar_fn', not the method"),
    ("tl.gather(tile, ▸tile, 0)", "tl.gather needs integers for 'index'"),
    ("▸tile.to(tl.float8e4b8)", "tl.float8e4b8 is a type of AMD's GPUs"),
]


def error_of(path, body):
    path.write_text(FILE + textwrap.indent(body, "    ") + "\n", encoding="utf-8")
    with pytest.raises(eft.CompilationError) as caught:
        runpy.run_path(str(path))["kernel"].warmup(np.zeros(8, np.float32), 5, grid=(1,), device="cpu")
    return str(caught.value).splitlines()


@pytest.mark.parametrize(("body", "message"), MISTAKES, ids=[ascii(body) for body, _ in MISTAKES])
def test_mistake(tmp_path, body, message):
    path = tmp_path / "kernel.py"
    heading, line, caret = error_of(path, body.replace("▸", ""))
    row, marked = next((k, text) for k, text in enumerate(body.splitlines()) if "▸" in text)
    column = 4 + marked.index("▸")
    assert message in heading
    assert heading.startswith(f"{path}:{FILE.count(chr(10)) + row + 1}:{column + 1}: error: ")
    assert (line, caret) == ("    " + marked.replace("▸", ""), " " * column + "^")


def test_an_error_in_a_helper_shows_the_call(tmp_path):
    path = tmp_path / "kernel.py"
    assert error_of(path, "é = helper(tile, 'é')") == [
        f"{path}:7:18: error: '*' cannot be applied to a [8] tile of fp32 and the string 'é'",
        "    return value * factor",
        "                 ^",
        f"{path}:27:9: note: called from here",
        "    é = helper(tile, 'é')",
        "        ^",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("forever(n)", ":11:12: error: calls are nested more than 100 deep"),
        (
            "two_minds(n)",
            "the result of two_minds() is a run-time fp32 after line 16 but a run-time int32 after line 17",
        ),
        ("tl.reduce(tile, 0, reads)\nreads = 0", "the name 'reads' is not defined"),
        ("n" + " + n" * 1500, "nested too deeply"),
    ],
    ids=["recursion", "returns", "unassigned", "nesting"],
)
def test_mistake_elsewhere(tmp_path, body, message):
    assert message in error_of(tmp_path / "kernel.py", body)[0]
