"""libdevice's approximate functions, each against a bound in ulps over its whole range. docs/math.md lists the same."""

import re
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from eft.language.extra import libdevice

import eft
import eft.language as tl
from accuracy import (
    EXACT,
    FLOATS,
    by_mpmath,
    call_each,
    evaluate,
    faults,
    in_long_double,
    needs_long_double,
    odd,
    sample_tuples,
    samples,
)

pytestmark = needs_long_double

PI = 4 * np.arctan(np.longdouble(1))
QUARTER_TURNS = (0, 1, *np.pi / 4 * np.arange(1, 20))
# The floats nearest to a multiple of pi / 2.
HARDEST_ANGLES = (16367173 * 2.0**72, 6381956970095103 * 2.0**797)
OVERFLOWS = (0, 0.3466, -0.3466, 1, 88.72, -87.34, -103.97, 89.42, 709.78, -708.4, -745.13, 710.48)


def sinpi(x):
    whole = np.rint(x)
    return np.sin(PI * (x - whole)) * np.where(whole % 2, -1, 1) + 0


def cospi(x):
    return sinpi(np.abs(np.abs(x) % 2 - 1) - 0.5)


def within(limit, function):
    """For functions that have long reached 0 or infinity at the limit, beyond which mpmath is slow."""
    return lambda x: function(np.clip(x, -limit, limit))


def erfcx(x):
    return 1 / (x * mpmath.sqrt(mpmath.pi)) if x > 1e10 else mpmath.erfc(x) * mpmath.exp(x * x)


def erfcinv(x):
    if not 0 < x < 2:
        return {0: mpmath.inf, 2: -mpmath.inf}.get(x, mpmath.nan)
    if x >= 0.5:
        return erfinv(1 - x) if x <= 1.5 else -erfcinv(2 - x)
    y = -NormalDist().inv_cdf(max(float(x / 2), 5e-324)) / mpmath.sqrt(2)
    for _ in range(3 if x < 1e-300 else 1):
        y += mpmath.log(mpmath.erfc(y) / x) * erfcx(y) * mpmath.sqrt(mpmath.pi) / 2
    return y


def erfinv(x):
    if x > 0.5:
        return erfcinv(1 - x)
    y = NormalDist().inv_cdf(float(1 + x) / 2) / mpmath.sqrt(2) if abs(x) > 1e-6 else x
    for _ in range(2):
        y -= (mpmath.erf(y) - x) * mpmath.exp(y * y) * mpmath.sqrt(mpmath.pi) / 2
    return y


def is_pole(x):
    return x <= 0 and (mpmath.isint(x) or mpmath.isinf(x))


def lgamma(x):
    return mpmath.inf if is_pole(x) else mpmath.loggamma(x).real


def tgamma(x):
    gamma = by_mpmath(lambda x: mpmath.nan if is_pole(x) else mpmath.gamma(x))
    return np.where(x == 0, 1 / x, gamma(np.minimum(x, 200)))


def bessel(kind, order):
    """Its absolute error only matters beside the amplitude, so the first term of Hankel's expansion serves far out."""

    def function(x):
        if x == 0 and kind is mpmath.bessely:
            return -mpmath.inf
        if x < 0 and kind is mpmath.bessely:
            return mpmath.nan
        if x < 1e22:
            return kind(order, x)
        lag = mpmath.expjpi(-(2 * order + 1) / 4 - (kind is mpmath.bessely) / 2)
        return 0 if mpmath.isinf(x) else (mpmath.expj(x) * lag).real * mpmath.sqrt(2 / (mpmath.pi * x))

    each = by_mpmath(function)
    return each if kind is mpmath.bessely else odd(each) if order % 2 else lambda x: each(np.abs(x))


def amplitude_beyond(start):
    return lambda x: np.where(np.abs(x) >= start, np.sqrt(2 / (np.pi * np.abs(x))), 0)


class Case(NamedTuple):
    exact: object
    bounds: tuple  # for fp32 and fp64
    span: tuple = (-4, 4)
    spots: tuple = (0,)
    least: object = np.zeros_like  # where a result is smaller than this function of x, ulps are those of this


def bessel_case(kind, order, *spots):
    return Case(bessel(kind, order), (6, 6), (0, 12), (0, 8, *spots), amplitude_beyond(8))


