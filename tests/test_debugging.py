"""Printing and assertions while a kernel runs."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

import eft
import eft.language as tl


def test_each_element_prints_once(launch, capfd):
    @eft.jit
    def kernel(x):
        print("100% plain")
        tl.device_print("x", tl.load(x + tl.arange(0, 2)))
        print("two: ", tl.program_id(1) - 5, True)
        tl.device_print("", tl.arange(0, 3)[:, None].to(tl.int16) - tl.zeros((3, 11), tl.int16) - 1, hex=True)
        print(tl.full((), 2**63, tl.uint64))

    launch(kernel, (1, 2), np.float16([1.5, -np.inf]))
    ctypes.CDLL(None).fflush(None)
    expected = []
    for pid in range(2):
        lines = ["100% plain", "idx (0) x: 1.500000", "idx (1) x: -inf", f"idx (): {2**63}"]
        lines += [f"idx () two: (operand 0) {pid - 5}", "idx () two: (operand 1) 1"]
        lines += [f"idx ({i}, {j:2}): 0x{(i - 1) & 0xFFFF:04x}" for i in range(3) for j in range(11)]
        expected += [f"pid (0, {pid}, 0) {line}" for line in lines]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


@eft.jit
def checked(x, CASE: tl.constexpr):
    lanes = tl.arange(0, 64)
    values = tl.load(x + lanes)
    tl.device_assert(values < 32, "masked off", mask=lanes < 32)
    tl.add(values, 2**31 - 1, sanitize_overflow=False)
    if CASE == "tile":
        tl.device_assert(values != 37, "a tile's 100% check")
    elif CASE == "statement":
        assert tl.sum(values) == 0, "a scalar's check"
    elif CASE == "overflow":
        values *= 2**26
    elif CASE == "zero":
        tl.expect_zero(values, lanes < 2)
    tl.store(x + lanes, values + 1)


FAILURES = {
    "tile": "a tile's 100% check",
    "statement": "a scalar's check",
    "overflow": "int32 overflow",
    "zero": "x == 0",
}


def test_assertions_that_hold_or_are_off_change_nothing(launch):
    for case, options in [
        ("", {"debug": True}),
        ("tile", {}),
        ("overflow", {"debug": True, "sanitize_overflow": False}),
    ]:
        x = np.arange(64, dtype=np.int32)
        launch(checked, (1,), x, case, **options)
        assert x[0] == 1


@pytest.mark.parametrize("case", FAILURES)
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_failure_names_its_line(device, case, capfd):
    with pytest.raises(eft.KernelFault) as failure:
        checked[(1,)](np.arange(64, dtype=np.int32), case, debug=True, device=device)
    report = str(failure.value) + capfd.readouterr().err
    assert FAILURES[case] in report and "test_debugging.py:" in report


def test_a_failure_on_a_gpu(gpu_torch):
    """It ruins the context, so it has a process of its own."""
    script = f"""import runpy, torch
kernel = runpy.run_path({__file__!r})["checked"]
kernel[(1,)](torch.arange(64, dtype=torch.int32, device="cuda"), "tile", debug=True)
torch.cuda.synchronize()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode and FAILURES["tile"] in done.stderr


@pytest.mark.parametrize("by_decorator", [True, False])
def test_the_other_ways_to_turn_assertions_on(by_decorator, monkeypatch):
    monkeypatch.setenv("TRITON_DEBUG", "0" if by_decorator else "1")
    with pytest.raises(eft.KernelFault, match="a scalar's check"):
        eft.jit(debug=by_decorator)(checked.fn)[(1,)](np.arange(64, dtype=np.int32), "statement")
