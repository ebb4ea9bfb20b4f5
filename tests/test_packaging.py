"""The project installs into a fresh environment outside the checkout, and works there with nothing else."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

JOB = """\
import array, sys
import triton
import triton.language as tl

@triton.jit
def double(x):
    tl.store(x + tl.arange(0, 4), 2 * tl.load(x + tl.arange(0, 4)))

x = array.array("f", [1, 2, 3, 4])
double[(1,)](x)
print(list(x), sys.prefix)
"""


def run(*words, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "EFT_PYTHON")}
    result = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def commit_sources(repository):
    """A repository of the working tree as it is, uncommitted changes included."""
    left_out = shutil.ignore_patterns(".*", "build", "dist", "shared", "__pycache__")
    shutil.copytree(ROOT, repository, ignore=left_out)
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for step in ["init"], ["add", "."], ["commit", "-m", "Test"]:
        run(*git, *step, cwd=repository)


def test_wheel_from_a_git_url(tmp_path):
    """`pip install URL` is these two steps, which build once and also give the wheel to look at."""
    pytest.importorskip("scikit_build_core")
    if not shutil.which("git"):
        pytest.skip("no git")
    commit_sources(tmp_path / "repository")
    pip = sys.executable, "-m", "pip"
    url = "git+" + (tmp_path / "repository").as_uri()
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "-w", tmp_path, url)
    (wheel,) = tmp_path.glob("eft_lang-*-cp311-abi3-*.whl")

    home = tmp_path / "fresh environment"
    venv.create(home, symlinks=True)
    run(*pip, "--python", home / "bin/python", "install", "--no-index", wheel)
    (package,) = home.glob("lib/python*/site-packages/eft")
    files = [path for path in package.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 5_000_000

    def listing(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts}

    assert listing(package) <= listing(Path(pytest.importorskip("eft").__file__).parent)

    (tmp_path / "job.py").write_text(JOB)
    for command in [home / "bin/eft", "run"], [home / "bin/python", "-m", "eft"]:
        assert run(*command, "job.py", cwd=tmp_path) == f"[2.0, 4.0, 6.0, 8.0] {home}\n"

    flags = "-I", package / "include", "-L", package / "lib", "-left", "-lm", f"-Wl,-rpath,{package / 'lib'}"
    run("cc", "-O2", ROOT / "examples/softmax.c", "-o", tmp_path / "softmax", *flags)
    assert ": right, " in run(tmp_path / "softmax", ROOT / "examples/softmax.py")
