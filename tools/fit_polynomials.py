"""Writes src/prelude/coefficients.py: the constants and polynomials of the maths functions. It takes about a minute.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which comes within a bit of the best possible, and
has the fewest terms that meet its target. Coefficients are rounded one at a time, lowest first, so that the higher ones
make up for each rounding.
"""

import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import NormalDist

from mpmath import mp, mpf

mp.prec = 500
NODES = 120
PRECISIONS = (24, 53)

Function = Callable[[mpf], mpf]
Pair = tuple[float, float]
Polynomial = tuple[float | Pair, ...]


def rounded(value: mpf, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def pair(value: mpf, bits: int) -> Pair:
    head = rounded(value, bits)
    return head, rounded(value - head, bits)


def fit(
    function: Function,
    start: mpf,
    end: mpf,
    bits: int,
    *,
    weight: Function | None = None,
    spare: int = 2,
    pairs: int = 0,
) -> Polynomial:
    """Keeps weight * error below 2**-(bits + spare); the default weight makes that the relative error. The lowest
    `pairs` coefficients have twice the precision."""
    nodes = [start + (mpf(end) - start) * mp.sinpi(mpf(2 * i + 1) / (4 * NODES)) ** 2 for i in range(NODES)]
    with mp.workprec(200):
        values = [function(x) for x in nodes]
        weights = [weight(x) for x in nodes] if weight else [1 / value for value in values]
    goal = [w * value for w, value in zip(weights, values)]

    @cache
    def column(power: int) -> list[mpf]:
        return [w * x**power for w, x in zip(weights, nodes)]

    @cache
    def moment(power: int) -> mpf:
        return mp.fdot(column(power // 2), column(power - power // 2))

    def solve(powers: range, wanted: list[mpf]) -> list[mpf]:
        gram = mp.matrix([[moment(i + j) for j in powers] for i in powers])
        return list(mp.lu_solve(gram, [mp.fdot(column(i), wanted) for i in powers]))

    def error(count: int) -> mpf:
        highest_first = solve(range(count), goal)[::-1]
        return max(abs(w * mp.polyval(highest_first, x) - g) for w, x, g in zip(weights, nodes, goal))

    count = next(count for count in range(1, NODES) if error(count) < mp.ldexp(1, -bits - spare))
    coefficients: list[float | Pair] = []
    for power in range(count):
        head, tail = pair(solve(range(power, count), goal)[0], bits)
        coefficients.append((head, tail) if power < pairs else head)
        kept = mpf(head) + (tail if power < pairs else 0)
        goal = [g - kept * term for g, term in zip(goal, column(power))]
    return tuple(coefficients)


def odd_series(function: Function, end: mpf, bits: int) -> Polynomial:
    """P, where the function is x + x**3 * P(x**2) up to x**2 = end."""
    rest = lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z
    return fit(rest, 0, end, bits, weight=lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)))


def constants(bits: int) -> Iterator[tuple[str, str, object]]:
    yield "PI", "pi", pair(+mp.pi, bits)
    yield "LN_2", "log(2)", pair(+mp.ln2, bits)
    yield "LN_10", "log(10)", pair(+mp.ln10, bits)
    yield "LOG2_E", "1 / log(2)", pair(1 / mp.ln2, bits)
    yield "LOG10_E", "1 / log(10)", pair(1 / mp.ln10, bits)
    width, count = (32, 7) if bits == 24 else (64, 19)
    with mp.workprec(width * (count + 1)):
        digits = int(mp.ldexp(1 / mp.pi, width * count - bits))
    words = tuple(digits >> (width * i) & ((1 << width) - 1) for i in reversed(range(count)))
    yield "TURNS", "The turns in one ulp of 1 radian, as a fraction of many words", words


def elementary_functions(bits: int) -> Iterator[tuple[str, str, object]]:
    half = mp.ln2 / 2 + 0.001
    rest = lambda x: (mp.expm1(x) - x) / x**2
    yield "EXP", "(exp(x) - 1 - x) / x**2", fit(rest, -half, half, bits, weight=lambda x: x, spare=1)
    rest = lambda x: (mp.log1p(x) - x) / x**2
    yield "LOG", "(log(1 + x) - x) / x**2", fit(rest, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1, bits, weight=lambda x: x)
    rest = lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z
    end, spare = (3 - mp.sqrt(8)) ** 2, 8 if bits == 24 else 12
    yield "ATANH", "2 (atanh(x) - x) / x**3, in x**2", fit(rest, 0, end, bits, weight=lambda z: z, spare=spare, pairs=1)
    yield "TANH", "(tanh(x) - x) / x**3, in x**2", odd_series(mp.tanh, 1, bits) if bits == 24 else ()
    yield "SIN", "(sin(x) - x) / x**3, in x**2", odd_series(mp.sin, 1, bits)
    rest = lambda z: (mp.cos(mp.sqrt(z)) - 1) / z
    yield "COS", "(cos(x) - 1) / x**2, in x**2", fit(rest, 0, 1, bits, weight=lambda z: z)
    yield "ASIN", "(asin(x) - x) / x**3, in x**2", odd_series(mp.asin, 0.25, bits)
    yield "ATAN", "(atan(x) - x) / x**3, in x**2", odd_series(mp.atan, 1, bits)


def inverse_erf_ratio(w: mpf) -> mpf:
    """erfinv(x) / x, where w is -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    complement = mp.exp(-w) / (1 + x)
    y = -NormalDist().inv_cdf(max(float(complement / 2), 5e-324)) / mp.sqrt(2)
    for _ in range(5):
        tail = mp.erfc(y)
        y += mp.log(tail / complement) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
    return y / x


def error_functions(bits: int) -> Iterator[tuple[str, str, object]]:
    rest = lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1
    yield "ERF", "erf(x) / x - 1, in x**2", fit(rest, 0, 1, bits, weight=lambda z: 1)
    weight = lambda x: max(mp.erfc(1 + x), mp.ldexp(1, 2 - bits)) * mp.ln2
    logarithm = lambda x: mp.log(mp.erfc(1 + x), 2)
    yield "LOG2_ERFC", "log2(erfc(1 + x))", fit(logarithm, 0, 3 if bits == 24 else 5, bits, weight=weight)
    scaled = lambda x: (x + 0.5) * mp.erfc(x) * mp.exp(x * x)
    mapped = lambda q: scaled(3 * (1 + q) / (1 - q))
    yield "ERFCX", "(x + 1/2) erfcx(x), in (x - 3) / (x + 3)", fit(mapped, -1, 1, bits, spare=1, pairs=1)
    near = fit(lambda t: inverse_erf_ratio(t + 2), -2, 2, bits, pairs=1)
    yield "ERFINV_NEAR", "erfinv(x) / x, in w - 2, where w = -log(1 - x**2) is up to 4", near
    middle = fit(lambda t: inverse_erf_ratio((t + 3) ** 2), -1, 1.125, bits, pairs=2)
    yield "ERFINV_MIDDLE", "The same, in sqrt(w) - 3, up to w = 17", middle
    over_root = lambda t: inverse_erf_ratio((t + 0.375) ** -4) * (t + 0.375) ** 2
    far = fit(over_root, mpf(104 if bits == 24 else 745) ** -0.25 - 0.375, mpf(17) ** -0.25 - 0.375, bits, pairs=1)
    yield "ERFINV_FAR", "The same over sqrt(w), in w**(-1/4) - 3/8", far


def gamma_functions(bits: int) -> Iterator[tuple[str, str, object]]:
    yield "LOG_GAMMA", "lgamma(2 + x) / x", fit(lambda x: mp.loggamma(2 + x) / x, -0.5, 0.5, bits, pairs=2)
    rest = lambda r: mp.loggamma(1 / r) - (1 / r - 0.5) * (-mp.log(r) - 1)
    constant = mp.log(2 * mp.pi) / 2 - 0.5
    yield "STIRLING_LIMIT", "The limit of lgamma(x) - (x - 1/2) (log(x) - 1)", pair(constant, bits)
    series = fit(lambda z: (rest(mp.sqrt(z)) - constant) / mp.sqrt(z), 0, 7.5**-2, bits, weight=mp.sqrt, spare=4)
    yield "STIRLING", "x times the distance from that limit, in 1 / x**2", series


def pieces(function: Function, borders: tuple[float, ...], bits: int) -> tuple[object, ...]:
    """(start, centre, has_zero, polynomial in x - centre) for each interval. If the function has a zero there, that
    is the centre, and it is divided out."""
    found = []
    for start, end in zip(borders, borders[1:]):
        has_zero = function(start) * function(end) < 0
        centre = mp.findroot(function, (start, end), solver="anderson") if has_zero else mpf(start + end) / 2
        shifted = lambda t, centre=centre, has_zero=has_zero: function(centre + t) / (t if has_zero else 1)
        polynomial = fit(shifted, start - centre, end - centre, bits, spare=0)
        found.append((start, pair(centre, bits), has_zero, polynomial))
    return tuple(found)


def bessel_functions(order: int, bits: int) -> Iterator[tuple[str, str, object]]:
    j, y, i = (lambda x, kind=kind: kind(order, x) for kind in (mp.besselj, mp.bessely, mp.besseli))
    in_square = lambda function: lambda z: function(mp.sqrt(z)) / mp.sqrt(z) ** order
    over = " / x" if order else ""
    yield f"J{order}_SERIES", f"J{order}(x){over}, in x**2", fit(in_square(j), 0, 4 if order else 1.5625, bits)
    yield f"J{order}", f"J{order} in pieces", pieces(j, (2, 5.5, 8) if order else (1.25, 4, 7, 8), bits)
    regular = lambda x: y(x) - 2 / mp.pi * (mp.log(x) * j(x) - order / x)
    series = fit(in_square(regular), 0, 1.5625 if order else 0.390625, bits, weight=lambda z: 1)
    yield f"Y{order}_SERIES", f"Y{order}(x){over} without its singular terms, in x**2", series
    borders = (1.25, 3, 4.5, 7, 8) if order else (0.625, 1.25, 2.75, 5.5, 8)
    yield f"Y{order}", f"Y{order} in pieces", pieces(y, borders, bits)

    def envelope(z: mpf) -> mpf:
        x = 1 / mp.sqrt(z)
        return mp.mpc(j(x), y(x)) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)

    real = fit(lambda z: envelope(z).real, 0, 1 / 64, bits, spare=0)
    imaginary = fit(lambda z: envelope(z).imag / mp.sqrt(z), 0, 1 / 64, bits, weight=mp.sqrt, spare=0)
    yield f"HANKEL{order}", f"Hankel's P(x) and x Q(x) for order {order}, in 1 / x**2", (real, imaginary)
    yield f"I{order}_SERIES", f"I{order}(x){over}, in x**2", fit(in_square(i), 0, 256, bits)
    scaled = lambda r: i(1 / r) * mp.exp(-1 / r) / mp.sqrt(r)
    yield f"I{order}", f"I{order}(x) sqrt(x) / exp(x), in 1 / x", fit(scaled, 0, 1 / 16, bits, spare=1, pairs=1)


def tables(bits: int) -> Iterator[tuple[str, str, object]]:
    for group in (constants, elementary_functions, error_functions, gamma_functions):
        yield from group(bits)
    for order in (0, 1):
        yield from bessel_functions(order, bits)


def spelled(value: object, bits: int) -> str:
    if isinstance(value, tuple):
        return "(" + ", ".join(spelled(item, bits) for item in value) + ("," if len(value) == 1 else "") + ")"
    if isinstance(value, float):
        return repr(float(f"{value:.9g}") if bits == 24 else value)
    return str(value) if isinstance(value, bool) else f"0x{value:X}"


HEADING = '''# modules: language
"""Written by tools/fit_polynomials.py. Each table holds a value for fp32 and one for fp64. A polynomial lists its
coefficients from the lowest power up, and two numbers in place of one are a pair, as in pairs.py.
"""

# fmt: off'''


def main() -> None:
    lines = [HEADING]
    for (name, meaning, single), (_, _, double) in zip(*map(tables, PRECISIONS)):
        lines += ["", f"# {meaning}", f"_{name} = ("]
        for value, bits in zip((single, double), PRECISIONS):
            lines += textwrap.wrap(spelled(value, bits) + ",", 120, initial_indent=" " * 4, subsequent_indent=" " * 5)
        lines.append(")")
    (Path(__file__).parent.parent / "src/prelude/coefficients.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
