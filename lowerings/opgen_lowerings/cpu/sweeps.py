"""The two loops that every schedule is made of: `sweep` evaluates stores over a box, and `fold` combines terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import inf, lcm

from opgen_lowerings.cpu.costs import instructions
from opgen_lowerings.cpu.functions import fma
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, at, lane, lane_of, parted, power_below, slope, spread
from opgen_lowerings.cpu.memory import LINE
from opgen_lowerings.cpu.order import data_loads, is_dense, ordered
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.tiling import Tiles, later, limited
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import identity, load, make, nonneg, select
from opgen_lowerings.fusion.tensors import IndexNodes
from opgen_lowerings.gpu.tiling import ceil_div

PREFETCHED_BYTES, FEW_INSTRUCTIONS = 4096, 6
LINES_AHEAD = 4
LONG_ROW = 16
"""Lines. Shorter rows that do not start on a line are not worth streaming."""


def width_for(roots: Sequence[Expr], extent: int, host: Host) -> int:
    """Several registers at once, as far as they last: that unrolls the loop, and interleaves long chains of ops."""
    work = instructions(roots)
    size = max((size_in_bytes(node.type) for node in nodes(roots, IndexNodes())), default=4)
    register = host.lanes * 4 // min(size, 4)
    width = min(power_below(extent), 64, register * (1 if work > 100 else 2 if work > 8 else 4))
    while width > register and ceil_div(extent, width) * width > 1.1 * extent:
        width //= 2
    return width


@contextmanager
def vectors(body: Stage, variables: Axis, width: int, aligned: Store | None = None) -> Iterator[dict[Expr, Expr]]:
    """Loops that cover `variables` with vectors along the last. Yields the positions of those that the lanes cover.

    A vector that is wider than the last variable takes it whole, at several values of the one before. All but the
    first vector and the last start on a line of what `aligned` writes.
    """
    *outer, last = variables or (index.number(0),)
    position, short = {}, 1
    if width > last.extent:
        position[last], short, last = index.mod(lane(width), last.extent), last.extent, outer.pop()
    tiles, within = Tiles(last.extent, width // short), index.div(lane(width), short)
    with body.loops(*outer):
        step = body.variable(tiles.number + bool(aligned))
        start = tiles.start(step)
        if aligned:
            early = body.misalignment(aligned.buffer, at(aligned.offset, {last: index.number(0)}))
            start = limited(index.linear([(step, width), (early, -1)]), 0, last.extent - width)
        with body.loop(step):
            yield position | dict.fromkeys(last.vars, index.add(start, within))


def may_stream(store: Store, last: Expr, host: Host) -> bool:
    size = store.buffer.size * size_in_bytes(store.buffer.type)
    is_contiguous = index.terms_of(store.offset)[0].get(last) == 1 == slope(store.offset, last)
    return store.buffer.role == "result" and size > host.streamed and is_contiguous and store.buffer.type != "i1"


def fills_lines(offset: Expr, buffer: Buffer) -> bool:
    """Whether a vector is written to whole lines, if its buffer starts on one."""
    (common, varying), each = parted(offset), LINE // size_in_bytes(buffer.type)
    is_whole = varying is lane_of(offset) and varying.extent % each == 0
    return is_whole and index.mod(common, each) is index.number(0)


def crossing(values: Sequence[Expr], variables: Axis) -> tuple[Expr, list[Expr]] | None:
    """Another variable along which memory runs, and the parts of `values` that are better read along it."""
    if len(variables) < 2 or variables[-1].extent < SHORT_PERIOD:
        return None
    awkward = [node for node in data_loads(values) if not is_dense(node, variables[-1])]
    for other in (v for node in awkward for v in variables[:-1] if 0 < slope(node.args[0], v) <= 2):
        if other.extent >= SHORT_PERIOD:
            whole = [x for x in values if is_dense(x, other) and not is_dense(x, variables[-1]) and other in x.vars]
            rest = data_loads([x for x in values if x not in whole])
            return other, [*whole, *(x for x in rest if x in awkward and other in x.vars and is_dense(x, other))]
    return None


def in_squares(body: Stage, kernel: Kernel, other: Expr, parts: list[Expr]) -> None:
    """Evaluates `parts` along `other`, a square at a time, and transposes them in registers. Enough squares go
    together to make whole lines of the first store."""
    *outer, last = (v for v in kernel.axes["rows"] if v is not other)
    side = power_below(min(body.host.lanes, last.extent, other.extent))
    width = max(side, min(LINE // size_in_bytes(kernel.stores[0].buffer.type), power_below(last.extent)))
    down, across = Tiles(other.extent, side), Tiles(last.extent, width)
    row, column, line, source = map(body.variable, (down.number, across.number, side, width))
    squares = [body.scratch(x.type, width * side, "stack") for x in parts]
    turned = substitute(parts, {other: down.at(row, lane(side)), last: across.at(column, source)})
    place = index.flatten(
        [index.div(lane(width), side), line, index.mod(lane(width), side)], [width // side, side, side]
    )
    position = {other: down.at(row, line), last: across.at(column, lane(width))}
    stores = kernel.substituted(position | {x: load(b, place) for x, b in zip(parts, squares, strict=True)}).stores
    first = stores[0]
    streams = may_stream(kernel.stores[0], last, body.host) and fills_lines(first.offset, first.buffer)
    with body.loops(*outer, row, column):
        with body.loop(Span(source, unroll=min(width, 16) if instructions(turned) <= FEW_INSTRUCTIONS else 1)):
            for node in data_loads(turned)[:1]:
                body.prefetch(load(node.attr, index.add(node.args[0], LINES_AHEAD * LINE // size_in_bytes(node.type))))
            body.write(Store(b, index.together([source, lane(side)]), x) for b, x in zip(squares, turned, strict=True))
        for square, start in product(squares, range(0, width * side, side * side)):
            body.transpose(square, start, side)
        with body.loop(Span(line, unroll=side if instructions(x.value for x in stores) <= FEW_INSTRUCTIONS else 1)):
            if streams:
                body.stream(first)
            body.write(stores[streams:])


def gathered_ahead(values: Sequence[Expr], variables: Axis) -> list[Expr]:
    """Loads that the processor cannot foresee: of rows that an index picks, some rows on; or of all the next row, if an
    index picks within rows."""
    if len(variables) < 2:
        return []
    (row, last), found = variables[-2:], []
    for node in data_loads(values):
        [offset, *_], size = node.args, size_in_bytes(node.type)
        distance = ceil_div(PREFETCHED_BYTES, max(LINE, last.extent * size))
        if slope(offset, row) == inf and 0 < slope(offset, last) <= 1 and distance < row.extent:
            found.append(at(node, {row: later(row, distance)}))
        picks = [atom for atom in index.terms_of(offset)[0] if atom.op == "clamp" and atom.vars == {last}]
        if picks and 0 < slope(offset, row) < inf and (step := ceil_div(picks[0].extent, last.extent)) * size <= LINE:
            found.append(load(node.attr, at(offset, {row: index.add(row, 1), picks[0]: index.linear([(last, step)])})))
    return found


def sweep(body: Stage, stores: Sequence[Store], variables: Axis, ahead: Sequence[Expr] = ()) -> None:
    """Do `stores` for all values of `variables`, in vectors along the first one's memory, and prefetch `ahead`."""
    if not stores:
        return
    kernel = Kernel("map", {"rows": axis(*variables)}, tuple(stores), {str(i): x for i, x in enumerate(ahead)})
    kernel = ordered(kernel, "rows", [store.offset for store in stores])
    variables, values, first = kernel.axes["rows"], [store.value for store in kernel.stores], kernel.stores[0]
    if found := crossing(values, variables):
        in_squares(body, kernel, *found)
        return
    last, width, each = (
        (index.number(0), *variables)[-1],
        sweep_width(kernel, body.host),
        LINE // size_in_bytes(first.buffer.type),
    )
    streams, aligned = may_stream(first, last, body.host) and last.extent >= each, None
    if streams:
        width = max(width, each)
        starts = at(first.offset, {last: Tiles(last.extent, width).at(body.variable(last.extent), lane(width))})
        if not fills_lines(starts, first.buffer):
            divides = any(node.op in ("div", "mod") and last in node.vars for node in nodes(values))
            streams = last.extent >= LONG_ROW * each and not divides
            aligned = first if streams else None
    ahead = [*kernel.operands.values(), *gathered_ahead(values, variables)]
    with vectors(body, variables, width, aligned) as position:
        for node in substitute(ahead, position):
            body.prefetch(node)
        placed = kernel.substituted(position).stores
        if streams:
            body.stream(placed[0])
        body.write(placed[streams:])


def sweep_width(kernel: Kernel, host: Host) -> int:
    *outer, last = kernel.axes["rows"] or (index.number(0),)
    values = [store.value for store in kernel.stores]
    width = width_for(values, last.extent, host)
    if {store.buffer for store in kernel.stores} & set(kernel.reads):  # an update in place must not be done twice
        return min(width, last.extent & -last.extent)
    if outer and last.extent <= SHORT_PERIOD and outer[-1].extent >= 2 * host.lanes:
        if all(slope(node.args[0], outer[-1]) < inf for node in loads(values)):
            return lcm(last.extent, host.lanes)
    return width if all(is_dense(x, last) for x in values) else min(width, host.lanes)


def neutral(function: str, type_: str) -> Expr:
    """`greater` is a maximum that may lose NaN."""
    return identity("maximumf" if function == "greater" else function, type_)


def combined(function: str, total: Expr, term: Expr) -> Expr:
    if function == "addf" and term.op == "mulf":
        return fma(term.args[0], term.args[1], total)
    if term.op == "step":
        return Expr("intrinsic", term.type, [total, *term.args], term.attr)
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
