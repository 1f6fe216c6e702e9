"""Splits a kernel along the axis that it sums over, for when it has too few tiles. Another joins the parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, nodes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.numerics import op, without_fp8
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import TRUE, const, hole, less, load, make, select, sums_of
from opgen_lowerings.fusion.scalars import reduce as reduction

MOST_PARTS = 32


def part_length(extent: int, parts: int) -> int:
    return 64 * ceil_div(extent, 64 * parts)


def cut(kernel: Kernel, name: str, parts: int) -> tuple[Kernel, Expr]:
    """With a new outermost batch variable, which counts the parts of the axis `name`. The last may be short."""
    extent = kernel.extent(name)
    part, within = index.var("part", parts), index.var("within", part_length(extent, parts))
    place = index.together([part, within])
    axes = {name: (within,), "batch": (part, *kernel.axes["batch"])}
    kernel = kernel.substituted(index.spread(place, kernel.axes[name]), **axes)
    if (inside := less(place, extent)) is TRUE:
        return kernel, part

    def padded(operand: Expr) -> Expr:
        value = without_fp8(operand)
        return substitute([operand], {value: select(inside, guarded(value, inside), const(0, value.type))})[0]

    operands = {
        key: padded(x) if key in ("a", "b", "k", "v") or kernel.kind == "chain" else guarded(x, inside)
        for key, x in kernel.operands.items()
        if within in x.vars
    }
    return kernel.with_operands(**operands, **{"keep_part": inside} if kernel.kind == "attention" else {}), part


def partial(name: str, value: Expr, part: Expr, position: Axis, owner: Kernel) -> Store:
    """A store of each part's `value`."""
    buffer = Buffer(f"{owner.stores[0].buffer.name}_{name}_parts", value.type, part.extent * index.volume(position))
    return Store(buffer, index.together([part, *position]), value)


def each_part(store: Store, part: Expr) -> list[Expr]:
    return [load(store.buffer, substitute([store.offset], {part: index.number(i)})[0]) for i in range(part.extent)]


def folded(function: str, values: list[Expr]) -> Expr:
    return reduce(lambda x, y: op(function, x, y), values)


def finishing(kernel: Kernel, values: dict[str, Expr]) -> list[Kernel]:
    """Maps that do the kernel's stores, with its holes filled."""
    filled = kernel.substituted({node: value for name, value in values.items() for node in kernel.holes(name)})
    order = [variable for name in ("batch", "m", "n") for variable in kernel.axes[name]]
    groups: dict[Axis, list[Store]] = {}
    for store in filled.stores:
        groups.setdefault(tuple(v for v in order if v in store.offset.vars), []).append(store)
    return [Kernel("map", {"rows": rows}, tuple(stores)) for rows, stores in groups.items()]


def may_split_reductions(kernel: Kernel) -> bool:
    """Whether none depends on another, and no store of whole rows follows them."""
    is_nested = any(node.op == "reduce" for node in nodes(outer.args[0] for outer in kernel.reductions))
    return not is_nested and all(store.offset.vars <= set(kernel.axes["rows"]) for store in kernel.stores)


def split_reductions(kernel: Kernel, part: Expr, columns: Axis, term: Callable[[Expr], Expr]) -> list[Kernel]:
    """`term` gives what a reduction takes in at the `columns` of a `part`."""
    rows, stores, joins = kernel.axes["rows"], [], {}
    for i, node in enumerate(kernel.reductions):
        value = reduction(node.attr, term(node), index.together(columns))
        stores.append(partial(f"reduction{i}", value, part, rows, kernel))
        joins[node] = reduction(node.attr, load(stores[-1].buffer, stores[-1].offset), part)
    first = Kernel("reduce", {"rows": (part, *rows), "columns": columns}, tuple(stores))
    return [first, kernel.substituted(joins, columns=(part,))]


def split_gemm(kernel: Kernel, parts: int) -> list[Kernel]:
    summed, factor = ("k", "b") if kernel.kind == "gemm" else ("keys", "v")
    position, (first, part) = (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), cut(kernel, summed, parts)
    sums = sums_of(kernel.operands[factor].type)
    store = partial("product", hole("product", sums, part, *position), part, position, kernel)
    total = folded(f"add{sums[0]}", each_part(store, part))
    return [replace(first, stores=(store,)), *finishing(kernel, {"product": total})]


def split_attention(kernel: Kernel, parts: int) -> list[Kernel]:
    rows, (first, part) = (*kernel.axes["batch"], *kernel.axes["m"]), cut(kernel, "keys", parts)
    shapes = {"product": (*rows, *kernel.axes["n"]), "maximum": rows, "total": rows}
    stores = tuple(partial(name, hole(name, "f32", part, *at), part, at, kernel) for name, at in shapes.items())
    products, tops, totals = (each_part(store, part) for store in stores)
    top = folded("maximumf", tops)
    shift = select(make("cmpf", "i1", top, const(-inf, "f32"), attr="oeq"), const(0, "f32"), top)
    weights = [
        op("mulf", total, make("exp", "f32", op("subf", own, shift))) for own, total in zip(tops, totals, strict=True)
    ]
    total = divisor = folded("addf", weights)
    if kernel.operands["zero_if_masked"] is TRUE:
        divisor = select(make("cmpf", "i1", total, const(0, "f32"), attr="oeq"), const(1, "f32"), total)
    product = op("divf", folded("addf", [op("mulf", *pair) for pair in zip(products, weights, strict=True)]), divisor)
    first = replace(first.with_operands(zero_if_masked=TRUE), stores=stores)
    return [first, *finishing(kernel, {"product": product, "maximum": top, "total": total})]
