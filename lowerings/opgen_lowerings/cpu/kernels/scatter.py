"""A scatter whose indices differ from line to line. Each line is copied, and patched in order while in the cache."""

from __future__ import annotations

from opgen_lowerings.cpu.costs import cycles
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.sweeps import sweep
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.gpu.kernels.scatter import with_element


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    return [kernel]


def emit(kernel: Kernel, body: Stage) -> None:
    each = kernel.extent("line") * cycles([kernel.operands["data"]], body.host, kernel.stores) + 3 * kernel.extent(
        "updates"
    )
    [task] = body.tasks(kernel.extent("rows") * each, kernel.extent("rows"))
    kernel = kernel.substituted(index.spread(task, kernel.axes["rows"]))
    sweep(body, with_element(kernel, kernel.operands["data"]), kernel.axes["line"])
    with body.loop(kernel.counter("updates")):
        body.write(with_element(kernel, kernel.operands["update"], kernel.operands["index"]))
