"""Splits a kernel with too few tiles to fill a GPU along the axis that it sums over. Another joins the parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import TRUE, const, hole, identity, less, load, make, select
from opgen_lowerings.fusion.scalars import reduce as reduction
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.kernels import attention, gemm
from opgen_lowerings.gpu.shortcuts import without_fp8
from opgen_lowerings.gpu.tiling import ceil_div, power_above

MOST_PARTS, LONGEST_WRITTEN_OUT = 32, 49


def part_length(extent: int, parts: int) -> int:
    return 64 * ceil_div(extent, 64 * parts)


def parts_for(tiles: int, extent: int, shortest: int, architecture: Architecture) -> list[int]:
    """Into how many parts to cut `extent`: the best guess, and then its neighbours that are worth timing. Equal parts
    need no masks, so they are preferred."""
    cuts = [n for n in range(2, MOST_PARTS + 1) if shortest * n <= extent > (n - 1) * part_length(extent, n)]
    processors = architecture.processors

    def most(limit: int) -> int:
        fitting = [1, *(n for n in cuts if n <= limit)]
        return max((n for n in fitting if extent % (64 * n) == 0 and 2 * n > fitting[-1]), default=fitting[-1])

    guess = most(2 * processors // tiles) if 2 * tiles <= processors and extent >= 4 * shortest else 1
    return list(dict.fromkeys([guess, most(2 * guess) if tiles * guess <= 4 * processors else guess, most(guess // 2)]))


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


def split_gemm(kernel: Kernel, parts: int) -> list[Kernel]:
    summed, factor = ("k", "b") if kernel.kind == "gemm" else ("keys", "v")
    position, (first, part) = (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), cut(kernel, summed, parts)
    sums = gemm.sums_of(kernel.operands[factor].type)
    store, loaded = partials("product", hole("product", sums, part, *position), part, position, kernel)
    return [replace(first, stores=(store,)), *finishing(kernel, {"product": folded(f"add{sums[0]}", loaded)})]


def written_out(kernel: Kernel) -> list[Kernel] | None:
    """A batch of short products with hardly any rows, as a depthwise convolution is, would leave the matrix unit all
    but empty. As a map, its tiles follow memory instead."""
    kernel = gemm.prepare(kernel)
    if kernel.extent("batch") == 1 or min(map(kernel.extent, "mn")) > 2 or kernel.extent("k") > LONGEST_WRITTEN_OUT:
        return None
    sums = gemm.sums_of(kernel.operands["a"].type)
    widening = "extf" if sums == "f32" else "extsi"
    term = op(f"mul{sums[0]}", *(x if x.type == sums else make(widening, sums, x) for x in kernel.operands.values()))
    places = (index.spread(index.number(i), kernel.axes["k"]) for i in range(kernel.extent("k")))
    return finishing(kernel, {"product": folded(f"add{sums[0]}", [substitute([term], at)[0] for at in places])})


def split_attention(kernel: Kernel, parts: int) -> list[Kernel]:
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
    part, within = index.var("part", parts), index.var("within", part_length(columns, parts))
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


def splits(kernel: Kernel, architecture: Architecture) -> Iterator[list[Kernel]]:
    """Ways to do a kernel's work, the best guess first. In each, the first kernel does most of it."""
    if kernel.kind == "gemm":
        kernel, split = gemm.prepare(kernel), split_gemm
        tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64) * ceil_div(kernel.extent("n"), 64)
        counts = parts_for(tiles, kernel.extent("k"), 512, architecture)
    elif "keys" in kernel.axes:
        kernel, split = attention.prepare(kernel), split_gemm if kernel.kind == "chain" else split_attention
        tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64)
        counts = parts_for(tiles, kernel.extent("keys"), 256, architecture)
    else:
        yield split_reduction(kernel, architecture) if kernel.kind == "reduce" else [kernel]
        return
    yield from (split(kernel, parts) if parts > 1 else [kernel] for parts in counts)
