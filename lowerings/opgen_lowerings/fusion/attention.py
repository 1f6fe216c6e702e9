"""Finds attention in a product: its left operand is a softmax, over its own inner axis, of another product.

This looks at expressions, where views have cancelled and every way of spelling a softmax has become the same few
nodes, so it needs no pattern for each way that a file may write it.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import refined
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import relaxed, substitute
from opgen_lowerings.fusion.scalars import TRUE, const, hole, make, negated, value_of

WIDEST_HEAD = 256
Producers = Mapping[Buffer, Kernel]


def stored_by(producer: Kernel, buffer: Buffer) -> Store:
    return next(store for store in producer.stores if store.buffer is buffer)


def with_reductions(gemm: Kernel, producers: Producers) -> dict[Expr, Expr]:
    """For each load of a row's reduction in the left operand: that reduction, over the product's inner axis."""
    found = {}
    for load in loads([gemm.operands["a"]]):
        producer, row = producers.get(load.attr), load.args[0]
        if producer and producer.kind == "reduce" and len(load.args) == 1 and not row.vars & set(gemm.axes["k"]):
            store = stored_by(producer, load.attr)
            rows = index.inverse(store.offset, load.attr.size, row)
            if (
                rows is not None
                and rows.keys() == set(producer.axes["rows"])
                and producer.extent("columns") == gemm.extent("k")
            ):
                found[load] = substitute(
                    [store.value], {**rows, **index.spread(gemm.counter("k"), producer.axes["columns"])}
                )[0]
    # A sum over a very long row is a kernel of its own, which loads the maximum.
    return dict(zip(found, substitute(found.values(), found), strict=True))


def unguarded(x: Expr, bad: float, good: float) -> Expr:
    """`y`, if `x` is `good if y == bad else y`."""
    if (
        x.op == "select"
        and value_of(x.args[1]) == good
        and x.args[0] is make("cmpf", "i1", x.args[2], const(bad, x.type), attr="oeq")
    ):
        return x.args[2]
    return x


def softmax_of(probability: Expr) -> tuple[Expr, Expr, Expr, bool] | None:
    """The score, its maximum, the sum of exponentials, and whether a masked row gives zeros."""
    while probability.op in ("truncf", "extf"):
        probability = probability.args[0]
    quotients = [probability.args] if probability.op == "divf" else []
    for weight, other in (probability.args, probability.args[::-1]) if probability.op == "mulf" else ():
        quotients += [(weight, other.args[1])] if other.op == "divf" and value_of(other.args[0]) == 1 else []
    for weight, divisor in quotients:
        total = unguarded(divisor, 0.0, 1.0)
        if (
            weight.op == "exp"
            and weight.args[0].op == "subf"
            and (total.op, total.attr, total.args[:1]) == ("reduce", "addf", (weight,))
        ):
            score, shift = weight.args[0].args
            top = unguarded(shift, -inf, 0.0)
            if (top.op, top.attr, top.args[:1]) == ("reduce", "maximumf", (score,)) and (top is shift) == (
                total is divisor
            ):
                return score, top, total, total is not divisor
    return None


def without_masks(score: Expr) -> tuple[Expr, list[Expr]]:
    """Take off the outer selects that hide a key by its position. Returns the tests that keep a key."""
    keeps = []
    while score.op == "select" and score.args[0].op == "nonneg" and -inf in map(value_of, score.args[1:]):
        test, yes, no = score.args
        score, keep = (yes, test) if value_of(no) == -inf else (no, negated(test))
        keeps.append(keep)
    return score, keeps


def first_product(gemm: Kernel, score: Expr, producers: Producers) -> tuple[Expr, Expr, Expr, Expr] | None:
    """If `score`, in the left operand of `gemm`, reads one other product: that product's factor for each row and its
    factor for each key, the score in terms of their product, and the variable that it sums over."""
    products = [load for load in loads([score]) if load.attr in producers and producers[load.attr].kind == "gemm"]
    if len(products) != 1 or len(products[0].args) > 1:
        return None
    first, store = producers[products[0].attr], stored_by(producers[products[0].attr], products[0].attr)
    if (position := index.inverse(store.offset, store.buffer.size, products[0].args[0])) is None:
        return None
    depth = index.var("depth", first.extent("k"))
    # Under one name, the two products would be one node wherever their positions are spelled alike.
    [value] = substitute([store.value], {x: hole("score", x.type, *x.args) for x in first.holes("product")})
    *factors, value = substitute(
        [*first.operands.values(), value], {**position, **index.spread(depth, first.axes["k"])}
    )
    for q, k in (factors, factors[::-1]):
        if not (q.vars & set(gemm.axes["k"]) or k.vars & set(gemm.axes["m"])):
            return q, k, substitute([score], {products[0]: value})[0], depth
    return None


def sweep_axes(gemm: Kernel, depth: Expr) -> dict[str, Axis]:
    return {name: gemm.axes[name] for name in ("batch", "m", "n")} | {"keys": gemm.axes["k"], "depth": axis(depth)}


def recognise(gemm: Kernel, producers: Producers, widest_head: int) -> Kernel | None:
    """`gemm` as an attention kernel, if it is one."""
    gemm = refined(gemm)
    reductions = with_reductions(gemm, producers)
    if not reductions or gemm.extent("n") > widest_head:
        return None
    *inlined, probability = relaxed([*reductions.values(), *substitute([gemm.operands["a"]], reductions)])
    if not (found := softmax_of(probability)):
        return None
    score, top, total, zero_if_masked = found
    if score.type != "f32" or any(node.op == "reduce" for node in nodes([score])):
        return None
    if not (product := first_product(gemm, score, producers)) or product[-1].extent > widest_head:
        return None
    q, k, score, depth = product

    score, keeps = without_masks(relaxed([score])[0])
    rows = (*gemm.axes["batch"], *gemm.axes["m"])
    statistics = {top: hole("maximum", "f32", *rows), total: hole("total", "f32", *rows)}
    kept = [
        Store(load.attr, load.args[0], substitute([reduction], statistics)[0])
        for load, reduction in zip(reductions, inlined, strict=True)
        if index.inverse(load.args[0], load.attr.size, index.number(0)) is not None and load.args[0].vars == set(rows)
    ]
    operands = {
        "q": q,
        "k": k,
        "v": gemm.operands["b"],
        "score": score,
        "zero_if_masked": TRUE if zero_if_masked else negated(TRUE),
    }
    operands |= {f"keep_{i}": keep for i, keep in enumerate(keeps)}
    stores = (*gemm.stores, *(store for store in kept if not any(node.op == "reduce" for node in nodes([store.value]))))
    return Kernel("attention", sweep_axes(gemm, depth), stores, operands)


def limits(kernel: Kernel) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """The masks as first keys to keep and first keys to drop, for each query; and those that are neither."""
    firsts, stops, others = [], [], []
    for keep in (test for name, test in kernel.operands.items() if name.startswith("keep") and test is not TRUE):
        key = kernel.counter("keys")
        scale = index.terms_of(keep.args[0])[0].get(key, 0) if keep.op == "nonneg" else 0
        rest = index.add(keep.args[0], key, -scale) if scale else key
        if abs(scale) != 1 or key in rest.vars:
            others.append(keep)
        elif scale > 0:
            firsts.append(index.linear([(rest, -1)]))
        else:
            stops.append(index.add(rest, 1))
    return firsts, stops, others
