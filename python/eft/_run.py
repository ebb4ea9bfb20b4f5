"""Runs a script, a module or a command as `python` does: as __main__, with the same sys.argv and sys.path."""

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from ._alias import CUDA_ON_CPU, FOLDER_FOR_CHILDREN, install

USAGE = """\
usage: python -m eft SCRIPT [ARGUMENTS]
       python -m eft -m MODULE [ARGUMENTS]
       python -m eft -c COMMAND [ARGUMENTS]

Runs a Python program with Eft answering `import triton`."""

INDUCTOR_NOTE = """\
eft: on a GPU, torch.compile's default back end needs Triton's own compiler, which Eft does not stand in for. Pass \
backend="aot_eager" or "cudagraphs", or set TORCH_COMPILE_DISABLE=1."""


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)


def _put_first_on_path(folder: str) -> None:
    """In place of the working folder, which `python -m` put there."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _is_importable(path: str) -> bool:
    """Whether it is a folder or a zip file, which Python runs by its __main__.py."""
    for hook in sys.path_hooks:
        try:
            hook(path)
            return True
        except ImportError:
            pass
    return False


def _run_script(path: str, namespace: dict[str, object]) -> None:
    path = os.path.join(os.getcwd(), path)
    if _is_importable(path):
        sys.path[: 0 if sys.flags.safe_path else 1] = [path]
        runpy._run_module_as_main("__main__", False)  # type: ignore[attr-defined]
        return
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        return _refuse(f"eft: can't open file {path!r}: {error.strerror}")
    _put_first_on_path(os.path.dirname(os.path.realpath(path)))
    namespace.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    exec(compile(source, path, "exec"), namespace)


def _run_command(command: str, namespace: dict[str, object]) -> None:
    import linecache

    _put_first_on_path("")
    linecache.cache["<command>"] = len(command), None, command.splitlines(True), "<command>"
    exec(compile(command, "<command>", "exec"), namespace)


def _report(error: Exception) -> None:
    """Prints the traceback from the program's own first frame."""
    if type(error).__name__ == "TritonMissing":
        error.add_note(INDUCTOR_NOTE)
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)


def main() -> None:
    first, *rest = sys.argv[1:] or [""]
    if first in ("-h", "--help"):
        return print(USAGE)
    if first[:2] in ("-m", "-c") and first[2:]:
        first, rest = first[:2], [first[2:], *rest]
    if not first or (first.startswith("-") and not (first in ("-m", "-c") and rest)):
        return _refuse(USAGE)

    os.environ.setdefault(CUDA_ON_CPU, "1")
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER_FOR_CHILDREN, os.environ.get("PYTHONPATH")]))
    # Unlike runpy's public functions, this leaves the program as __main__ for its threads and exit handlers too.
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    sys.argv[:] = [first, *rest[first.startswith("-") :]]
    try:
        if first == "-m":
            runpy._run_module_as_main(rest[0])  # type: ignore[attr-defined]
        elif first == "-c":
            _run_command(rest[0], vars(program))
        else:
            _run_script(first, vars(program))
    except Exception as error:
        _report(error)
        sys.exit(1)
