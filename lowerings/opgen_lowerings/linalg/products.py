"""Recognises sums of products among linalg ops, named or generic, by their bodies and indexing maps."""

from __future__ import annotations

from typing import Any

from opgen.runtime.mlir import ir
from opgen_lowerings.builder import producer

Terms = dict[int, int]
"""An affine expression: the coefficient of each loop in it."""


def yielded(op: ir.OpView) -> ir.Value:
    body = op.regions[0].blocks[0].operations
    return body[len(body) - 1].operands[0]


def is_product(op: ir.OpView) -> bool:
    """Whether it adds products of two signed inputs to one tensor, and all have static shapes."""
    types = [x.type for x in op.operands]
    if (len(types), len(op.results), len(op.regions)) != (3, 1, 1):
        return False
    if not all(isinstance(type_, ir.RankedTensorType) and type_.has_static_shape for type_ in types):
        return False
    *inputs, so_far = op.regions[0].blocks[0].arguments
    total = producer(yielded(op), "arith.addf", "arith.addi")
    terms = [x for x in total.operands if x != so_far] if total else []
    if len(terms) != 1 or not (term := producer(terms[0], "arith.mulf", "arith.muli")):
        return False
    factors = {cast.operands[0] if (cast := producer(x, "arith.extf", "arith.extsi")) else x for x in term.operands}
    return len(inputs) == 2 and factors == set(inputs)


def terms_of(expression: Any) -> Terms | None:
    """None unless it is a sum of positive multiples of distinct loops."""
    if isinstance(expression, ir.AffineDimExpr):
        return {expression.position: 1}
    if isinstance(expression, ir.AffineMulExpr) and isinstance(expression.lhs, ir.AffineDimExpr):
        return {expression.lhs.position: expression.rhs.value} if expression.rhs.value > 0 else None
    if isinstance(expression, ir.AffineAddExpr):
        left, right = terms_of(expression.lhs), terms_of(expression.rhs)
        return left | right if left and right and not left.keys() & right.keys() else None
    return None


def accesses(op: ir.OpView) -> list[list[Terms]] | None:
    """For each operand, the index of each dimension."""
    op.verify()  # a named op records its maps when they are first asked for
    maps = op.attributes.get("indexing_maps") or op.attributes.get("linalg.memoized_indexing_maps") or ()
    found = [[terms_of(expression) or {} for expression in attribute.value.results] for attribute in maps]
    if not found and op.operation.name in ("linalg.matmul", "linalg.batch_matmul"):  # their default maps go unrecorded
        batch = [3] * (op.operation.name == "linalg.batch_matmul")
        return [[{loop: 1} for loop in (*batch, *loops)] for loops in ((0, 2), (2, 1), (0, 1))]
    return found if found and all(map(all, found)) else None
