"""The sim runs PTX as a GPU does."""

import pytest

from ptx_device import Device
from sim_cases import CASES, assert_same, run_case


@pytest.fixture(scope="module")
def sim():
    return Device("sim")


@pytest.mark.parametrize("name", CASES)
def test_compiled_kernel(sim, name):
    launch, out = run_case(sim, name)
    assert_same(out, launch.expected, launch.tolerance)


@pytest.mark.parametrize("name", ["library_maths", "calls", "virtual_calls", "spaces", "groups", "grid_reverse"])
def test_debug_build(sim, name):
    launch, out = run_case(sim, name, "-G")
    assert_same(out, launch.expected, launch.tolerance)
