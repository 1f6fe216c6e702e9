"""Elementwise work, gathers and transposes. A task sweeps a box of the result."""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import at
from opgen_lowerings.cpu.memory import LINE
from opgen_lowerings.cpu.order import ordered, plain
from opgen_lowerings.cpu.stage import Stage, tasks_for
from opgen_lowerings.cpu.sweeps import crossing, sweep
from opgen_lowerings.cpu.tiling import GRANULE, Box, Tiles, balanced, filled, later, portion
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import load

BLOCK_WIDTH, BLOCK_HEIGHT = 128, 4096
"""Of a transpose. It reads this many streams at a time, whose lines stay in the cache until they are used up."""
COMPETING_CYCLES, COMPETING_AHEAD = 4, 32


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    kernel = plain(kernel)
    return [ordered(kernel, "rows", [store.offset for store in kernel.stores])]


def emit(kernel: Kernel, body: Stage) -> None:
    if kernel.stores[0].keeps_maximum:
        compete(kernel, body)
        return
    total = kernel.extent("rows") * cycles((), body.host, kernel.stores)
    box = Box(body, kernel.axes["rows"], tiles_for(kernel, kernel.extent("rows") // tasks_for(total, body.host)))
    [task] = body.tasks(total, box.number)
    sweep(body, kernel.substituted(box.at(task)).stores, box.local)


def tiles_for(kernel: Kernel, volume: int) -> list[Tiles]:
    rows = kernel.axes["rows"]
    if not (found := crossing([store.value for store in kernel.stores], rows)):
        return filled(rows, volume, GRANULE)
    across = balanced(rows[-1].extent, BLOCK_WIDTH, GRANULE)
    down = balanced(found[0].extent, min(BLOCK_HEIGHT, volume // across.size), GRANULE)
    rest = tuple(v for v in rows[:-1] if v is not found[0])
    tiles = dict(zip(rest, filled(rest, volume // across.size // down.size), strict=True))
    return [(tiles | {rows[-1]: across, found[0]: down})[v] for v in rows]


def compete(kernel: Kernel, body: Stage) -> None:
    """Stores that may meet are left to one thread: tasks divide only a variable that no index hides."""
    rows, [store] = kernel.axes["rows"], kernel.stores
    spans, total = list(map(Span, rows)), COMPETING_CYCLES * kernel.extent("rows")
    if own := next((v for v in rows if v in index.terms_of(store.offset)[0]), None):
        size = max(LINE // 4 if own is rows[-1] else 1, ceil_div(own.extent, tasks_for(total, body.host)))
        [task] = body.tasks(total, ceil_div(own.extent, size))
        spans[rows.index(own)] = portion(own, task, size)
    with body.loops(*spans):
        body.prefetch(at(load(store.buffer, store.offset), {v: later(v, COMPETING_AHEAD) for v in rows[-1:]}))
        body.write([store])
