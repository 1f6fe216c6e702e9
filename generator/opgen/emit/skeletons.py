"""The methods of lowering skeletons, and the formulas that those with `compute` call."""

from __future__ import annotations

import keyword
import re
from typing import Any

from opgen.emit.functions import Function, Functions, shaped_like
from opgen.spec.model import Op

SKELETON_MEMBERS = {"values", "elementwise", "foreign", "missing", "lower_op", "lower_block", "ir", "tuple"}


def method_name(op: Op) -> str:
    return op.stem + "_" * (op.stem in SKELETON_MEMBERS or keyword.iskeyword(op.stem))


def method(op: Op, formulas: Functions) -> dict[str, Any]:
    """An op's method in a lowering skeleton."""
    returns = [shaped_like(port, "V") for port in op.results]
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
        "model": op, "name": method_name(op), "body": body,
        "parameters": [f"{port.id}: {shaped_like(port, 'V')}" for port in op.operands],
        "returns": f"tuple[{', '.join(returns)}]" if len(returns) > 1 else "".join(returns) or "None",
    }  # fmt: skip
