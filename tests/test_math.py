"""tl.math. Its fp64 functions, and log, sin, cos and erf, are libdevice's, which test_libdevice.py tries harder."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

import eft
import eft.language as tl
from accuracy import EXACT, FLOATS, by_mpmath, evaluate, faults, in_long_double, needs_long_double, odd, samples

pytestmark = needs_long_double

# The exact function, and the bounds in ulps for fp32 and fp64.
FUNCTIONS = {
    "abs": (np.abs, 0, 0),
    "floor": (np.floor, 0, 0),
    "ceil": (np.ceil, 0, 0),
    "sqrt": (np.sqrt, 2, EXACT),
    "sqrt_rn": (np.sqrt, EXACT, EXACT),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2.5, 1.5),
    "exp": (np.exp, 2.5, 1),
    "exp2": (np.exp2, 2.5, 1),
    "log": (np.log, 1, 1),
    "log2": (np.log2, 1.5, 1.5),
    "sin": (np.sin, 2, 2),
    "cos": (np.cos, 2, 2),
    "erf": (odd(by_mpmath(mpmath.erf)), 1.5, 1.5),
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_error_bounds(launch, dtype):
    info = np.finfo(dtype)
    ends = np.array([info.maxexp, info.minexp, info.minexp - info.nmant])
    x = samples(dtype, 4096, (-110, 110), (0, 1, *ends, *ends * np.log(2)))
    results = evaluate(launch, [getattr(tl.math, name) for name in FUNCTIONS], x)
    found = ""
    for (name, (function, *bounds)), got in zip(FUNCTIONS.items(), results):
        exact, bound = in_long_double(function, x), bounds[dtype == np.float64]
        if dtype == np.float32 and name == "exp":
            bound += 1.25 * np.fmin(np.abs(x), 110)
        if dtype == np.float32 and name == "exp2":  # as in Triton, these three may take a subnormal for zero
            exact[(exact < info.tiny) & (got == 0)] = 0
        if dtype == np.float32 and name in ("sqrt", "rsqrt"):
            flushed = in_long_double(function, np.copysign(dtype(0), x))
            exact = np.where((np.abs(x) < info.tiny) & (got == flushed), flushed, exact)
        found += faults(name, got, exact, bound, x)
    assert not found, found


@pytest.mark.parametrize("dtype", FLOATS)
def test_division(launch, dtype):
    x, y = samples(dtype, 4096), np.random.default_rng(0).permutation(samples(dtype, 4096, seed=1))
    fast, rounded = evaluate(launch, [tl.fdiv, tl.div_rn], x, y)
    exact = in_long_double(np.divide, x, y)
    assert not faults("div_rn", rounded, exact, EXACT, x, y)
    assert not faults("fdiv", fast, exact, 2.5 if dtype == np.float32 else EXACT, x, y)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_rounded_back(launch, dtype):
    x = np.arange(0, 2**16, 13, np.uint16).view(dtype)
    names = ["exp", "log", "sin", "cos"]
    for name, got in zip(names, evaluate(launch, [getattr(tl, name) for name in names], x)):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
            info = ml_dtypes.finfo(dtype)
            tolerances = {"rtol": float(info.eps), "atol": float(info.smallest_subnormal)}
            np.testing.assert_allclose(got.astype(float), expected.astype(float), **tolerances, err_msg=name)


@eft.jit
def on_scalars(out, n, x):
    results = tl.sin(2.0), tl.log(n), tl.cos(x), tl.erf(1), tl.exp(-1), tl.to_tensor(x).sin(), tl.log2(1024)
    for i, result in enumerate(results):
        tl.store(out + i, result)


def test_constants_integers_scalars_and_methods(launch):
    out = np.zeros(7, np.float32)
    launch(on_scalars, (1,), out, 10, 2.0**100)
    expected = [np.sin(2), np.log(10), np.cos(2.0**100), float(mpmath.erf(1)), np.exp(-1), np.sin(2.0**100), 10]
    np.testing.assert_allclose(out, expected, rtol=4e-7)


@eft.jit
def log_of_pointer(out):
    tl.store(out, tl.log(out))


def test_a_pointer_is_rejected_at_the_call(launch):
    with pytest.raises(eft.CompilationError, match=r"(?s)tl\.load reads what it points to.*tl\.log\(out\)"):
        launch(log_of_pointer, (1,), np.zeros(1, np.float32))
