"""Numbers as the attributes of constant ops."""

from __future__ import annotations

import math

from opgen.runtime import kinds
from opgen.runtime.definition import OpDef
from opgen.runtime.functions import element_of
from opgen.runtime.patterns import Number
from opgen.runtime.values import Container, Tensor, Type


def fitted(number: Number, scalar: Type) -> Number:
    """`number` as a value of `scalar`: integers wrap. Raises ValueError if it has none, or no plain spelling."""
    if not math.isfinite(number) or (not scalar.is_float and number != int(number)):
        raise ValueError(f"{number} is not a constant of {scalar}")
    if scalar.is_float:
        return float(number)
    if not (width := 64 if scalar == "index" else scalar.width):
        raise ValueError(f"{scalar} has no constants")
    low = 0 if scalar.is_unsigned or scalar == "i1" else -(1 << width - 1)
    return (int(number) - low) % (1 << width) + low


def constant_text(constant: OpDef, number: Number, type_: Type) -> str:
    """The attribute by which `constant` gives `number` as a `type_`. Raises ValueError if there is none."""
    kind, scalar = constant.attributes[0].kind, element_of(type_)
    if kind is kinds.BOOL:
        return kinds.BOOL.spell(bool(fitted(number, Type("i1"))))
    if isinstance(kind, kinds.Integer | kinds.Real):
        return kind.spell(fitted(fitted(number, scalar) if scalar.width else number, Type(kind.type)))  # type: ignore[arg-type]
    number = fitted(number, scalar)
    text = kinds.F64.show(number) if scalar.is_float else str(number)
    if kind is kinds.TYPED and scalar == type_:
        return f"{text} : {type_}"
    if kind in (kinds.TYPED, kinds.ELEMENTS) and hasattr(type_, "shape"):
        return f"dense<{text}> : {type_ if isinstance(type_, Container) else Tensor(type_.shape, scalar)}"
    raise ValueError(f"'{constant.name}' cannot hold a number")
