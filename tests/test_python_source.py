"""A kernel's source is found in files as people save them, and wherever else Python keeps it."""

import ast
import functools
import linecache
import runpy
import sysconfig
import zipfile
import zipimport
from pathlib import Path

import numpy as np
import pytest

import eft
from eft._eft import cut_function

SOURCE = '''\
import eft
import eft.language as tl

@eft.jit
def kernel(out):
    """Größe."""
    größe = 7
    tl.store(out, größe)
'''


def stored_by(kernel):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    return out[0]


@pytest.mark.parametrize(
    "saved",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        SOURCE.replace("    ", "\t").encode(),
        SOURCE.rstrip().encode(),
        ("# \f \u2028 \x85\n\f\n" + SOURCE).encode(),
        ("# -*- coding: utf-8 -*-\n" + SOURCE).encode("utf-8-sig"),
        ("#!/bin/python\n# coding: latin-1\n" + SOURCE).replace("\n", "\r\n").encode("latin-1"),
    ],
    ids="plain crlf cr bom tabs unterminated separators declared latin-1".split(),
)
def test_files_as_people_save_them(saved, tmp_path):
    path = tmp_path / "mes données" / "kernel file.py"
    path.parent.mkdir()
    path.write_bytes(saved)
    kernel = runpy.run_path(str(path))["kernel"]
    assert kernel.src.expandtabs(4).strip() == SOURCE[SOURCE.index("def") :].strip()
    assert stored_by(kernel) == 7


def test_a_notebook_cell(monkeypatch):
    name = "/nowhere/ipykernel_1/123.py"
    monkeypatch.setitem(linecache.cache, name, (len(SOURCE), None, SOURCE.splitlines(True), name))
    exec(compile(SOURCE, name, "exec"), namespace := {})
    assert stored_by(namespace["kernel"]) == 7


def test_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "kernels.zip", "w") as archive:
        archive.writestr("zipped.py", SOURCE.replace("\n", "\r\n"))
    importer = zipimport.zipimporter(str(tmp_path / "kernels.zip"))
    exec(importer.get_code("zipped"), namespace := {"__name__": "zipped", "__loader__": importer})
    assert stored_by(namespace["kernel"]) == 7


def test_the_source_is_taken_at_decoration(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(SOURCE, "utf-8")
    old = runpy.run_path(str(path))["kernel"]
    path.write_text("\n\n" + SOURCE.replace("7", "18"), "utf-8")
    new = runpy.run_path(str(path))["kernel"]
    assert (stored_by(old), stored_by(new)) == (7, 18)
    with pytest.raises(OSError, match="kernel: line 4 of .*edited.py does not start this function"):
        eft.jit(old.fn)


def test_missing_source_is_explained():
    with pytest.raises(OSError, match="kernel: cannot find the kernel's source in <string>"):
        exec(SOURCE, {})


def test_a_wrapped_function_is_compiled_as_written():
    @eft.jit
    @functools.cache
    def kernel(out):
        eft.language.store(out, 7)

    assert stored_by(kernel) == 7


def test_errors_give_the_line_in_the_file(tmp_path):
    path = tmp_path / "wrong.py"
    path.write_bytes(SOURCE.replace("out, größe", "out, absent").replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(eft.CompilationError, match="wrong.py:8:19"):
        stored_by(runpy.run_path(str(path))["kernel"])


AWKWARD = '''
class Holder:
    @decorate(
"def not_this(): (",
    )
# a comment ) with a quote '
    @again

    def method(self,
x=')'):
        text = """
def inside(): \\""" (
"""
# at the margin
        return 1 + \\
2

    def one_line(self): return r'\\''
    after = 1
'''


@pytest.mark.parametrize("name", [None, "argparse.py", "tokenize.py", "textwrap.py"])
def test_functions_end_where_python_says(name):
    text = Path(sysconfig.get_path("stdlib"), name).read_text("utf-8") if name else AWKWARD
    lines = text.split("\n")
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    assert functions
    for node in functions:
        first = min(part.lineno for part in [node, *node.decorator_list])
        assert cut_function(text, first) == "\n".join(lines[first - 1 : node.end_lineno]) + "\n"
