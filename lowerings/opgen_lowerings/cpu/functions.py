"""exp, log, tanh, erf and pow as branch-free arithmetic, for f32 and f64, to within a few units in the last place.

Each reduces its argument to a short range and evaluates a polynomial there. The polynomials are fitted at Chebyshev
points, which is within a small factor of the best possible.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.numerics import choose, op
from opgen_lowerings.fusion.scalars import both, const, make, negated, select, value_of


class Precision(NamedTuple):
    integer: str
    mantissa: int
    bias: int
    ln2: tuple[float, float]
    """As a sum, whose first part is short enough to be multiplied by any exponent exactly."""
    exp_degree: int
    log_degree: int
    erf_degrees: tuple[int, int]
    erf_limit: float
    """From here on, erf rounds to 1."""


PRECISIONS = {
    "f32": Precision("i32", 23, 127, (355 / 512, math.log(2) - 355 / 512), 4, 2, (6, 7), 4.0),
    "f64": Precision("i64", 52, 1023, (2977044471 / 2**32, 1.9082149292705877e-10), 10, 7, (12, 22), 6.0),
}


@cache
def fitted(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The coefficients of a polynomial in x, from the constant up."""
    points = (low + high) / 2 + (high - low) / 2 * np.polynomial.chebyshev.chebpts1(8 * degree)
    values, fit = np.array(list(map(function, points))), np.polynomial.Chebyshev([0], (low, high))
    for _ in range(2):  # the second round mends the rounding errors of the first
        fit += np.polynomial.Chebyshev.fit(points, values - fit(points), degree, (low, high))
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))


def exp_tail(r: float) -> float:
    """(e^r - 1 - r) / r^2."""
    return math.fsum(r**i / math.factorial(i + 2) for i in range(20))


def log_tail(z: float) -> float:
    """(2 atanh(s) - 2s) / s^3, for z = s^2."""
    return math.fsum(2 * z**i / (2 * i + 3) for i in range(20))


def erf_tail(z: float) -> float:
    """erf(x) / x - 1, for z = x^2."""
    return math.erf(math.sqrt(z)) / math.sqrt(z) - 1


def log_erfc(t: float) -> float:
    """Without its leading term, and about the middle of its range."""
    return math.log(math.erfc(t + 2.5) * math.exp((t + 2.5) ** 2))


def fma(x: Expr, y: Expr | float, z: Expr | float) -> Expr:
    return Expr("fma", x.type, [part if isinstance(part, Expr) else const(part, x.type) for part in (x, y, z)])


def compared(predicate: str, x: Expr, y: Expr | float) -> Expr:
    return make("cmpf", "i1", x, y if isinstance(y, Expr) else const(y, x.type), attr=predicate)


def at_most(x: Expr, bound: float) -> Expr:
    """NaN stays NaN. This is one instruction on x86, which `minimumf` is not."""
    return choose(compared("ogt", x, bound), bound, x)


def at_least(x: Expr, bound: float) -> Expr:
    return choose(compared("olt", x, bound), bound, x)


