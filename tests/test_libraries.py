"""liger-kernel and fla-core, unchanged, against PyTorch. They run on "cuda", which with no GPU is the CPU.

`python -m eft tests/test_libraries.py [NAME...]` checks every operation of bench/operations.py, or those named.
"""

import importlib.util
import sys
from pathlib import Path

QUICK = {
    "liger_kernel": ["liger_rms_norm", "liger_dynamic_tanh", "liger_geglu", "liger_rope", "liger_cross_entropy"],
    "fla": ["fla_delta_rule"],
}


def check_in_a_process(package):
    import pytest

    from test_command import output

    if not (importlib.util.find_spec("torch") and (spec := importlib.util.find_spec(package))):
        pytest.skip(f"needs PyTorch and {package}")
    lines = output(sys.executable, "-m", "eft", __file__, *QUICK[package], PYTHONPATH=str(Path(spec.origin).parents[1]))
    assert {line.split()[0] for line in lines.splitlines()} == set(QUICK[package])


def test_liger():
    check_in_a_process("liger_kernel")


def test_fla():
    check_in_a_process("fla")


def main(names):
    sys.path.append(str(Path(__file__).parents[1] / "bench"))
    import torch

    import operations

    failures = 0
    for name in names or operations.OPERATIONS:
        tolerances = {torch.bfloat16: 1e-2} | ({} if name.startswith("fla") else {torch.float32: 1e-5})
        for dtype, tolerance in tolerances.items():
            error = operations.check(name, "cuda", dtype)
            failures += not error < tolerance
            print(name, dtype, f"{error:.1e}", file=sys.stdout if error < tolerance else sys.stderr, flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
