"""With no GPU, `python -m eft` puts PyTorch's "cuda" tensors on the CPU."""

import sys

import pytest

from test_command import run

pytest.importorskip("torch")

PROGRAM = """\
import threading
import torch
import triton
import triton.language as tl
import kernels, library

@triton.jit
def double(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))

class Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, x: 2 * x)
    backward = staticmethod(lambda context, gradient: torch.full((4,), 2.0, device="cuda") * gradient)

DEVICE = torch.device("cuda", torch.cuda.current_device())
assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and not library.sees_gpu()
assert kernels.sees_gpu() and triton.runtime.driver.active.get_current_target().backend == "cuda"
assert torch.cuda.get_device_capability() >= (8, 0) and library.multiprocessors() > 0
x = torch.randn(4, device="cuda:0", generator=torch.Generator(device="cuda").manual_seed(0))
made = [x, x.cuda(), x.to("cuda", torch.half), x.to(device=0), x.to(DEVICE), torch.ones_like(x, device=DEVICE)]
made += [torch.tensor([1], pin_memory=True).pin_memory().to("cuda", non_blocking=True)]
thread = threading.Thread(target=lambda: made.append(torch.arange(3, device="cuda")))
thread.start()
thread.join()
assert len(made) == 8 and all(tensor.is_cuda and tensor.device == DEVICE for tensor in made)
with torch.device("meta"):
    assert torch.ones(1).is_meta

model = torch.nn.Linear(4, 4).cuda().to("cuda")
optimizer = torch.optim.Adam(model.parameters())
Twice.apply(torch.compile(model, backend="eager")(x)).sum().backward()
optimizer.step()

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
    start.record()
    double[(1,)](model.bias.grad, 4)
    end.record()
torch.cuda.synchronize()
assert start.elapsed_time(end) >= 0
print(model.bias.grad.tolist())
"""

LIBRARY = """\
import torch

def sees_gpu():
    return torch.cuda.is_available()

def multiprocessors():
    return torch.cuda.get_device_properties("cuda").multi_processor_count
"""

PLAIN = """\
import sys, torch, triton, library
print(torch._C._len_torch_function_stack(), "eft._cuda_on_cpu" in sys.modules, library.sees_gpu())
"""


@pytest.fixture
def run_script(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/library.py").write_text(LIBRARY)
    (tmp_path / "site-packages/kernels.py").write_text("import triton\n" + LIBRARY)

    def run_script(text, *arguments, **variables):
        (tmp_path / "script.py").write_text(text)
        variables |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(tmp_path / "site-packages")}
        return run(sys.executable, "-m", "eft", tmp_path / "script.py", *arguments, **variables)

    return run_script


def test_a_script_that_names_cuda(run_script):
    result = run_script(PROGRAM)
    assert result.stdout == "[4.0, 4.0, 4.0, 4.0]\n", result.stderr
    assert result.stderr.count("there is no NVIDIA GPU") == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [((), {}, "0 False"), (["--device=cuda"], {}, "1 True"), (["cuda"], {"EFT_CUDA_ON_CPU": "0"}, "0 False")],
)
def test_pytorch_is_untouched_unless_cuda_is_named(run_script, arguments, variables, expected):
    result = run_script(PLAIN, *arguments, **variables)
    assert result.stdout == expected + " False\n" and "GPU" not in result.stderr
