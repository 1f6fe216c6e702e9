"""A scatter whose indices differ from line to line. Each line is patched, in order, on its way through the cache."""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.memory import stored
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.sweeps import sweep
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.kernels import Kernel, Store

UPDATE_CYCLES = 3


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    return [kernel]


def emit(kernel: Kernel, body: Stage) -> None:
    line, rows, data = kernel.axes["line"], kernel.extent("rows"), kernel.operands["data"]
    each = kernel.extent("line") * cycles([data], body.host, kernel.stores) + UPDATE_CYCLES * kernel.extent("updates")
    [row] = body.tasks(rows * each, rows)
    kernel, copy = kernel.substituted(index.spread(row, kernel.axes["rows"])), body.room(data.type, *line)
    sweep(body, [stored(copy, kernel.operands["data"])], line)
    with body.loop(Span(kernel.counter("updates"), unroll=2)):
        body.write([Store(copy.attr, kernel.operands["index"], kernel.operands["update"])])
    sweep(body, kernel.substituted(dict.fromkeys(kernel.holes("element"), copy)).stores, line)
