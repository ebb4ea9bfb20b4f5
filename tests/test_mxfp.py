"""The host's helpers for microscaling formats."""

import ml_dtypes
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from eft.tools.mxfp import MXFP4Tensor, MXScaleTensor  # noqa: E402


def test_e2m1_rounds_to_nearest_even_and_packs():
    values = torch.arange(-63, 63).reshape(9, 14) / 8
    four = MXFP4Tensor(values)
    np.testing.assert_array_equal(four.to(torch.float32), values.numpy().astype(ml_dtypes.float4_e2m1fn).astype("f"))
    assert torch.equal(four.to_packed_tensor(1), four.data[:, ::2] + 16 * four.data[:, 1::2])
    assert torch.equal(four.unpack_packed_tensor(four.to_packed_tensor(0), 0, (9, 14)), four.data)


def test_e8m0_rounds_down():
    scales = MXScaleTensor(torch.tensor([1, 3.9, 2.0**-127, 2.0**127, 0, -1, np.inf]))
    np.testing.assert_array_equal(scales.to(torch.float32), [1, 2, 2.0**-127, 2.0**127] + [np.nan] * 3)
    assert set(MXScaleTensor(size=400).random(0.5, 2).to(torch.float32).tolist()) == {0.5, 1, 2}
