"""The lowering of each migraphx op that has no `compute`. A value is a tensor of its logical shape, signless."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import TypeAlias

import ml_dtypes

from opgen.execution.layout import DTYPES
from opgen.runtime.decoding import encode_type
from opgen.runtime.lowering import Formula
from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import quote
from opgen.runtime.values import Ints, Type
from opgen.runtime.views import View
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import LinalgSkeleton
from opgen_lowerings.arithmetic import F32, Scalar, working
from opgen_lowerings.builder import create, tensor, value
from opgen_lowerings.conversion import mentions_migraphx, nested
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.anchors import Anchors
from opgen_lowerings.linalg.scalars import ArithBuilder, arith, compare, constant, select
from opgen_lowerings.linalg.tensors import dimensions, pointwise, position, reshape, tabulate
from opgen_lowerings.literals import dense_array
from opgen_lowerings.shapes import element_of, integer_range, placement, shape_of, signless, window

Value: TypeAlias = ir.Value
Reduction = migraphx.ReduceSumOp | migraphx.ReduceMeanOp | migraphx.ReduceMaxOp
Convolution = migraphx.ConvolutionOp | migraphx.QuantConvolutionOp | migraphx.BackwardsDataConvolutionOp


def compute(
    shape: Ints, element: Type, operands: Sequence[tuple[Value, Type]], formula: Callable[..., Scalar[Value]]
) -> Value:
    """`formula` takes an `ArithBuilder`, and a scalar of each operand."""
    math = ArithBuilder(element)

    def body(*scalars: Value) -> Value:
        return math.finish(formula(math, *(Scalar(x, type_) for x, (_, type_) in zip(scalars, operands, strict=True))))

    return pointwise(shape, element, [operand for operand, _ in operands], body)


def converted(x: Value, source: Type, target: Type) -> Value:
    """A change of type that fusion may leave wide."""
    return x if source == target else compute(shape_of(x), target, [(x, source)], lambda math, scalar: scalar)


def reduced(x: Value, element: Type, axes: Sequence[int], function: str) -> Value:
    """In the working type of `element`. The axes stay, with length 1."""
    shape, wide = shape_of(x), working(element)
    kept = [i for i in range(len(shape)) if i not in axes and i - len(shape) not in axes]
    start = 0 if function == "add" else -inf if wide.is_float else integer_range(wide)[0]
    output = tensors.filled([shape[i] for i in kept], wide, start), [f"d{i}" for i in kept]
    math = ArithBuilder(wide)
    total = tensors.generic(
        [(x, dimensions(len(shape)))], output, len(shape),
        lambda item, so_far: math.primitive(function, wide, so_far, math.value(Scalar(item, element), wide)),
    )  # fmt: skip
    return reshape(total, [n if i in kept else 1 for i, n in enumerate(shape)])


def softmax_parts(x: Value, element: Type, axis: int, zero_if_masked: bool) -> tuple[Value, Value, Value]:
    """The probabilities, each row's maximum, and its sum of exponentials; all in the working type."""
    shape, wide = shape_of(x), working(element)
    x = converted(x, element, wide)
    top = reduced(x, wide, [axis], "max")

    def unless(scalar: Value, bad: float, good: float) -> Value:
        return (
            select(compare("oeq", scalar, constant(bad, wide)), constant(good, wide), scalar)
            if zero_if_masked
            else scalar
        )

    weights = pointwise(
        shape, wide, [x, top], lambda s, m: value("math.exp", [arith("subf", s, unless(m, -inf, 0.0))], wide)
    )
    total = reduced(weights, wide, [axis], "add")
    return pointwise(shape, wide, [weights, total], lambda w, t: arith("divf", w, unless(t, 0.0, 1.0))), top, total


def checked_indices(op: View, indices: Value, length: int) -> Value:
    """Indices counted from the start. One that is out of range fails an assertion."""
    element = Type("i64") if length >= 2**31 else element_of(indices)

    def body(index: Value) -> Value:
        index = ArithBuilder(element).convert(index, element_of(indices), element)
        size = constant(length, element)
        inside = arith("andi", compare("sge", index, constant(-length, element)), compare("slt", index, size))
        create(
            "cf.assert",
            [inside],
            [],
            msg=quote(f"'{op.OPERATION_NAME}' op index {{}} is out of range for length {length}"),
        )
        return select(compare("slt", index, constant(0, element)), arith("addi", index, size), index)

    return pointwise(shape_of(indices), element, [indices], body)


