"""Reductions, with the work before and after them: sums, norms and softmax.

Where memory runs along the columns, a task takes a row at a time, so later passes find it in the cache. Where it runs
across the rows, the lanes are rows, and a task adds a few columns at a time to a block of totals. A long sum is kept in
f32 only for a stretch, and the stretches are added in f64.
"""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles, instructions
from opgen_lowerings.cpu.folds import fold, fold_along
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, lane, slope
from opgen_lowerings.cpu.order import data_loads, offsets, ordered, plain
from opgen_lowerings.cpu.stage import Stage, tasks_for, threads_for
from opgen_lowerings.cpu.sweeps import sweep, vectors, width_for
from opgen_lowerings.cpu.tiling import GRANULE, Box, Tiles, balanced, filled, later
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import identity, load, make, nonneg, select
from opgen_lowerings.fusion.splitting import may_split_reductions, split_reductions

STRETCH = 4096
"""How many terms of a row are summed in vectors of f32."""
FEW_COLUMNS, STREAMS, BLOCK = 64, 8, 2048
"""Across the rows, this few columns are taken in one go; and otherwise this many, for a block of this many rows."""
WORTH_KEEPING = 12
"""Instructions. A term that costs more is stored for the later passes that need it."""


def guides(kernel: Kernel) -> list[Expr]:
    return offsets(*(node.args[0] for node in kernel.reductions))


def runs_across(kernel: Kernel) -> bool:
    rows, columns = kernel.axes["rows"], kernel.axes["columns"]
    if not rows or not columns or not (found := guides(kernel)):
        return bool(rows) and not columns
    row, column = (slope(found[0], variable) for variable in (rows[-1], columns[-1]))
    is_better = row <= column or columns[-1].extent <= SHORT_PERIOD
    return is_better and row <= SHORT_PERIOD <= rows[-1].extent


def total_cycles(kernel: Kernel, host: Host) -> float:
    return kernel.extent("rows") * (kernel.extent("columns") * cycles(kernel.roots, host) + 10)


