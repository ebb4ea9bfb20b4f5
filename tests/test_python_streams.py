"""Which GPU and stream a launch from Python takes, on the mock of NVIDIA's driver. Run as a program, it checks them."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import eft
import eft.language as tl
import toolkit


class MockDriver(ctypes.Structure):
    """The start of the structure in c/mock_driver.h."""

    _fields_ = [
        ("counts", ctypes.c_int * 5),
        ("is_capturing", ctypes.c_bool),
        ("next_failure", ctypes.c_int),
        ("launch_context", ctypes.c_void_p),
        ("launch_stream", ctypes.c_void_p),
    ]


class Tensor:
    dtype = "torch.float32"

    def __init__(self, device, pinned=False, address=8192):
        self.device, self.is_pinned, self.data_ptr = device, lambda: pinned, lambda: address
        self.numel = lambda: 4 if address else 0
        self.untyped_storage = lambda: SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: 4 * self.numel())


class CupyArray:
    dtype = tl.float32
    data = SimpleNamespace(ptr=4096, device_id=0, mem=SimpleNamespace(ptr=4096, size=512))


def interface(**more):
    return SimpleNamespace(__cuda_array_interface__={"data": (4096, False), "typestr": "<f4", "shape": (4,)} | more)


@eft.jit
def copy(x, out):
    tl.store(out, tl.load(x))


def check_placement():
    mock = MockDriver.in_dll(ctypes.CDLL("libcuda.so.1"), "mock")
    sys.modules["torch"] = SimpleNamespace(Tensor=Tensor)
    sys.modules["torch._C"] = SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: 100 + gpu)
    sys.modules["cupy"] = SimpleNamespace(ndarray=CupyArray)
    sys.modules["cupy.cuda"] = SimpleNamespace(get_current_stream=lambda gpu: SimpleNamespace(ptr=200 + gpu))

    def place(x, out, **options):
        assert "ptx" in copy[(1,)](x, out, **options).asm
        return mock.launch_context, mock.launch_stream

    first, second, pinned = Tensor("cuda:0"), Tensor("cuda:1"), Tensor("cpu", pinned=True)
    context, other_context = place(first, first)[0], place(second, second)[0]
    assert context != other_context
    assert place(first, first) == place(pinned, first) == place(pinned, pinned, device="cuda") == (context, 100)
    assert place(second, second, device="cuda") == place(interface(), second) == (other_context, 101)
    assert place(Tensor("cpu", address=0), second, device="cuda:1") == (other_context, 101)
    assert place(CupyArray(), CupyArray()) == place(CupyArray(), first) == (context, 200)
    assert place(interface(stream=300), first) == (context, 300)
    assert place(interface(stream=1), interface()) == (context, None)

    with pytest.raises(ValueError, match="'x' is on cuda:0, but device='cuda:1'"):
        place(first, first, device="cuda:1")
    with pytest.raises(NotImplementedError, match="copy: argument 'out' is on the host.*cannot run on a GPU yet"):
        place(pinned, bytearray(4), device="cuda")
    os.environ["EFT_DEVICE"] = "cuda"
    with pytest.raises(NotImplementedError, match="'x' is on the host"):
        place(bytearray(4), bytearray(4))


def test_gpus_and_streams_on_a_mock_driver(tmp_path):
    headers = Path(toolkit.program("nvcc")).resolve().parent.parent / "include"
    if not (headers / "cuda.h").exists():
        pytest.skip("no cuda.h beside nvcc")
    source = Path(__file__).parent / "c/mock_driver.c"
    subprocess.run(["cc", source, f"-I{headers}", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1"], check=True)
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "EFT_CACHE_DIR": str(tmp_path / "cache")}
    toolkit.output(toolkit.run(sys.executable, __file__, env=settings))


if __name__ == "__main__":
    check_placement()