def bits_of(x: Expr) -> Expr:
    return make("bitcast", PRECISIONS[x.type].integer, x)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = const(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def reduced(x: Expr, offset: int) -> tuple[Expr, Expr]:
    """x as n ln 2 + r. Returns r, and an integer whose low bits are n + offset."""
    precision = PRECISIONS[x.type]
    rounder = 1.5 * 2**precision.mantissa + offset
    shifted = fma(x, 1 / math.log(2), rounder)
    n = op("subf", shifted, rounder)
    return fma(n, -precision.ln2[1], fma(n, -precision.ln2[0], x)), bits_of(shifted)


def power_of_two(biased: Expr, type_: str) -> Expr:
    return make("bitcast", type_, op("shli", biased, PRECISIONS[type_].mantissa))


def exp_series(type_: str) -> list[float]:
    return [1.0, 1.0, *fitted(exp_tail, -0.347, 0.347, PRECISIONS[type_].exp_degree)]


def exp(x: Expr) -> Expr:
    """2^n is applied in two halves, so that subnormal results and overflow come out of the multiplication."""
    precision = PRECISIONS[x.type]
    lowest, highest = (n * math.log(2) for n in (-precision.bias - precision.mantissa, precision.bias + 2))
    r, twice = reduced(at_most(at_least(x, lowest), highest), 2 * precision.bias)
    half = op("shrui", twice, 1)
    # Multiplying by 0 spares masked scores an underflow, which is slow.
    last = choose(compared("olt", x, lowest), 0.0, power_of_two(op("subi", twice, half), x.type))
    return op("mulf", op("mulf", polynomial(r, exp_series(x.type)), power_of_two(half, x.type)), last)


def flushed_exp(x: Expr) -> Expr:
    """For results that are added to 1 or more: those below three times the least normal number may be 0."""
    bias = PRECISIONS[x.type].bias
    r, n = reduced(at_most(at_least(x, (1 - bias) * math.log(2)), (bias + 1.25) * math.log(2)), bias - 1)
    return op("mulf", polynomial(r, [2 * c for c in exp_series(x.type)]), power_of_two(n, x.type))


def log(x: Expr) -> Expr:
    """x is 2^e (1 + f), with 1 + f within a factor of root 2 of 1; and log(1 + f) is 2 atanh(f / (2 + f))."""
    type_, precision = x.type, PRECISIONS[x.type]
    is_tiny = compared("olt", x, 2.0 ** (1 - precision.bias))
    root = int(np.array(0.5**0.5, f"f{int(type_[1:]) // 8}").view(f"i{int(type_[1:]) // 8}"))
    moved = op("subi", bits_of(select(is_tiny, op("mulf", x, 2.0**precision.mantissa), x)), root)
    f = op("subf", make("bitcast", type_, op("addi", op("andi", moved, 2**precision.mantissa - 1), root)), 1.0)
    whole = op("shrsi", moved, precision.mantissa)
    e = make("sitofp", type_, whole if whole.type == "i32" else make("trunci", "i32", whole))
    e = op("subf", e, choose(is_tiny, precision.mantissa, const(0, type_)))
    s = op("divf", f, op("addf", f, 2.0))
    z = op("mulf", s, s)
    small = fma(
        s, fma(z, polynomial(z, fitted(log_tail, 0.0, 0.0295, precision.log_degree)), make("negf", type_, f)), f
    )
    result = fma(e, precision.ln2[0], fma(e, precision.ln2[1], small))
    special = choose(compared("oeq", x, 0), -math.inf, choose(compared("olt", x, 0), math.nan, x))
    return select(both(compared("ogt", x, 0), compared("olt", x, math.inf)), result, special)


def tanh(x: Expr) -> Expr:
    """u / (u + 2), where u is e^2|x| - 1 computed without cancellation."""
    size = at_most(make("absf", x.type, x), 20.0)
    r, n = reduced(op("addf", size, size), PRECISIONS[x.type].bias)
    scale = power_of_two(n, x.type)
    u = fma(fma(op("mulf", r, r), polynomial(r, exp_series(x.type)[2:]), r), scale, op("subf", scale, 1.0))
    return make("copysign", x.type, op("divf", u, op("addf", u, 2.0)), x)


def erf(x: Expr) -> Expr:
    """An odd polynomial up to 1, and 1 - erfc beyond."""
    precision = PRECISIONS[x.type]
    size = at_most(make("absf", x.type, x), precision.erf_limit)
    square = op("mulf", size, size)
    near = fma(polynomial(square, fitted(erf_tail, 0.0, 1.0, precision.erf_degrees[0])), size, size)
    tail = fitted(log_erfc, -1.5, precision.erf_limit - 2.5, precision.erf_degrees[1])
    far = op("subf", const(1, x.type), flushed_exp(op("subf", polynomial(op("subf", size, 2.5), tail), square)))
    return make("copysign", x.type, select(compared("olt", size, 1.0), near, far), x)


def power(x: Expr, y: Expr) -> Expr | None:
    """As C's pow. An f32 goes through f64, where the error of a logarithm is too small to show. An f64 needs libm."""
    if (n := value_of(y)) in (1, 2, 3, 4):
        return x if n == 1 else op("mulf", power(x, const(n - 1, x.type)) or x, x)
    if x.type != "f32":
        return None
    size = make("absf", "f32", x)
    result = make("truncf", "f32", flushed_exp(op("mulf", make("extf", "f64", y), log(make("extf", "f64", size)))))
    result = choose(op("ori", compared("oeq", y, 0), compared("oeq", size, 1)), 1.0, result)
    is_whole, half = compared("oeq", make("floor", "f32", y), y), op("mulf", y, 0.5)
    result = select(
        both(is_whole, compared("one", make("floor", "f32", half), half)), make("copysign", "f32", result, x), result
    )
    return choose(both(compared("olt", x, 0), compared("ogt", x, -math.inf), negated(is_whole)), math.nan, result)


def expanded(node: Expr) -> Expr | None:
    """`node` in simpler ops, if it is one of these functions."""
    match node.op, node.args:
        case "exp" | "flushed_exp" | "log" | "tanh" | "erf", (x,):
            return {"exp": exp, "flushed_exp": flushed_exp, "log": log, "tanh": tanh, "erf": erf}[node.op](x)
        case "rsqrt", (x,):
            return op("divf", const(1, x.type), make("sqrt", x.type, x))
        case "greater", (x, y):
            return select(compared("ogt", y, x), y, x)
        case "powf", (x, y):
            return power(x, y)
        case "addf", (one, x) if value_of(one) == 1 and x.op == "exp":
            return op("addf", one, flushed_exp(x.args[0]))
    return None
