"""Eft declares the CUDA runtime's binary interface itself. These tests hold that against the toolkit's headers.

$EFT_TEST_CUDA_INCLUDE lists other include folders to check instead, such as CUDA 12's, separated by colons.
"""

import ctypes
import os
import re
from pathlib import Path

import pytest

import toolkit
from toolkit import output, run

SOURCE = Path(__file__).parent.parent / "src"
HEADERS = "#include <cuda_runtime_api.h>\n"


@pytest.fixture(scope="module")
def includes():
    if folders := os.environ.get("EFT_TEST_CUDA_INCLUDE"):
        return [f"-I{folder}" for folder in folders.split(":")]
    return [f"-I{toolkit.root()}/include"]


def preprocess(text, *flags):
    return output(run("cc", "-E", "-P", *flags, "-x", "c", "-", input=text))


@pytest.fixture(scope="module")
def version(includes):
    return int(preprocess(HEADERS + "CUDART_VERSION", *includes).split()[-1])


def evaluate(header, expressions, flags, folder):
    lines = "".join(f'printf("%ld\\n", (long)({expression}));' for expression in expressions)
    text = f"#include <stddef.h>\n#include <stdio.h>\n{header}\nint main(void) {{{lines}}}"
    output(run("cc", *flags, "-x", "c", "-", "-o", folder / "values", input=text))
    return dict(zip(expressions, output(run(folder / "values")).split(), strict=True))


def test_values_and_layouts(includes, version, tmp_path):
    ours = '#include "cudart/abi.h"\n'
    text = preprocess(ours, f"-I{SOURCE}")
    properties = f"Properties{version // 1000}"
    theirs = HEADERS + f"#define {properties} cudaDeviceProp\n"
    declared = preprocess(theirs, "-dD", *includes)
    expressions = ["cudaStreamLegacy", "cudaStreamPerThread"]
    expressions += [name for name in re.findall(r"\b(cuda\w+) =", text) if version >= 13000 or name in declared]

    flat = re.sub(r"union \{.*?\}", "", text, flags=re.S)
    for tag, body in re.findall(rf"struct (cuda\w+|dim3|{properties}) \{{(.*?)\}}", flat, flags=re.S):
        if tag != "cudaPointerAttributes":  # whose padding Eft does not declare
            expressions.append(f"sizeof(struct {tag})")
        for field in re.findall(r"(\w+) *(?:\[\d+\])? *[,;]", body):
            if not field.startswith("unused"):
                expressions += [f"offsetof(struct {tag}, {field})", f"sizeof(((struct {tag} *)0)->{field})"]

    assert len(expressions) > 300
    assert evaluate(ours, expressions, [f"-I{SOURCE}"], tmp_path) == evaluate(theirs, expressions, includes, tmp_path)


def test_functions_match_their_prototypes(includes, version, tmp_path):
    """With the toolkit's header in place of ours, a definition that differs from its prototype does not compile."""
    if version < 13000:
        pytest.skip("CUDA 12 gives some of these names to other calls")
    (tmp_path / "cudart").mkdir()
    (tmp_path / "cudart/abi.h").write_text(HEADERS + '#include "cudart/tables.h"\n')
    files = [file for file in SOURCE.glob("cudart/*.c") if file.name != "missing.c"]
    flags = ["-fsyntax-only", "-w", "-D_GNU_SOURCE", f"-I{tmp_path}", f"-I{SOURCE}", f"-I{SOURCE.parent}/include"]
    assert files
    output(run("cc", *flags, *includes, *files))


@pytest.mark.parametrize("flags", [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]])
def test_every_call_links(includes, version, flags):
    library = ctypes.CDLL(toolkit.package() / "lib/libeft_cudart.so")
    names = set(re.findall(r"extern [^;(]*?\b(cuda[A-Z]\w*)\(", preprocess(HEADERS, *includes, *flags)))
    if version != 13000:
        # The calls that Eft lacks are listed for one version. Those that it has must link under any new name.
        sources = "".join(file.read_text() for file in SOURCE.glob("cudart/*.c"))
        calls = " ".join(set(re.findall(r"\bcuda[A-Z]\w*", sources)))
        names &= set(preprocess(f"{HEADERS}CALLS {calls}", *includes, *flags).split("CALLS")[-1].split())
    assert len(names) > 75
    assert [name for name in sorted(names) if not hasattr(library, name)] == []


def test_errors_read_as_nvidia_words_them(includes, version):
    root = Path(includes[0].removeprefix("-I")).parent
    theirs = ctypes.CDLL(next(root.glob(f"lib*/libcudart.so.{version // 1000}")))
    ours = ctypes.CDLL(toolkit.package() / "lib/libeft_cudart.so")
    codes = [int(code) for code in re.findall(r"X\(cuda\w+, (\d+), \"", (SOURCE / "cudart/tables.h").read_text())]
    assert len(codes) > 30
    for name in ("cudaGetErrorName", "cudaGetErrorString"):
        getattr(ours, name).restype = getattr(theirs, name).restype = ctypes.c_char_p
        for code in [*codes, 12345]:
            assert getattr(ours, name)(code) == getattr(theirs, name)(code)
