"""Triton's host API beyond a plain launch: wrappers, compiled kernels, the driver, `testing`, and raw addresses."""

import importlib
import inspect
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import eft
import eft.language as tl
from eft.runtime import driver
from test_command import output


@eft.jit(do_not_specialize=["n"])
def fill(x, n, value=3, BLOCK: tl.constexpr = 8):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, value, i < n)


@eft.jit
def add_rows(source, target, offset, rows, WIDTH: tl.constexpr):
    at = source + offset + tl.arange(0, WIDTH)
    for _ in range(rows):
        tl.store(target + tl.arange(0, WIDTH), tl.load(at) + tl.load(target + tl.arange(0, WIDTH)))
        at += WIDTH


def test_a_wrapper_that_keeps_and_launches_compiled_kernels(launch):
    class Entry(eft.KernelInterface[object]):
        def __init__(self, fn):
            self.fn, self.compiled = fn, None

        def run(self, *args, grid, warmup, **keywords):
            if self.compiled:
                return self.compiled[grid](*args, 5, 4)
            self.compiled = self.fn.run(*args, grid=grid, warmup=warmup, num_warps=2, **keywords)
            return self.compiled

    entry, x = Entry(eft.heuristics({"BLOCK": lambda named: 4})(fill)), np.zeros(8)
    first = launch(entry, (2,), x, 8)
    assert launch(entry, (1,), x, 8) is first
    assert x.tolist() == [5] * 4 + [3] * 4
    assert first.n_regs > 0 and first.metadata.shared > 0 and first.n_spills == 0 and len(first.hash) == 64
    assert first.metadata.target.backend == ("cuda" if launch.device == "cuda" else "cpu")


def test_launching_what_warmup_gave_with_a_parameter_that_is_an_option():
    @eft.jit
    def stages(x, num_stages: tl.constexpr):
        tl.store(x, num_stages)

    x = np.zeros(1)
    compiled = stages.warmup(x, num_stages=5, grid=(1,))
    assert compiled[(1, 1, 1)](x, 5) is compiled and x[0] == 5


def test_replacing_run_sees_every_launch():
    kernel, grids = eft.jit(fill.fn), []
    kernel.run = lambda *args, grid, warmup: grids.append((grid, warmup))
    kernel[(7,)](1, 2)
    eft.heuristics({})(kernel).warmup(1, 2, grid=(8,))
    assert grids == [((7,), False), ((8,), True)]
    with pytest.raises(TypeError, match="needs the keyword 'grid'"):
        fill.run(np.zeros(1), 1)
    cycle = eft.heuristics({})(kernel)
    cycle.fn = cycle
    with pytest.raises(RecursionError):
        cycle[(1,)]()


def test_parameters():
    facts = [(p.num, p.name, p.is_constexpr, p.do_not_specialize, p.has_default and p.default) for p in fill.params]
    assert facts == [(0, "x", 0, 0, False), (1, "n", 0, 1, False), (2, "value", 0, 0, 3), (3, "BLOCK", 1, 0, 8)]
    assert fill.constexprs == [3] and list(fill.signature.parameters) == fill.arg_names


GENERATED = "def made(x):\n    tl.store(x, 7)\n"


def test_source_attached_by_hand(monkeypatch):
    names, x = {"tl": tl}, np.zeros(1)
    exec(GENERATED, names)
    made = eft.JITFunction(names["made"])
    with pytest.raises(OSError, match="cannot find the kernel's source"):
        made[(1,)](x)

    @eft.jit
    def caller(x):
        made(x)

    for number in 8, 9:
        made._unsafe_update_src(GENERATED.replace("7", str(number)))
        caller[(1,)](x)
        assert x[0] == number
    monkeypatch.setattr(inspect, "getsourcelines", lambda function: (GENERATED.splitlines(True), 1))
    eft.jit(names["made"])[(1,)](x)
    assert x[0] == 7


def test_addresses_take_their_type_from_the_launching_frame():
    for dtype in np.float32, np.int8:
        source, target = np.arange(10, dtype=dtype), np.zeros(4, dtype)
        add_rows[(1,)](source.ctypes.data, target.ctypes.data, 2, 2, 4)
        assert target.tolist() == [8, 10, 12, 14]
    tuned = eft.autotune([eft.Config({"WIDTH": width}) for width in (1, 2)], key=[])(add_rows)
    tuned[(1,)](source.ctypes.data, target.ctypes.data, 2, 1)
    assert target[0] == 10

    with pytest.raises(eft.KernelFault, match="'source', out of bounds"):
        add_rows[(1,)](source.ctypes.data, target, 2, 3, 4)
    with pytest.raises(eft.CompilationError, match=r"annotated with tl.pointer_type.*array in a variable"):
        add_rows[(1,)](source.ctypes.data + 1, target, 0, 1, 4)
    halves = source.view(np.int16)
    with pytest.raises(TypeError, match="'source'.* of int8 and 'halves' of int16.*pass the array itself, or annotate"):
        add_rows[(1,)](halves.ctypes.data, target, 0, 1, 4)


def test_addresses_on_a_gpu(gpu_torch):
    @eft.jit
    def annotated(x: tl.pointer_type(tl.float32)):
        tl.store(x, 100)

    source, target = gpu_torch.arange(8.0, device="cuda"), gpu_torch.zeros(4, device="cuda")
    annotated[(1,)](source.data_ptr())
    add_rows[(1,)](source.data_ptr(), target.data_ptr(), 0, 2, 4)
    assert target.tolist() == [104, 6, 8, 10]


