"""A sample of the language's tests for each PTX target: right on the sim, and accepted by NVIDIA's assembler.

Other tests use the sim's own target, sm_90. `pytest --arch sm_75` runs them all for an older one.
"""

import re

import numpy as np
import pytest

import toolkit
from conftest import Launcher
from random_kernels import check
from test_pipelines import check_product, product


class Assembling(Launcher):
    def __init__(self, arch, folder):
        super().__init__("sim", arch)
        self.folder = folder

    def __call__(self, *arguments, **keywords):
        compiled = super().__call__(*arguments, **keywords)
        ptx = compiled.asm["ptx"]
        target = re.search(r"\.target (\w+)", ptx)[1]
        assert target.startswith(self.options["arch"])
        toolkit.output(toolkit.run("ptxas", f"-arch={target}", "-O0", "-", "-o", self.folder / "out.cubin", input=ptx))
        return compiled


@pytest.fixture(params=["sm_75", "sm_80", "sm_90"])
def launch(request, tmp_path):
    return Assembling(request.param, tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_random_kernel(launch, seed, tmp_path):
    check(launch, seed, tmp_path)


@pytest.mark.parametrize("seed", range(9))
def test_product(launch, seed):
    check_product(launch, seed)


def test_a_product_too_wide_for_the_registers_of_many_warps(launch):
    a, b, out = np.ones((256, 16), np.float16), np.ones((16, 256), np.float16), np.zeros((256, 256), np.float32)
    a *= np.arange(256)[:, None]
    launch(product, (1,), a, b, a, a, out, 256, 256, 16, (16, 1), (256, 1), 256, 256, 16, "plain",
           num_warps=16)  # fmt: skip
    np.testing.assert_array_equal(out, a @ b)
