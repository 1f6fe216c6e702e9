"""Splits a kernel with too few tiles to fill a GPU along the axis that it sums over. Another joins the parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import TRUE, const, hole, identity, is_float, less, load, make, select
from opgen_lowerings.fusion.scalars import reduce as reduction
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.kernels import attention, gemm
from opgen_lowerings.gpu.operands import with_cheap_operands
from opgen_lowerings.gpu.tiling import ceil_div, power_above

MOST_PARTS = 16


def parts_for(tiles: int, extent: int, shortest: int, architecture: Architecture) -> int:
    """Into how many equal parts to cut `extent`, each a multiple of 64 and at least `shortest`."""
    fits = [n for n in range(1, MOST_PARTS + 1) if extent % (64 * n) == 0 and extent >= shortest * n]
    return max(
        [n for n in fits if tiles * n <= 2 * architecture.processors and 2 * tiles <= architecture.processors],
        default=1,
    )


def cut(kernel: Kernel, name: str, parts: int) -> tuple[Kernel, Expr]:
    """With a new outermost batch variable, which counts the parts of the axis `name`."""
    part, within = index.var("part", parts), index.var("within", kernel.extent(name) // parts)
    mapping = index.spread(index.together([part, within]), kernel.axes[name])
    return kernel.substituted(mapping, **{name: (within,), "batch": (part, *kernel.axes["batch"])}), part


def partials(name: str, value: Expr, part: Expr, position: Axis, owner: Kernel) -> tuple[Store, list[Expr]]:
    """A store of each part's `value`, and the loads of them all."""
    buffer = Buffer(f"{owner.stores[0].buffer.name}_{name}_parts", value.type, part.extent * index.volume(position))
    offset = index.together([part, *position])
    return Store(buffer, offset, value), [
        load(buffer, substitute([offset], {part: index.number(i)})[0]) for i in range(part.extent)
    ]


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


def split_gemm(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    kernel = gemm.prepare(kernel)
    tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64) * ceil_div(kernel.extent("n"), 64)
    if (parts := parts_for(tiles, kernel.extent("k"), 512, architecture)) == 1 or kernel.extent("k") < 2048:
        return [kernel]
    position, (first, part) = (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), cut(kernel, "k", parts)
    sums = "f32" if is_float(kernel.operands["a"].type) else "i32"
    store, loaded = partials("product", hole("product", sums, part, *position), part, position, kernel)
    return [replace(first, stores=(store,)), *finishing(kernel, {"product": folded(f"add{sums[0]}", loaded)})]


def split_attention(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    kernel = attention.prepare(kernel)
    tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64)
    if (parts := parts_for(tiles, kernel.extent("keys"), 256, architecture)) == 1 or kernel.extent("keys") < 1024:
        return [kernel]
    rows, (first, part) = (*kernel.axes["batch"], *kernel.axes["m"]), cut(kernel, "keys", parts)
    shapes = {"product": (*rows, *kernel.axes["n"]), "maximum": rows, "total": rows}
    stores, (products, tops, totals) = zip(
        *(
            partials(name, hole(name, "f32", part, *position), part, position, kernel)
            for name, position in shapes.items()
        ),
        strict=True,
    )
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


def split_reduction(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    """For reductions that do not depend on one another, and that no store of whole rows follows."""
    rows, columns = kernel.axes["rows"], kernel.extent("columns")
    found = [node for node in nodes(kernel.roots) if node.op == "reduce"]
    is_nested = any(node.op == "reduce" for node in nodes(outer.args[0] for outer in found))
    parts = min(power_above(64 * architecture.processors // kernel.extent("rows")), columns // 4096, 1024)
    if (
        parts < 4
        or kernel.extent("rows") > 32 * architecture.processors
        or is_nested
        or any(s.offset.vars - set(rows) for s in kernel.stores)
    ):
        return [kernel]
    part, within = index.var("part", parts), index.var("within", 64 * ceil_div(columns, 64 * parts))
    column = index.together([part, within])
    inside, stores, joins = less(column, columns), [], {}
    for i, node in enumerate(found):
        [term] = substitute(node.args[:1], index.spread(column, kernel.axes["columns"]))
        value = reduction(node.attr, select(inside, guarded(term, inside), identity(node.attr, node.type)), within)
        stores.append(partials(f"reduction{i}", value, part, rows, kernel)[0])
        joins[node] = reduction(node.attr, load(stores[-1].buffer, stores[-1].offset), part)
    return [
        Kernel("reduce", {"rows": (part, *rows), "columns": (within,)}, tuple(stores)),
        kernel.substituted(joins, columns=(part,)),
    ]


SPLITS: dict[str, Callable[[Kernel, Architecture], list[Kernel]]] = {
    "gemm": split_gemm,
    "attention": split_attention,
    "reduce": split_reduction,
}


def for_occupancy(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    *before, kernel = with_cheap_operands(kernel) if kernel.kind == "gemm" else [kernel]
    return [*before, *(SPLITS[kernel.kind](kernel, architecture) if kernel.kind in SPLITS else [kernel])]
