"""The two loops that every schedule is made of: `sweep` evaluates stores over a box, and `fold` combines terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from math import inf

from opgen_lowerings.cpu.costs import instructions
from opgen_lowerings.cpu.functions import fma
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, lane, lane_of, power_below, slope
from opgen_lowerings.cpu.memory import LINE, WIDEST_GAP
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.tiling import Tiles, ceil_div, limited
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import coalesced, joined, refined
from opgen_lowerings.fusion.expr import Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import identity, load, make, nonneg, select
from opgen_lowerings.fusion.tensors import IndexNodes

PREFETCHED_BYTES = 1024


def data_loads(roots: Sequence[Expr]) -> list[Expr]:
    """Leaving out those of indices. Those that reach the most memory come first."""
    found = [node for node in nodes(roots, IndexNodes()) if node.op == "load"]
    return sorted(found, key=lambda node: -index.volume(node.args[0].vars))


def plain(kernel: Kernel) -> Kernel:
    """With reshapes undone, but the two halves of a byte still counted by one variable with their neighbours."""
    kernel = refined(kernel)
    for name in kernel.axes:
        for pair in pairwise(kernel.axes[name]):
            shifts = [node for node in nodes(kernel.roots) if node.op == "shrui" and node.args[1].vars == {pair[1]}]
            if shifts and pair[1].extent == 2 and pair[0] in kernel.axes[name]:
                kernel = joined(kernel, name, pair)
    return kernel


def ordered(kernel: Kernel, name: str, offsets: Sequence[Expr]) -> Kernel:
    """With an axis in the order of memory, by the first of `offsets` that each variable moves, and in few variables."""
    order = sorted(kernel.axes[name], key=lambda v: -next(filter(None, (slope(x, v) for x in offsets)), inf))
    return coalesced(kernel.substituted({}, **{name: tuple(order)}), name)


def is_dense(value: Expr, variable: Expr) -> bool:
    """Whether a vector of `value` along `variable` takes no gather."""
    return all(slope(node.args[0], variable) <= WIDEST_GAP for node in data_loads([value]))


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
def vectors(body: Stage, variables: Axis, width: int) -> Iterator[dict[Expr, Expr]]:
    """Loops that cover `variables` with vectors along the last. Yields the positions of those that the lanes cover.
    A vector that is wider than the last variable takes it whole, at several values of the one before."""
    if not variables:
        yield {}
        return
    *outer, last = variables
    position = {}
    if width > last.extent:
        position[last], short, last = index.mod(lane(width), last.extent), last.extent, outer.pop()
    else:
        short = 1
    tiles = Tiles(last.extent, width // short)
    step = body.variable(tiles.number)
    with ExitStack() as loops:
        for variable in (*outer, step):
            loops.enter_context(body.loop(variable))
        yield position | {last: tiles.at(step, index.div(lane(width), short))}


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
    """Evaluates `parts` along `other` for a square at a time, and transposes them in registers."""
    *outer, last = (v for v in kernel.axes["rows"] if v is not other)
    side = power_below(min(body.host.lanes, last.extent, other.extent))
    down, across = Tiles(other.extent, side), Tiles(last.extent, side)
    row, column, line = body.variable(down.number), body.variable(across.number), body.variable(side)
    squares, place = [body.scratch(x.type, side * side, "stack") for x in parts], index.together([line, lane(side)])
    turned = substitute(parts, {other: down.at(row, lane(side)), last: across.at(column, line)})
    position = {other: down.at(row, line), last: across.at(column, lane(side))}
    stores = kernel.substituted(position | {x: load(b, place) for x, b in zip(parts, squares, strict=True)}).stores
    with ExitStack() as loops:
        for variable in (*outer, column, row):
            loops.enter_context(body.loop(variable))
        with body.loop(Span(line, unroll=side if instructions(turned) <= 6 else 1)):
            body.write(Store(square, place, x) for square, x in zip(squares, turned, strict=True))
        for square in squares:
            body.transpose(square, side)
        with body.loop(Span(line, unroll=side if instructions(store.value for store in stores) <= 6 else 1)):
            body.write(stores)


def gathered_ahead(values: Sequence[Expr], variables: Axis) -> list[Expr]:
    """The loads of rows that an index picks, some rows on. The processor cannot foresee those."""
    if len(variables) < 2:
        return []
    row, last = variables[-2:]
    return [
        substitute([node], {row: limited(index.add(row, distance), 0, row.high)})[0]
        for node in data_loads(values)
        if slope(node.args[0], row) == inf and 0 < slope(node.args[0], last) <= 1
        if (distance := ceil_div(PREFETCHED_BYTES, max(LINE, last.extent * size_in_bytes(node.type)))) < row.extent
    ]


def sweep(body: Stage, stores: Sequence[Store], variables: Axis, ahead: Sequence[Expr] = ()) -> None:
    """Do `stores` for all values of `variables`, in vectors along the first one's memory, and prefetch `ahead`."""
    if not stores:
        return
    kernel = Kernel("map", {"rows": axis(*variables)}, tuple(stores), {str(i): x for i, x in enumerate(ahead)})
    kernel = ordered(kernel, "rows", [store.offset for store in stores])
    variables, values = kernel.axes["rows"], [store.value for store in kernel.stores]
    if found := crossing(values, variables):
        return in_squares(body, kernel, *found)
    extent = variables[-1].extent if variables else 1
    width = width_for(values, extent, body.host)
    if not all(is_dense(x, v) for x in values for v in variables[-1:]):
        width = min(width, body.host.lanes)
    if {store.buffer for store in stores} & set(kernel.reads):  # an update in place must not be done twice
        width = min(width, extent & -extent)
    elif len(variables) > 1 and extent <= SHORT_PERIOD and variables[-2].extent >= 2 * body.host.lanes:
        if all(slope(node.args[0], variables[-2]) < inf for node in loads(values)):
            width = extent * body.host.lanes // (extent & -extent)
    later = [*kernel.operands.values(), *gathered_ahead(values, variables)]
    with vectors(body, variables, width) as position:
        for node in substitute(later, position):
            body.prefetch(node)
        body.write(kernel.substituted(position).stores)
    return None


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
        own = [x if lane_of(x).vars else Expr("spread", x.type, [x, lane(width)]) for x in own]
        totals = fold(body, function, own, [*outer, *loop], piece.stores, roots[len(terms) :], totals)
    return totals