ELEMENTARY = {
    "exponential": {
        "exp": Case(np.exp, (1, 1), (-110, 110), OVERFLOWS),
        "exp2": Case(np.exp2, (1, 1), (-160, 160), (0, 0.5, 128, -126, -149, 1024, -1022, -1074)),
        "exp10": Case(lambda x: 10**x, (1, 1), (-50, 50), (0, 38.53, -37.93, -44.85, 308.25, -307.65, -323.3)),
        "expm1": Case(np.expm1, (1.5, 1.5), (-40, 40), OVERFLOWS),
        "sinh": Case(np.sinh, (1.5, 1.5), (-20, 20), OVERFLOWS),
        "cosh": Case(np.cosh, (1, 1), (-20, 20), OVERFLOWS),
        "tanh": Case(np.tanh, (1.5, 1.5), (-20, 20), (0, 0.3466, 1, 9, 19)),
    },
    "logarithm": {
        "log": Case(np.log, (1, 1), (0, 4), (1, 0.7071, 1.4142)),
        "log2": Case(np.log2, (1.5, 1.5), (0, 4), (1, 0.7071, 1.4142)),
        "log10": Case(np.log10, (1, 1), (0, 4), (1, 0.7071, 1.4142)),
        "log1p": Case(np.log1p, (1, 1), (-1, 4), (0, -1, -0.2929, 0.4142)),
        "asinh": Case(np.arcsinh, (1, 1), spots=(0, 2**30, 2**59)),
        "acosh": Case(np.arccosh, (1, 1), (1, 8), (1, 2**30, 2**59)),
        "atanh": Case(np.arctanh, (1, 1), (-1, 1), (0, 1, -1)),
    },
    "trigonometry": {
        "sin": Case(np.sin, (2, 2), (-100, 100), (*QUARTER_TURNS, *HARDEST_ANGLES)),
        "cos": Case(np.cos, (2, 2), (-100, 100), (*QUARTER_TURNS, *HARDEST_ANGLES)),
        "tan": Case(np.tan, (1.5, 1.5), (-100, 100), (*QUARTER_TURNS, *HARDEST_ANGLES)),
        "sinpi": Case(odd(sinpi), (1.5, 1.5), spots=(0, 0.25, 0.5, 1, -2, 2**23, 2**52)),
        "cospi": Case(cospi, (1.5, 1.5), spots=(0, 0.25, 0.5, 1, -1.5, 2**23, 2**52)),
        "asin": Case(np.arcsin, (2.5, 2.5), (-1, 1), (0, 0.5, 1, -1)),
        "acos": Case(np.arccos, (1.5, 1.5), (-1, 1), (0, 0.5, -0.5, 1, -1)),
        "atan": Case(np.arctan, (1.5, 1.5), spots=(0, 1, -1)),
    },
    "roots": {
        "sqrt": Case(np.sqrt, (EXACT, EXACT), (0, 4)),
        "rsqrt": Case(lambda x: 1 / np.sqrt(x), (2.5, 1.5), (0, 4)),
        "rsqrt_rn": Case(lambda x: 1 / np.sqrt(x), (EXACT, 1.5), (0, 4)),
        "cbrt": Case(np.cbrt, (1, 1), (-8, 8)),
        "rcbrt": Case(lambda x: 1 / np.cbrt(x), (1, 1), (-8, 8)),
    },
}

SPECIAL = {
    "erf": {
        "erf": Case(odd(by_mpmath(mpmath.erf)), (1.5, 1.5), (-6, 6), (0, 1, 4, 6)),
        "erfc": Case(within(40, by_mpmath(mpmath.erfc)), (2.5, 2.5), (-6, 28), (0, 9.2, 10.05, 26.55, 27.2)),
        "erfcx": Case(lambda x: by_mpmath(erfcx)(np.maximum(x, -40)), (3, 3), (-10, 30), (0, -9.38, -26.63)),
        "normcdf": Case(within(50, by_mpmath(mpmath.ncdf)), (3, 3), (-40, 9), (0, -12.95, -14.1, -37.5, -38.4)),
        "erfinv": Case(odd(by_mpmath(erfinv)), (1.5, 1.5), (-1, 1), (0, 0.9908, 1, -1)),
        "erfcinv": Case(by_mpmath(erfcinv), (1.5, 1.5), (0, 2), (0, 2.07e-8, 0.0092, 1, 2)),
        "normcdfinv": Case(by_mpmath(lambda x: -erfcinv(2 * x) * mpmath.sqrt(2)), (1.5, 1.5), (0, 1), (0, 0.5, 1)),
    },
    "gamma": {
        "lgamma": Case(by_mpmath(lgamma), (3, 3), (-24, 24), (0, -1, 0.5, 1, 2, 7.5), lambda x: 1.0 * (x < -2)),
        "tgamma": Case(tgamma, (3, 3), (-185, 175), (0, -0.5, -1, -7, 1, 7.5, 35.04, -40, 171.62)),
    },
    "bessel": {
        "j0": bessel_case(mpmath.besselj, 0, 1.25, 2.404825557695773, 4, 5.520078110286311),
        "j1": bessel_case(mpmath.besselj, 1, 2, 3.8317059702075125, 5.5, 7.015586669815619),
        "y0": bessel_case(mpmath.bessely, 0, 0.625, 0.8935769662791675, 3.957678419314858, 7.086051060301773),
        "y1": bessel_case(mpmath.bessely, 1, 1.25, 2.197141326031017, 4.5, 5.429681040794135),
        "cyl_bessel_i0": Case(within(800, by_mpmath(lambda x: mpmath.besseli(0, x))), (2, 2), (-30, 30), (16, 92, 714)),
        "cyl_bessel_i1": Case(
            within(800, odd(by_mpmath(lambda x: mpmath.besseli(1, x)))), (2, 2), (-30, 30), (16, 92, 714)
        ),
    },
}
GROUPS = ELEMENTARY | SPECIAL


