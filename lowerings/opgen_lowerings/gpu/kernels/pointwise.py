"""Maps: elementwise ops, views and gathers, from any layout to any other.

A tile's columns run along the result's memory. Its rows run along the memory of the largest input if that differs,
so that a transposition reads and writes whole lines; otherwise they count through all the remaining dimensions.
A gather along contiguous memory loads each line whole and picks from it on chip, in place of scattered reads.
4-bit data is loaded a word to a row, and spread over eight columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined, split, stride
from opgen_lowerings.fusion.expr import Expr, loads, size_in_bytes
from opgen_lowerings.fusion.kernels import Kernel, axis
from opgen_lowerings.fusion.scalars import less, load
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.tiling import Tiles, Tiling, power_above, snug

SHORT_LINE, MANY_LOADS = 16, 16
LONGEST_STAGED_BYTES = 32768


def prepare(kernel: Kernel) -> Kernel:
    """With the axes `outer`, `rows` and `columns`, each of at most one variable."""
    kernel = refined(kernel)
    offset = kernel.stores[0].offset
    kernel = arranged(kernel, "rows", [offset, *addresses(*kernel.roots)])
    while len(order := kernel.axes["rows"]) > 1 and order[-1].extent < SHORT_LINE and not across(kernel):
        kernel = joined(kernel, "rows", order[-2:])
    if words := in_eights(kernel):
        kernel, order = words, words.axes["rows"]
    rest, columns, rows = order[:-1], order[-1:], across(kernel)
    kernel = kernel.substituted(
        {}, outer=tuple(v for v in rest if rows and v not in rows), rows=rows or rest, columns=columns
    )
    return joined(kernel, "rows", kernel.axes["rows"])


def in_eights(kernel: Kernel) -> Kernel | None:
    """With a word of 4-bit data for each row, if the largest input is packed along the result's lines."""
    if not (order := kernel.axes["rows"]) or order[-1].extent % 8 or across(kernel):
        return None
    kernel = split(kernel, order[-1], 8) if order[-1].extent > 8 else kernel
    nibble = kernel.axes["rows"][-1]
    for offset in addresses(*kernel.roots)[:1]:
        if stride(offset, index.div(nibble, 2)) == 1 and nibble not in index.div(offset, 4).vars:
            return kernel
    return None


def across(kernel: Kernel) -> tuple[Expr, ...]:
    """The variable that the largest input is contiguous in, if the result is not."""
    *others, last = kernel.axes["rows"] or [index.number(0)]
    for offset in addresses(*kernel.roots)[:1]:
        if last in offset.vars and stride(offset, last) != 1:
            return tuple(v for v in others if stride(offset, v) == 1)[:1]
    return ()


def staged_lookup(node: Expr, column: Expr) -> Expr | None:
    """The index of a load that picks, for each column, from one line of memory that is mostly used."""
    for atom, scale in index.terms_of(node.args[0])[0].items() if len(node.args) == 1 else ():
        if (
            atom.op == "clamp"
            and scale == 1
            and atom.vars == {column}
            and column not in index.add(node.args[0], atom, -1).vars
        ):
            length = atom.high + 1
            fits = (
                256 <= length <= 4 * column.extent
                and max(length, column.extent) * size_in_bytes(node.type) <= LONGEST_STAGED_BYTES
            )
            return atom if fits and node.type != "i1" else None
    return None


def staged_loads(kernel: Kernel) -> list[Expr]:
    found = [node for column in kernel.axes["columns"] for node in loads(kernel.roots) if staged_lookup(node, column)]
    return found if kernel.extent("rows") * kernel.extent("outer") >= 64 else []


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    rows, columns = kernel.extent("rows"), kernel.extent("columns")
    total = rows * columns * kernel.extent("outer")
    if staged := staged_loads(kernel):
        length = max(columns, *(node.attr.size // (total // columns) for node in staged))
        return Tiles(1, power_above(columns), max(4, min(16, power_above(length) // 512)))
    width = max(size_in_bytes(store.buffer.type) for store in kernel.stores)
    elements = max(256, min(4096 // width, power_above(total // (2 * architecture.processors))))
    if len(loads(kernel.roots)) > MANY_LOADS:  # they are all in registers at once
        elements = min(elements, 2048 // width)
    if across(kernel.substituted({}, rows=kernel.axes["rows"] + kernel.axes["columns"])):
        elements *= 4 if total > 1 << 22 else 1
        block = snug(columns, max(power_above(int(elements**0.5)), elements // power_above(rows)))
        return Tiles(snug(rows, elements // block), block, 4)
    block = snug(columns, elements)
    return Tiles(snug(rows, elements // block), block, 4)


def alternatives(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> Iterator[Tiles]:
    """Larger and smaller tiles, with as much work for each thread or with more."""
    if staged_loads(kernel):
        yield tiles._replace(warps=tiles.warps // 2)
        return
    for factor, warps in ((2, 8), (2, 4), (4, 8), (0.5, 4)):
        elements = max(1, int(tiles.rows * tiles.columns * factor))
        columns = snug(kernel.extent("columns"), max(1, elements // tiles.rows))
        yield Tiles(snug(kernel.extent("rows"), max(1, elements // columns)), columns, warps)


def emit(kernel: Kernel, tiles: Tiles, body: Body) -> None:
    outer = Tiling.flat("outer", kernel.axes["outer"], 1)
    rows, columns = (
        Tiling.flat("rows", kernel.axes["rows"], tiles.rows),
        Tiling.flat("columns", kernel.axes["columns"], tiles.columns),
    )
    body.summary = f"A map over {kernel.sizes('outer', 'rows', 'columns')}, in tiles of {tiles.rows} x {tiles.columns}."
    body.options["num_warps"] = tiles.warps
    places = body.program(outer.count, rows.count, columns.count)
    lanes = index.number(0), body.lane("row", tiles.rows, 0), body.lane("column", tiles.columns, 1)
    placements = [
        tiling.at(place, lane) for tiling, place, lane in zip((outer, rows, columns), places, lanes, strict=True)
    ]

    def pick(node: Expr) -> str:
        lookup = staged_lookup(node, *axis(*kernel.axes["columns"]))
        assert lookup
        position = body.lane("place", power_above(lookup.high + 1), 1)
        offset = index.add(index.add(node.args[0], lookup, -1), position)
        line, at = body.prepared([load(node.attr, offset, less(position, lookup.high + 1)), lookup], placements)
        # In two dimensions Triton would put the whole line in one warp, whose code takes minutes to compile.
        return body.assign(
            "picked", f"tl.gather({', '.join(body.value(x, frozenset([1])) for x in (line, at))}, 0)[None, :]"
        )

    for node in staged_loads(kernel) if tiles.rows == 1 else ():
        body.special[body.prepared([node], placements)[0]] = partial(pick, node)
    for store in kernel.stores:
        body.store(store, placements, words=tiles.columns == 8)
