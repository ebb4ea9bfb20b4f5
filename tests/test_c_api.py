"""Builds the programs in tests/c and examples against the installed eft.h, and runs them. They check themselves."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

import toolkit

ROOT = Path(__file__).parent.parent


def cc(*words):
    command = ["cc", "-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", *words]
    toolkit.output(subprocess.run(command, capture_output=True, text=True))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder, package = tmp_path_factory.mktemp("c"), toolkit.package()

    @functools.cache
    def build(path, *flags):
        program = folder / Path(path).stem
        linking = [f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-left"]
        cc(ROOT / path, "-o", program, f"-I{package}/include", *linking, *flags)
        return program

    return build


def run(*words, **settings):
    result = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True, timeout=120)
    return toolkit.output(result)


@pytest.mark.parametrize("device", ["cpu", "sim", "cuda"])
@pytest.mark.parametrize("name", ["streams", "kernels"])
def test_on_each_device(build, name, device):
    assert run(build(f"tests/c/{name}.c"), toolkit.need_device(device)) == ""


@pytest.mark.parametrize("device", ["sim", "cuda"])
def test_ptx(build, device):
    assert run(build("tests/c/ptx.c"), toolkit.need_device(device)) == ""


def test_pool_and_faults_on_the_cpu(build):
    assert run(build("tests/c/cpu.c"), EFT_NUM_THREADS="4") == ""


@pytest.mark.parametrize("device", ["cpu", "sim", "cuda"])
def test_example(build, device):
    assert run(build("examples/add.c"), toolkit.need_device(device)).startswith("100000 of 100000 sums are right")


def test_cuda_device_on_a_mock_driver(build, tmp_path):
    headers = Path(toolkit.program("nvcc")).resolve().parent.parent / "include"
    if not (headers / "cuda.h").exists():
        pytest.skip("no cuda.h beside nvcc")
    driver = tmp_path / "libcuda.so.1"
    cc(ROOT / "tests/c/mock_driver.c", f"-I{headers}", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", driver)
    program = build("tests/c/driver.c", f"-I{headers}", driver)

    def assemblies(**settings):
        cache = str(tmp_path / "cache")
        return int(run(program, LD_LIBRARY_PATH=str(tmp_path), EFT_CACHE_DIR=cache, CC="absent", **settings))

    assert assemblies() == 2
    assert assemblies() == 0
    assert assemblies(MOCK_NEW_DRIVER="1") == 2
