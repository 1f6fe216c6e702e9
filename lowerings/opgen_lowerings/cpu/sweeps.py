"""Loops that evaluate stores over a box, in vectors: maps, the packing of operands, and epilogues."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import inf, lcm

from opgen_lowerings.cpu.costs import instructions
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, at, lane, lane_of, parted, power_below, slope
from opgen_lowerings.cpu.memory import LINE
from opgen_lowerings.cpu.order import data_loads, is_dense, ordered
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.tiling import Tiles, later, limited
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import load
from opgen_lowerings.fusion.tensors import IndexNodes

PREFETCHED_BYTES, LINES_AHEAD = 4096, 4
"""How far ahead gathered rows are prefetched, and each line that a transpose reads."""
FEW_INSTRUCTIONS = 6
"""The loops of a transpose that has no more to do than this are unrolled, which keeps its squares in registers."""
LONG_ROW = 256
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
    width = width if last.extent % width == 0 or last.extent > 4 * width else side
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
            if last.extent * size <= 4 * LINE:  # it may end in a line in which no vector starts
                found.append(at(found[-1], {last: index.number(last.high)}))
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
    variables, values = kernel.axes["rows"], [store.value for store in kernel.stores]
    if found := crossing(values, variables):
        in_squares(body, kernel, *found)
        return
    width, streams, aligned = streaming(body, kernel, sweep_width(kernel, body.host))
    ahead = [*kernel.operands.values(), *gathered_ahead(values, variables)]
    with vectors(body, variables, width, aligned) as position:
        for node in substitute(ahead, position):
            body.prefetch(node)
        placed = kernel.substituted(position).stores
        if streams:
            body.stream(placed[0])
        body.write(placed[streams:])


def streaming(body: Stage, kernel: Kernel, width: int) -> tuple[int, bool, Store | None]:
    """A width, whether to stream the first store, and that store if the loop must first find the start of a line.
    Streamed lines that ordinary stores also touch are very slow, so the ends of a row must be rare or aligned."""
    first, last = kernel.stores[0], (index.number(0), *kernel.axes["rows"])[-1]
    if not may_stream(first, last, body.host) or last.extent < (each := LINE // size_in_bytes(first.buffer.type)):
        return width, False, None
    whole = max(width, each)
    vector = Tiles(last.extent, whole).at(body.variable(last.extent), lane(whole))
    if fills_lines(at(first.offset, {last: vector}), first.buffer):
        return whole, True, None
    divides = any(node.op in ("div", "mod") and last in node.vars for node in nodes(kernel.roots))
    return (whole, True, first) if last.extent >= LONG_ROW * each and not divides else (width, False, None)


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
