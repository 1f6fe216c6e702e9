"""Makes up arguments that suit a function: indices in range, positive where that matters, and sums of modest size."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from opgen.execution.layout import DTYPES, Array, Layout
from opgen.runtime.decoding import traits_of
from opgen.runtime.lowering import callee
from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_dialects import migraphx
from opgen_lowerings.builder import producer
from opgen_lowerings.reference.scalars import convert
from opgen_lowerings.shapes import arrays_in, integer_range, shape_of
from opgen_lowerings.tosa.reading import MOVERS
from opgen_lowerings.tosa.signatures import CONVOLUTIONS, is_tosa, name_of


@dataclass(frozen=True)
class Need:
    """What the users of a value ask of it."""

    positive: bool = False
    """For a float, at least 1/2. For an integer, at least 1."""
    low: int = -100
    high: int = 100
    """Bounds for an integer. They replace the default ones if `is_index`."""
    is_index: bool = False
    terms: int = 1
    """The length of the longest sum of products that it goes into; or its square, to keep that sum small alone."""

    def __or__(self, other: Need) -> Need:
        bounded = [need for need in (self, other) if need.is_index] or [self]
        low, high = max(need.low for need in bounded), min(need.high for need in bounded)
        return Need(self.positive or other.positive, low, high, bounded[0].is_index, max(self.terms, other.terms))


POSITIVE = Need(positive=True)
PRODUCTS = (migraphx.DotOp, migraphx.ConvolutionOp, migraphx.BackwardsDataConvolutionOp)
SUMS = (*PRODUCTS, migraphx.ReduceSumOp, migraphx.ReduceMeanOp, migraphx.AttentionOp)


def index_below(length: int, low: int) -> Need:
    return Need(low=low, high=length - 1, is_index=True)


def is_square(x: ir.Value) -> bool:
    return bool((op := producer(x, "migraphx.mul")) and op.inA == op.inB)


def demands(op: ir.OpView, need: Need) -> list[tuple[ir.Value | None, Need]]:
    """What `op` asks of its operands, given what is asked of its result."""
    passed = [(operand, need) for operand in op.operation.operands]
    match op:
        case migraphx.GatherOp() | migraphx.ScatterNoneOp():
            length = shape_of(op.data)[op.axis]
            return [*(pair for pair in passed if pair[0] != op.indices), (op.indices, index_below(length, -length))]
        case migraphx.LogOp() | migraphx.SqrtOp() | migraphx.RsqrtOp() | migraphx.RecipOp():
            return [(op.inA, POSITIVE)]
        case migraphx.DivOp():
            return [*passed, (op.inB, POSITIVE)]
        case migraphx.PowOp():
            return [(op.inA, POSITIVE)]
        case migraphx.QuantizelinearOp() | migraphx.DequantizelinearOp():
            return [*passed, (op.scale, POSITIVE)]
        case migraphx.GreaterOp() | migraphx.EqualOp():
            # Integers that are compared are mostly positions along the last dimension.
            return [(operand, index_below(max((2, *op.output_type.shape[-1:])), 0)) for operand in (op.inA, op.inB)]
        case migraphx.WhereOp():
            return [(op.cond, index_below(2, 0)), *passed[1:]]
        case migraphx.DotOp() | migraphx.QuantDotOp():
            factor = Need(need.positive, terms=shape_of(op.in_a)[-1])
            return [(op.in_a, factor), (op.in_b, factor), *((scale, POSITIVE) for scale, _ in passed[2:])]
        case migraphx.ConvolutionOp() | migraphx.QuantConvolutionOp() | migraphx.BackwardsDataConvolutionOp():
            return [(operand, Need(need.positive, terms=prod(shape_of(op.filter)[1:]))) for operand, _ in passed]
        case migraphx.AttentionOp():
            factor, position = Need(terms=shape_of(op.queries)[-1]), index_below(shape_of(op.keys)[-1], 0)
            positions = [(op.currentSeqLen, position), (op.prefixOffset, position)]
            return [(op.queries, factor), (op.keys, factor), (op.values, Need(need.positive)), *positions]
        case migraphx.ReduceSumOp() | migraphx.ReduceMeanOp() if is_square(op.input):
            # As in a norm. A model whose every weight were positive would drift to where its variance cancels.
            return [(op.input, replace(need, positive=False))]
        case migraphx.SigmoidOp() | migraphx.ExpOp() | migraphx.SoftmaxOp():
            return [(operand, replace(need, positive=False)) for operand, _ in passed]
    return tosa_demands(op, need) if is_tosa(op) else list(passed) if traits_of(op) else []


def tosa_demands(op: ir.OpView, need: Need) -> list[tuple[ir.Value | None, Need]]:
    name, operands = name_of(op), list(op.operands)
    if name in MOVERS:
        indices = operands.pop(tables := len(op.results))
        count = 1 if name == "scatter" else shape_of(op.results[0])[1] // shape_of(indices)[1]
        counts = [(operands.pop(tables), index_below(count + 1, count))] if name.startswith("row_") else []
        rows = index_below(shape_of(operands[0])[1] - count + 1, 0)
        return [*((operand, need) for operand in operands), (indices, rows), *counts]
    if name in ("matmul", *CONVOLUTIONS):
        terms = shape_of(operands[0])[-1] if name == "matmul" else prod(shape_of(operands[1])[1:])
        need = Need(need.positive, terms=terms)
    elif name in ("exp", "sigmoid"):
        need = replace(need, positive=False)
    positive = {"log": 0, "rsqrt": 0, "reciprocal": 0, "pow": 0, "intdiv": 1, "unsigned_div": 1}.get(name)
    return [(operand, POSITIVE if i == positive else need) for i, operand in enumerate(operands)]


def sample(layout: Layout, need: Need, random: np.random.Generator) -> Array:
    element, count = layout.element, layout.span
    if element.is_integer:
        low, high = integer_range(element)
        low, high = max(low, 1 if need.positive and need.high > 0 else need.low), min(high, need.high)
        return layout.view(convert(random.integers(low, max(low, high) + 1, count), Type("i64"), element))
    values = random.random(count, np.float32)
    if need.positive or element == "f8E8M0FNU":
        values += 0.5
    else:
        spread = 6.0 if element.width < 8 else 1.0 if element.width == 8 else 1.7 * max(need.terms, 8) ** -0.25
        values = (2 * values - 1) * spread
    return layout.view(values.astype(DTYPES[element]))


def activations(block: ir.Block) -> set[ir.Value]:
    """The values that follow from a sum, and whose size is therefore not that of an argument."""
    found: set[ir.Value] = set()
    for op in block.operations:
        if isinstance(op, SUMS) or not found.isdisjoint(op.operands):
            found.update(op.operation.results)
    return found


def trace(block: ir.Block, needs: dict[ir.Value, Need]) -> None:
    """Carry needs back from each op to its operands."""
    late = activations(block)
    for op in reversed(list(block.operations)):
        if op.operation.name == "func.call":
            trace(body := callee(op).regions[0].blocks[0], needs)
            asked = [(operand, needs[inner]) for operand, inner in zip(op.operands, body.arguments, strict=True)]
        else:
            asked = demands(op, needs[op.operation.results[0]] if len(op.operation.results) else Need())
        if isinstance(op, PRODUCTS) and not late.isdisjoint(op.operands):  # or each layer would grow on the last
            asked = [(x, need if x in late else replace(need, terms=need.terms**2)) for x, need in asked]
        for operand, need in asked:
            if operand is not None:
                needs[operand] |= need


def sample_arguments(block: ir.Block, layouts: tuple[Layout, ...], seed: int) -> list[Array]:
    needs: dict[ir.Value, Need] = defaultdict(Need)
    trace(block, needs)
    random = np.random.default_rng(seed)
    owners = [value for value in block.arguments for _ in arrays_in(value)]
    return [sample(layout, needs[value], random) for layout, value in zip(layouts, owners, strict=True)]
