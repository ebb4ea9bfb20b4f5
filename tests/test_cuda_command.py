"""`eft nvcc` and `eft run FILE.cu`."""

import re
import shlex
import shutil
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import toolkit
from toolkit import eft, need_device, output, run

PROJECT_OUTPUT = "kernels: 2 calls\ntables: 102 calls\n1101 1081 cudaSuccess\n"
PROGRAM = """\
#include <cstdio>
#include "valeur é.h"
#ifdef __CUDA_ARCH__
#include "device only.h"
#else
#define EXTRA 0
#endif
__global__ void show() { printf("%d\\n", VALUE + EXTRA); }
int main(int count, char **words) {
\tshow<<<1, 1>>>();
\tif (cudaDeviceSynchronize() || cudaGetLastError()) return 100;
\tfor (int i = 1; i < count; i++) puts(words[i]);
\treturn count - 1;
}
"""


def write_program(folder):
    folder.mkdir(exist_ok=True)
    (folder / "valeur é.h").write_text("#define VALUE 1\n")
    (folder / "device only.h").write_text("#define EXTRA 10\n")
    (folder / "mon été.cu").write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    return folder / "mon été.cu"


def counting_nvcc(folder):
    """Gives an environment whose nvcc notes each of its runs, and a function that counts them."""
    folder.mkdir()
    log = folder / "log"
    log.touch()
    real = shlex.quote(toolkit.program("nvcc"))
    (folder / "nvcc").write_text(f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec {real} "$@"\n')
    (folder / "nvcc").chmod(0o755)
    return {"PATH": f"{folder}:{toolkit.SEARCH_PATH}"}, lambda: len(log.read_text())


# eft run


def test_run_builds_only_when_something_changed(tmp_path):
    source = write_program(tmp_path / "un dossier, é")
    env, builds = counting_nvcc(tmp_path / "bin")
    env |= {"EFT_CACHE_DIR": str(tmp_path / "le cache é"), "LIBRARY_PATH": "/usr/lib:/lib"}

    def run_it(*arguments):
        return eft("run", source.name, *arguments, cwd=source.parent, env=env)

    with ThreadPoolExecutor() as pool:
        assert [output(result) for result in pool.map(lambda _: run_it(), range(3))] == ["11\n"] * 3
    result = run_it("--device", "a b", "")
    assert (result.returncode, result.stdout, builds()) == (3, "11\n--device\na b\n\n", 1)

    assert (output(eft("run", source, cwd=tmp_path, env=env)), builds()) == ("11\n", 1)

    (source.parent / "valeur é.h").write_text("#define VALUE 2\n")
    assert (output(run_it()), builds()) == ("12\n", 2)
    (source.parent / "device only.h").write_text("#define EXTRA 20\n")
    assert (output(run_it()), output(run_it()), builds()) == ("22\n", "22\n", 3)

    (program,) = (tmp_path / "le cache é/cuda").glob("*/program")
    assert program.parent.stat().st_mode & 0o077 == 0
    program.write_bytes(program.read_bytes()[:100])
    assert (output(run_it()), builds()) == ("22\n", 4)

    source.write_text("int main() { return mistake; }\n")
    result = run_it()
    assert result.returncode != 0 and result.stdout == "" and "mon été.cu(1): error" in result.stderr


def test_run_needs_no_cache(tmp_path):
    source = write_program(tmp_path / "source")
    (tmp_path / "temporary").mkdir()
    env = {"EFT_CACHE_DIR": str(source / "not a folder"), "TMPDIR": str(tmp_path / "temporary")}
    assert output(eft("run", "--device", "cpu", source, env=env)) == "11\n"
    assert list((tmp_path / "temporary").iterdir()) == []


def test_run_explains_bad_input(tmp_path):
    for name in "$(touch oops).cu", "a,b.cu", "main.cpp":
        (tmp_path / name).touch()
    for words, message in [
        (["absent.cu"], "absent.cu: No such file"),
        (["$(touch oops).cu"], "nvcc gives paths to a shell"),
        (["a,b.cu"], "comma in its name"),
        (["main.cpp"], "must end in .cu"),
        (["--device", "abacus", write_program(tmp_path)], "abacus"),
    ]:
        result = eft("run", *words, cwd=tmp_path)
        assert result.returncode != 0 and message in result.stderr
    assert not (tmp_path / "oops").exists()


def test_nvcc_is_found_beside_the_package_or_asked_for(tmp_path):
    site = tmp_path / "site, é packages"
    shutil.copytree(toolkit.package(), site / "eft")
    command, source = site / "eft/bin/eft", write_program(tmp_path)
    nothing = {"PATH": str(tmp_path)}
    for words in (["nvcc", "--version"], ["run", source]):
        result = run(command, *words, env=nothing)
        assert result.returncode != 0 and "pip install '.[cuda]'" in result.stderr

    (site / "nvidia").mkdir()
    (site / "nvidia/cu13").symlink_to(toolkit.root())
    assert "Cuda compilation tools" in output(run(command, "nvcc", "--version", env=nothing))
    assert "nvidia/cu13/bin/nvcc" in output(run(command, "info", env=nothing))
    output(run(command, "nvcc", source, "-o", tmp_path / "program"))
    assert output(run(tmp_path / "program")) == "11\n"


# eft nvcc


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_make_builds_an_existing_project(device, tmp_path):
    nvcc = f"'{toolkit.package()}/bin/eft' nvcc"
    if need_device(device) == "cuda":
        nvcc = f"nvcc -L'{toolkit.root()}/lib' -arch=native"
    shutil.copytree(Path(__file__).parent / "cuda/project", tmp_path, dirs_exist_ok=True)
    output(run("make", f"NVCC={nvcc}", cwd=tmp_path))
    assert output(run(tmp_path / "program")) == PROJECT_OUTPUT

    result = run(tmp_path / "program", 1 << 29)
    assert result.stdout.endswith("cudaErrorIllegalAddress\n")
    assert device == "cuda" or re.search(r"tables.cu:\d+: .*\n.*// out of the table", result.stderr)


def plan(*options, **keywords):
    result = eft("nvcc", "--dryrun", *options, "a.cu", **keywords)
    output(result)
    return result.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "80"),
        ("-arch=native", "80"),
        ("-arch sm_52", "75"),
        ("--gpu-architecture=compute_86 --gpu-code sm_86,sm_89", "86"),
        ("-gencode arch=compute_90,code=sm_90 -gencode=arch=compute_80,code=sm_80 -arch=sm_75", "80"),
        ("--generate-code=code=[sm_90,compute_90],arch=compute_90 -gencode arch=compute_89,code=lto_89 -dlto", "89"),
        ("-arch=sm_90a", "90a"),
        ("-arch=sm_120a -compress-mode=size -Xfatbin -compress-all", "90"),
        ("-Xcompiler -arch=sm_75", "80"),
    ],
)
def test_any_architecture_becomes_one_text_of_ptx(options, expected):
    steps = plan("-c", *options.split())
    assert re.findall(r"cicc\" .* -arch compute_(\w+)", steps) == [expected]
    assert "kind=elf" not in steps and "compress=false" in steps and "compress-all" not in steps


