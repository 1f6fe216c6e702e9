"""Loops that combine terms in registers: the inside of every reduction and every product."""

from __future__ import annotations

from collections.abc import Sequence

from opgen_lowerings.cpu.functions import fma
from opgen_lowerings.cpu.lanes import lane, lane_of, spread
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.kernels import Kernel, Store
from opgen_lowerings.fusion.scalars import identity, make, nonneg, select


def neutral(function: str, type_: str) -> Expr:
    """`greater` is a maximum that may lose NaN."""
    return identity("maximumf" if function == "greater" else function, type_)


def combined(function: str, total: Expr, term: Expr) -> Expr:
    if function == "addf" and term.op == "mulf":
        return fma(term.args[0], term.args[1], total)
    if term.op == "intrinsic" and len(term.args) == 3:  # it adds to its first operand, which is 0
        return Expr(term.op, term.type, [total, *term.args[1:]], term.attr)
    return make(function, term.type, total, term)


def fold(
    body: Stage,
    function: str,
    terms: Sequence[Expr],
    spans: Sequence[Span],
    stores: Sequence[Store] = (),
    ahead: Sequence[Expr] = (),
    initial: Sequence[Expr] = (),
) -> list[Expr]:
    """Combine each of `terms` over some loops, lane by lane. `stores` are done along the way, and the loads `ahead` are
    prefetched, each in the outermost loop that it can be."""
    own = lane_of(*terms, *initial)

    def over(depth: int, totals: list[Expr]) -> list[Expr]:
        inner = {span.variable for span in spans[depth:]}
        for node in ahead:
            if not node.vars & inner and (depth == 0 or spans[depth - 1].variable in node.vars):
                body.prefetch(node)
        if depth < len(spans):
            return body.carry(spans[depth], totals, own, lambda so_far: over(depth + 1, so_far))
        totals = [body.computed(combined(function, *pair)) for pair in zip(totals, terms, strict=True)]
        body.write(stores)
        return totals

    return over(0, list(initial) or [neutral(function, term.type) for term in terms])


def fold_along(
    body: Stage,
    function: str,
    terms: Sequence[Expr],
    spans: Sequence[Span],
    width: int,
    stores: Sequence[Store] = (),
    ahead: Sequence[Expr] = (),
) -> list[Expr]:
    """As `fold`, in vectors along the last loop, which must be whole. The lanes are left to be combined."""
    if width == 1:
        return fold(body, function, terms, spans, stores, ahead)
    *outer, last = spans
    extent = last.variable.extent
    step = body.variable(extent // width)
    kernel = Kernel("map", {}, tuple(stores), {str(i): x for i, x in enumerate([*terms, *ahead])})
    pieces = [(index.together([step, lane(width)]), [Span(step)], 0)]
    pieces += [(index.add(lane(width), extent - width), [], -extent % width)] * bool(extent % width)
    totals: list[Expr] = []
    for position, loop, repeated in pieces:
        piece = kernel.substituted({last.variable: position})
        roots, is_new = list(piece.operands.values()), nonneg(index.add(lane(width), -repeated))
        own = [select(is_new, x, neutral(function, x.type)) for x in roots[: len(terms)]]
        own = [spread(x, width) for x in own]
        totals = fold(body, function, own, [*outer, *loop], piece.stores, roots[len(terms) :], totals)
    return totals
