"""The disk cache and the C compiler, seen from fresh processes. A wrapper round the compiler counts its runs."""

import concurrent.futures
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys

import pytest

# Takes constants to add, and prints each result. `array` keeps NumPy's import out of every run.
PROGRAM = """
import array, sys
import eft, eft.language as tl

@eft.jit
def bump(x, STEP: tl.constexpr):
    tl.store(x, tl.load(x) + STEP + BASE)

BASE = tl.constexpr(0)
for step in sys.argv[1:]:
    x = array.array("i", [100])
    try:
        bump[(1,)](x, int(step), num_warps=1 << len(step) - 1)
    except eft.ToolError as error:
        print(error)
    else:
        print(x[0])
"""


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "my caché"
        self.program = folder / "program.py"
        self.program.write_text(PROGRAM)
        self.log = folder / "log"
        self.log.touch()
        self.compiler = self.script("my cc", f'echo >> "{self.log}"; exec {shutil.which("cc")} "$@"')

    def script(self, name, text):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def run(self, *steps, before=None, **settings):
        settings = {"EFT_CACHE_DIR": self.cache, "CC": self.compiler} | settings
        env = os.environ | {name: str(value) for name, value in settings.items()}
        command = [sys.executable, self.program, *map(str, steps)]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, preexec_fn=before)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def compiles(self, *steps, **settings):
        """Checks a run's results, and gives the number of times that it ran the compiler."""
        earlier = self.log.stat().st_size
        assert self.run(*steps, **settings).split() == [str(100 + int(step)) for step in steps]
        return self.log.stat().st_size - earlier

    def entries(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


def test_hits_and_what_invalidates_them(box):
    assert box.compiles(1) == 1
    assert box.compiles(1) == 0
    assert box.compiles(1, 2) == 1
    box.script("my cc", box.compiler.read_text() + "# upgraded")
    assert box.compiles(1) == 1
    box.program.write_text(PROGRAM.replace("constexpr(0)", "constexpr(20)"))
    assert box.run(1) == "121\n"
    box.program.write_text(PROGRAM.replace("+ STEP", "- STEP"))
    assert box.run(1) == "99\n"
    box.program.write_text(PROGRAM.replace('"i"', '"d"'))
    assert box.run(1) == "101.0\n"


def test_equal_text_is_built_once_with_no_folder(box):
    # The two differ in num_warps, which the CPU's code does not depend on.
    assert box.compiles("1", "01", EFT_CACHE_DIR=box.program / "below a file") == 1


def test_damaged_entries_are_misses(box):
    box.compiles(1)
    (entry,) = box.entries()
    box.compiles(2)
    (other,) = set(box.entries()) - {entry}
    whole = entry.read_bytes()

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    for damaged in [b"", whole[:-1], whole + b"\0", flipped(100), flipped(len(whole) - 100), other.read_bytes()]:
        entry.write_bytes(damaged)
        assert box.compiles(1) == 1
    assert box.compiles(1) == 0


def test_only_private_entries_are_loaded(box):
    box.compiles(1, before=lambda: os.umask(0))
    (entry,) = box.entries()
    paths = [box.cache, entry.parent, entry]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]
    for path, bit in zip(paths, [stat.S_IWOTH, stat.S_IWGRP, stat.S_IWOTH], strict=True):
        mode = path.stat().st_mode
        path.chmod(mode | bit)
        assert box.compiles(1) == 1
        path.chmod(mode)
    assert box.compiles(1) == 0
    if os.geteuid() == 0:
        os.chown(box.cache, 12345, -1)
        assert box.compiles(1) == 1


def test_folders_that_take_no_entry(box):
    box.cache.mkdir(0o500)
    assert box.compiles(1) == 1
    box.cache.chmod(0o700)
    box.compiles(1)
    (entry,) = box.entries()
    size = entry.stat().st_size
    entry.unlink()

    def nearly_full():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - 1, size - 1))

    assert box.compiles(1, before=nearly_full) == 1
    assert box.entries() == []


def test_default_folder(box):
    box.compiles(1, EFT_CACHE_DIR="", XDG_CACHE_HOME=box.folder / "xdg")
    box.compiles(1, EFT_CACHE_DIR="", XDG_CACHE_HOME="", HOME=box.folder / "home")
    assert len(list(box.folder.glob("xdg/eft/*/*"))) == len(list(box.folder.glob("home/.cache/eft/*/*"))) == 1


def test_size_is_bounded(box):
    box.compiles(1)
    (entry,) = box.entries()
    entry.unlink()
    old, recent, foreign = (entry.with_name(name) for name in ["eft-old", "eft-recent", "notes.txt"])
    for path, time in [(old, 2000), (recent, 3000), (foreign, 1000)]:
        path.write_bytes(bytes(5 << 20))
        os.utime(path, (time, time))
    box.compiles(1)
    assert set(box.entries()) == {entry, recent, foreign}


def test_concurrent_writers(box):
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: box.run(1, 2, 3), range(4))) == {"101\n102\n103\n"}
    assert len(box.entries()) == 3
    assert box.compiles(1, 2, 3) == 0


def test_compiler_commands(box):
    scratch = box.folder / "temporary files"
    scratch.mkdir()
    assert box.run(1, CC="cc -g", TMPDIR=scratch) == "101\n"
    assert list(scratch.iterdir()) == []
    assert box.compiles(2, before=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)) == 1
    assert box.compiles(3, before=lambda: os.close(0)) == 1


def test_compiler_problems(box):
    assert "'absent-cc' (from CC) was not found; install gcc or clang" in box.run(1, CC="absent-cc")
    assert "'cc' was not found" in box.run(1, CC="", PATH=box.folder)
    assert "failed with status 3; set CC to a working gcc or clang\nno luck" in box.run(
        1, CC=box.script("failing", "echo no luck >&2; exit 3")
    )
    assert "wrote nothing" in box.run(1, CC=box.script("idle", "true"))
    assert "set TMPDIR" in box.run(1, TMPDIR=box.folder / "absent")
    assert box.entries() == []
