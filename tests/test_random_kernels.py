"""Random kernels of exactly defined results, against an independent evaluation in NumPy."""

import pytest

from random_kernels import check


@pytest.mark.parametrize("seed", range(40))
def test_random_kernel(launch, seed, tmp_path):
    check(launch, seed, tmp_path)
