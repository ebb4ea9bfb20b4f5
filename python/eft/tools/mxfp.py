"""The microscaling formats of `tl.dot_scaled`, as PyTorch tensors. Each holds one code a byte in `data`."""

from __future__ import annotations

import math
from typing import Any, Self

import torch

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E8M0_BIAS, _E8M0_NAN = 127, 255


class _Codes:
    """Made from floats, or from a size for `random` to fill."""

    _values: list[float]

    def __init__(self, data: Any = None, size: int | tuple[int, ...] | None = None, device: Any = None) -> None:
        self.device = device if data is None else data.device
        if data is not None:
            self.data = self._encode(data).to(torch.uint8)
        elif size is not None:
            self.size = size if isinstance(size, tuple) else (size,)
        else:
            raise ValueError(f"{type(self).__name__} needs either data or a size")

    def _encode(self, values: Any) -> Any:
        raise NotImplementedError

    def _draw(self, first: int, last: int) -> Self:
        self.data = torch.randint(first, last + 1, self.size, dtype=torch.uint8, device=self.device)
        return self

    def to(self, dtype: Any) -> Any:
        return torch.tensor(self._values, dtype=dtype, device=self.data.device)[self.data.long()]


class MXFP4Tensor(_Codes):
    """E2M1: a sign and eight magnitudes. Rounding is to nearest even; what is too large, or NaN, becomes 6."""

    _values = [sign * magnitude for sign in (1, -1) for magnitude in _E2M1_MAGNITUDES]

    def _encode(self, values: Any) -> Any:
        codes, size = 8 * torch.signbit(values) + 7, values.abs()
        for code in range(7):
            halfway = (_E2M1_MAGNITUDES[code] + _E2M1_MAGNITUDES[code + 1]) / 2
            codes -= (size < halfway if code % 2 else size <= halfway).long()
        return codes

    def random(self) -> Self:
        return self._draw(0, 15)

    def to_packed_tensor(self, dim: int) -> Any:
        """Two codes a byte along `dim`, the first in the low bits."""
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: tuple[int, ...]) -> Any:
        packed = packed_tensor.movedim(dim, -1)
        codes = torch.stack((packed & 15, packed >> 4), -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous()


class MXScaleTensor(_Codes):
    """E8M0: a power of two, rounded down to. What is not positive and finite becomes NaN."""

    _values = [2.0 ** (code - _E8M0_BIAS) for code in range(_E8M0_NAN)] + [math.nan]

    def _encode(self, values: Any) -> Any:
        codes = (torch.frexp(values).exponent - 1 + _E8M0_BIAS).clamp(0, _E8M0_NAN - 1)
        return torch.where(torch.isfinite(values) & (values > 0), codes, _E8M0_NAN)

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        first = 0 if low is None else int(math.log2(low)) + _E8M0_BIAS
        last = _E8M0_NAN if high is None else int(math.log2(high)) + _E8M0_BIAS
        return self._draw(max(first, 0), min(max(last, 0), _E8M0_NAN - 1))
