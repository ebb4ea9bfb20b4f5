"""NVIDIA's compiler tools, from PATH or from the `cuda` extra, and the `eft` command that drives them."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], *(f"{folder}/nvidia/cu13/bin" for folder in sys.path if folder)])


def program(name):
    """The path of "nvcc" or "ptxas"; without it, the calling test is skipped."""
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"no {name}: pip install '.[cuda]'")


def root():
    """The folder that holds nvcc's bin, include and lib, even if the nvcc on PATH is a script that leads there."""
    return Path(re.search(r"#\$ TOP=(.*)", run(program("nvcc"), "--dryrun", "-c", "none.cu").stderr)[1]).resolve()


def package():
    return Path(importlib.util.find_spec("eft").origin).parent


def run(*words, env=None, **keywords):
    """Runs a command with nvcc on its PATH, and captures its output."""
    program("nvcc")
    # Loading a kernel on first use would wait for the kernels that tests leave spinning.
    env = os.environ | {"PATH": SEARCH_PATH, "CUDA_MODULE_LOADING": "EAGER"} | (env or {})
    return subprocess.run(
        [str(word) for word in words], env=env, capture_output=True, text=True, timeout=300, **keywords
    )


def eft(*words, **keywords):
    return run(package() / "bin/eft", *words, **keywords)


def output(result):
    """What a command that must succeed printed."""
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def need_device(device):
    if device == "cuda" and not importlib.import_module("eft._eft").cuda_device_count():
        pytest.skip("no NVIDIA GPU")
    return device
