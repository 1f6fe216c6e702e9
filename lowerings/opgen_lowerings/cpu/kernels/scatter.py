"""A scatter whose indices differ from line to line. Each line is patched, in order, on its way through the cache."""

from __future__ import annotations

from math import inf

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import at, slope
from opgen_lowerings.cpu.memory import stored
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.sweeps import sweep
from opgen_lowerings.cpu.tiling import balanced
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr, loads
from opgen_lowerings.fusion.kernels import Kernel, Store
from opgen_lowerings.fusion.scalars import as_index, make

UPDATE_CYCLES, UPDATES_AT_ONCE = 3, 512


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    return [kernel]


def emit(kernel: Kernel, body: Stage) -> None:
    line, rows, data = kernel.axes["line"], kernel.extent("rows"), kernel.operands["data"]
    each = kernel.extent("line") * cycles([data], body.host, kernel.stores) + UPDATE_CYCLES * kernel.extent("updates")
    [row] = body.tasks(rows * each, rows)
    kernel = kernel.substituted(index.spread(row, kernel.axes["rows"]))
    if [store.value for store in kernel.stores] == kernel.holes("element"):
        body.host = body.host._replace(streamed=inf)  # the line is patched where it lands, so it must stay in the cache
        copy_and_patch(kernel, body, kernel.stores[0]._replace(value=kernel.operands["data"]))
        return
    copy = body.room(data.type, *line)
    copy_and_patch(kernel, body, stored(copy, kernel.operands["data"]))
    sweep(body, kernel.substituted(dict.fromkeys(kernel.holes("element"), copy)).stores, line)


def copy_and_patch(kernel: Kernel, body: Stage, copy: Store) -> None:
    """Updates that two tiles share are stored again, in the same order."""
    sweep(body, [copy], kernel.axes["line"])
    tiles = balanced(kernel.extent("updates"), UPDATES_AT_ONCE, body.host.lanes)
    tile, within = body.variable(tiles.number), body.variable(tiles.size)
    operands = kernel.substituted(index.spread(tiles.at(tile, within), kernel.axes["updates"])).operands
    offset = at(copy.offset, index.spread(operands["index"], kernel.axes["line"]))
    offset = make("index_cast", "i32" if copy.buffer.size < 2**31 else "i64", offset)
    with body.loop(tile):
        offset, update = (in_vectors(body, x, within) for x in (offset, operands["update"]))
        with body.loop(Span(within, unroll=4)):
            body.write([Store(copy.buffer, as_index(offset), update)])


def in_vectors(body: Stage, x: Expr, variable: Expr) -> Expr:
    """`x` from a table that is filled now, unless there is nothing to work out or vectors would have to gather."""
    if x.op == "load" or not all(slope(node.args[0], variable) <= 1 for node in loads([x])):
        return x
    table = body.room(x.type, variable)
    sweep(body, [stored(table, x)], (variable,))
    return table
