"""`--migraphx-to-tosa`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

from opgen.runtime.decoding import decode_type
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import TosaSkeleton
from opgen_lowerings.conversion import convert_module
from opgen_lowerings.decomposition import Decomposition
from opgen_lowerings.flat import FlatBridges
from opgen_lowerings.shapes import element_of, shape_of
from opgen_lowerings.tosa import emit
from opgen_lowerings.tosa.algebra import TosaAlgebra
from opgen_lowerings.tosa.emit import binary, cast, filled, select, tosa

Value: TypeAlias = ir.Value


def refuse_empty(op: ir.OpView, type_: object) -> None:
    if isinstance(type_, migraphx.Shaped) and 0 in type_.shape:
        raise Refusal(op, f"has the type {type_}, but TOSA has no empty tensors")


def from_the_start(indices: Value, length: int) -> Value:
    indices = cast(indices, "i64") if length >= 2**31 else indices
    zero, size = (filled(shape_of(indices), element_of(indices), n) for n in (0, length))
    return select(binary("greater_equal", indices, zero), indices, binary("add", indices, size))


def in_three(x: Value, axis: int) -> Value:
    """[all before the axis, the axis, all after it]. As in rocMLIR, it is reshaped even if it has that shape."""
    shape = shape_of(x)
    return emit.reshape(x, [prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])])


class ToTosa(Decomposition, TosaSkeleton[Value]):
    algebra: TosaAlgebra

    def lower_op(self, op: ir.OpView) -> Sequence[Value]:
        for result in op.operation.results:
            refuse_empty(op, decode_type(result.type))
        return super().lower_op(op)

    def sigmoid(self, op: migraphx.SigmoidOp, inA: Value) -> Value:
        return self.elementwise(op, lambda math, operands: math.apply("sigmoid", *operands), [inA])

    def nibbles(self, packed: Value, axis: int, is_unsigned: bool) -> Value:
        shape = shape_of(packed)
        high = self.algebra.reshape(packed, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
        both = self.algebra.concat([binary("logical_left_shift", high, 4), high], axis + 1)
        return binary("logical_right_shift" if is_unsigned else "arithmetic_right_shift", both, 4)

    def gather(self, op: migraphx.GatherOp, data: Value, indices: Value) -> Value:
        table = in_three(data, op.axis % len(shape_of(data)))
        (batch, length, width), count = shape_of(table), prod(shape_of(indices))
        rows = self.algebra.tile(emit.reshape(from_the_start(indices, length), [1, count]), [batch, count])
        picked = tosa("gather", [table, rows], [batch, count, width], element_of(data))
        return emit.reshape(picked, op.output_type.shape)

    def scatter_none(self, op: migraphx.ScatterNoneOp, data: Value, indices: Value, updates: Value) -> Value:
        algebra, rank = self.algebra, len(shape_of(data))
        axis = op.axis % rank
        reached = [slice(0, shape_of(data if i == axis else updates)[i]) for i in range(rank)]
        corner = algebra.extract(data, reached)
        # Strides inside a function may be wrong, so only a broadcast that we made shows that indices repeat.
        if prod(algebra.stretched_from.get(indices, shape_of(indices))[axis + 1 :]) == 1:
            return algebra.insert(self.scatter_rows(corner, indices, updates, axis), data, reached)
        order = [*range(axis), *range(axis + 1, rank), axis]
        corner, indices, updates = (algebra.transpose(x, order) for x in (corner, indices, updates))
        patched = self.scatter_rows(corner, indices, updates, rank - 1)
        return algebra.insert(algebra.transpose(patched, list(map(order.index, range(rank)))), data, reached)

    def scatter_rows(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        """The indices do not vary after the axis."""
        algebra, table, rows = self.algebra, in_three(data, axis), in_three(updates, axis)
        (batch, length, width), count = shape_of(table), shape_of(updates)[axis]
        column = emit.reshape(algebra.corner(in_three(indices, axis), (batch, count, 1)), [batch, count])
        column = from_the_start(column, length)
        table = algebra.pad(table, [0, 0, 0], [0, max(count - length, 0), 0])  # TOSA wants no more updates than rows
        patched = tosa("scatter", [table, column, rows], shape_of(table), element_of(data))
        return emit.reshape(algebra.corner(patched, (batch, length, width)), shape_of(data))


class TosaBridges(FlatBridges):
    def outer_type(self, function: ir.OpView, type_: migraphx.Shaped) -> str:
        refuse_empty(function, type_)
        return super().outer_type(function, type_)


def migraphx_to_tosa(module: ir.Module) -> None:
    algebra = TosaAlgebra(has_custom_ops=True)
    convert_module(module, lambda: ToTosa(algebra), TosaBridges(algebra))
