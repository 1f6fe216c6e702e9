"""The methods of lowering skeletons, and the formulas that those with `compute` call."""

from __future__ import annotations

import keyword
import re
from typing import Any

from opgen.emit.functions import Function, Functions, shaped_like
from opgen.spec.model import Op

SKELETON_MEMBERS = {"values", "elementwise", "foreign", "missing", "lower_op", "lower_block", "ir", "tuple"}
SKELETON_MEMBERS |= {"run", "retype", "converted", "convert_type", "dict", "str", "partial"}


def method_name(op: Op) -> str:
    return op.stem + "_" * (op.stem in SKELETON_MEMBERS or keyword.iskeyword(op.stem))


def head(op: Op, value: str = "V", by_keyword: bool = False) -> str:
    """The first line of an op's method, for lowered values of the type `value`."""
    parameters = "".join(f", {port.id}: {shaped_like(port, value)}" for port in op.operands)
    results = [shaped_like(port, value) for port in op.results]
    returns = f"tuple[{', '.join(results)}]" if len(results) > 1 else "".join(results) or "None"
    return f"def {method_name(op)}(self, op: {op.view}{', *' * by_keyword}{parameters}) -> {returns}:"


def method(op: Op, formulas: Functions) -> dict[str, Any]:
    """An op's method in a lowering skeleton."""
    body = "raise self.missing(op)"
    if op.compute:
        numbers = [attribute for attribute in op.attributes if f"math.constant({attribute.id})" in op.compute]
        names = [port.id if re.search(rf"\b{port.id}\b(?!\")", op.compute) else "_" for port in op.operands]
        parameters = ["math: Math[S]", "operands: Sequence[S]", *(f"{number.id}: float" for number in numbers)]
        formula = formulas.add(
            Function(
                f"compute_{op.stem}", parameters, "S", [f"[{', '.join(names)}] = operands", f"return {op.compute}"]
            )
        )
        bound = f"partial({formula}, {', '.join(f'{n.id}=op.{n.id}' for n in numbers)})" if numbers else formula
        body = f"return self.elementwise(op, {bound}, [{', '.join(port.id for port in op.operands)}])"
    return {
        "model": op,
        "name": method_name(op),
        "head": head(op),
        "keywords": head(op, by_keyword=True),
        "body": body,
        "ends": "terminator" in op.native,
    }