@cache
def arguments_and_answers(group, dtype):
    cases, count = GROUPS[group].values(), {"erf": 512, "gamma": 1024, "bessel": 256}.get(group, 16384)
    x = np.stack([samples(dtype, count, case.span, case.spots) for case in cases])
    return x, [in_long_double(case.exact, row) for case, row in zip(cases, x)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("group", GROUPS)
def test_functions_of_one_argument(launch, group, dtype):
    arguments, answers = arguments_and_answers(group, dtype)
    results = evaluate(launch, [getattr(libdevice, name) for name in GROUPS[group]], arguments)
    found = ""
    for (name, case), x, got, exact in zip(GROUPS[group].items(), arguments, results, answers):
        found += faults(name, got, exact, case.bounds[dtype == np.float64], x, least=in_long_double(case.least, x))
    assert not found, found


def norm(*components):
    return np.hypot.reduce(components)


def reciprocal_norm(*components):
    return 1 / norm(*components)


# By the number of arguments: the exact function and the bound, which is the same in fp32 and fp64.
OF_SEVERAL = {
    2: {"pow": (np.power, 1.5), "atan2": (np.arctan2, 2), "hypot": (norm, 1), "rhypot": (reciprocal_norm, 1)},
    3: {"norm3d": (norm, 1), "rnorm3d": (reciprocal_norm, 1)},
    4: {"norm4d": (norm, 1), "rnorm4d": (reciprocal_norm, 1)},
}


def finite_powers(dtype, count):
    """Bases near 1 and far from it, with exponents that reach the whole range of results; half of those are whole."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    base = samples(dtype, count, (-2, 2), (1, 0.7071, 1.4142))
    with np.errstate(all="ignore"):
        exponent = rng.uniform(info.minexp - info.nmant, info.maxexp, count) / np.log2(np.abs(base))
        return np.stack([base, np.where(rng.random(count) < 0.5, exponent, np.rint(exponent)).astype(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("arity", OF_SEVERAL)
def test_functions_of_several_arguments(launch, arity, dtype):
    operands = sample_tuples(dtype, 16384, arity)
    if arity == 2:
        operands = np.concatenate([operands, finite_powers(dtype, 16384)], axis=1)
    operands[np.isnan(operands)] = np.nan  # C makes exceptions for signalling NaNs
    results = evaluate(launch, [getattr(libdevice, name) for name in OF_SEVERAL[arity]], *operands)
    found = ""
    for (name, (exact, bound)), got in zip(OF_SEVERAL[arity].items(), results):
        found += faults(name, got, in_long_double(exact, *operands), bound, *operands)
    assert not found, found


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_exponents(launch, dtype):
    x, y = finite_powers(dtype, 4096)
    n = np.nan_to_num(y.astype(float).clip(-(2**31), 2**31 - 2)).astype(np.int32) + np.arange(y.size, dtype="i4") % 2
    (got,) = evaluate(launch, [libdevice.pow], x, n, dtype=dtype)
    assert not faults("pow", got, in_long_double(np.power, np.where(np.isnan(x), dtype("nan"), x), n), 1.5, x, n)


@eft.jit
def constant_powers(x, out, N: tl.constexpr):
    at = tl.arange(0, N)
    for row, exponent in enumerate((0, 1, 2.0, 3, -2, 0.1)):
        tl.store(out + row * N + at, libdevice.pow(tl.load(x + at), exponent))
    tl.store(out + 6 * N + at, libdevice.pow(1.1, tl.load(x + at)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_constants_take_the_type_of_the_other_operand(launch, dtype):
    x, out = samples(dtype, 128), np.zeros((7, 128), dtype)
    x[np.isnan(x)] = np.nan
    launch(constant_powers, (1,), x, out, 128)
    operands = [(x, dtype(exponent)) for exponent in (0, 1, 2, 3, -2, 0.1)] + [(dtype(1.1), x)]
    for got, pair in zip(out, operands):
        assert not faults("pow", got, in_long_double(np.power, *pair), 1.5, x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("group", ["exponential", "logarithm", "gamma"])
def test_results_that_are_whole_are_exact(launch, group, dtype):
    n = np.arange(11.0)
    known = {"exp2": (n, 2**n), "exp10": (n, 10**n), "log2": (2**n, n), "log10": (10**n, n)}
    known["tgamma"] = (n + 1, np.cumprod(np.maximum(n, 1)))
    x = np.array([known.get(name, [n])[0] for name in GROUPS[group]], dtype)
    for name, got in zip(GROUPS[group], evaluate(launch, [getattr(libdevice, name) for name in GROUPS[group]], x)):
        assert name not in known or got.tolist() == known[name][1].tolist(), name


@cache
def orders_and_answers(dtype):
    rng = np.random.default_rng(0)
    n = np.concatenate([rng.choice([0, 1, 2, 3, 7, 20, 128], 120), np.repeat([2, 5], 8)]).astype(np.int32)
    x = (n[:120] + 1) * np.abs(rng.normal(1, 0.3, 120)) * rng.choice([1e-3, 0.3, 1, 1, 1, 1, 4, 100], 120)
    x = np.concatenate([x, [0, -0.0, np.inf, -np.inf, np.nan, -3, 1e-30, 1e30] * 2]).astype(dtype)
    answers = [
        np.concatenate([in_long_double(bessel(kind, int(n[i])), x[i : i + 1]) for i in range(n.size)])
        for kind in (mpmath.besselj, mpmath.bessely)
    ]
    return np.append(n, np.int32(-1)), np.append(x, dtype(1)), [np.append(row, np.nan) for row in answers]


@pytest.mark.parametrize("dtype", FLOATS)
def test_bessel_functions_of_any_order(launch, dtype):
    n, x, answers = orders_and_answers(dtype)
    least = in_long_double(amplitude_beyond(n + 0.5), x)
    for name, got, exact in zip(("jn", "yn"), evaluate(launch, [libdevice.jn, libdevice.yn], n, x), answers):
        assert not faults(name, got, exact, 1 if dtype == np.float32 else 8 + n / 2, n, x, least=least)


def test_fast_functions(launch):
    """They keep the promises of CUDA's intrinsics, on the ranges that those are made for."""
    x, y = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 4096)).astype(np.float32)
    cases = {
        "fast_sinf": (np.sin, x, 2),
        "fast_cosf": (np.cos, x, 2),
        "fast_tanf": (np.tan, x, 6),
        "fast_tanhf": (np.tanh, x, 1.5),
        "fast_expf": (np.exp, 25 * x, 2.5 + 1.25 * np.abs(25 * x)),
        "fast_exp10f": (lambda x: 10**x, 10 * x, 2.5 + 2.97 * np.abs(10 * x)),
        "fast_logf": (np.log, np.exp(x), 1),
        "fast_log2f": (np.log2, np.exp(x), 1.5),
        "fast_log10f": (np.log10, np.exp(x), 3),
    }
    results = evaluate(launch, [getattr(libdevice, name) for name in cases], np.stack([c[1] for c in cases.values()]))
    for (name, (exact, operand, bound)), got in zip(cases.items(), results):
        assert not faults(name, got, in_long_double(exact, operand), bound, operand)
    x = np.abs(x)
    quotient, power = evaluate(launch, [libdevice.fast_dividef, libdevice.fast_powf], x, y)
    assert not faults("fast_dividef", quotient, in_long_double(np.divide, x, y), 2.5, x, y)
    assert not faults("fast_powf", power, in_long_double(np.power, x, y), 2.5 + 4 * np.abs(y * np.log(x)), x, y)


@pytest.mark.parametrize("group", GROUPS)
def test_fp32_needs_no_fp64(group):
    """Most GPUs are many times slower at it."""
    functions = tuple(getattr(libdevice, name) for name in GROUPS[group] if name != "rsqrt_rn")
    x = np.zeros((len(functions), 32), np.float32)
    ptx = call_each[(0,)]((x,), x.copy(), 32, functions, 32, device="sim").asm["ptx"]
    assert ".f32" in ptx and ".f64" not in ptx


def test_the_manual_states_the_tested_bounds():
    manual = (Path(__file__).parent.parent / "docs/math.md").read_text()
    rows = re.findall(r"^\| (`[^|]*) \| ([\d.]+) \| ([\d.]+) \|", manual, re.MULTILINE)
    stated = {name: tuple(map(float, bounds)) for names, *bounds in rows for name in re.findall(r"`(\w+)`", names)}
    tested = {name: case.bounds for cases in GROUPS.values() for name, case in cases.items()}
    tested |= {name: (bound, bound) for cases in OF_SEVERAL.values() for name, (_, bound) in cases.items()}
    assert {name: stated.get(name) for name in tested} == tested
