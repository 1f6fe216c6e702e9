"""Chooses the register tile and the cache blocks of a matrix product, as the cheapest of a few hundred candidates."""

from __future__ import annotations

from collections.abc import Iterator
from math import lcm
from typing import NamedTuple

from opgen_lowerings.cpu.costs import INSTRUCTIONS_A_CYCLE, cycles, instructions
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import slope
from opgen_lowerings.cpu.products import Tile, tile_along, tiles_across
from opgen_lowerings.cpu.stage import threads_for
from opgen_lowerings.cpu.sweeps import data_loads, is_dense
from opgen_lowerings.cpu.tiling import balanced, ceil_div
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import volume
from opgen_lowerings.fusion.kernels import Kernel

TRANSPOSING, GATHERING, REREADING, ACCUMULATING = 0.4, 2.5, 0.12, 0.35
"""Cycles for an element, beyond those of evaluating it."""
THIN, STREAMS, LONGEST = 32, 16, 4096
"""With up to this many rows, the right operand may be read where it lies: this many lines of it at a time if its
memory runs along the columns, and this far if it runs along k."""
SMALL = 4096
"""Elements. An operand of this size stays in the first-level cache, however it lies."""


class Blocks(NamedTuple):
    cycles: float
    tile: Tile
    strip: int
    """The rows that are packed, and finished, together."""
    strips: int
    """For each task."""
    columns: int
    depth: int
    packs_a: bool
    packs_b: bool


def runs_along(value: Expr, variable: Expr) -> bool:
    return any(0 < slope(node.args[0], variable) <= 1 for node in data_loads([value])[:1]) and is_dense(value, variable)


def candidates(kernel: Kernel, host: Host, must_pack: bool) -> Iterator[Blocks]:
    a, b = kernel.operands["a"], kernel.operands["b"]
    m, n, k = kernel.counter("m"), kernel.counter("n"), (*kernel.axes["k"][::-1], kernel.counter("k"))[0]
    rows, columns, depth = (kernel.extent(name) for name in ("m", "n", "k"))
    lines, groups = kernel.extent("outer m"), kernel.extent("batch") * kernel.extent("outer n")
    a_is_turned = runs_along(a, m) and not is_dense(a, k)
    is_turned = slope(kernel.stores[0].offset, m) == 1 and columns > 1
    packs_a = (
        must_pack or a.op != "load" or len(a.args) > 1 or (a_is_turned and rows * depth > SMALL and not slides(kernel))
    )
    a_cost = cycles([a], host) + GATHERING * (not any(is_dense(a, v) for v in (m, k))) if packs_a else REREADING
    b_cost = cycles([b], host)
    if not is_dense(b, n):
        b_cost += TRANSPOSING if any(runs_along(b, v) for v in kernel.axes["k"]) else GATHERING
    decoding = (instructions([b]) - 1) / INSTRUCTIONS_A_CYCLE / host.lanes
    ending = cycles((), host, kernel.stores) + TRANSPOSING * is_turned

    def blocks(tile: Tile, strip: int, block: int, part: int, strips: int, packs_b: bool) -> Blocks:
        across, down, parts = ceil_div(columns, block), lines * ceil_div(rows, strip), ceil_div(depth, part)
        packs = packs_a or (tile.along_k and not is_dense(a, k))
        each = tile.total(strip, block, depth, host) + strip * depth * (a_cost if packs == packs_a else GATHERING)
        each += strip * block * (ending + ACCUMULATING * (parts - 1)) + 20 * parts
        if not packs_b:
            each += block * depth * (ceil_div(strip, tile.rows) * decoding + cycles([b], host) / 2)
        threads = threads_for(groups * across * down * each, host)
        strips = ceil_div(down, ceil_div(down, strips))
        tasks = groups * across * ceil_div(down, strips)
        packings = ceil_div(tasks, threads) if parts > 1 else ceil_div(groups * across, threads) + 0.5 * (threads > 1)
        share = ceil_div(tasks, threads) + 0.25 * (threads > 1)  # the threads never finish quite together
        longest = share * strips * each + packs_b * packings * block * depth * b_cost
        return Blocks(longest * threads if threads == 1 else longest, tile, strip, strips, block, part, packs, packs_b)

    def widths(tile: Tile, most: int) -> set[int]:
        counts = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 128, 256)
        return {
            balanced(columns, i * tile.columns, tile.columns).size for i in counts if i == 1 or i * tile.columns <= most
        }

    for tile in tiles_across(rows, columns, host, spare=int(a.type == "i32" and not must_pack)):
        strip = lcm(tile.rows, host.lanes) if is_turned or (a_is_turned and packs_a) else tile.rows
        strip = balanced(rows, min(strip, 64), tile.rows).size
        for part in {balanced(depth, most).size for most in (128, 256, 512, 1024, 2048)}:
            if part * tile.columns * 8 > host.level2 and part > 256:
                continue
            for block in widths(tile, min(1024, host.level2 // 8 // part)):
                for count in (
                    {max(1, min(most, host.level2 // 4 // block) // strip) for most in (48, 96, 192, 512, 1024)}
                    if part < depth
                    else [1]
                ):
                    yield blocks(tile, strip, block, part, count, packs_b=True)
    if must_pack:
        return
    if is_dense(b, n) and (rows * lines <= THIN or columns * depth <= SMALL):
        part = depth if columns * depth <= SMALL else balanced(depth, max(STREAMS, SMALL // columns)).size
        for tile in tiles_across(rows, columns, host, spare=2 * (b.op != "load")):
            strip = rows if rows <= THIN else tile.rows
            yield from (
                blocks(tile, strip, block, part, 1, packs_b=False)
                for block in widths(tile, 1024)
                if block >= min(columns // 2, 128)
            )
    if is_dense(b, k) and k.extent >= host.lanes and rows <= THIN:
        tile = tile_along(rows, columns, host)
        yield from (blocks(tile, rows, block, min(depth, LONGEST), 1, packs_b=False) for block in widths(tile, 512))


def slides(kernel: Kernel) -> bool:
    """Whether the left operand is a view of patches, which overlap."""
    a = kernel.operands["a"]
    return a.op == "load" and volume(a.vars) > 2 * a.attr.size
