"""The `eft` command, `python -m eft`, and answering `import triton`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import eft

COMMAND = Path(eft.__file__).parent / "bin" / "eft"

SCRIPT = """\
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

@triton.jit
def kinds(out, wide, huge, real, flag, one, MODE: tl.constexpr, FAST: tl.constexpr, RATE: tl.constexpr, absent):
    tl.static_assert(out.dtype.element_ty == tl.bfloat16 and wide.dtype == tl.int64 and huge.dtype == tl.uint64)
    tl.static_assert(real.dtype == tl.float32 and flag.dtype == tl.int1 and one == 1)
    tl.static_assert(MODE == "up" and FAST and RATE == 0.5 and absent is None)

if __name__ == "__main__":
    y = np.ones(3, np.float32)
    compiled = add[(1,)](np.arange(3, dtype=np.float32), y, 3, BLOCK=4)
    print(y.tolist(), sorted(compiled.asm), sys.argv[1:])
"""


def run(*words, cwd=None, **variables):
    path = os.pathsep.join([str(COMMAND.parents[2]), *filter(None, [variables.pop("PYTHONPATH", None)])])
    environment = os.environ | {"EFT_PYTHON": sys.executable, "PYTHONPATH": path} | variables
    return subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)


def output(*words, **keywords):
    result = run(*words, **keywords)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "mon script é.py"
    path.write_bytes(SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


def test_help_and_version():
    assert output(COMMAND, "version") == output(COMMAND, "--version") == f"eft {eft.__version__}\n"
    assert output(COMMAND) == output(COMMAND, "help") == output(COMMAND, "--help")
    assert all(f"  {name} " in output(COMMAND) for name in ("run", "show", "info"))
    assert "--signature" in output(COMMAND, "show", "--help") == output(COMMAND, "help", "show")


def test_info():
    lines = {line[:12].strip(): line[12:] for line in output(COMMAND, "info").splitlines()}
    assert "thread" in lines["cpu"]
    assert "sm_" in lines["sim"]
    assert "cuda:0" in lines or lines["cuda"].startswith("none: ")
    assert lines["cache"].startswith(os.environ["EFT_CACHE_DIR"])
    assert not lines["C compiler"].startswith("none")
    assert "C compiler  none: " in output(COMMAND, "info", CC="/nowhere/cc")


def test_run(script):
    assert output(COMMAND, "run", script, "--device", "a b") == "[1.0, 2.0, 3.0] ['c', 'ir'] ['--device', 'a b']\n"
    assert output(COMMAND, "run", "--device", "sim", script) == "[1.0, 2.0, 3.0] ['ir', 'ptx'] []\n"


def test_a_missing_c_compiler_is_an_exception(script, tmp_path):
    result = run(COMMAND, "run", script, CC="/nowhere/cc", EFT_CACHE_DIR=str(tmp_path))
    assert result.returncode == 1
    assert "eft.errors.ToolError" in result.stderr


def test_show_with_a_signature_needs_no_python_or_compiler(script):
    def show(*words, signature="*fp32:16, *fp32:16, i32:16, 1024"):
        return output(COMMAND, "show", script, "-n", "add", "-s", signature, *words, EFT_PYTHON="/none", CC="/none")

    assert "store" in show() == show("--ir")
    assert show("--c") not in (show(), "")
    assert ".entry eft_add" in show("--ptx")
    for arch in "sm_75", "sm_80", "sm_90":
        assert f".target {arch}" in show("--arch", arch)
    assert ".v4." in show("--ptx")
    assert show("--ptx", signature="*fp32,*fp32,i32,1024") != show("--ptx") != show("--ptx", "--num-warps", "8")
    signature = "*bf16,i64,u64,fp32,i1,i32:1,'up',True,0.5,None"
    assert "kinds" in output(COMMAND, "show", "--kernel-name=kinds", "--signature", signature, script)


def test_show_by_running(script):
    result = run(COMMAND, "show", "--ptx", script, "--", "--flag")
    assert result.stdout.endswith("['ir', 'ptx'] ['--flag']\n")
    assert ".entry eft_add" in result.stderr
    assert "store" in run(COMMAND, "show", script).stderr


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("dance", 2, "no command 'dance'"),
        ("run", 2, "name a file"),
        ("run --device", 2, "--device needs a value"),
        ("run --device abacus SCRIPT", 2, "'abacus'"),
        ("run --fast SCRIPT", 2, "unknown option --fast"),
        ("run absent.py", 2, "can't open file"),
        ("info more", 2, "takes no arguments"),
        ("show", 2, "name a file"),
        ("show --c --ptx SCRIPT", 2, "choose one"),
        ("show --arch hopper SCRIPT", 2, "such as sm_80"),
        ("show --arch sm_80 SCRIPT", 2, "need --signature"),
        ("show -s i32 absent.py", 1, "cannot read absent.py"),
        ("show -s i32 .", 1, "cannot read ."),
        ("show -s i32 SCRIPT", 1, "choose one with --kernel-name:\n  add\n  kinds"),
        ("show -s i32 -n sub SCRIPT", 1, "no kernel 'sub'"),
        ("show -s *float,i32 -n add SCRIPT", 2, "entry 1 of the signature, '*float'"),
        ("show -s *fp32:8 -n add SCRIPT", 2, "a hint is :16"),
        ("show -s *fp32,,i32 -n add SCRIPT", 2, "entry 2"),
        ("show -s *fp32,*fp32,i32 -n add SCRIPT", 1, "takes 4 arguments"),
        ("show -s *fp32,*fp32,i32,0.5 -n add SCRIPT", 1, "é.py:8:"),
    ],
)
def test_mistakes(words, status, message, script):
    result = run(COMMAND, *(script if word == "SCRIPT" else word for word in words.split()), cwd=script.parent)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


PROBE = """\
import atexit, sys
import sibling
print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path[0], type(__builtins__))
atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
if "fail" in sys.argv:
    raise ValueError("as asked")
