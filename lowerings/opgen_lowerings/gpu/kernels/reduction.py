"""Reductions along rows, with the work before and after them: sums, norms and softmax.

A row that fits in registers is loaded once, however many reductions and results use it. A longer one is swept once
for all the reductions that do not depend on one another. Where memory runs across the rows, a tile takes many rows,
so that its loads are still whole lines.
"""

from __future__ import annotations

from collections.abc import Iterator

from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined, stride
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import hole, identity, make, select, value_of
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.spelling import dtype, unsigned, zeros
from opgen_lowerings.gpu.tiling import Placement, Tiles, Tiling, power_above, snug

LONGEST_HELD = 16384


def prepare(kernel: Kernel) -> Kernel:
    kernel = refined(kernel)
    for name in ("rows", "columns"):
        kernel = arranged(kernel, name, addresses(*kernel.roots))
    kernel = joined(kernel, "columns", kernel.axes["columns"])
    return kernel if runs_across(kernel) else joined(kernel, "rows", kernel.axes["rows"])


def runs_across(kernel: Kernel) -> bool:
    return any(stride(offset, row) == 1 for offset in addresses(*kernel.roots)[:1] for row in kernel.axes["rows"][-1:])


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    rows, columns = kernel.extent("rows"), kernel.extent("columns")
    most_rows = power_above(max(1, rows // (2 * architecture.processors)))
    if runs_across(kernel):
        block = snug(kernel.axes["rows"][-1].extent, max(16, min(128, most_rows)))
        return Tiles(block, min(power_above(columns), 4096 // block), 8)
    block = power_above(columns) if columns <= LONGEST_HELD else 4096
    count = max(1, min(most_rows, 2048 // block))
    return Tiles(count, block, max(1, min(16, count * block // 512)))


def alternatives(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> Iterator[Tiles]:
    yield tiles._replace(warps=max(1, tiles.warps // 2))
    yield tiles._replace(warps=min(16, tiles.warps * 2))
    if tiles.rows * tiles.columns <= 4096:
        yield tiles._replace(rows=tiles.rows * 2)
    if tiles.columns > 4096:  # sweeps that find the row in the cache, in place of registers that hold it
        yield Tiles(1, 2048, 8)


def along_rows(function: str, block: str, type_: str, is_flat: bool) -> str:
    spread = "" if is_flat else "[:, None]"
    if function == "maximumf":
        return f"row_maximum({block}){spread}"
    block = unsigned(block, type_) if function == "maxui" else block
    narrowed = f".to({dtype(type_)})" * ("f" not in type_)
    return f"tl.{'max' if 'max' in function else 'sum'}({block}, {int(not is_flat)}){narrowed}{spread}"


def emit(kernel: Kernel, tiles: Tiles, body: Body) -> None:
    rows, columns = (
        Tiling.flat("rows", kernel.axes["rows"], tiles.rows),
        Tiling.flat("columns", kernel.axes["columns"], tiles.columns),
    )
    body.summary = f"Reduces {kernel.sizes('rows', 'columns')}, in tiles of {tiles.rows} x {tiles.columns}."
    body.options["num_warps"] = tiles.warps
    # Given a block of one row, Triton 3.9 may hand each thread the whole of it.
    body.is_flat = tiles.rows == 1
    row = rows.at(body.program(rows.count)[0], body.lane("row", tiles.rows, 0))
    lane = body.lane("column", tiles.columns, 1)
    done: dict[Expr, Expr] = {}

    def accumulate(node: Expr, total: str, placements: list[Placement]) -> None:
        [term] = body.prepared(substitute(node.args[:1], done), placements)
        term = select(placements[1].inside, term, identity(node.attr, node.type))
        if columns.count > 1:
            body.fill(total, node.type, total)
            term = make(node.attr, node.type, hole(total, node.type, row.lane, lane), term)
        body.line(f"{total} = {body.block_of(term, placements)}")

    pending = kernel.reductions
    while ready := [node for node in pending if node not in done and not set(nodes(node.args, done)) & set(pending)]:
        totals = {node: body.fresh("terms") for node in ready}
        for node, total in totals.items() if columns.count > 1 else ():
            start = value_of(identity(node.attr, node.type))
            body.line(f"{total} = {zeros((tiles.rows, tiles.columns)[body.is_flat :], node.type, start)}")
        with body.loop("step", columns.count) as step:
            for node, total in totals.items():
                accumulate(node, total, [row, columns.at(step, lane)])
        for node, total in totals.items():
            name = body.assign("reduced", along_rows(node.attr, total, node.type, body.is_flat))
            body.fill(name, node.type, name)
            done[node] = hole(name, node.type, *kernel.axes["rows"])

    stores = kernel.rewritten(lambda roots: substitute(roots, done)).stores
    wide = [store for store in stores if store.offset.vars & set(kernel.axes["columns"])]
    for store in (store for store in stores if store not in wide):
        body.store(store, [row])
    if wide:
        with body.loop("step", columns.count) as step:
            for store in wide:
                body.store(store, [row, columns.at(step, lane)])