def test_options_come_from_files_and_the_environment(tmp_path):
    (tmp_path / "outer é.rsp").write_text('-I"a b"\r\n--options-file inner.rsp\r\n', encoding="utf-8-sig")
    (tmp_path / "inner.rsp").write_text("-gencode arch=compute_86,code=sm_86 -Ic\\ d")
    steps = plan("-c", "-optf", "outer é.rsp", cwd=tmp_path, env={"NVCC_APPEND_FLAGS": "-arch=sm_89 -DLAST"})
    assert '-I"a b"' in steps and '-I"c d"' in steps and '"LAST"' in steps
    assert re.findall(r"cicc\" .* -arch compute_(\w+)", steps) == ["86"]

    (tmp_path / "inner.rsp").write_text("-optf inner.rsp")
    assert "includes itself" in eft("nvcc", "-optf=inner.rsp", cwd=tmp_path).stderr
    assert "absent.rsp: No such file" in eft("nvcc", "-optf=absent.rsp", cwd=tmp_path).stderr


def test_gpu_files_are_built_as_asked():
    assert "ptxas -arch=sm_86" in plan("-cubin", "-arch=sm_86")


def test_closed_libraries_get_a_warning():
    assert "libcublas_static will fail" in plan("-lm,cublas_static")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the program's object file."""
    folder = tmp_path_factory.mktemp("built")
    output(eft("nvcc", "-c", "-G", "-arch=sm_86", write_program(folder), "-o", folder / "program.o"))
    return folder


@pytest.mark.parametrize("options", ["-cudart shared", "-cudart=none -lcudart_static", "-lcudart"])
def test_every_name_for_the_runtime_links_ours(built, options, tmp_path):
    theirs = next(toolkit.root().glob("lib*/libcudart_static.a")).parent
    output(eft("nvcc", f"-L{theirs}", built / "program.o", *options.split(), "-o", tmp_path / "program"))
    assert output(run(tmp_path / "program")) == "11\n"


def test_preloading_replaces_nvidias_shared_runtime(built, tmp_path):
    theirs = next(toolkit.root().glob("lib*/libcudart.so.1?"))
    output(run("c++", built / "program.o", theirs, f"-Wl,-rpath,{theirs.parent}", cwd=tmp_path))
    env = {"LD_PRELOAD": "libeft_cudart.so", "LD_LIBRARY_PATH": str(toolkit.package() / "lib")}
    assert output(run(tmp_path / "a.out", env=env)) == "11\n"


def test_a_plug_in_can_be_closed_and_opened_again(tmp_path):
    (tmp_path / "plug.cu").write_text(
        "#include <cstdio>\n"
        "__device__ int count = 5;\n"
        '__global__ void show() { printf("%d\\n", count++); }\n'
        'extern "C" void go() { show<<<1, 1>>>(); show<<<1, 1>>>(); cudaDeviceSynchronize(); }\n'
    )
    output(eft("nvcc", "-shared", "-Xcompiler", "-fPIC", "plug.cu", "-o", "plug.so", cwd=tmp_path))
    once = "plug = ctypes.CDLL('./plug.so'); plug.go(); _ctypes.dlclose(plug._handle)\n"
    script = "import ctypes, _ctypes\n" + once * 2
    assert output(run(sys.executable, "-c", script, cwd=tmp_path)) == "5\n6\n5\n6\n"


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [
        (0, "<I", 0, "a form that Eft does not know"),
        (16 + 4, "<I", 0, "a form that Eft does not know"),
        (16 + 8, "<Q", 1 << 63, "a form that Eft does not know"),
        (16, "<H", 2, "machine code for a GPU but no PTX"),
        (16 + 16, "<I", 100, "its PTX is compressed"),
    ],
)
def test_device_code_that_cannot_be_read_is_explained(built, offset, layout, value, message, tmp_path):
    code = bytearray((built / "program.o").read_bytes())
    struct.pack_into(layout, code, code.index(struct.pack("<I", 0xBA55ED50)) + offset, value)
    (tmp_path / "damaged.o").write_bytes(code)
    lib = toolkit.package() / "lib"
    output(run("c++", "damaged.o", f"-L{lib}", f"-Wl,-rpath,{lib}", "-left_cudart", cwd=tmp_path))
    result = run(tmp_path / "a.out")
    assert result.returncode == 100 and message in result.stderr
