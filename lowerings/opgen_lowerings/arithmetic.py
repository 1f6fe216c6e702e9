"""The typing of `compute` formulas, which every target follows.

Floats narrower than f32 are computed in f32, and integers narrower than a byte in a byte; the result is rounded once.
A constant takes the type of what it is combined with. Operands of unlike types meet in the result's type.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from opgen.runtime.values import Type
from opgen_lowerings.shapes import integer_range

V = TypeVar("V")
F32, BOOL = Type("f32"), Type("i1")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
REAL_FUNCTIONS = ("erf", "exp", "log", "rsqrt", "sqrt", "tanh")
ROUNDINGS = ("ceil", "floor", "round")


@dataclass(frozen=True)
class Scalar(Generic[V]):
    """A target's value with its type, which keeps the signedness; or, with no type, a Python number."""

    value: V | float
    element: Type | None = None


def working(element: Type) -> Type:
    if element.is_float:
        return element if element == "f64" else F32
    return element if element.width >= 8 else Type("ui8" if integer_range(element)[0] == 0 else "si8")


class Arithmetic(Generic[V]):
    """A `Math` for one op. A target supplies the three primitives."""

    def __init__(self, result: Type) -> None:
        self.result = result

    def working(self, element: Type) -> Type:
        return working(element)

    def literal(self, number: float, element: Type) -> V:
        raise NotImplementedError

    def convert(self, value: V, source: Type, target: Type, may_stay_wide: bool = False) -> V:
        """As `migraphx.convert`. `may_stay_wide` marks a rounding that fusion is free to leave out."""
        raise NotImplementedError

    def primitive(self, function: str, element: Type, *operands: V) -> V:
        """All operands have the type `element`, but for the condition of a select.

        Besides the functions of `compute` there are and, or, xor, shl and shr, for shifts by less than the width.
        """
        raise NotImplementedError

    def constant(self, value: float) -> Scalar[V]:
        return Scalar(value)

    def value(self, scalar: Scalar[V], element: Type, may_stay_wide: bool = False) -> V:
        if scalar.element is None:
            assert isinstance(scalar.value, int | float)
            low, high = integer_range(element) if element.is_integer else (None, None)
            number = scalar.value if low is None or high is None else max(low, min(high, int(scalar.value)))
            wide = self.working(element)
            return (
                self.convert(self.literal(number, wide), wide, element)
                if wide != element
                else self.literal(number, element)
            )
        value: V = scalar.value  # type: ignore[assignment]
        return value if scalar.element == element else self.convert(value, scalar.element, element, may_stay_wide)

    def cast(self, scalar: Scalar[V], element: Type) -> Scalar[V]:
        return Scalar(self.value(scalar, element), element)

    def finish(self, scalar: Scalar[V]) -> V:
        return self.value(scalar, self.result, may_stay_wide=True)

    def meeting_type(self, operands: tuple[Scalar[V], ...], is_real: bool = False) -> Type:
        types = {self.working(scalar.element) for scalar in operands if scalar.element}
        element = types.pop() if len(types) == 1 else self.working(self.result)
        fractional = any(
            isinstance(scalar.value, float) and not scalar.element and scalar.value % 1 for scalar in operands
        )
        return F32 if element.is_integer and (is_real or fractional) else element

    def apply(self, function: str, *operands: Scalar[V]) -> Scalar[V]:
        if function == "cast":
            return self.cast(operands[0], self.result)
        if function == "neg" and isinstance(operands[0].value, int | float) and operands[0].element is None:
            return Scalar(-operands[0].value)
        if function == "select":
            test, yes, no = operands
            test = test if test.element == BOOL else self.apply("ne", test, Scalar(0))
            element = yes.element if yes.element and yes.element == no.element else self.meeting_type((yes, no))
            values = self.value(test, BOOL), self.value(yes, element), self.value(no, element)
            return Scalar(self.primitive(function, element, *values), element)
        element = self.meeting_type(operands, function in REAL_FUNCTIONS)
        if function in ROUNDINGS and element.is_integer:
            return operands[0]
        result = self.primitive(function, element, *(self.value(scalar, element) for scalar in operands))
        return Scalar(result, BOOL if function in COMPARISONS else element)
