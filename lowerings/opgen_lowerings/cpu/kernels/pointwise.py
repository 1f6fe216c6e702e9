"""Elementwise work, gathers and transposes. A task sweeps a box of the result."""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.order import ordered, plain
from opgen_lowerings.cpu.stage import Stage, tasks_for
from opgen_lowerings.cpu.sweeps import crossing, sweep
from opgen_lowerings.cpu.tiling import Box, balanced, filled, portion
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.kernels import Kernel

GRANULE = 64
LONGEST = 4096
TRANSPOSED_BLOCK = 128
"""Along each side. Every line of such a block is still in the cache when its other half is needed."""


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    kernel = plain(kernel)
    return [ordered(kernel, "rows", [store.offset for store in kernel.stores])]


def emit(kernel: Kernel, body: Stage) -> None:
    if any(store.keeps_maximum for store in kernel.stores):
        return compete(kernel, body)
    rows, total = kernel.axes["rows"], kernel.extent("rows") * cycles((), body.host, kernel.stores)
    share = kernel.extent("rows") // tasks_for(total, body.host)
    tiles = filled(rows, share, GRANULE)
    if found := crossing([store.value for store in kernel.stores], rows):
        last = balanced(rows[-1].extent, TRANSPOSED_BLOCK, GRANULE)
        other = balanced(found[0].extent, min(LONGEST, share // last.size), GRANULE)
        rest = [v for v in rows[:-1] if v is not found[0]]
        sizes = dict(zip(rest, filled(tuple(rest), share // last.size // other.size), strict=True))
        tiles = [(sizes | {rows[-1]: last, found[0]: other})[v] for v in rows]
    box = Box(body, rows, tiles)
    [task] = body.tasks(total, box.number)
    return sweep(body, kernel.substituted(box.at(task)).stores, box.local)


def compete(kernel: Kernel, body: Stage) -> None:
    """Stores that may meet are left to one thread: tasks divide only the variables that no index hides."""
    rows, apart = kernel.axes["rows"], index.terms_of(kernel.stores[0].offset)[0]
    own = tuple(v for v in rows if v in apart)
    total = 3.0 * kernel.extent("rows")
    spans = {}
    if own:
        size = max(GRANULE // 4, -(-own[0].extent // tasks_for(total, body.host)))
        [task] = body.tasks(total, -(-own[0].extent // size))
        spans[own[0]] = portion(own[0], task, size)
    with body.loops(*(spans.get(variable, variable) for variable in rows)):
        body.write(kernel.stores)
