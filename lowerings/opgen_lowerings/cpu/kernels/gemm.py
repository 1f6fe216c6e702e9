"""Matrix products and convolutions, with their operands' loads and their epilogue.

A task evaluates a block of the right operand into panels that stay in the second-level cache, and runs strips of rows
past them. The left operand is only ever broadcast, so it is read where it lies if it is a plain load: gathered rows
and the patches of a convolution too. A strip's sums are finished while they are in the first-level cache. With few
rows there are no panels: the right operand is decoded in registers. Either operand may take either part.
"""

from __future__ import annotations

from dataclasses import replace
from math import gcd, inf

from opgen_lowerings.cpu import windows
from opgen_lowerings.cpu.blocking import Blocks, candidates, runs_along
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.kernels import pointwise, reduction
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, slope
from opgen_lowerings.cpu.products import Words, as_f32, multiply, words_for
from opgen_lowerings.cpu.stage import Stage, threads_for
from opgen_lowerings.cpu.sweeps import data_loads, is_dense, ordered, plain, sweep
from opgen_lowerings.cpu.tiling import Box, Tiles, ceil_div, filled, limited, portion
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import joined
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.rewrite import stepped, substitute
from opgen_lowerings.fusion.scalars import both, const, hole, is_float, less, load, make, negated, nonneg, reduce
from opgen_lowerings.gpu.splitting import cut, finishing, folded, partials

OWN = {"a": "m", "b": "n"}
MANY_ROWS = 32
"""With this many rows and columns, it pays to offset the operand of an instruction that takes unsigned bytes."""
LEAST_TASK, LEAST_PART, MOST_PARTS = 48 * 48, 256, 32
"""A product with fewer results than this for each thread is cut along k, into parts of at least this depth."""


def offsets(*values: Expr) -> list[Expr]:
    return [node.args[0] for node in data_loads(values)]


def swapped(kernel: Kernel) -> Kernel:
    axes = {
        new: kernel.axes[old]
        for x in ("", "outer ")
        for old, new in ((f"{x}m", f"{x}n"), (f"{x}n", f"{x}m"))
        if old in kernel.axes
    }
    return replace(kernel, axes=kernel.axes | axes, operands={"a": kernel.operands["b"], "b": kernel.operands["a"]})


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    if any(is_float(x.type) for x in kernel.operands.values()):
        may_stay_wide = not stepped(kernel.roots) & set(kernel.holes("product"))
        kernel = kernel.with_operands(**{name: as_f32(x, may_stay_wide) for name, x in kernel.operands.items()})
    kernel = plain(kernel)
    for name, other in (("m", "b"), ("n", "a")):  # a batch that only one operand varies along is more of its own
        own = tuple(v for v in kernel.axes["batch"] if v not in kernel.operands[other].vars)
        batch = tuple(v for v in kernel.axes["batch"] if v not in own)
        kernel = replace(kernel, axes=kernel.axes | {"batch": batch, name: own + kernel.axes[name]})
    for candidate in (kernel, swapped(kernel)):
        image, places = windows.windows(candidate.operands["a"], candidate.axes["m"], candidate.axes["k"])
        if places:
            return convolution(candidate, image, places, host)
    if kernel.extent("m") == kernel.extent("n") == 1:
        return as_reduction(kernel, host)
    kernel, *after = in_parts(kernel, host)
    larger = max("ab", key=lambda name: kernel.extent(OWN[name]))
    kernel = arranged(ordered(kernel, "k", offsets(kernel.operands[larger], *kernel.operands.values())), host)
    return [min(kernel, swapped(kernel), key=lambda candidate: choose(candidate, host).cycles), *after]


def convolution(kernel: Kernel, image: Expr, places: dict[Expr, Expr], host: Host) -> list[Kernel]:
    """`image` is what the left operand takes its patches from. With one filter for each group, there is no product."""
    before, is_lone = [], kernel.extent("n") == 1
    if image.op != "load" or len(image.args) > 1:
        known = [v for v in (*places, *(v for each in kernel.axes.values() for v in each)) if v in image.vars]
        order = sorted(known, key=lambda v: -next(filter(None, (slope(x, v) for x in offsets(image))), inf))
        order.sort(key=lambda v: not is_lone and v in kernel.axes["k"])
        first, patches = windows.stored(f"{kernel.stores[0].buffer.name}_image", image, tuple(order), places)
        before, kernel = pointwise.prepare(first, host), kernel.with_operands(a=patches)
    if is_lone:
        return [*before, *as_reduction(kernel, host)]
    a, b = kernel.operands.values()
    return [*before, arranged(ordered(kernel, "k", offsets(b if is_float(a.type) else a)), host)]


