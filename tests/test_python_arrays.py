"""Every kind of array reaches a kernel with the right address, element type, extent and permission."""

import array
import ctypes
import mmap
import pickle
import subprocess
import sys
import textwrap
import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import eft
import eft.language as tl

DTYPES = {
    "bool": tl.int1,
    **{name: getattr(tl, name) for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()},
    **{name: getattr(tl, name) for name in "float16 bfloat16 float32 float64".split()},
    "float8_e4m3fn": tl.float8e4nv,
    "float8_e5m2": tl.float8e5,
}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@eft.jit
def fetch(x, out, at):
    tl.store(out, tl.load(x + at))


@eft.jit
def put(x, at, value):
    tl.store(x + at, value)


@eft.jit
def has_type(x, TYPE: tl.constexpr):
    tl.static_assert(x.dtype.element_ty == TYPE)


@eft.jit
def fetch_each(arrays, out, COUNT: tl.constexpr):
    for i in tl.static_range(COUNT):
        tl.store(out + i, tl.load(arrays[i] + 1).to(tl.float32))


def element(x, at):
    out = np.zeros(1)
    fetch[(1,)](x, out, at)
    return out[0]


def assert_reaches(x, low, values):
    """The kernel sees `values` from the offset `low`, and nothing on either side."""
    high = low + len(values) - 1
    assert (element(x, low), element(x, high)) == (values[0], values[-1])
    for outside in low - 1, high + 1:
        with pytest.raises(eft.KernelFault):
            element(x, outside)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldDLPack(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


def ramp(count=10):
    return np.arange(count, dtype=np.float32)


def test_numpy_element_types(launch):
    arrays = tuple(np.array([0, 1, 0], getattr(ml_dtypes, name, name)) for name in DTYPES)
    for x, expected in zip(arrays, DTYPES.values()):
        has_type.warmup(x, expected, grid=(1,))
    out = np.zeros(len(arrays), np.float32)
    launch(fetch_each, (1,), arrays, out, len(arrays))
    assert out.tolist() == [1] * len(arrays)


def test_views_keep_their_offset_and_overlap(launch):
    x = ramp()
    launch(fetch, (1,), x[4:], x[7:], -2)
    assert x.tolist() == [0, 1, 2, 3, 4, 5, 6, 2, 8, 9]


def test_numpy_extent_is_that_of_the_ultimate_base():
    x = ramp(12)
    assert_reaches(x, 0, x)
    assert_reaches(x[2:][1:5], -3, x)
    assert_reaches(x[::-1], -11, x)
    assert_reaches(x.reshape(3, 4).T[1], -1, x)
    assert_reaches(np.broadcast_to(x[5], (100,)), 0, [5])
    assert_reaches(np.lib.stride_tricks.as_strided(x[1:], (100,), (4,)), -1, x)
    assert_reaches(x.view(np.uint8)[8:16].view(np.float32), -2, x)
    assert_reaches(x.view(np.complex64).copy()[1:].view(np.float32), -2, x)
    assert_reaches(np.frombuffer(bytearray(x), np.float32, 2, offset=8), -2, x)
    assert_reaches(x.reshape(3, 4).view(np.matrix), 0, x)
    assert_reaches(pickle.loads(pickle.dumps(x)), 0, x)
    assert_reaches(np.array(7, np.float32), 0, [7])
    with pytest.raises(eft.KernelFault):
        element(ramp(0), 0)


def test_memory_mapped_file(tmp_path):
    x = np.memmap(tmp_path / "data", np.float32, "w+", shape=4)
    put[(1,)](x, 2, 5.0)
    x.flush()
    assert np.fromfile(tmp_path / "data", np.float32).tolist() == [0, 0, 5, 0]


def test_read_only_arrays_are_read_but_never_written():
    x = ramp()
    x.flags.writeable = False
    for frozen in x, x[1:], memoryview(x), OnlyDLPack(x), memoryview(x.tobytes()).cast("f"):
        assert element(frozen, 3) >= 3
        with pytest.raises(ValueError, match="'x'.*read-only"):
            put[(1,)](frozen, 3, 0.0)
    assert x[3] == 3


@pytest.mark.parametrize("dtype", [">f4", ">i2", "c8", "O", "U2", "M8[s]", "f4,f4", "g", ml_dtypes.float8_e4m3fnuz])
def test_unusable_numpy_dtypes_are_refused(dtype):
    with pytest.raises(TypeError, match="fetch: argument 'x': kernels have no element type.*byte order"):
        element(np.zeros(4, dtype), 0)


def test_misaligned_array_is_refused():
    with pytest.raises(ValueError, match="'x'.*not a multiple"):
        element(np.zeros(17, np.uint8)[1:].view(np.float32), 0)


def test_buffer_protocol():
    for code, expected in {"b": tl.int8, "H": tl.uint16, "i": tl.int32, "Q": tl.uint64, "d": tl.float64}.items():
        has_type.warmup(array.array(code, [1]), expected, grid=(1,))
    for bytes_like in b"ab", bytearray(2), mmap.mmap(-1, 16):
        has_type.warmup(bytes_like, tl.uint8, grid=(1,))
    x = array.array("f", range(6))
    assert_reaches(x, 0, x)
    assert_reaches(memoryview(x)[2:4], -2, x)
    assert_reaches((ctypes.c_float * 3)(4, 5, 6), 0, [4, 5, 6])
    put[(1,)](x, 2, 9.0)
    x.append(0)  # possible only once the launch has let go of the buffer
    assert x[2] == 9
    with pytest.raises(TypeError, match="argument 'x'.*no element type"):
        element(memoryview(np.zeros(2, ">f4")), 0)


@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack])
def test_dlpack(wrap):
    x = ramp()
    assert_reaches(wrap(x[2:8:2]), 0, x[2:7])
    references = sys.getrefcount(x)
    put[(1,)](wrap(x), 2, 9.0)
    assert x[2] == 9
    assert sys.getrefcount(x) == references
    with pytest.raises(TypeError, match="argument 'x'.*no element type"):
        element(wrap(np.zeros(2, np.complex64)), 0)


