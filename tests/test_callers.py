"""What the calling process may do around a launch: change its floating-point mode, or be interrupted."""

import contextlib
import ctypes
import os
import platform
import signal
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest

import eft
import eft.language as tl

libm = ctypes.CDLL("libm.so.6")
MXCSR_OFFSET, MXCSR_FLAGS = 28, 0x3F
MODES = {"flush_to_zero": 0x9FC0, "round_up": 0x5F80}


def float_mode(new=None):
    state = ctypes.create_string_buffer(32)
    libm.fegetenv(state)
    (old,) = struct.unpack_from("I", state, MXCSR_OFFSET)
    if new:
        struct.pack_into("I", state, MXCSR_OFFSET, new)
        libm.fesetenv(state)
    return old & ~MXCSR_FLAGS


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")
@pytest.mark.parametrize("mode", MODES)
def test_the_callers_float_mode_is_set_aside_and_put_back(launch, mode):
    @eft.jit
    def kernel(x, y, out, constants, scalar):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + i) + tl.load(y + i))
        tiny, one = 1e-20, 1.0
        tl.store(constants, tiny * tiny)
        tl.store(constants + 1, one + tiny)
        tl.store(constants + 2, scalar)

    x, y = (np.tile(np.float32(pair), 1 << 17) for pair in ([1e-40, 1], [1e-41, 1e-10]))
    out, constants = np.empty_like(x), np.empty(3, np.float32)
    standard = float_mode(MODES[mode])
    try:
        launch(kernel, (256,), x, y, out, constants, 1e-40)
        if launch.device == "cpu":
            with pytest.raises(eft.KernelFault):
                kernel[(257,)](x, y, out, constants, 1e-40)
    finally:
        assert float_mode(standard) == MODES[mode]
    assert np.array_equal(out, x + y)
    assert np.array_equal(constants, np.float32([np.float32(1e-20) ** 2, 1, 1e-40]))


@eft.jit
def churn(started, out, rounds: tl.int64):
    tl.atomic_xchg(started, 1)
    value = tl.load(out + tl.program_id(0))
    for _ in range(rounds):
        value = value * value % 1009 + 1
    tl.store(out + tl.program_id(0), value)


def churned(device, rounds, started=None):
    out = np.full(4, 5, np.int32)
    churn[(4,)](np.zeros(1, np.int32) if started is None else started, out, rounds, device=device, num_warps=1)
    return out.tolist()


def interrupt_once_started():
    started = np.zeros(1, np.int32)

    def watch():
        while not started[0]:
            os.sched_yield()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
    return started


def check_interrupts(device):
    endless, results, done = 1 << 50, [], threading.Event()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tuned = eft.autotune([eft.Config({}, num_warps=warps) for warps in (1, 2)], key=[])(churn)
    with pytest.raises(KeyboardInterrupt):
        tuned[(1,)](interrupt_once_started(), np.zeros(1, np.int32), endless, device=device)
    expected = churned(device, 1 << 12)

    def bystander():
        while not done.is_set():
            results.append(None)
            with contextlib.suppress(eft.Error):
                results[-1] = churned(device, 1 << 12)

    thread = threading.Thread(target=bystander, daemon=True)
    thread.start()
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            churned(device, endless, interrupt_once_started())
        assert churned(device, 1 << 12) == expected
        signal.signal(signal.SIGINT, signal.default_int_handler)
    done.set()
    thread.join()
    assert results and all(result == expected for result in results)

    # A program with a handler of its own goes on, so its launch must finish.
    expected, noted = churned(device, 1 << 19), []
    signal.signal(signal.SIGINT, lambda *_: noted.append(True))
    assert churned(device, 1 << 19, interrupt_once_started()) == expected
    while not noted:
        os.sched_yield()


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_ctrl_c_ends_the_main_threads_launch_and_no_other(device):
    result = subprocess.run([sys.executable, __file__, device], capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    check_interrupts(sys.argv[1])
