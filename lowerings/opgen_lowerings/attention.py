"""Attention spelled out as products, masks and a softmax. The fusion plan finds it in this form, as it does when a
file spells it out."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any, TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_dialects import migraphx
from opgen_lowerings.algebra import Bound, IrAlgebra
from opgen_lowerings.arithmetic import F32, Arithmetic, Scalar, working
from opgen_lowerings.shapes import element_of, shape_of

Value: TypeAlias = ir.Value


def softmax_parts(
    algebra: IrAlgebra, x: Value, element: Type, axis: int, zero_if_masked: bool
) -> tuple[Value, Value, Value]:
    """The probabilities, each row's maximum, and its sum of exponentials; all in the working type."""
    shape, wide = shape_of(x), working(element)

    def unless(row: Value, bad: float, good: float) -> tuple[Value, Type]:
        def formula(math: Arithmetic[Any], y: Scalar[Any]) -> Scalar[Any]:
            return math.apply("select", math.apply("eq", y, math.constant(bad)), math.constant(good), y)

        return algebra.compute(shape_of(row), wide, [(row, wide)], formula) if zero_if_masked else row, wide

    x = algebra.converted(x, shape, element, wide)
    top = algebra.reduce(x, wide, [axis], "max")
    weights = algebra.compute(
        shape, wide, [(x, wide), unless(top, -inf, 0.0)], lambda math, s, m: math.apply("exp", math.apply("sub", s, m))
    )
    total = algebra.reduce(weights, wide, [axis], "add")
    shares = [(weights, wide), unless(total, 0.0, 1.0)]
    return algebra.compute(shape, wide, shares, lambda math, w, t: math.apply("div", w, t)), top, total


def key_bounds(op: migraphx.AttentionOp, length: Value | None, offset: Value | None) -> list[Bound]:
    """On scores of the shape [..., chunks, Sq, Sk / chunks]."""
    batch, chunk = (0,) * (len(shape_of(op.queries)) - 2), shape_of(op.keys)[-1] // (op.splitKV or 1)
    key, key_less_query = (*batch, chunk, 0, 1), (*batch, chunk, -1, 1)
    bounds = [Bound(key_less_query, 0, offset)] if "causal" in op.features else []
    if length is not None:
        bounds.append(Bound(key, 0, length))
    if op.slidingWindowSize is not None:
        bounds.append(Bound(key, op.slidingWindowSize, length, is_lower=True))
    return bounds


def spelled_out(
    algebra: IrAlgebra,
    op: migraphx.AttentionOp,
    inputs: tuple[Value, Value, Value],
    body: Callable[[Value], Value],
    bounds: list[Bound],
) -> tuple[Value, Value | None]:
    """`body` is the lowering of the op's region, as a function of the scores."""
    queries, keys, values = inputs
    (*batch, rows, depth), (*outer, heads, count, width) = shape_of(queries), shape_of(values)
    chunks, rank = op.splitKV or 1, len(batch)
    lead, chunk = (*batch, chunks), count // chunks

    def for_each_query_head(x: Value) -> Value:
        inner, sharing = shape_of(x)[rank:], batch[-1] // heads
        if sharing > 1:
            x = algebra.broadcast(algebra.reshape(x, (*outer, heads, 1, *inner)), (*outer, heads, sharing, *inner))
        return algebra.reshape(x, (*batch, *inner))

    queries = algebra.broadcast(algebra.reshape(queries, (*batch, 1, rows, depth)), (*lead, rows, depth))
    keys = algebra.reshape(keys, (*outer, heads, depth, chunks, chunk))
    keys = for_each_query_head(algebra.transpose(keys, (*range(rank), rank + 1, rank, rank + 2)))
    values = for_each_query_head(algebra.reshape(values, (*outer, heads, chunks, chunk, width)))
    element = element_of(op.queries) if element_of(op.queries).is_float else Type("i32")
    scores, shape = algebra.product(queries, keys, element), (*lead, rows, chunk)
    if len(arguments := op.preSoftmaxBody.blocks[0].arguments):
        scores = algebra.reshape(body(algebra.reshape(scores, shape_of(arguments[0]))), shape)
        element = element_of(scores)
    softmax_type, result = op.softmaxType or op.result_type.element, op.result_type
    scores = algebra.converted(algebra.converted(scores, shape, element, softmax_type), shape, softmax_type, F32)
    probabilities, top, total = softmax_parts(algebra, algebra.mask(scores, bounds), F32, -1, zero_if_masked=True)
    weighted = algebra.product(algebra.converted(probabilities, shape, F32, result.element), values, result.element)
    if op.lse is None:
        return algebra.reshape(weighted, result.shape), None
    parts = [(top, F32), (total, F32)]
    lse = algebra.compute(
        shape_of(top), softmax_type, parts, lambda math, m, t: math.apply("add", m, math.apply("log", t))
    )
    return algebra.reshape(weighted, result.shape), algebra.reshape(lse, shape_of(op.lse))
