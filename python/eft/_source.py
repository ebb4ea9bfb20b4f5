"""Finds a function's source text, as `inspect` would, but without importing it or the tokenizer."""

import os
from types import FunctionType

from ._eft import cut_function

# A file usually defines many kernels in a row.
_latest: tuple[tuple[str, int, int], str] | None = None


def _read_plain_file(path: str) -> str | None:
    """The text of a UTF-8 file with "\\n" for each line ending; None if it is anything else."""
    global _latest
    try:
        status = os.stat(path)
        key = path, status.st_mtime_ns, status.st_size
        if (latest := _latest) and latest[0] == key:
            return latest[1]
        with open(path, encoding="utf-8") as file:
            text = file.read().removeprefix("\ufeff")
    except (OSError, ValueError):
        return None
    if any("coding" in line for line in text.split("\n", 2)[:2]):
        return None
    _latest = key, text
    return text


def _ask_inspect(function: FunctionType) -> str | None:
    """Code generators that `exec` a kernel replace inspect's functions while they decorate it."""
    import inspect

    for find in inspect.getsource, lambda function: "".join(inspect.getsourcelines(function)[0]):
        try:
            return find(function)
        except OSError:
            pass
    return None


def source_of(function: FunctionType) -> str:
    """From the first decorator to the end of the body, indented as in the file."""
    code = function.__code__
    text = _read_plain_file(code.co_filename)
    if text is None:  # a declared encoding, a notebook's cell, a zip file
        import linecache

        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__)).replace("\r\n", "\n")
    if not text and (attached := _ask_inspect(function)):
        return attached
    if not text:
        raise OSError(
            f"{code.co_name}: cannot find the kernel's source in {code.co_filename}; "
            "define it in a file or a notebook's cell"
        )
    source = cut_function(text, code.co_firstlineno)
    is_there = code.co_name in source or not source.isascii()  # Python normalises names that are not ASCII
    if not is_there or not source.lstrip().startswith(("@", "def", "async")):
        raise OSError(
            f"{code.co_name}: line {code.co_firstlineno} of {code.co_filename} does not start this function; "
            "if the file was edited, load it again"
        )
    return source
