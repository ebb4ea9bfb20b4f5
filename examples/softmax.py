"""A Triton kernel on NumPy arrays. With `python -m eft`, the imports could say `triton` too."""

import time

import numpy as np

import eft as triton
import eft.language as tl


@triton.jit
def softmax_kernel(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    live = column < columns
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=live, other=float("-inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=live)


def softmax(x: np.ndarray, out: np.ndarray) -> None:
    rows, columns = x.shape
    softmax_kernel[(rows,)](x, out, columns, BLOCK=triton.next_power_of_2(columns))


def numpy_softmax(x: np.ndarray, out: np.ndarray) -> None:
    np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=out), out=out)
    out /= out.sum(axis=1, keepdims=True)


def main() -> None:
    x = np.random.default_rng(0).standard_normal((4096, 2000), dtype=np.float32)
    ours, theirs = np.empty_like(x), np.empty_like(x)
    best = {softmax: float("inf"), numpy_softmax: float("inf")}
    for function, out in [(softmax, ours), (numpy_softmax, theirs)] * 10:
        start = time.perf_counter()
        function(x, out)
        best[function] = min(best[function], time.perf_counter() - start)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    print(
        f"softmax of 4096 x 2000 from Python, on NumPy arrays: right, {best[softmax] * 1e3:.2f} ms, "
        f"{best[numpy_softmax] / best[softmax]:.1f} times as fast as NumPy"
    )


if __name__ == "__main__":
    main()
