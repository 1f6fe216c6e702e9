"""Creates single TOSA ops, at the current insertion point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import quote
from opgen_lowerings.builder import tensor, value
from opgen_lowerings.literals import splat
from opgen_lowerings.shapes import element_of, shape_of, signless

DOMAIN = "rocmlir"


def tosa(name: str, operands: Sequence[ir.Value], shape: Sequence[int], element: str, **attributes: Any) -> ir.Value:
    return value(f"tosa.{name}", operands, tensor(shape, signless(element)), **attributes)


def custom(name: str, operands: Sequence[ir.Value], shape: Sequence[int], element: str, **attributes: Any) -> ir.Value:
    names = {"domain_name": quote(DOMAIN), "implementation_attrs": '""', "operator_name": quote(name)}
    return tosa("custom", operands, shape, element, **names, **attributes)


def const(data: ir.Attribute) -> ir.Value:
    return value("tosa.const", [], data.type, values=data)


def filled(shape: Sequence[int], element: str, number: float) -> ir.Value:
    return const(splat(shape, element, number))


def zero_like(x: ir.Value) -> ir.Value:
    """A zero point, or a value to pad with."""
    return filled([1], element_of(x), 0)


def const_shape(lengths: Sequence[int]) -> ir.Value:
    data = f"dense<{list(lengths) or ''}> : tensor<{len(lengths)}xindex>"
    return value("tosa.const_shape", [], f"!tosa.shape<{len(lengths)}>", values=data)


def reshape(x: ir.Value, shape: Sequence[int]) -> ir.Value:
    return tosa("reshape", [x, const_shape(shape)], shape, element_of(x))


def elementwise(name: str, *operands: ir.Value, element: str | None = None) -> ir.Value:
    """The operands have one rank, and broadcast. By default the result has the element type of the last."""
    shape, element = np.broadcast_shapes(*map(shape_of, operands)), element or element_of(operands[-1])
    if name == "mul":
        operands = (*operands, filled([1], "i8", 0))
    elif name == "negate":
        operands = (*operands, *[zero_like(operands[0])] * 2)
    if name.startswith("unsigned_"):
        return custom(name, operands, shape, element)
    return tosa(name, operands, shape, element, **({"round": "false"} if name == "arithmetic_right_shift" else {}))


def binary(name: str, x: ir.Value, y: ir.Value | float) -> ir.Value:
    other = filled([1] * len(shape_of(x)), element_of(x), y) if isinstance(y, int | float) else y
    return elementwise(name, x, other, element="i1" if name in ("equal", "greater", "greater_equal") else None)


def select(test: ir.Value, yes: ir.Value | float, no: ir.Value) -> ir.Value:
    other = filled([1] * len(shape_of(no)), element_of(no), yes) if isinstance(yes, int | float) else yes
    return elementwise("select", test, other, no)


def cast(x: ir.Value, element: str) -> ir.Value:
    return x if element_of(x) == signless(element) else elementwise("cast", x, element=element)
