"""Index checks. Vectors find out whether any index is out of range; only then is the first such index looked for."""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.folds import fold_along
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import power_below
from opgen_lowerings.cpu.order import offsets, ordered, plain
from opgen_lowerings.cpu.stage import Stage, tasks_for
from opgen_lowerings.cpu.tiling import GRANULE, Box, filled
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer
from opgen_lowerings.fusion.kernels import Kernel, Store
from opgen_lowerings.fusion.numerics import test
from opgen_lowerings.fusion.scalars import const, load, make, negated

STATUS = Buffer("status", "i64", 2, "status")
"""Whether a check has failed, and the value that did."""
FAILED, VALUE = (load(STATUS, index.number(i)) for i in range(2))


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    return [plain(kernel)]


def emit(kernel: Kernel, body: Stage) -> None:
    kernel = ordered(kernel, "rows", offsets(*kernel.roots))
    total = kernel.extent("rows") * cycles(kernel.roots, body.host)
    rows = kernel.axes["rows"]
    box = Box(body, rows, filled(rows, kernel.extent("rows") // tasks_for(total, body.host), GRANULE))
    [task] = body.tasks(total, box.number)
    fails = make("extui", "i32", negated(kernel.substituted(box.at(task)).operands["holds"]))
    width = min(body.host.lanes, power_below(box.local[-1].extent)) if box.local else 1
    [found] = fold_along(body, "ori", [fails], list(map(Span, box.local)), width)
    with body.when(test("ne", body.across_lanes("ori", found), 0)):
        body.write([Store(STATUS, FAILED.args[0], const(1, "i64"))])


def emit_search(kernel: Kernel, body: Stage) -> None:
    """Leaves the first value that fails, by going backwards."""
    position = body.variable(kernel.extent("rows"))
    backwards = index.linear([(position, -1)], position.high)
    operands = kernel.substituted(index.spread(backwards, kernel.axes["rows"])).operands
    value = operands["value"]
    with body.loop(position), body.when(negated(operands["holds"])):
        body.write([Store(STATUS, VALUE.args[0], value if value.type == "i64" else make("extsi", "i64", value))])
