"""The lowering of each migraphx op that has no `compute`. A value is a tensor of its logical shape, signless."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

import ml_dtypes

from opgen.execution.layout import DTYPES
from opgen.runtime.decoding import encode_type
from opgen.runtime.lowering import Formula, nested
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen.runtime.views import View
from opgen_dialects import migraphx
from opgen_lowerings.arithmetic import F32, Scalar, working
from opgen_lowerings.builder import tensor, value
from opgen_lowerings.conversion import mentions_migraphx
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.products import Products
from opgen_lowerings.linalg.scalars import ArithBuilder, arith
from opgen_lowerings.linalg.steps import checked_indices, compute, converted, reduced, softmax_parts
from opgen_lowerings.linalg.tensors import dimensions, position, reshape, tabulate
from opgen_lowerings.literals import dense_array
from opgen_lowerings.shapes import element_of, placement, shape_of, signless, window

Value: TypeAlias = ir.Value
Reduction = migraphx.ReduceSumOp | migraphx.ReduceMeanOp | migraphx.ReduceMaxOp


class ToLinalg(Products):
    def typed(self, op: View, operands: Sequence[Value | None]) -> list[tuple[Value, Type]]:
        present = [operand for operand in operands if operand is not None]
        return list(zip(present, map(element_of, op.operands), strict=True))

    def elementwise(self, op: View, formula: Formula, operands: Sequence[Value]) -> Value:
        result = op.operation.result
        return compute(
            shape_of(result), element_of(result), self.typed(op, operands), lambda math, *xs: formula(math, xs)
        )

    def foreign(self, op: ir.OpView) -> Sequence[Value]:
        """An op of another dialect is kept, if it does not touch our types."""
        if any(map(mentions_migraphx, nested(op.operation))):
            raise self.missing(op)
        copy = op.operation.clone()
        for inner in nested(copy.operation):
            for i, operand in enumerate(inner.operands):
                inner.operands[i] = self.values.get(operand, operand)
        return list(copy.operation.results)

    def literal(self, op: migraphx.LiteralOp) -> Value:
        shape, element = op.output_type.shape, signless(op.output_type.element)
        data, type_ = op.value.source, encode_type(tensor(shape, element))
        if data.type != type_:
            held = dense_array(data)
            data = ir.DenseElementsAttr.get(
                held.view(f"u{held.itemsize}").copy(), type=encode_type(element), shape=list(shape)
            )
        return value("arith.constant", [], type_, value=data)

    def mlir_as_logical_shape(self, op: migraphx.MlirAsLogicalShapeOp, in_: Value) -> Value:
        return in_

    def mlir_as_underlying_shape(self, op: migraphx.MlirAsUnderlyingShapeOp, in_: Value) -> Value:
        return in_

    def transpose(self, op: migraphx.TransposeOp, input: Value) -> Value:
        return tensors.transpose(input, op.permutation)

    def reshape(self, op: migraphx.ReshapeOp | migraphx.SqueezeOp | migraphx.UnsqueezeOp, input: Value) -> Value:
        return reshape(input, op.output_type.shape)

    squeeze = unsqueeze = reshape

    def broadcast(self, op: migraphx.BroadcastOp | migraphx.MultibroadcastOp, input: Value) -> Value:
        return tensors.broadcast(reshape(input, placement(op)), op.output_type.shape)

    multibroadcast = broadcast

    def slice(self, op: migraphx.SliceOp, input: Value) -> Value:
        return tensors.extract_slice(input, window(op))

    def insert_slice(self, op: migraphx.InsertSliceOp, update: Value, input: Value) -> Value:
        return tensors.insert_slice(update, input, window(op))

    def gather(self, op: migraphx.GatherOp, data: Value, indices: Value) -> Value:
        shape, axis, rank = op.output_type.shape, op.axis % len(shape_of(data)), len(shape_of(indices))

        def body(index: Value) -> Value:
            before, after = map(position, range(axis)), map(position, range(axis + rank, len(shape)))
            return value(
                "tensor.extract", [data, *before, value("arith.index_cast", [index], "index"), *after], element_of(data)
            )

        return tabulate(
            shape,
            element_of(data),
            [(checked_indices(op, indices, shape_of(data)[axis]), dimensions(rank, axis))],
            body,
        )

    def scatter_none(self, op: migraphx.ScatterNoneOp, data: Value, indices: Value, updates: Value) -> Value:
        axis = op.axis % len(shape_of(data))
        return self.anchors.scatter(data, checked_indices(op, indices, shape_of(data)[axis]), updates, axis)

    def reduction(self, op: Reduction, input: Value, function: str, count: int = 1) -> Value:
        shape, element = op.output_type.shape, op.output_type.element
        total = [(reduced(input, element, op.axes, function), working(element))]
        return compute(
            shape, element, total, lambda math, x: x if count == 1 else math.apply("div", x, math.constant(count))
        )

    def reduce_sum(self, op: migraphx.ReduceSumOp, input: Value) -> Value:
        return self.reduction(op, input, "add")

    def reduce_mean(self, op: migraphx.ReduceMeanOp, input: Value) -> Value:
        return self.reduction(op, input, "add", prod(shape_of(input)[axis] for axis in op.axes))

    def reduce_max(self, op: migraphx.ReduceMaxOp, input: Value) -> Value:
        return self.reduction(op, input, "max")

    def softmax(self, op: migraphx.SoftmaxOp, input: Value) -> Value:
        element = op.output_type.element
        return converted(softmax_parts(input, element, op.axis, zero_if_masked=False)[0], working(element), element)

    def quantizelinear(self, op: migraphx.QuantizelinearOp, input: Value, scale: Value, bias: Value | None) -> Value:
        element = op.output_type.element

        def formula(math: ArithBuilder, x: Scalar[Value], step: Scalar[Value], *zero: Scalar[Value]) -> Scalar[Value]:
            y = math.apply("div", x, step)
            if element.is_integer:
                y = math.apply("round", math.apply("select", math.apply("eq", y, y), y, math.constant(0)))
                y = math.cast(y, Type("f64")) if zero and element.width >= 32 else y  # f32 would round the sum
            for point in zero:
                y = math.apply("add", y, math.cast(point, y.element or F32))
            if element.is_float:
                largest = float(ml_dtypes.finfo(DTYPES[element]).max)
                y = math.cast(y, element) if element == "f64" else y
                y = math.apply("min", math.apply("max", y, math.constant(-largest)), math.constant(largest))
            return math.cast(y, element)

        return compute(op.output_type.shape, element, self.typed(op, [input, scale, bias]), formula)

    def dequantizelinear(
        self, op: migraphx.DequantizelinearOp, input: Value, scale: Value, bias: Value | None
    ) -> Value:
        element = op.output_type.element

        def formula(math: ArithBuilder, x: Scalar[Value], step: Scalar[Value], *zero: Scalar[Value]) -> Scalar[Value]:
            x = math.cast(x, working(element))
            for point in zero:
                x = math.apply("sub", x, math.cast(point, working(element)))
            return math.apply("mul", x, step)

        return compute(op.output_type.shape, element, self.typed(op, [input, scale, bias]), formula)

    def unpack(self, op: migraphx.UnpackOp, in_: Value) -> Value:
        source, target, shape, axis = element_of(op.in_), op.out_type.element, shape_of(in_), op.axis
        if source.width == 4:
            return converted(in_, source, target)

        def body(byte: Value) -> Value:
            shift = arith("muli", value("arith.index_cast", [position(axis + 1)], "i8"), 4)
            nibble = value("arith.trunci", [arith("shrui", byte, shift)], "i4")
            return ArithBuilder(target).convert(nibble, Type("ui4" if source.is_unsigned else "si4"), target)

        index = [d for d in dimensions(len(shape) + 1) if d != f"d{axis + 1}"]
        return reshape(
            tabulate((*shape[: axis + 1], 2, *shape[axis + 1 :]), target, [(in_, index)], body), op.out_type.shape
        )