def test_reinterpret_and_autograd():
    torch = pytest.importorskip("torch")
    bits = torch.zeros(2, dtype=torch.int16)
    fill[(1,)](eft.reinterpret(bits, tl.float16), 2, 1.0)
    assert bits.tolist() == [0x3C00] * 2 and eft.reinterpret(eft.reinterpret(bits, tl.float16), torch.int16) is bits

    class Total(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            total = x.new_zeros(1)
            add_rows[(1,)](x, total, 0, len(x), 1)
            return total

        @staticmethod
        def backward(context, gradient):
            result = gradient.new_empty(5)
            fill[(1,)](result, 5, gradient.item())
            return result

    x = torch.arange(5.0, device=driver.active.get_active_torch_device(), requires_grad=True)
    (total := 2 * Total.apply(x)).backward()
    assert total.item() == 20 and x.grad.tolist() == [2] * 5


def test_the_driver(monkeypatch):
    monkeypatch.setenv("EFT_DEVICE", "cpu")
    assert driver.active.get_current_target().backend == "cpu"
    properties = driver.active.utils.get_device_properties(None)
    assert all(properties[name] > 0 for name in ("multiprocessor_count", "max_shared_mem", "max_num_regs", "warpSize"))


def test_the_active_torch_device_has_streams():
    torch = pytest.importorskip("torch")
    device = driver.active.get_active_torch_device()
    interface = getattr(torch, device.type)
    interface.set_stream(interface.current_stream())
    assert interface is driver.active.get_device_interface()


def test_the_driver_and_timers_on_a_gpu(gpu_torch):
    x, target = gpu_torch.zeros(1 << 24, device="cuda"), driver.active.get_current_target()
    assert (target.backend, divmod(target.arch, 10)) == ("cuda", gpu_torch.cuda.get_device_capability())
    assert driver.active.get_active_torch_device() == x.device
    for timer in eft.testing.do_bench, eft.testing.do_bench_cudagraph:
        x.zero_()
        assert timer(lambda: fill[(1 << 14,)](x, len(x), BLOCK=1024), rep=2) > 0 and x[-1] == 3
    assert "ptx" in fill.warmup(gpu_torch.float32, 8, grid=(1,)).asm


def test_do_bench():
    tensor, gradients = SimpleNamespace(grad=None), []

    def work():
        gradients.append(tensor.grad)
        tensor.grad = time.sleep(1e-4) or 1

    times = eft.testing.do_bench(work, 1, 3, grad_to_none=[tensor], return_mode="all")
    assert 0 < len(times) < len(gradients) and not any(gradients)
    middle, low, high = eft.testing.do_bench_cudagraph(work, 3, quantiles=[0.5, 0.2, 0.8])
    assert low <= middle <= high and isinstance(eft.testing.do_bench(work, 0, 1, quantiles=[0.5]), float)
    assert eft.testing._summarize([0.004, 0.001, 0.002], [0, 0.75, 1], "mean") == pytest.approx([1, 3, 4])
    with pytest.raises(ValueError, match="choose from min, max, mean"):
        eft.testing.do_bench(work, 0, 0, return_mode="best")


def test_perf_report(tmp_path, capsys):
    benchmark = eft.testing.Benchmark(
        ["m", "n"], [1, (2, 3)], "k", [1, 10], ["a", "b, c"], "sums", {"z": 0.5}, ylabel="s"
    )
    report = eft.testing.perf_report(benchmark)(lambda m, n, k, z: m + n + k + z if k == 1 else (k * n + z, 0, 99))
    report.run(print_data=True, save_path=str(tmp_path / "new"), save_precision=1)
    assert capsys.readouterr().out.splitlines()[::3] == ["sums:", "2  3  6.500000  30.500000"]
    assert (tmp_path / "new/sums.csv").read_text() == 'm,n,a (s),"b, c (s)"\n1,1,3.5,10.5\n2,3,6.5,30.5\n'


def test_assert_close():
    eft.testing.assert_close(np.array([1, np.nan]), [1.005, np.nan])
    eft.testing.assert_close(np.float16(100), 101, rtol=lambda dtype: 0.1 * (dtype == np.float16))
    with pytest.raises(AssertionError, match="the reason"):
        eft.testing.assert_close(1, 1.02, err_msg="the reason")


def test_a_librarys_files_in_the_cache():
    manager = importlib.import_module("eft.runtime.cache").get_cache_manager("key")
    assert manager.get_file("a.json") is None
    with open(manager.put("é", "a.json"), encoding="utf-8") as file:
        assert file.read() == "é" and manager.get_file("a.json") == file.name


def test_deep_paths():
    program = """if True:
        import triton, eft, importlib.util, sys
        assert "eft.runtime" not in sys.modules and "ctypes" not in sys.modules
        assert triton.runtime.driver.active is triton.runtime.driver.driver.active
        from triton.runtime.driver import driver
        from triton.runtime import driver as same, Autotuner, KernelInterface, OutOfResources
        from triton.runtime.autotuner import Config, Heuristics, autotune
        from triton.runtime.jit import JITFunction, TensorWrapper
        from triton.runtime.errors import PTXASError
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.compiler import CompiledKernel
        from triton.backends.compiler import GPUTarget
        from triton import *
        assert driver is same and Config is eft.Config and JITFunction is eft.JITFunction and testing.do_bench
        assert issubclass(CompileTimeAssertionFailure, triton.CompilationError) and not triton.knobs.runtime.interpret
        assert isinstance(driver.active.get_current_target(), GPUTarget) and triton.errors.TritonError is eft.Error
        print(hasattr(triton, "compile"), hasattr(triton, "ops"), importlib.util.find_spec("triton.profiler"))"""
    assert output(sys.executable, "-m", "eft", "-c", program) == "False False None\n"
