"""The self-checking programs in tests/cuda, on the CPU and, where there is a GPU, with NVIDIA's own runtime."""

import re
import signal
from pathlib import Path

import pytest

from toolkit import eft, need_device, output

FOLDER = Path(__file__).parent / "cuda"
CASES = [
    (name, case)
    for name in ("runtime", "kernels", "thrust")
    for case in re.findall(r"^CASE\((\w+)\)", (FOLDER / f"{name}.cu").read_text(), flags=re.M)
]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return need_device(request.param)


def run_case(name, case, device="cpu"):
    return eft("run", "--device", device, FOLDER / f"{name}.cu", case)


def place(comment):
    """Where faults.cu has this comment, as messages write it."""
    lines = (FOLDER / "faults.cu").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
    return f"faults.cu:{number}:"


@pytest.mark.parametrize(("name", "case"), CASES)
def test_case(name, case, device):
    result = run_case(name, case, device)
    assert output(result).endswith("passed\n")
    assert "eft:" not in result.stderr


def test_printed_text_appears_when_the_host_waits(device):
    lines = output(run_case("runtime", "output_appears_when_the_host_waits", device)).splitlines()
    assert lines == ["before", "kernel 1  1.50 10000000000 x%", "kernel 2  1.50 10000000000 x%", "after", "passed"]


def test_the_example(device):
    result = eft("run", "--device", device, FOLDER.parent.parent / "examples/histogram.cu", "Abba, é! " * 100)
    assert output(result) == "a 200\nb 200\n"


@pytest.mark.parametrize(
    ("case", "comment"),
    [
        ("wild_store", "wild store"),
        ("fault_reaches_a_waiting_stream", "wild store"),
        ("misaligned_store", "wild store"),
        ("failed_assertion", "assertion"),
        ("trapped", "trap"),
    ],
)
def test_a_fault_shows_at_the_next_wait_and_sticks(case, comment, device):
    result = run_case("faults", case, device)
    assert output(result) == "passed\n"
    if device == "cpu":
        assert place(comment) in result.stderr
        assert result.stderr.count("eft:") == 1


@pytest.mark.parametrize(
    ("case", "comment"),
    [
        ("host_pointer_in_a_kernel", "wild store"),
        ("one_byte_past_the_end", "wild store"),
        ("reset_clears_a_fault", "wild store"),
        ("deadlock", "half a warp"),
        ("divergent_barrier", "odd barrier"),
        ("missing_instruction", "texture"),
    ],
)
def test_the_cpu_names_the_line(case, comment):
    result = run_case("faults", case)
    assert output(result) == "passed\n"
    assert place(comment) in result.stderr
    assert result.stderr.count("eft:") == 1


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("refusal_goes_unread", "a launch of greet() was refused: its blocks are 2000 x 1 x 1 threads"),
        ("nobody_waits", "call cudaDeviceSynchronize()"),
        ("missing_call", "cudaGraphCreate is not supported"),
    ],
)
def test_silent_mistakes_are_pointed_out_once(case, words):
    result = run_case("faults", case)
    assert output(result) == "passed\n"
    assert result.stderr.count(words) == 1


def test_misused_handles_are_errors():
    assert output(run_case("faults", "misused_handles")) == "passed\n"


def test_host_code_may_not_touch_device_memory():
    result = run_case("faults", "host_reads_device_memory")
    assert (result.returncode, result.stdout) == (-signal.SIGSEGV, "so far\n")
    assert f"{place('host read')} error: host code touched device memory, at byte 12 of a block of 400" in result.stderr

    result = run_case("faults", "host_library_reads_device_memory")
    assert result.returncode == -signal.SIGSEGV
    assert f"{place('host memcpy')} error: host code touched device memory" in result.stderr


def test_other_crashes_are_left_alone():
    result = run_case("faults", "host_reads_nothing_at_all")
    assert result.returncode == -signal.SIGSEGV
    assert "eft:" not in result.stderr