sys.exit(3)
"""


@pytest.mark.parametrize(
    "words", ["app/probe.py -m x", "app/probe.py fail", "link.py", "app", "-m app.probe -c", "-m app", "broken.py"]
)
def test_python_m_eft_behaves_as_python(words, tmp_path):
    (tmp_path / "app").mkdir()
    for name in "sibling.py", "app/sibling.py":
        (tmp_path / name).touch()
    for name in "probe.py", "__main__.py":
        (tmp_path / "app" / name).write_text(PROBE)
    (tmp_path / "link.py").symlink_to("app/probe.py")
    (tmp_path / "broken.py").write_text("x = = 1\n")
    ours, theirs = (run(sys.executable, *prefix, *words.split(), cwd=tmp_path) for prefix in (["-m", "eft"], []))
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)


def test_python_m_eft_runs_a_command_and_explains_itself():
    assert output(sys.executable, "-m", "eft", "-c", SCRIPT, "x").endswith("['c', 'ir'] ['x']\n")
    for words in [], ["-m"], ["--what"]:
        result = run(sys.executable, "-m", "eft", *words)
        assert result.returncode == 2
        assert result.stderr.startswith("usage: python -m eft")


def test_eft_answers_even_if_triton_is_installed(tmp_path):
    (tmp_path / "triton").mkdir()
    for name in "__init__.py", "internals.py":
        (tmp_path / "triton" / name).touch()
    program = """if True:
        import importlib.util, triton, eft
        eft.install()
        eft.install()
        import triton, triton.language as tl, triton.language.math, triton.language.core
        from triton.language.math import exp
        assert triton.jit is eft.jit and tl is eft.language and exp is eft.language.math.exp
        assert tl.__name__ == tl.__spec__.name == "eft.language" and triton.__version__ == "3.7.1"
        assert importlib.util.find_spec("triton") and not importlib.util.find_spec("triton.internals")
        try:
            import triton.internals
        except ModuleNotFoundError as error:
            print(error)"""
    assert output(sys.executable, "-c", program, PYTHONPATH=str(tmp_path)) == "No module named 'triton.internals'\n"


def test_child_processes_get_eft_too(tmp_path):
    (tmp_path / "parent.py").write_text("""if True:
        import multiprocessing, subprocess, sys, triton
        def work():
            return triton.jit.__module__
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work), flush=True)
            subprocess.run([sys.executable, "-c", "from triton.language import load; print(load)"])""")
    assert output(COMMAND, "run", tmp_path / "parent.py") == "eft._jit\n<kernel function tl.load>\n"


def test_pytorch_keeps_working():
    pytest.importorskip("torch")
    program = """if True:
        import triton, torch, torch._dynamo, torch._inductor.compile_fx, triton.language
        weight = torch.nn.Parameter(torch.ones(2))
        optimizer = torch.optim.Adam([weight], lr=0.5)
        torch.compile(lambda w: (w * w).sum(), backend="eager")(weight).backward()
        optimizer.step()
        print(round(weight[0].item(), 3), triton.jit.__module__)"""
    assert output(sys.executable, "-m", "eft", "-c", program) == "0.5 eft._jit\n"


def test_inductors_complaint_on_a_gpu_is_explained():
    pytest.importorskip("torch")
    result = run(sys.executable, "-m", "eft", "-c", "from torch._inductor.exc import *; raise TritonMissing(None)")
    assert "needs Triton's own compiler" in result.stderr


def test_importing_eft_imports_next_to_nothing():
    program = "import sys; before = set(sys.modules); import eft; print(*set(sys.modules) - before)"
    imported = {name for name in output(sys.executable, "-S", "-c", program).split() if not name.startswith("eft")}
    assert not imported & {"numpy", "torch", "typing", "re", "enum", "inspect", "linecache", "collections", "functools"}


def test_the_python_example():
    assert "right" in output(sys.executable, Path(__file__).parents[1] / "examples" / "softmax.py")
