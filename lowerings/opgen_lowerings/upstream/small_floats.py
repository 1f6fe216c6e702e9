"""`--expand-small-floats`: scalar casts of 8-, 6- and 4-bit floats in integer ops, which LLVM can compile."""

from __future__ import annotations

from opgen.runtime.mlir import PassManager, ir
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import F32
from opgen_lowerings.builder import value
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.numerics import FORMATS, SCALE, decode, encode
from opgen_lowerings.fusion.scalars import hole, value_of
from opgen_lowerings.linalg.scalars import ArithBuilder, compare, constant
from opgen_lowerings.replacement import Builder, ops_named, replace_ops

CASTS = ("arith.extf", "arith.truncf")
BYTE = Type("ui8")


def emitted(root: Expr, operand: ir.Value) -> ir.Value:
    """An expression of the plan as arith ops, with `operand` in its hole."""
    values: dict[Expr, ir.Value] = {}
    for node in nodes([root]):
        args = [values[arg] for arg in node.args]
        match node.op:
            case "hole":
                values[node] = operand
            case "const":
                values[node] = constant(value_of(node), node.type)
            case "cmpi" | "cmpf":
                values[node] = compare(node.attr, *args)
            case _:
                values[node] = value(f"arith.{node.op}", args, node.type)
    return values[root]


def is_small(x: ir.Value) -> bool:
    return str(x.type) in (*FORMATS, SCALE)


def expanded(op: ir.OpView) -> Builder | None:
    if not (is_small(op.operands[0]) or is_small(op.results[0])):
        return None

    def build() -> list[ir.Value]:
        x, math = op.operands[0], ArithBuilder(F32)
        source, target = Type(str(x.type)), Type(str(op.results[0].type))
        if is_small(x):
            byte = math.convert(value("arith.bitcast", [x], f"i{source.width}"), Type(f"ui{source.width}"), BYTE)
            x, source = emitted(decode(hole("x", "i8"), source), byte), F32
        if not is_small(op.results[0]):
            return [math.convert(x, source, target)]
        byte = emitted(encode(hole("x", F32), target), math.convert(x, source, F32))
        return [value("arith.bitcast", [math.convert(byte, BYTE, Type(f"ui{target.width}"))], target)]

    return build


def expand_small_floats(module: ir.Module) -> None:
    """A named linalg op has a fixed body, so if one holds such a cast, they all become generic first."""
    holders = {op.operation.parent.name for op in ops_named(module, CASTS) if expanded(op)}
    if any(name.startswith("linalg.") for name in holders - {"linalg.generic"}):
        PassManager.parse("builtin.module(linalg-generalize-named-ops)").run(module.operation)
    replace_ops(module, CASTS, expanded)
