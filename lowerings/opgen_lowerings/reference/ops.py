"""The meaning of each migraphx op that has no `compute`. A value is its logical array; strides play no part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.execution.layout import DTYPES, Array, largest_finite
from opgen.runtime.lowering import Formula
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen.runtime.views import View
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import ReferenceSkeleton
from opgen_lowerings.arithmetic import working
from opgen_lowerings.literals import dense_array
from opgen_lowerings.reference.algebra import F64, NumPyAlgebra, accumulated, wide
from opgen_lowerings.reference.scalars import convert
from opgen_lowerings.reference.tosa import TosaReference, fail_outside
from opgen_lowerings.shapes import Convolution, element_of, geometry_of, index_fault, placement, shape_of, window
from opgen_lowerings.tosa.reading import held
from opgen_lowerings.tosa.signatures import is_tosa


def checked(op: View, indices: Array, length: int) -> Array:
    fail_outside(indices, range(-length, length), index_fault(op, length))
    return np.where(indices < 0, indices.astype(np.int64) + length, indices)


class Reference(ReferenceSkeleton[Array]):
    def __init__(self) -> None:
        super().__init__()
        self.functions: dict[Any, set[str]] = {}
        """For each elementwise or TOSA op that has run, what it computed on floats."""

    def elementwise(self, op: View, formula: Formula, operands: Sequence[Array]) -> Array:
        algebra, result = NumPyAlgebra(), op.operation.result
        self.functions[op.operation] = algebra.used
        typed = list(zip(operands, map(element_of, op.operands), strict=True))
        return algebra.compute(shape_of(result), element_of(result), typed, lambda math, *xs: formula(math, xs))

    def foreign(self, op: ir.OpView) -> Sequence[Any]:
        if not is_tosa(op):
            raise self.missing(op)
        algebra = NumPyAlgebra()
        self.functions[op.operation] = algebra.used
        results = TosaReference(algebra).lower(op, [self.values[operand] for operand in op.operands])
        pairs = zip(results, op.results, strict=True)
        return [x.view(DTYPES[held(value)]) if isinstance(x, np.ndarray) else x for x, value in pairs]

    def literal(self, op: migraphx.LiteralOp) -> Array:
        return np.broadcast_to(dense_array(op.value.source).view(DTYPES[op.output_type.element]), op.output_type.shape)

    def mlir_as_logical_shape(self, op: migraphx.MlirAsLogicalShapeOp, in_: Array) -> Array:
        return in_.view(DTYPES[op.out_type.element])

    def mlir_as_underlying_shape(self, op: migraphx.MlirAsUnderlyingShapeOp, in_: Array) -> Array:
        return in_.view(DTYPES[op.out_type.element])

    def transpose(self, op: migraphx.TransposeOp, input: Array) -> Array:
        return input.transpose(op.permutation)

    def reshape(self, op: migraphx.ReshapeOp | migraphx.SqueezeOp | migraphx.UnsqueezeOp, input: Array) -> Array:
        return input.reshape(op.output_type.shape)

    squeeze = unsqueeze = reshape

    def broadcast(self, op: migraphx.BroadcastOp | migraphx.MultibroadcastOp, input: Array) -> Array:
        return np.broadcast_to(input.reshape(placement(op)), op.output_type.shape)

    multibroadcast = broadcast

    def slice(self, op: migraphx.SliceOp, input: Array) -> Array:
        return np.asarray(input[tuple(window(op))])

    def insert_slice(self, op: migraphx.InsertSliceOp, update: Array, input: Array) -> Array:
        return NumPyAlgebra().insert(update, input, window(op))

    def gather(self, op: migraphx.GatherOp, data: Array, indices: Array) -> Array:
        return np.asarray(np.take(data, checked(op, indices, data.shape[op.axis]), op.axis))

    def scatter_none(self, op: migraphx.ScatterNoneOp, data: Array, indices: Array, updates: Array) -> Array:
        position: list[Array] = [*np.indices(updates.shape, sparse=True)]
        position[op.axis] = checked(op, indices, data.shape[op.axis])
        result = data.copy()
        if updates.size:
            targets = np.ravel_multi_index(position, data.shape).ravel()[::-1]
            targets, last = np.unique(targets, return_index=True)
            result.ravel()[targets] = updates.ravel()[::-1][last]
        return result

    def reduce_sum(self, op: migraphx.ReduceSumOp | migraphx.ReduceMaxOp, input: Array, function: str = "add") -> Array:
        element = op.output_type.element
        return convert(NumPyAlgebra().reduce(input, element, op.axes, function), working(element), element)

    def reduce_max(self, op: migraphx.ReduceMaxOp, input: Array) -> Array:
        return self.reduce_sum(op, input, "max")

    def reduce_mean(self, op: migraphx.ReduceMeanOp, input: Array) -> Array:
        count = np.prod([input.shape[axis] for axis in op.axes])
        return convert(wide(input).sum(op.axes, keepdims=True) / count, F64, op.output_type.element)

    def softmax(self, op: migraphx.SoftmaxOp, input: Array) -> Array:
        weights = np.exp(wide(input) - wide(input).max(op.axis, keepdims=True, initial=-np.inf))
        return convert(weights / weights.sum(op.axis, keepdims=True), F64, op.output_type.element)

    def quantizelinear(self, op: migraphx.QuantizelinearOp, input: Array, scale: Array, bias: Array | None) -> Array:
        element, real = op.output_type.element, DTYPES[working(element_of(op.input))]
        self.functions[op.operation] = {"div", "round"} if element.is_integer or element.width <= 8 else {"div"}
        quotient = input.astype(real) / scale.astype(real)
        if element.is_integer:
            return convert(wide(np.rint(np.nan_to_num(quotient))) + (0 if bias is None else wide(bias)), F64, element)
        largest = largest_finite(element)
        total = quotient if bias is None else quotient + bias.astype(real)
        return convert(np.clip(wide(total), -largest, largest), F64, element)

    def dequantizelinear(
        self, op: migraphx.DequantizelinearOp, input: Array, scale: Array, bias: Array | None
    ) -> Array:
        element = op.output_type.element
        real = DTYPES[working(element)]
        value = convert(input, element_of(op.input), working(element))
        if bias is not None:
            value = value - convert(bias, element_of(op.bias), working(element))
        return convert(np.asarray(value * scale.astype(real)), working(element), element)

    def unpack(self, op: migraphx.UnpackOp, in_: Array) -> Array:
        source = element_of(op.in_)
        if source.width == 8:
            nibbles = np.stack([in_ << 4, in_], op.axis + 1) >> 4
            in_ = nibbles.reshape(op.out_type.shape)
        return convert(in_, source, op.out_type.element)

    def dot(self, op: migraphx.DotOp | migraphx.QuantDotOp, in_a: Array, in_b: Array) -> Array:
        return accumulated((wide(in_a) @ wide(in_b)).reshape(op.output_type.shape), op.output_type.element)

    def quant_dot(
        self, op: migraphx.QuantDotOp, in_a: Array, in_b: Array, scaleA: Array | None, scaleB: Array | None
    ) -> Array:
        if scaleA is not None and scaleB is not None:
            in_a = wide(in_a) * wide(convert(scaleA, element_of(op.scaleA), Type("f8E8M0FNU")))
            in_b = wide(in_b) * wide(convert(scaleB, element_of(op.scaleB), Type("f8E8M0FNU")))
        return self.dot(op, in_a, in_b)

    def convolution(self, op: Convolution, input: Array, filter: Array) -> Array:
        return NumPyAlgebra().convolve(input, filter, geometry_of(op))

    quant_convolution = backwards_data_convolution = convolution

    def attention(
        self,
        op: migraphx.AttentionOp,
        queries: Array,
        keys: Array,
        values: Array,
        preSoftmaxElemWiseInputs: Sequence[Array],
        currentSeqLen: Array | None,
        prefixOffset: Array | None,
    ) -> tuple[Array, Array | None]:
        keys, values = (np.repeat(x, queries.shape[-3] // x.shape[-3], -3) for x in (keys, values))
        chunks, first = op.splitKV or 1, element_of(op.queries)

        def chunked(x: Array) -> Array:
            """From [..., Sq, Sk] to [..., chunks, Sq, Sk / chunks]."""
            return np.stack(np.split(x, chunks, -1), -3)

        scores = chunked(accumulated(wide(queries) @ wide(keys), first if first.is_float else Type("i32")))
        if len((body := op.preSoftmaxBody.blocks[0]).arguments):
            [scores] = self.lower_block(
                body, [scores if op.splitKV else scores[..., 0, :, :], *preSoftmaxElemWiseInputs]
            )
            scores = scores if op.splitKV else scores[..., None, :, :]
        softmax_type = op.softmaxType or op.result_type.element
        i, j = np.indices((queries.shape[-2], keys.shape[-1]))
        keep = np.ones(queries.shape[:-1] + keys.shape[-1:], np.bool_)
        if "causal" in op.features:
            keep &= j <= (i if prefixOffset is None else i + prefixOffset[..., None, None])
        if currentSeqLen is not None:
            keep &= j <= currentSeqLen[..., None, None]
            keep &= op.slidingWindowSize is None or j + op.slidingWindowSize >= currentSeqLen[..., None, None]
        scores = np.where(chunked(keep), wide(convert(wide(scores), F64, softmax_type)), -np.inf)
        top = scores.max(-1, keepdims=True)
        weights = np.exp(scores - np.where(top == -np.inf, 0, top))
        total = weights.sum(-1, keepdims=True)
        result = (weights / np.where(total == 0, 1, total)) @ np.stack(np.split(wide(values), chunks, -2), -3)
        lse = None if op.lse is None else convert(top + np.log(total), F64, softmax_type).reshape(shape_of(op.lse))
        return convert(result, F64, op.result_type.element).reshape(op.result_type.shape), lse