class ToLinalg(LinalgSkeleton[Value]):
    def __init__(self, anchors: Anchors) -> None:
        super().__init__()
        self.anchors = anchors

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

    def product(self, a: Value, b: Value, element: Type) -> Value:
        """Of [..., M, K] and [..., K, N]. If `b` has no batch, that of `a` becomes more rows."""
        (*batch, m, k), n = shape_of(a), shape_of(b)[-1]
        groups = prod(shape_of(b)[:-2])
        rows = m * prod(batch) if groups == 1 else m
        return reshape(
            self.anchors.gemm(reshape(a, [groups, rows, k]), reshape(b, [groups, k, n]), signless(element)),
            [*batch, m, n],
        )

    def dot(self, op: migraphx.DotOp, in_a: Value, in_b: Value) -> Value:
        return self.product(in_a, in_b, op.output_type.element)

    def quant_dot(
        self, op: migraphx.QuantDotOp, in_a: Value, in_b: Value, scaleA: Value | None, scaleB: Value | None
    ) -> Value:
        def formula(math: ArithBuilder, x: Scalar[Value], scale: Scalar[Value]) -> Scalar[Value]:
            return math.apply("mul", x, math.cast(scale, Type("f8E8M0FNU")))

        def scaled(x: Value, scale: Value | None) -> Value:
            """bf16 holds a 4-bit float times a power of two exactly."""
            return (
                x
                if scale is None
                else compute(shape_of(x), Type("bf16"), [(v, element_of(v)) for v in (x, scale)], formula)
            )

        return self.product(scaled(in_a, scaleA), scaled(in_b, scaleB), op.output_type.element)

    def slide(self, op: Convolution, padded: Value, weights: Value, strides: Ints) -> Value:
        """A convolution as a product of `weights`, [G, K / G, C / G, taps...], with the patches under them."""
        (batch, _, *lengths), (groups, filters, channels, *taps) = op.output_type.shape, shape_of(weights)
        spatial = len(taps)
        steps = enumerate(zip(op.dilation, strides, strict=True))
        pixel = [f"d{2 + i} * {dilation} + d{3 + spatial + i} * {stride}" for i, (dilation, stride) in steps]
        access = padded, [f"d{2 + spatial}", f"d0 * {channels} + d1", *pixel]
        patches = tensors.rearranged(access, (groups, channels, *taps, batch, *lengths))
        depth = channels * prod(taps)
        left, right = (
            reshape(weights, [groups, filters, depth]),
            reshape(patches, [groups, depth, batch * prod(lengths)]),
        )
        result = reshape(
            self.anchors.gemm(left, right, signless(op.output_type.element)), [groups * filters, batch, *lengths]
        )
        return tensors.transpose(result, [1, 0, *range(2, 2 + spatial)])

    def convolution(self, op: Convolution, input: Value, filter: Value) -> Value:
        spatial, (filters, *rest) = len(op.stride), shape_of(filter)
        padded = tensors.pad(input, [0, 0, *op.padding[:spatial]], [0, 0, *op.padding[spatial:]])
        return self.slide(op, padded, reshape(filter, [op.group, filters // op.group, *rest]), op.stride)

    quant_convolution = convolution

    def backwards_data_convolution(self, op: migraphx.BackwardsDataConvolutionOp, input: Value, filter: Value) -> Value:
        """A forward convolution, with the filter mirrored, over the input with its elements `stride` apart."""
        spatial, (filters, channels, *taps) = len(op.stride), shape_of(filter)
        margins = [dilation * (n - 1) for dilation, n in zip(op.dilation, taps, strict=True)] * 2
        margins = [margin - padding for margin, padding in zip(margins, op.padding, strict=True)]
        padded = tensors.pad(input, [0, 0, *margins[:spatial]], [0, 0, *margins[spatial:]], [1, 1, *op.stride])
        each = filters // op.group
        access = filter, [f"d0 * {each} + d2", "d1", *(f"{n - 1} - d{3 + i}" for i, n in enumerate(taps))]
        return self.slide(op, padded, tensors.rearranged(access, (op.group, channels, each, *taps)), (1,) * spatial)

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
        """Spelled out. The fusion plan finds attention in this form, as it does when a file spells it out."""
        (*batch, rows, depth), (*_, heads, count, width) = shape_of(queries), shape_of(values)
        chunks, last = op.splitKV or 1, len(batch) - 1
        lead, chunk = (*batch, chunks), count // chunks
        outer = dimensions(len(batch))
        shared = [*outer[:-1], f"d{last} floordiv {batch[-1] // heads}"]
        g, first, second = dimensions(3, len(batch))
        queries = tensors.rearranged((queries, [*outer, first, second]), (*lead, rows, depth))
        keys = tensors.rearranged((keys, [*shared, first, f"{g} * {chunk} + {second}"]), (*lead, depth, chunk))
        values = tensors.rearranged((values, [*shared, f"{g} * {chunk} + {first}", second]), (*lead, chunk, width))
        element = element_of(op.queries) if element_of(op.queries).is_float else Type("i32")
        scores = self.product(queries, keys, element)
        if len((block := op.preSoftmaxBody.blocks[0]).arguments):
            [scores] = self.lower_block(
                block, [reshape(scores, shape_of(block.arguments[0])), *preSoftmaxElemWiseInputs]
            )
            scores, element = reshape(scores, (*lead, rows, chunk)), element_of(scores)
        softmax_type = op.softmaxType or op.result_type.element
        scores = converted(converted(scores, element, softmax_type), softmax_type, F32)

        def masked(score: Value, *limits: Value) -> Value:
            bounds = [value("arith.index_cast", [limit], "index") for limit in limits]
            i, j = position(last + 2), arith("addi", arith("muli", position(last + 1), chunk), position(last + 3))
            tests = []
            if "causal" in op.features:
                tests.append(compare("sle", j, i if prefixOffset is None else arith("addi", i, bounds[-1])))
            if currentSeqLen is not None:
                tests.append(compare("sle", j, bounds[0]))
            if op.slidingWindowSize is not None:
                tests.append(compare("sge", arith("addi", j, op.slidingWindowSize), bounds[0]))
            for test in tests:
                score = select(test, score, constant(-inf, F32))
            return score

        limits = [(limit, outer) for limit in (currentSeqLen, prefixOffset) if limit is not None]
        scores = tabulate(shape_of(scores), F32, [(scores, dimensions(last + 4)), *limits], masked)
        probabilities, top, total = softmax_parts(scores, F32, -1, zero_if_masked=True)
        result = self.product(converted(probabilities, F32, op.result_type.element), values, op.result_type.element)
        if op.lse is None:
            return reshape(result, op.result_type.shape), None
        parts = [(top, F32), (total, F32)]
        lse = compute(shape_of(top), softmax_type, parts, lambda math, m, t: math.apply("add", m, math.apply("log", t)))
        return reshape(result, op.result_type.shape), reshape(lse, shape_of(op.lse))
