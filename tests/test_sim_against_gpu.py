"""The same PTX on the sim and on a GPU: bit for bit, except for approximate instructions."""

import numpy as np
import pytest

from ptx_device import Device
from ptx_forms import all_forms, disagreements, operands, run_forms
from sim_cases import CASES, assert_same, run_case

EXAMPLES_SHOWN = 3


@pytest.fixture(scope="module")
def devices():
    return Device("sim"), Device("cuda")


def describe(form, ours, theirs, wrong):
    where = np.flatnonzero(wrong)
    examples = (
        f"({' '.join(f'{x:x}' for x in operands(form.sources)[:, i])}) sim {ours[i]:x} gpu {theirs[i]:x}"
        for i in np.unique(where[np.linspace(0, len(where) - 1, EXAMPLES_SHOWN).astype(int)])
    )
    return f"{form.name} x{len(where)}: {'; '.join(examples)}"


def test_every_form(devices):
    if devices[1].capability() < 90:
        pytest.skip("some forms need sm_90")
    ours, theirs = (run_forms(device, all_forms()) for device in devices)
    report = []
    for form in all_forms():
        wrong = disagreements(form, ours[form.name], theirs[form.name])
        if wrong.any():
            report.append(describe(form, ours[form.name], theirs[form.name], wrong))
    if report:
        pytest.fail("\n".join([f"{len(report)} of {len(ours)} forms differ", *report]), pytrace=False)


@pytest.mark.parametrize("name", CASES)
def test_compiled_kernel(devices, name):
    (launch, ours), (_, theirs) = (run_case(device, name) for device in devices)
    assert_same(ours, theirs, launch.tolerance)