def test_objects_with_data_ptr():
    x = ramp()
    for dtype in tl.float32, x.dtype, np.float32, "torch.float32":
        assert element(SimpleNamespace(data_ptr=lambda: x.ctypes.data, dtype=dtype), 4) == 4
    with pytest.raises(TypeError, match="argument 'x'.*dtype"):
        element(SimpleNamespace(data_ptr=lambda: x.ctypes.data), 0)
    with pytest.raises(TypeError, match="argument 'x': .*by zero") as caught:
        element(SimpleNamespace(data_ptr=lambda: 1 // 0, dtype=tl.float32), 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_torch_element_types(torch):
    for name, expected in DTYPES.items():
        x = torch.zeros(2, dtype=getattr(torch, name))
        has_type.warmup(x, expected, grid=(1,))
        has_type.warmup(OnlyDLPack(x), expected, grid=(1,))


def test_torch_tensors_of_every_sort(torch):
    class Subclass(torch.Tensor):
        pass

    class Shifted(torch.Tensor):
        def data_ptr(self):
            return super().data_ptr() + 4

    x = torch.arange(12.0)
    values = x.tolist()
    with torch.inference_mode():
        inferred = x + 0
    for whole in x, x.clone().requires_grad_() * 1, torch.nn.Parameter(x), x.as_subclass(Subclass), inferred:
        assert_reaches(whole, 0, values)
    assert_reaches(x.view(3, 4).t()[1], -1, values)
    assert_reaches(x[5].expand(100), -5, values)
    assert_reaches(x.as_subclass(Shifted), -1, values)
    assert_reaches(torch.from_numpy(ramp(12)), 0, values)
    put[(1,)](torch.nn.Parameter(x), 2, 9.0)
    assert x[2] == 9
    with pytest.raises(eft.KernelFault):
        element(torch.empty(0), 0)


def test_torch_tensors_without_usable_memory_are_refused(torch, capfd):
    from torch._subclasses import FakeTensorMode

    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    with FakeTensorMode():
        fake = torch.ones(4)
    wrapper = torch.Tensor._make_wrapper_subclass(type("Wrapper", (torch.Tensor,), {"__torch_dispatch__": None}), (4,))
    unusable = torch.ones(4, device="meta"), torch.ones(4).to_sparse(), torch.ones(4) * 1j, freed, fake, wrapper
    for x in unusable:
        with warnings.catch_warnings(action="ignore"), pytest.raises((TypeError, ValueError), match="argument 'x'"):
            element(x, 0)
    assert "aoti_torch" not in capfd.readouterr().err  # libtorch logs the C calls that fail


def test_pytorch_with_only_python_attributes(tmp_path):
    """In a process with no libtorch, a `torch` is read as an old PyTorch would be."""
    (tmp_path / "torch.py").write_text(
        textwrap.dedent("""
        from types import SimpleNamespace
        class Tensor:
            dtype, device = "torch.float32", "cpu"
            def __init__(self, view): self.view = view
            def data_ptr(self): return self.view.ctypes.data
            def numel(self): return self.view.size
            def untyped_storage(self):
                base = self.view.base
                return SimpleNamespace(data_ptr=lambda: base.ctypes.data, nbytes=lambda: base.nbytes)
        """)
    )
    program = f"""if True:
        import sys; sys.path.append({str(__file__).rpartition("/")[0]!r})
        import torch
        from test_python_arrays import assert_reaches, ramp
        assert_reaches(torch.Tensor(ramp()[3:5]), -3, range(10))"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_jax_on_the_host():
    jax = pytest.importorskip("jax")
    x = jax.device_put(ramp(), jax.devices("cpu")[0])
    assert_reaches(x, 0, range(10))
    has_type.warmup(x.astype("bfloat16"), tl.bfloat16, grid=(1,))


def on_gpu(index):
    """Claims to be on a GPU. Launches that take it must fail before they need one."""
    return SimpleNamespace(data_ptr=lambda: 4096, dtype=tl.float32, device=f"cuda:{index}")


def test_gpu_arrays_are_never_read_on_the_host():
    interface = SimpleNamespace(__cuda_array_interface__={"data": (4096, False), "typestr": "<f4", "shape": (4,)})
    for x in on_gpu(0), interface:
        with pytest.raises(ValueError, match="put: argument 'x' is on (cuda:0|a GPU), but device='cpu'"):
            put[(1,)](x, 0, 0.0, device="cpu")
    with pytest.raises(TypeError, match="argument 'x'.*__cuda_array_interface__"):
        put[(1,)](SimpleNamespace(__cuda_array_interface__={"shape": (4,)}), 0, 0.0)


def test_cupy_arrays_name_their_gpu(monkeypatch):
    class ndarray:
        dtype = np.dtype("f")
        data = SimpleNamespace(ptr=4096, device_id=3, mem=SimpleNamespace(ptr=4096, size=512))

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=ndarray))
    with pytest.raises(ValueError, match="'x' is on cuda:3, but 'out' is on the host"):
        fetch[(1,)](ndarray(), ramp(), 0)


def test_arrays_on_different_devices():
    with pytest.raises(ValueError, match="fetch: argument 'x' is on cuda:0, but 'out' is on the host; move them"):
        fetch[(1,)](on_gpu(0), ramp(), 0)
    with pytest.raises(ValueError, match="fetch: argument 'x' is on cuda:1, but 'out' is on cuda:0; move them"):
        fetch[(1,)](on_gpu(1), on_gpu(0), 0)


def test_missing_driver_is_named():
    if eft._eft.cuda_device_count():
        pytest.skip("there is a GPU")
    with pytest.raises(eft.DeviceError, match="(?i)driver|GPU"):
        put[(1,)](on_gpu(0), 0, 0.0)


def test_cuda_torch_tensors(gpu_torch):
    torch = gpu_torch
    x, out = torch.arange(10.0, device="cuda"), torch.zeros(1, device="cuda")
    assert "ptx" in fetch[(1,)](torch.nn.Parameter(x[3:]), out, -1).asm
    assert out.item() == 2

    pinned = torch.zeros(1).pin_memory()
    fetch[(1,)](x, pinned, 7)
    torch.cuda.synchronize()
    assert pinned.item() == 7
    fetch_each[(1,)]((x, torch.empty(0)), out, 1)  # an empty tensor may be anywhere
    assert out.item() == 1

    with pytest.raises(ValueError, match="'x' is on cuda:0, but 'out' is on the host"):
        fetch[(1,)](x, torch.zeros(1), 0)
    with pytest.raises(NotImplementedError, match="host arrays cannot run on a GPU yet"):
        put[(1,)](ramp(), 0, 0.0, device="cuda")


def test_cuda_launch_follows_the_current_stream(gpu_torch):
    torch = gpu_torch
    x, out = torch.zeros(4, device="cuda"), torch.zeros(1, device="cuda")
    fetch[(1,)](x, out, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x.fill_(5)
        fetch[(1,)](x, out, 2)
        assert out.item() == 5

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fetch[(1,)](x, out, 2)
    x.fill_(6)
    graph.replay()
    assert out.item() == 6


def test_cuda_array_interface_and_dlpack(gpu_torch):
    x, out = gpu_torch.arange(10.0, device="cuda"), gpu_torch.zeros(1, device="cuda")
    for at, wrapped in enumerate([SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__), OnlyDLPack(x)]):
        fetch[(1,)](wrapped, out, at + 2)
        assert out.item() == at + 2


def test_cuda_cupy_on_its_own_stream_and_beside_torch(gpu_torch):
    cupy = pytest.importorskip("cupy")
    x, out, theirs = cupy.zeros(10, "f"), cupy.zeros(1, "f"), gpu_torch.zeros(1, device="cuda")
    fetch[(1,)](x[4:], out, -2)
    x.fill(4)
    gpu_torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with gpu_torch.cuda.stream(gpu_torch.cuda.ExternalStream(stream.ptr)):
            gpu_torch.cuda._sleep(10**8)
        x.fill(5)
        fetch[(1,)](x[4:], out, -2)
        fetch[(1,)](x[4:], theirs, -2)
        assert (theirs.item(), out.item()) == (5, 5)


def test_cuda_jax(gpu_torch):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    out = gpu_torch.zeros(1, device="cuda")
    fetch[(1,)](jax.numpy.arange(10.0) * 2, out, 3)
    assert out.item() == 6
