"""Formulas as TOSA ops on whole tensors, with opgen's meaning where TOSA's is undefined."""

from __future__ import annotations

from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import BOOL, COMPARISONS, Arithmetic, working
from opgen_lowerings.literals import splat_value
from opgen_lowerings.shapes import element_of, shape_of
from opgen_lowerings.tosa.emit import binary, cast, elementwise, filled, select
from opgen_lowerings.tosa.unsigned import PLAIN_FORMS, flipped, unsigned_cast
from opgen_lowerings.tracing import Step

Value: TypeAlias = ir.Value
RENAMED = {
    "max": "maximum", "min": "minimum", "neg": "negate", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "shl": "logical_left_shift",
}  # fmt: skip
EXACT = {"max", "min", "neg", "abs", "floor", "ceil", "select", *COMPARISONS}


def is_exact(step: Step) -> bool:
    if step.function == "constant":
        return step.operands[0] in range(-256, 257)
    return step.function == "operand" or (step.function in EXACT and all(map(is_exact, step.operands)))


def rounds_once(step: Step) -> bool:
    """Whether a formula's TOSA ops give the same in f16 or bf16 as in f32."""
    if step.function == "div":
        return step.operands[0] == Step("constant", (1,)) and is_exact(step.operands[1])
    return is_exact(step) or (step.function not in ("sqrt", "round", "constant") and all(map(is_exact, step.operands)))


def compared(function: str, x: Value, y: Value) -> Value:
    if function == "ne":
        return elementwise("logical_not", binary("equal", x, y))
    name = {"eq": "equal", "gt": "greater", "lt": "greater"}.get(function, "greater_equal")
    return binary(name, y, x) if function[0] == "l" else binary(name, x, y)


def rounded(x: Value) -> Value:
    """To even, as a cast does. A float too large for that is already whole."""
    element = element_of(x)
    is_whole = binary("greater_equal", elementwise("abs", x), 2.0 ** (element.width - 2))
    kept = elementwise("logical_or", is_whole, compared("ne", x, x))
    return select(kept, x, cast(cast(x, f"i{element.width}"), element))


def power(x: Value, y: Value, element: Type) -> Value:
    """By squaring, once for each bit of the exponent."""
    one = result = filled([1] * len(shape_of(x)), element, 1)
    square = x
    for bit in range(element.width - (not element.is_unsigned)):
        square = binary("mul", square, square) if bit else square
        is_clear = binary("equal", binary("bitwise_and", y, 2**bit), 0)
        result = binary("mul", result, select(is_clear, one, square))
    if element.is_unsigned:
        return result
    survives = elementwise("logical_or", binary("greater_equal", y, 0), binary("equal", elementwise("abs", x), 1))
    return binary("mul", result, cast(survives, element))


class TosaArithmetic(Arithmetic[Value]):
    def __init__(self, result: Type, rank: int, stays_narrow: bool, has_custom_ops: bool) -> None:
        super().__init__(result)
        self.rank, self.stays_narrow, self.has_custom_ops = rank, stays_narrow, has_custom_ops

    def working(self, element: Type) -> Type:
        return element if self.stays_narrow and element == self.result else working(element)

    def literal(self, number: float, element: Type) -> Value:
        return filled([1] * self.rank, element, number)

    def unsigned_cast(self, x: Value, target: Type) -> Value:
        return elementwise("unsigned_cast", x, element=target) if self.has_custom_ops else unsigned_cast(x, target)

    def unsigned(self, function: str, x: Value, y: Value) -> Value:
        return elementwise(f"unsigned_{function}", x, y) if self.has_custom_ops else PLAIN_FORMS[function](x, y)

    def convert(self, value: Value, source: Type, target: Type, may_stay_wide: bool = False) -> Value:
        if source.is_integer:
            if target == BOOL:
                return cast(binary("bitwise_and", value, 1), BOOL)
            wide = working(target) if target.is_float else target
            extends = source.is_unsigned and (target.is_float or source.width < target.width)
            return cast(self.unsigned_cast(value, wide) if extends else cast(value, wide), target)
        value = cast(value, working(source))
        if target.is_integer or target.width < 8:
            value = select(compared("ne", value, value), 0.0, value)
        if target.is_float:
            return cast(cast(value, working(target)), target)
        if target == BOOL:
            return binary("greater_equal", value, 1.0)
        if target.is_unsigned:
            return self.unsigned_cast(value, target)
        truncated = select(binary("greater", value, 0.0), elementwise("floor", value), elementwise("ceil", value))
        return cast(truncated, target)

    def primitive(self, function: str, element: Type, *operands: Value) -> Value:
        x, y = operands[0], operands[-1]
        if function in COMPARISONS:
            is_ordered = element.is_unsigned and function not in ("eq", "ne")
            return compared(function, flipped(x), flipped(y)) if is_ordered else compared(function, x, y)
        match function, "float" if element.is_float else "unsigned" if element.is_unsigned else "signed":
            case "div", "float":
                inverse = elementwise("reciprocal", y)
                return inverse if splat_value(x) == 1 else binary("mul", x, inverse)
            case "sqrt", _:
                return elementwise("reciprocal", elementwise("rsqrt", x))
            case "round", _:
                return rounded(x)
            case "div", _:
                return self.quotient(x, y, element)
            case "pow", "signed" | "unsigned":
                return power(x, y, element)
            case "neg", "signed" | "unsigned":
                return binary("sub", self.literal(0, element), x)
            case "abs", "unsigned":
                return x
            case "max", "unsigned":
                return self.unsigned("max", x, y)
            case "min", "unsigned":
                return select(binary("greater", flipped(x), flipped(y)), y, x)
            case "shr", sign:
                return binary("logical_right_shift" if sign == "unsigned" else "arithmetic_right_shift", x, y)
        return elementwise(RENAMED.get(function, function), *operands)

    def quotient(self, x: Value, y: Value, element: Type) -> Value:
        """0 for a zero divisor. The most negative number over -1 wraps round."""
        by_zero = binary("equal", y, 0)
        divisor = select(by_zero, 1, y)
        if element.is_unsigned:
            return select(by_zero, 0, self.unsigned("div", x, divisor))
        if element.width < 32:
            return select(by_zero, 0, cast(binary("intdiv", cast(x, "i32"), cast(divisor, "i32")), element))
        negates = binary("equal", y, -1)
        safe = binary("intdiv", x, select(negates, 1, divisor))
        return select(by_zero, 0, select(negates, self.primitive("neg", element, x), safe))
