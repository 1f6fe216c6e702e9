"""The lowering that execution starts with: migraphx and TOSA ops as linalg on logical tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import LinalgSkeleton
from opgen_lowerings.builder import value
from opgen_lowerings.decomposition import Decomposition
from opgen_lowerings.linalg.algebra import LinalgAlgebra, checked
from opgen_lowerings.linalg.scalars import arith
from opgen_lowerings.linalg.tensors import dimensions, position, tabulate
from opgen_lowerings.linalg.tosa import TosaToLinalg
from opgen_lowerings.shapes import element_of, index_fault, shape_of
from opgen_lowerings.tosa.signatures import is_tosa

Value: TypeAlias = ir.Value


def from_the_start(op: migraphx.GatherOp | migraphx.ScatterNoneOp, indices: Value) -> Value:
    length = shape_of(op.data)[op.axis]
    return checked(indices, range(-length, length), index_fault(op, length))


class MigraphxToLinalg(Decomposition, LinalgSkeleton[Value]):
    algebra: LinalgAlgebra

    def gather(self, op: migraphx.GatherOp, data: Value, indices: Value) -> Value:
        shape, axis, rank = op.output_type.shape, op.axis % len(shape_of(data)), len(shape_of(indices))

        def body(index: Value) -> Value:
            before, after = map(position, range(axis)), map(position, range(axis + rank, len(shape)))
            return value(
                "tensor.extract", [data, *before, value("arith.index_cast", [index], "index"), *after], element_of(data)
            )

        return tabulate(shape, element_of(data), [(from_the_start(op, indices), dimensions(rank, axis))], body)

    def scatter_none(self, op: migraphx.ScatterNoneOp, data: Value, indices: Value, updates: Value) -> Value:
        return self.algebra.scatter(data, from_the_start(op, indices), updates, op.axis % len(shape_of(data)))

    def nibbles(self, packed: Value, axis: int, is_unsigned: bool) -> Value:
        def body(byte: Value) -> Value:
            shift = arith("muli", value("arith.index_cast", [position(axis + 1)], "i8"), 4)
            nibble = value("arith.trunci", [arith("shrui", byte, shift)], "i4")
            return value("arith.extui" if is_unsigned else "arith.extsi", [nibble], "i8")

        shape = shape_of(packed)
        index = [d for d in dimensions(len(shape) + 1) if d != f"d{axis + 1}"]
        return tabulate((*shape[: axis + 1], 2, *shape[axis + 1 :]), Type("i8"), [(packed, index)], body)


class ToLinalg(MigraphxToLinalg):
    def foreign(self, op: ir.OpView) -> Sequence[Value]:
        if not is_tosa(op):
            return super().foreign(op)
        return TosaToLinalg(self.algebra).lower(op, [self.values[operand] for operand in op.operands])
