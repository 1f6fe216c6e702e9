"""A scatter whose indices differ from line to line.

A program copies its lines and then patches them while they are still in the L2 cache. It reads the patches back: if
each is as it was written, no two updates of different value met. Only otherwise does it find the last of each set of
equal indices, by comparing all pairs, and write those again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import joined
from opgen_lowerings.fusion.expr import WIDTHS, Expr
from opgen_lowerings.fusion.kernels import Kernel, Store
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import TRUE, both, hole
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.spelling import grouped
from opgen_lowerings.gpu.tiling import Tiling, power_above, snug

LONGEST_PATCH = 4096
"""The most updates to one line."""


class Tiles(NamedTuple):
    rows: int
    line: int
    warps: int


def prepare(kernel: Kernel) -> Kernel:
    return joined(kernel, "rows", kernel.axes["rows"])


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    line, updates = snug(kernel.extent("line"), 4096), power_above(kernel.extent("updates"))
    rows = max(1, min(1024 // max(line, updates), power_above(kernel.extent("rows") // architecture.processors)))
    return Tiles(rows, line, max(1, min(16, rows * max(line, updates) // 256)))


def alternatives(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> Iterator[Tiles]:
    yield from (tiles._replace(warps=max(1, tiles.warps // share)) for share in (2, 4))


def with_element(kernel: Kernel, element: Expr, position: Expr | None = None) -> list[Store]:
    """The stores for one element of the scatter's result."""
    moved = dict.fromkeys(kernel.axes["line"], position) if position else {}
    return list(kernel.substituted(moved | dict.fromkeys(kernel.holes("element"), element)).stores)


def emit(kernel: Kernel, tiles: Tiles, body: Body) -> None:
    count = kernel.extent("updates")
    rows, line = (
        Tiling.flat("rows", kernel.axes["rows"], tiles.rows),
        Tiling.flat("line", kernel.axes["line"], tiles.line),
    )
    updates = Tiling.flat("updates", kernel.axes["updates"], power_above(count))
    body.summary = (
        f"Copies {kernel.extent('rows')} lines of {kernel.extent('line')}, and patches each in {count} places."
    )
    body.options["num_warps"] = tiles.warps
    row = rows.at(body.program(rows.count)[0], body.lane("row", tiles.rows, 0))
    patch = [row, updates.at(index.number(0), body.lane("update", updates.block, 1))]
    patches = with_element(kernel, kernel.operands["update"], kernel.operands["index"])
    body.hoist(body.prepared([part for store in patches for part in (store.offset, store.value)], patch))

    lane = body.lane("column", tiles.line, 1)
    with body.loop("step", line.count) as step:
        for store in with_element(kernel, kernel.operands["data"]):
            body.store(store, [row, line.at(step, lane)])
    body.line("tl.debug_barrier()")
    for store in patches:
        body.store(store, patch)
    if count == 1:
        return

    body.line("tl.debug_barrier()")
    inside, mismatches = both(*(placement.inside for placement in patch)), []
    for store in patches:
        offset, value = body.prepared([store.offset, store.value], patch)
        mask = "" if inside is TRUE else f", {body.value(inside)}"
        found = body.assign(
            "found", f'tl.load({body.pointer(store.buffer, offset, inside)}{mask}, cache_modifier=".cg")'
        )
        bits = f".to(tl.int{max(8, WIDTHS[value.type])}, bitcast={value.type != 'i1'})"
        mismatches.append(f"({found}{bits} != {grouped(body.value(value))}{bits})")
    differs = body.assign(
        "differs", f"({' | '.join(mismatches)})" + f" & ({body.value(inside)})" * (inside is not TRUE)
    )
    with body.block(f"if tl.max(tl.broadcast_to({differs}, {(tiles.rows, updates.block)}).to(tl.int32))"):
        body.line(f"is_last = tl.full({(tiles.rows, updates.block)}, 1, tl.int1)")
        target = body.assign("target", body.value(body.prepared([kernel.operands["index"]], patch)[0]))
        with body.loop("other", count) as other:
            [rival] = body.prepared(
                substitute([kernel.operands["index"]], dict.fromkeys(kernel.axes["updates"], other)), [row]
            )
            body.line(
                f"is_last &= ({target} != {body.value(rival)}) | ({body.value(patch[1].lane)} >= {body.value(other)})"
            )
        body.fill("is_last", "i1", "is_last")
        for store in patches:
            body.store(store, patch, only=hole("is_last", "i1", row.lane, patch[1].lane))
