"""Index checks. Loads clamp their indices, so a check need not come first: it rides at the end of a kernel, where
each program looks at the share of the indices that it has most likely just used, and the main loop has no branch."""

from __future__ import annotations

from opgen_lowerings.fusion.axes import addresses, arranged, joined
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import TRUE, select
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.tiling import Tiling, power_above

LARGEST_SHARE = 4096


def emit(kernel: Kernel, body: Body) -> None:
    kernel = arranged(kernel, "rows", addresses(*kernel.roots))
    kernel = joined(kernel, "rows", kernel.axes["rows"])
    block = min(LARGEST_SHARE, power_above(ceil_div(kernel.extent("rows"), body.programs)))
    share = Tiling.flat("rows", kernel.axes["rows"], block)
    lane = body.lane("checked", block, 1)
    with body.loop("share", share.count, f"range(tl.program_id(0), {share.count}, tl.num_programs(0))") as step:
        place = share.at(step, lane)
        holds, value = body.prepared(kernel.operands.values(), [place])
        holds = select(place.inside, holds, TRUE)
        operands = ", ".join(body.value(x, frozenset()) for x in (holds, value))
        body.line(f"check({operands}, {kernel.message.replace(' {}', '')!r})")
    body.options["debug"] = True
