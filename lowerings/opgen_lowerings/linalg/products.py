"""The lowering of the ops that are built on matrix products: dots, convolutions and attention."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_dialects import migraphx
from opgen_dialects.migraphx.lowering import LinalgSkeleton
from opgen_lowerings.arithmetic import F32, Scalar
from opgen_lowerings.builder import value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.anchors import Anchors
from opgen_lowerings.linalg.scalars import ArithBuilder, arith, compare, constant, select
from opgen_lowerings.linalg.steps import compute, converted, softmax_parts
from opgen_lowerings.linalg.tensors import dimensions, position, reshape, tabulate
from opgen_lowerings.shapes import element_of, shape_of, signless

Value: TypeAlias = ir.Value
Convolution = migraphx.ConvolutionOp | migraphx.QuantConvolutionOp | migraphx.BackwardsDataConvolutionOp


class Products(LinalgSkeleton[Value]):
    def __init__(self, anchors: Anchors) -> None:
        super().__init__()
        self.anchors = anchors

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