def is_wide(store: Store, kernel: Kernel) -> bool:
    return bool(store.offset.vars & set(kernel.axes["columns"]))


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    kernel = plain(kernel)
    for name in ("rows", "columns"):
        kernel = ordered(kernel, name, [*guides(kernel), kernel.stores[0].offset])
    tasks = ceil_div(kernel.extent("rows"), BLOCK // 4 if runs_across(kernel) else 1)
    threads = threads_for(total_cycles(kernel, host), host)
    if threads == 1 or tasks >= 2 * threads or not may_split_reductions(kernel):
        return [kernel]
    return in_parts(kernel, ceil_div(4 * threads, tasks)) if kernel.extent("columns") > FEW_COLUMNS else [kernel]


def in_parts(kernel: Kernel, count: int) -> list[Kernel]:
    """For too few rows to share out: one kernel reduces parts of the columns, and another joins those."""
    first, *rest = kernel.axes["columns"]
    tiles = balanced(first.extent, ceil_div(first.extent, count), 1 if rest else GRANULE)
    part, within = index.var("part", tiles.number), index.var("within", tiles.size)
    if tiles.number == 1:
        return [kernel]

    def term(node: Expr) -> Expr:
        return counted_once(node, substitute(node.args[:1], {first: tiles.at(part, within)})[0], tiles, part, within)

    return split_reductions(kernel, part, axis(within, *rest), term)


def counted_once(node: Expr, term: Expr, tiles: Tiles, tile: Expr, within: Expr) -> Expr:
    if tiles.extent % tiles.size == 0 or node.attr.startswith("max"):
        return term
    return select(nonneg(index.add(within, tiles.repeated(tile), -1)), term, identity(node.attr, node.type))


class Stretches:
    """The columns in boxes of about `volume`, with one reduction's term over a box."""

    def __init__(self, body: Stage, node: Expr, columns: Axis, volume: int, granule: int) -> None:
        box = Box(body, columns, filled(columns, volume, granule))
        self.counter, self.spans = body.variable(box.number), list(map(Span, box.local))
        self.position = box.at(self.counter)
        [self.term] = substitute(node.args[:1], self.position)
        for tiles, place, within in zip(box.tiles, box.places(self.counter), box.within, strict=True):
            self.term = counted_once(node, self.term, tiles, place, within)
        self.type = "f64" if node.attr == "addf" and box.number > 4 else node.type


def converted(x: Expr, type_: str) -> Expr:
    return x if x.type == type_ else make("extf" if type_ == "f64" else "truncf", type_, x)


def emit(kernel: Kernel, body: Stage) -> None:
    (across if runs_across(kernel) else along)(kernel, body)


def along(kernel: Kernel, body: Stage) -> None:
    columns, count = kernel.axes["columns"], kernel.extent("rows")
    [row] = body.tasks(total_cycles(kernel, body.host), count)
    following = index.spread(later(row, 1), kernel.axes["rows"])
    inputs = [x for x in data_loads(kernel.roots) if x.vars & set(following) and x.vars >= set(columns)]
    ahead = substitute([x for x in inputs if columns and slope(x.args[0], columns[-1]) == 1], following)
    kernel = kernel.substituted(index.spread(row, kernel.axes["rows"]))
    while found := kernel.reductions:
        node, term = found[0], found[0].args[0]
        known, kept = {}, []
        if instructions([term]) >= WORTH_KEEPING and 8 * kernel.extent("columns") <= body.host.level2:
            if term.vars & set(columns) and term in nodes(kernel.roots, {node}):
                kept = [Store(body.scratch(term.type, kernel.extent("columns")), kernel.counter("columns"), term)]
                known[term] = load(kept[0].buffer, kept[0].offset)
        kernel = kernel.substituted(known | {node: of_row(body, node, columns, kept)})
    body.write(store for store in kernel.stores if not is_wide(store, kernel))
    sweep(body, [store for store in kernel.stores if is_wide(store, kernel)], columns, ahead)


def of_row(body: Stage, node: Expr, columns: Axis, kept: list[Store]) -> Expr:
    parts = Stretches(body, node, columns, STRETCH, GRANULE)
    width = width_for([parts.term], parts.spans[-1].variable.extent, body.host) if parts.spans else 1
    stores = Kernel("map", {}, tuple(kept)).substituted(parts.position).stores

    def step(totals: list[Expr]) -> list[Expr]:
        [lanes] = fold_along(body, node.attr, [parts.term], parts.spans, width, stores)
        return [make(node.attr, parts.type, totals[0], converted(body.across_lanes(node.attr, lanes), parts.type))]

    [total] = body.carry(Span(parts.counter), [identity(node.attr, parts.type)], lane(1), step)
    return body.computed(converted(total, node.type))


def across(kernel: Kernel, body: Stage) -> None:
    rows, columns, total = kernel.axes["rows"], kernel.axes["columns"], total_cycles(kernel, body.host)
    volume = min(BLOCK, max(BLOCK // 8, kernel.extent("rows") // tasks_for(total, body.host)))
    box = Box(body, rows, filled(rows, volume, GRANULE))
    [task] = body.tasks(total, box.number)
    kernel = kernel.substituted(box.at(task))
    while found := kernel.reductions:
        kernel = kernel.substituted({found[0]: of_block(body, found[0], box.local, columns)})
    sweep(body, [store for store in kernel.stores if not is_wide(store, kernel)], box.local)
    sweep(body, [store for store in kernel.stores if is_wide(store, kernel)], (*columns, *box.local))


def written_out(span: Span) -> Span:
    return span._replace(unroll=span.variable.extent) if span.variable.extent <= STREAMS else span


def of_block(body: Stage, node: Expr, rows: Axis, columns: Axis) -> Expr:
    """Totals go back and forth between two buffers, so that vectors which overlap add nothing twice."""
    is_short, size = index.volume(columns) <= FEW_COLUMNS, index.volume(rows)
    parts = Stretches(body, node, columns, FEW_COLUMNS if is_short else max(STREAMS, BLOCK // size), 1)
    totals, width = body.scratch(parts.type, 2 * size), width_for([parts.term], rows[-1].extent, body.host)

    def place(turn: Expr) -> Expr:
        return index.add(index.together(rows), index.mod(turn, 2), size)

    earlier, is_later = place(index.add(parts.counter, 1)), nonneg(index.add(parts.counter, -1))
    so_far = select(is_later, load(totals, earlier), identity(node.attr, parts.type))
    spans = [*parts.spans[:-2], *map(written_out, parts.spans[-2:])]
    with body.loop(parts.counter), vectors(body, rows, width) as position:
        term, so_far, offset = substitute([parts.term, so_far, place(parts.counter)], position)
        [part] = fold(body, node.attr, [term], spans)
        body.write([Store(totals, offset, make(node.attr, parts.type, so_far, converted(part, parts.type)))])
    return converted(load(totals, place(index.number(parts.counter.high))), node.type)
