"""The migraphx ops that every conversion takes apart in the same way. A value is a tensor of its logical shape."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

from opgen.execution.layout import largest_finite
from opgen.runtime.lowering import Formula, nested
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen.runtime.views import View
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import Skeleton
from opgen_lowerings.algebra import IrAlgebra, tuning_of
from opgen_lowerings.arithmetic import Arithmetic, Scalar, working
from opgen_lowerings.attention import key_bounds, softmax_parts, spelled_out
from opgen_lowerings.conversion import mentions_migraphx
from opgen_lowerings.literals import retyped, splat
from opgen_lowerings.shapes import Convolution, element_of, geometry_of, placement, shape_of, signless, window

Value: TypeAlias = ir.Value
Reduction = migraphx.ReduceSumOp | migraphx.ReduceMeanOp | migraphx.ReduceMaxOp


def typed(op: View, operands: Sequence[Value | None]) -> list[tuple[Value, Type]]:
    present = [operand for operand in operands if operand is not None]
    return list(zip(present, map(element_of, op.operands), strict=True))


class Decomposition(Skeleton[Value]):
    """A subclass adds gather, scatter_none, and unpack from bytes."""

    def __init__(self, algebra: IrAlgebra) -> None:
        super().__init__()
        self.algebra = algebra

    def lower_op(self, op: ir.OpView) -> Sequence[Value]:
        self.algebra.tuning = tuning_of(op)
        return super().lower_op(op)

    def elementwise(self, op: View, formula: Formula, operands: Sequence[Value]) -> Value:
        result = op.operation.result
        return self.algebra.compute(
            shape_of(result), element_of(result), typed(op, operands), lambda math, *xs: formula(math, xs)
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
        return self.algebra.constant(retyped(op.value.source, op.output_type.shape, op.output_type.element))

    def mlir_as_logical_shape(self, op: migraphx.MlirAsLogicalShapeOp, in_: Value) -> Value:
        return self.algebra.with_sign(in_, op.out_type.element)

    def mlir_as_underlying_shape(self, op: migraphx.MlirAsUnderlyingShapeOp, in_: Value) -> Value:
        return self.algebra.with_sign(in_, signless(op.out_type.element))

    def transpose(self, op: migraphx.TransposeOp, input: Value) -> Value:
        return self.algebra.transpose(input, op.permutation)

    def reshape(self, op: migraphx.ReshapeOp | migraphx.SqueezeOp | migraphx.UnsqueezeOp, input: Value) -> Value:
        return self.algebra.reshape(input, op.output_type.shape)

    squeeze = unsqueeze = reshape

    def broadcast(self, op: migraphx.BroadcastOp | migraphx.MultibroadcastOp, input: Value) -> Value:
        return self.algebra.broadcast(self.algebra.reshape(input, placement(op)), op.output_type.shape)

    multibroadcast = broadcast

    def slice(self, op: migraphx.SliceOp, input: Value) -> Value:
        return self.algebra.extract(input, window(op))

    def insert_slice(self, op: migraphx.InsertSliceOp, update: Value, input: Value) -> Value:
        return self.algebra.insert(update, input, window(op))

    def reduction(self, op: Reduction, input: Value, function: str, count: int = 1) -> Value:
        shape, element = op.output_type.shape, op.output_type.element
        total = self.algebra.reduce(input, element, op.axes, function)
        if count == 1:
            return self.algebra.converted(total, shape, working(element), element)
        return self.algebra.compute(
            shape, element, [(total, working(element))], lambda math, x: math.apply("div", x, math.constant(count))
        )

    def reduce_sum(self, op: migraphx.ReduceSumOp, input: Value) -> Value:
        return self.reduction(op, input, "add")

    def reduce_mean(self, op: migraphx.ReduceMeanOp, input: Value) -> Value:
        return self.reduction(op, input, "add", prod(shape_of(input)[axis] for axis in op.axes))

    def reduce_max(self, op: migraphx.ReduceMaxOp, input: Value) -> Value:
        return self.reduction(op, input, "max")

    def softmax(self, op: migraphx.SoftmaxOp, input: Value) -> Value:
        element = op.output_type.element
        probabilities = softmax_parts(self.algebra, input, element, op.axis, zero_if_masked=False)[0]
        return self.algebra.converted(probabilities, shape_of(input), working(element), element)

    def quantizelinear(self, op: migraphx.QuantizelinearOp, input: Value, scale: Value, bias: Value | None) -> Value:
        element = op.output_type.element
        real = Type("f64") if element.is_integer and element.width >= 32 else working(element_of(op.input))

        def formula(math: Arithmetic[Any], x: Scalar[Any], step: Scalar[Any], *zero: Scalar[Any]) -> Scalar[Any]:
            y = math.apply("div", x, step)
            if element.is_integer:
                y = math.apply("round", math.apply("select", math.apply("eq", y, y), y, math.constant(0)))
            for point in zero:  # f32 would round a sum of 32 bits
                y = math.apply("add", math.cast(y, real), math.cast(point, real))
            if element.is_float:
                largest = largest_finite(element)
                y = math.cast(y, element) if element == "f64" else y
                y = math.apply("min", math.apply("max", y, math.constant(-largest)), math.constant(largest))
            return math.cast(y, element)

        return self.algebra.compute(op.output_type.shape, element, typed(op, [input, scale, bias]), formula)

    def dequantizelinear(
        self, op: migraphx.DequantizelinearOp, input: Value, scale: Value, bias: Value | None
    ) -> Value:
        element = op.output_type.element

        def formula(math: Arithmetic[Any], x: Scalar[Any], step: Scalar[Any], *zero: Scalar[Any]) -> Scalar[Any]:
            x = math.cast(x, working(element))
            for point in zero:
                x = math.apply("sub", x, math.cast(point, working(element)))
            return math.apply("mul", x, step)

        return self.algebra.compute(op.output_type.shape, element, typed(op, [input, scale, bias]), formula)

    def unpack(self, op: migraphx.UnpackOp, in_: Value) -> Value:
        source, result = element_of(op.in_), op.out_type
        if source.width == 8:
            in_ = self.algebra.reshape(self.nibbles(in_, op.axis, source.is_unsigned), result.shape)
        return self.algebra.converted(in_, result.shape, source, result.element)

    def nibbles(self, packed: Value, axis: int, is_unsigned: bool) -> Value:
        """The low and the high nibble of each byte, as bytes, along a new dimension after `axis`."""
        raise NotImplementedError

    def dot(self, op: migraphx.DotOp, in_a: Value, in_b: Value) -> Value:
        return self.algebra.product(in_a, in_b, op.output_type.element)

    def quant_dot(
        self, op: migraphx.QuantDotOp, in_a: Value, in_b: Value, scaleA: Value | None, scaleB: Value | None
    ) -> Value:
        def formula(math: Arithmetic[Any], x: Scalar[Any], scale: Scalar[Any]) -> Scalar[Any]:
            return math.apply("mul", x, math.cast(scale, Type("f8E8M0FNU")))

        def scaled(x: Value, scale: Value | None) -> Value:
            """bf16 holds a 4-bit float times a power of two exactly."""
            if scale is None:
                return x
            return self.algebra.compute(shape_of(x), Type("bf16"), [(v, element_of(v)) for v in (x, scale)], formula)

        return self.algebra.product(scaled(in_a, scaleA), scaled(in_b, scaleB), op.output_type.element)

    def convolution(self, op: Convolution, input: Value, filter: Value) -> Value:
        if 0 in shape_of(input) + shape_of(filter):  # linalg's verifier finds fault with the bounds of empty windows
            return self.algebra.constant(splat(op.output_type.shape, op.output_type.element, 0))
        return self.algebra.convolve(input, filter, geometry_of(op))

    quant_convolution = backwards_data_convolution = convolution

    def attention(
        self,
        op: migraphx.AttentionOp,
        queries: Value,
        keys: Value,
        values: Value,
        preSoftmaxElemWiseInputs: Sequence[Value],
        currentSeqLen: Value | None,
        prefixOffset: Value | None,
    ) -> tuple[Value, Value | None]:
        def body(scores: Value) -> Value:
            return self.lower_block(op.preSoftmaxBody.blocks[0], [scores, *preSoftmaxElemWiseInputs])[0]

        return spelled_out(self.algebra, op, (queries, keys, values), body, key_bounds(op, currentSeqLen, prefixOffset))