def as_reduction(kernel: Kernel, host: Host) -> list[Kernel]:
    a, b = (x if is_float(x.type) else make("extsi", "i32", x) for x in kernel.operands.values())
    total = reduce("addf" if is_float(a.type) else "addi", Words().term(a, b), kernel.counter("k"))
    axes = {"rows": (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), "columns": kernel.axes["k"]}
    stores = kernel.substituted(dict.fromkeys(kernel.holes("product"), total)).stores
    return reduction.prepare(Kernel("reduce", axes, stores), host)


def in_parts(kernel: Kernel, host: Host) -> list[Kernel]:
    position, depth = (*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["n"]), kernel.extent("k")
    area = kernel.extent("batch") * max(12, kernel.extent("m")) * max(12, kernel.extent("n"))
    wanted = min(MOST_PARTS, threads_for(area * depth / host.lanes / 2, host) * LEAST_TASK // area, depth // LEAST_PART)
    if host.threads == 1 or (parts := max((n for n in range(1, wanted + 1) if depth % n == 0), default=1)) == 1:
        return [kernel]
    (first, part), sums = cut(kernel, "k", parts), "f32" if is_float(kernel.operands["a"].type) else "i32"
    store, loaded = partials("product", hole("product", sums, part, *position), part, position, kernel)
    [last] = finishing(kernel, {"product": folded(f"add{sums[0]}", loaded)})
    return [plain(replace(first, stores=(store,))), *pointwise.prepare(last, host)]


def arranged(kernel: Kernel, host: Host) -> Kernel:
    """With one variable for the rows and one for the columns, and integers in words. Where memory runs along either,
    that variable covers only as much as is contiguous, and an outer one counts the rest."""
    for operand, name in OWN.items():
        guides = [kernel.stores[0].offset, *offsets(kernel.operands[operand])[:1]]
        kernel = ordered(kernel, name, guides)
        variables = inner = kernel.axes[name]
        guides = [kernel.stores[0].offset, *offsets(kernel.operands[operand])[:1]]
        if guide := next((x for x in guides if variables and 0 < slope(x, variables[-1]) <= 1), None):
            start = max(
                (
                    i
                    for i in range(1, len(variables))
                    if slope(guide, variables[i - 1]) != slope(guide, variables[i]) * variables[i].extent
                ),
                default=0,
            )
            inner = variables[start:] if index.volume(variables[start:]) >= 2 * SHORT_PERIOD else variables
        outer = {name: inner, f"outer {name}": variables[: len(variables) - len(inner)]}
        kernel = joined(replace(kernel, axes=kernel.axes | outer), name, inner)
    if is_float(kernel.operands["a"].type):
        return kernel
    words, (*outer_k, k) = words_of(kernel, host), kernel.axes["k"] or (index.number(0),)
    word = index.var("word", ceil_div(k.extent, words.group))
    operands = {name: words.of(x, k, word) for name, x in kernel.operands.items()}
    return replace(kernel, axes=kernel.axes | {"k": axis(*outer_k, word)}, operands=operands)


def words_of(kernel: Kernel, host: Host) -> Words:
    if is_float(kernel.operands["a"].type):
        return Words()
    sides = (kernel.extent(name) * index.volume(kernel.axes.get(f"outer {name}", ())) for name in "mn")
    return words_for(host, min(sides) >= MANY_ROWS)


def choose(kernel: Kernel, host: Host) -> Blocks:
    return min(candidates(kernel, host, words_of(kernel, host).is_offset))


def unrolled(spans: list[Span]) -> list[Span]:
    """The taps of a small filter are written out, and any other innermost loop in part."""
    if spans and spans[-1].variable.extent <= SHORT_PERIOD:
        return [*spans[:-1], spans[-1]._replace(unroll=spans[-1].variable.extent)]
    return [*spans[:-1], *(span._replace(unroll=4 if span.variable.extent >= 16 else 1) for span in spans[-1:])]


def emit(kernel: Kernel, body: Stage) -> None:
    blocks, words = choose(kernel, body.host), words_of(kernel, body.host)
    tile, type_, m, n = blocks.tile, kernel.operands["a"].type, kernel.counter("m"), kernel.counter("n")
    add = "addf" if is_float(type_) else "addi"
    strips, columns = Tiles(m.extent, blocks.strip), Tiles(n.extent, blocks.columns)
    down, panels = Tiles(blocks.strip, tile.rows), Tiles(blocks.columns, tile.columns)
    depth = Box(body, kernel.axes["k"], filled(kernel.axes["k"], blocks.depth, 16))
    strip, part = body.variable(kernel.extent("outer m") * strips.number), body.variable(depth.number)
    groups, ranges = (*kernel.axes["batch"], *kernel.axes["outer n"]), ceil_div(strip.extent, blocks.strips)
    total = blocks.cycles * body.host.threads if threads_for(blocks.cycles * 2, body.host) > 1 else blocks.cycles
    group, block, rows = body.tasks(total, index.volume(groups), columns.number, ranges)
    row, column, step, panel, i, j = map(
        body.variable, (blocks.strip, blocks.columns, down.number, panels.number, tile.rows, tile.columns)
    )

    def placed(x: Expr, strip: Expr, row: Expr, column: Expr) -> Expr:
        line, place = index.unflatten(strip, [kernel.extent("outer m"), strips.number])
        position = {m: strips.at(place, row), n: columns.at(block, column)}
        position |= index.spread(group, groups) | index.spread(line, kernel.axes["outer m"]) | depth.at(part)
        return substitute([x], {old: new for old, new in position.items() if old.vars})[0]

    def packed(value: Expr, order: Axis) -> tuple[list[Store], Expr]:
        order = axis(*order)
        store = Store(body.scratch(type_, index.volume(order)), index.together(order), value)
        return [store], load(store.buffer, store.offset)

    zero, in_strip, in_block = index.number(0), down.at(step, i), panels.at(panel, j)
    a, b = placed(kernel.operands["a"], strip, row, zero), placed(kernel.operands["b"], zero, zero, in_block)
    a_stores: list[Store] = []
    b_stores: list[Store] = []
    next_strip = limited(index.add(strip, 1), 0, strip.high)
    last_k = depth.local[-1] if depth.local else zero
    ahead = []
    if strip.extent > 1 and runs_along(a, last_k) and depth.local[-1].extent >= 16:
        ahead = [placed(x, next_strip, in_strip, zero) for x in data_loads([kernel.operands["a"]])[:1]]
    if blocks.packs_a:
        is_turned = not tile.along_k and runs_along(a, row) and not is_dense(a, last_k)
        value = op("xori", a, 0x80808080) if words.is_offset else a
        a_stores, a = packed(value, (*depth.local, row) if is_turned else (row, *depth.local))
    if blocks.packs_b:
        b_stores, b = packed(b, (panel, *depth.local, j))
    [a] = substitute([a], {row: in_strip} if row.vars else {})

    spans, lines = depth.spans(part), {}
    if ahead and not tile.along_k:  # one prefetch for each line of the cache
        each = gcd(depth.tiles[-1].granule, 16)
        if each >= 8:
            line, within = body.variable(last_k.extent // each), body.variable(each)
            start = spans[-1].start and index.div(spans[-1].start, each)
            spans[-1:] = [Span(line, start), Span(within)]
            a, b = substitute([a, b], {last_k: index.together([line, within])})
            lines = {last_k: index.linear([(line, each)])}
    ahead = substitute(ahead, lines) if lines else []
    if not tile.along_k:
        spans = unrolled(spans)
    elif spans[-1].start:
        keep = nonneg(index.add(last_k, spans[-1].start, -1))
        a, b = (make("select", type_, keep, x, const(0, type_)) for x in (a, b))

    size = ceil_div(blocks.strip * blocks.columns, 64) * 64
    sums, earlier = body.scratch(type_, size), body.scratch(type_, size * blocks.strips)
    flat, excess = body.variable(size), body.scratch(type_, blocks.columns)

    def so_far(offset: Expr, column: Expr) -> Expr:
        value = load(sums, offset)
        if part.vars:
            value = op(
                add,
                value,
                load(earlier, index.add(offset, index.mod(strip, blocks.strips), size), negated(less(part, 1))),
            )
        return op("subi", value, load(excess, column)) if words.is_offset else value

    with body.loop(part):
        first = index.add(body.task, rows, -1)
        is_packed = both(less(first, body.previous), less(body.previous, index.add(first, ranges + 1)))
        with body.when(negated(is_packed) if ranges > 1 and not part.vars else const(1, "i1")), body.loop(panel):
            sweep(body, b_stores, axis(*depth.local, j))
            if words.is_offset:
                multiply(
                    body,
                    tile._replace(rows=1),
                    (const(0x80808080, "i32"), b),
                    (zero, j),
                    spans,
                    load(excess, in_block),
                    words,
                )
        own = portion(strip, rows, blocks.strips)
        if not strip.vars:
            own = Span(strip)
        with body.loop(own):
            sweep(body, a_stores, axis(row, *depth.local))
            with body.loop(panel), body.loop(step):
                place = load(sums, index.add(in_block, in_strip, blocks.columns))
                multiply(body, tile, (a, b), (i, j), spans, place, words, ahead)
            if part.vars:
                with body.when(less(part, part.high)):
                    where = (row, column) if words.is_offset else (flat,)
                    offset = index.together(where)
                    place = index.add(offset, index.mod(strip, blocks.strips), size)
                    sweep(body, [Store(earlier, place, so_far(offset, column))], axis(*where))
            with body.when(negated(less(part, part.high))):
                product = hole("sum", type_)
                ending = kernel.substituted(dict.fromkeys(kernel.holes("product"), product)).stores
                stores = [
                    store._replace(
                        offset=placed(store.offset, strip, row, column),
                        value=substitute(
                            [placed(store.value, strip, row, column)],
                            {product: so_far(index.together([row, column]), column)},
                        )[0],
                    )
                    for store in ending
                ]
                sweep(body, stores, axis(row, column))
