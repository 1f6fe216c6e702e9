"""The structure of a formula, for exports that have an op of their own for a simple one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from opgen.runtime.values import Type


class Step(NamedTuple):
    """A function of further steps; or `operand` or `constant` of a number."""

    function: str
    operands: tuple[Any, ...]


class Tracer:
    def constant(self, value: float) -> Step:
        return Step("constant", (value,))

    def apply(self, function: str, *operands: Step) -> Step:
        return Step(function, operands)

    def cast(self, step: Step, element: Type) -> Step:
        return Step("cast", (step,))


def operand(position: int) -> Step:
    return Step("operand", (position,))


def trace(formula: Callable[..., Any], count: int) -> Step:
    """Of a formula that takes a `Math` and `count` operands."""
    step: Step = formula(Tracer(), *map(operand, range(count)))
    return step
