"""The meaning of TOSA's elementwise ops, and of rocMLIR's custom ones, as formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from opgen_lowerings.arithmetic import BOOL, Arithmetic, Scalar

Math: TypeAlias = Arithmetic[Any]
Number: TypeAlias = Scalar[Any]
Formula: TypeAlias = Callable[..., Number]
FUNCTIONS = {
    **{name: name for name in "add sub pow abs ceil floor erf exp log rsqrt tanh select".split()},
    "intdiv": "div", "maximum": "max", "minimum": "min", "negate": "neg",
    "equal": "eq", "greater": "gt", "greater_equal": "ge", "unsigned_div": "div", "unsigned_max": "max",
    **{f"{kind}_{name}": name for kind in ("bitwise", "logical") for name in ("and", "or", "xor")},
}  # fmt: skip
UNSIGNED = ("unsigned_cast", "unsigned_div", "unsigned_max", "logical_right_shift")
"""These take their integers to be unsigned."""


def function(name: str) -> Formula:
    return lambda math, *operands: math.apply(name, *operands)


def shift(name: str) -> Formula:
    """TOSA leaves a shift by the width or more undefined."""
    return lambda math, x, y: math.apply(name, x, math.apply("and", y, math.constant(math.result.width - 1)))


def rounding_cast(math: Math, x: Number) -> Number:
    if math.result == BOOL:
        return math.apply("ne", x, math.constant(0))
    rounds = math.result.is_integer and x.element is not None and x.element.is_float
    return math.cast(math.apply("round", x) if rounds else x, math.result)


def reciprocal(math: Math, x: Number) -> Number:
    return math.apply("div", math.constant(1), x)


def sigmoid(math: Math, x: Number) -> Number:
    return reciprocal(math, math.apply("add", math.constant(1), math.apply("exp", math.apply("neg", x))))


def clamp(low: float, high: float) -> Formula:
    return lambda math, x: math.apply("min", math.apply("max", x, math.constant(low)), math.constant(high))


FORMULAS: dict[str, Formula] = {
    **{name: function(own) for name, own in FUNCTIONS.items()},
    "mul": lambda math, x, y: math.apply("mul", math.cast(x, math.result), math.cast(y, math.result)),
    "logical_not": lambda math, x: math.apply("eq", x, math.constant(0)),
    "bitwise_not": lambda math, x: math.apply("sub", math.apply("neg", x), math.constant(1)),
    "logical_left_shift": shift("shl"),
    "logical_right_shift": shift("shr"),
    "arithmetic_right_shift": shift("shr"),
    "identity": lambda math, x: x,
    "cast": rounding_cast,
    "unsigned_cast": function("cast"),
    "fp_to_int_cast": function("cast"),
    "reciprocal": reciprocal,
    "sigmoid": sigmoid,
}
