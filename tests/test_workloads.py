"""The benchmark's kernels are right, at their ragged small size, on every device."""

import functools
import sys

import pytest

import eft
from sides import load_workloads

torch = pytest.importorskip("torch")


class WithOptions:
    def __init__(self, kernel, options):
        self.kernel, self.options = kernel, options

    def __getitem__(self, grid):
        return functools.partial(self.kernel[grid], **self.options)


workloads = load_workloads(eft)


@pytest.mark.parametrize("name", workloads.CASES)
def test_workload(name, launch, monkeypatch):
    module = sys.modules[workloads.CASES[name].__module__]
    for kernel in [kernel for kernel in vars(module) if kernel.endswith("_kernel")]:
        options = {"device": launch.device} | launch.options
        monkeypatch.setattr(module, kernel, WithOptions(getattr(module, kernel), options))
    torch.manual_seed(0)
    case = workloads.CASES[name]("cuda" if launch.device == "cuda" else "cpu", "small")
    case.poison()
    case.run()
    assert case.is_right(exact=True)
