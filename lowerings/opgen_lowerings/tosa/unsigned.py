"""Unsigned arithmetic in TOSA's signed ops: the CPU forms of unsigned_cast, unsigned_div and unsigned_max."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_lowerings.shapes import element_of
from opgen_lowerings.tosa.emit import binary, cast, elementwise, select


def flipped(x: ir.Value) -> ir.Value:
    """With the top bit inverted, signed order is unsigned order."""
    return binary("bitwise_xor", x, -(2 ** (element_of(x).width - 1)))


def roomy(element: Type) -> Type:
    """A signed type that holds every value of an unsigned one, of fewer than 64 bits."""
    return Type("i32" if element.width < 32 else "i64")


def widened(x: ir.Value, target: Type) -> ir.Value:
    return binary("bitwise_and", cast(x, target), 2 ** element_of(x).width - 1)


def unsigned_max(x: ir.Value, y: ir.Value) -> ir.Value:
    return flipped(binary("maximum", flipped(x), flipped(y)))


def unsigned_div(x: ir.Value, y: ir.Value) -> ir.Value:
    element = element_of(x)
    if element.width < 64:
        return cast(binary("intdiv", widened(x, roomy(element)), widened(y, roomy(element))), element)
    # Half of x is not negative, and twice its quotient is at most 1 too small. By a y with the top bit set, that is 0.
    guess = binary("logical_left_shift", binary("intdiv", binary("logical_right_shift", x, 1), y), 1)
    guess = binary("mul", guess, cast(binary("greater", y, 0), element))
    rest = binary("sub", x, binary("mul", guess, y))
    return binary("add", guess, cast(binary("greater_equal", flipped(rest), flipped(y)), element))


def unsigned_cast(x: ir.Value, target: Type) -> ir.Value:
    """From an unsigned integer to a wider type; or to one from a float that is not NaN, truncating and saturating."""
    source = element_of(x)
    if source.is_float:
        whole = elementwise("floor", binary("maximum", x, 0.0))
        if target.width < 64:
            return cast(binary("minimum", cast(whole, roomy(target)), 2**target.width - 1), target)
        upper = flipped(cast(binary("sub", whole, 2.0**63), target))
        return select(binary("greater_equal", whole, 2.0**63), upper, cast(whole, target))
    if target.is_integer:
        return widened(x, target)
    if source.width < 64:
        return cast(widened(x, roomy(source)), target)
    half = binary("bitwise_or", binary("logical_right_shift", x, 1), binary("bitwise_and", x, 1))  # rounds as x does
    return select(binary("greater_equal", x, 0), cast(x, target), binary("mul", cast(half, target), 2.0))


PLAIN_FORMS = {"div": unsigned_div, "max": unsigned_max}
