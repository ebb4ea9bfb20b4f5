"""The `launch` fixture, which runs a test of plain NumPy arrays on every device, and a private kernel cache."""

import copy
import mmap
import os
import shutil
import tempfile

import numpy as np
import pytest

DEVICES = ("cpu", "sim", "cuda")


def pytest_addoption(parser):
    parser.addoption("--arch", help="generate PTX for this older target on sim and cuda, as sm_75")
    parser.addoption("--tally", action="store_true", help="end with the line 'N passed, N failed, N skipped'")


def pytest_configure(config):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU
    os.environ["EFT_VERIFY"] = "1"
    os.environ.pop("EFT_DEVICE", None)
    if path := os.environ.get("PYTHONPATH"):  # for tests that start Python in another folder
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the folder
        cache = os.environ["EFT_CACHE_DIR"] = tempfile.mkdtemp(prefix="eft-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and config.getoption("--tally") and not hasattr(config, "workerinput"):
        count = lambda *outcomes: sum(len(reporter.stats.get(outcome, ())) for outcome in outcomes)
        passed, failed, skipped = count("passed", "xpassed"), count("failed", "error"), count("skipped", "xfailed")
        print(f"{passed} passed, {failed} failed, {skipped} skipped")


def cuda_torch():
    """PyTorch, if it has a GPU to use; otherwise the calling test is skipped."""
    from eft import _eft

    if not _eft.cuda_device_count():
        pytest.skip("no NVIDIA GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


class ReadOnlyView:
    """A tensor that says, as PyTorch cannot, that it must not be written."""

    def __init__(self, tensor):
        self.tensor, self.dtype = tensor, tensor.dtype
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {"data": (tensor.data_ptr(), True)}


class GpuMirror:
    """Copies of whole allocations, so that views keep their offsets and their overlap."""

    def __init__(self, torch):
        self.torch = torch
        self.copies = {}

    def upload(self, value):
        if isinstance(value, tuple):
            items = [self.upload(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if hasattr(value, "_as_fields"):  # a descriptor or an aggregate
            value = copy.copy(value)
            vars(value).update({name: self.upload(field) for name, field in vars(value).items()})
        if not isinstance(value, np.ndarray):
            return value
        base = value
        while isinstance(base.base, np.ndarray):
            base = base.base
        if id(base) not in self.copies:
            host = base.ravel("K").view(np.uint8)
            self.copies[id(base)] = host, self.torch.from_numpy(host.copy()).cuda()
        host, gpu = self.copies[id(base)]
        start = value.ctypes.data - host.ctypes.data
        view = self.torch.empty(0, dtype=getattr(self.torch, value.dtype.name), device="cuda")
        if value.size:
            view.set_(gpu.untyped_storage(), start // value.itemsize, ((host.size - start) // value.itemsize,))
        return view if value.flags.writeable else ReadOnlyView(view)

    def download(self):
        self.torch.cuda.synchronize()
        for host, gpu in self.copies.values():
            if host.flags.writeable:
                host[:] = gpu.cpu().numpy()


class Launcher:
    """`launch(kernel, grid, *args, **keywords)` updates the arrays in place and returns the compiled kernel."""

    def __init__(self, device, arch):
        self.device = device
        self.options = {"arch": arch} if arch and device != "cpu" else {}
        self.torch = cuda_torch() if device == "cuda" else None

    def __call__(self, kernel, grid, /, *args, **keywords):
        keywords = {"device": self.device} | self.options | keywords
        if self.device != "cuda":
            return kernel[grid](*args, **keywords)
        mirror = GpuMirror(self.torch)
        compiled = kernel[grid](*mirror.upload(args), **{name: mirror.upload(v) for name, v in keywords.items()})
        mirror.download()
        return compiled


@pytest.fixture(params=DEVICES)
def launch(request):
    return Launcher(request.param, request.config.getoption("--arch"))


@pytest.fixture
def gpu_torch():
    return cuda_torch()


def sparse_bytes(size):
    """Zeros that take memory only where they are touched."""
    no_reserve = 0x4000
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve), np.uint8)
