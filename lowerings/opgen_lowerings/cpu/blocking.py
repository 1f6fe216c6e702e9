"""Chooses the register tile and the cache blocks of a matrix product, as the cheapest of a few hundred candidates."""

from __future__ import annotations

from collections.abc import Iterator
from math import lcm
from typing import NamedTuple

from opgen_lowerings.cpu import windows
from opgen_lowerings.cpu.costs import INSTRUCTIONS_A_CYCLE, cycles, instructions
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import slope
from opgen_lowerings.cpu.order import is_dense, runs_along
from opgen_lowerings.cpu.products import Tile, Words, tile_along, tiles_across, words_for
from opgen_lowerings.cpu.stage import threads_for
from opgen_lowerings.cpu.tiling import balanced
from opgen_lowerings.fusion.index import ceil_div, number
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import is_float

TRANSPOSING, GATHERING, REREADING, ACCUMULATING = 0.4, 2.5, 0.12, 0.35
"""Cycles for an element, beyond those of evaluating it."""
JUMPING = 40
"""Cycles for each line of a large right operand, of which a block takes only a part."""
THIN, STREAMS, LONGEST = 32, 8, 4096
"""With up to this many rows, the right operand may be read where it lies: this many lines of it at a time if its
memory runs along the columns, and this far if it runs along k."""
SMALL = 4096
"""Elements. An operand of this size stays in the first-level cache, however it lies."""
CROWDED = 512
"""Rows that are a multiple of this many elements apart compete for a few sets of the cache, and are better copied."""
PANELS, DEPTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 128, 256), (128, 256, 512, 1024, 2048)
TASK_ROWS = (48, 96, 192, 512, 1024)


class Blocks(NamedTuple):
    cycles: float
    """Of the thread that finishes last."""
    work: float
    """Cycles, of all threads together."""
    tile: Tile
    strip: int
    """The rows that are packed, and finished, together."""
    strips: int
    """For each task."""
    columns: int
    depth: int
    packs_a: bool
    packs_b: bool


def words_of(kernel: Kernel, host: Host) -> Words:
    """Offsetting an operand pays only if both are packed anyway."""
    if is_float(kernel.operands["a"].type):
        return Words()
    return words_for(host, min(kernel.extent(name) * kernel.extent(f"outer {name}") for name in "mn") > THIN)


def choose(kernel: Kernel, host: Host) -> Blocks:
    model = Model(kernel, host)
    return min([*model.with_panels(), *(() if model.words.is_offset else model.in_place())])


class Model:
    def __init__(self, kernel: Kernel, host: Host) -> None:
        self.host, self.words, self.a, self.b = host, words_of(kernel, host), kernel.operands["a"], kernel.operands["b"]
        a, b, m = self.a, self.b, kernel.counter("m")
        self.n, self.k = kernel.counter("n"), (number(0), *kernel.axes["k"])[-1]
        self.rows, self.columns, self.depth = (kernel.extent(name) for name in ("m", "n", "k"))
        self.lines, self.groups = kernel.extent("outer m"), kernel.extent("batch") * kernel.extent("outer n")

        is_plain = a.op == "load" and len(a.args) == 1 and not self.words.is_offset
        are_patches = is_plain and windows.are_patches(a)
        turns_a = runs_along(a, m) and not is_dense(a, self.k) and self.rows * self.depth > SMALL and not are_patches
        turns_result = slope(kernel.stores[0].offset, m) == 1 and self.columns > 1
        self.packs_a, self.turns = turns_a or not is_plain, turns_a or turns_result
        self.is_crowded = is_plain and not are_patches and self.rows > 4 and slope(a.args[0], m) % CROWDED == 0
        self.packing_a = cycles([a], host) + (
            0 if is_dense(a, self.k) else TRANSPOSING * 2 if is_dense(a, m) else GATHERING
        )
        self.reading_b = self.packing_b = cycles([b], host)
        if not is_dense(b, self.n):
            self.packing_b += TRANSPOSING if any(runs_along(b, v) for v in kernel.axes["k"]) else GATHERING
        self.jumping = JUMPING * (runs_along(b, self.n) and self.columns * self.depth > host.level2 // 4)
        self.decoding = {along_k: instructions([b], self.k if along_k else self.n) for along_k in (False, True)}
        self.ending = cycles((), host, kernel.stores) + TRANSPOSING * turns_result

    def blocks(self, tile: Tile, strip: int, strips: int, block: int, part: int, packs_b: bool) -> Blocks:
        depth, parts = self.depth, ceil_div(self.depth, part)
        blocks, down = self.groups * ceil_div(self.columns, block), self.lines * ceil_div(self.rows, strip)
        packs_a = self.packs_a or (
            not is_dense(self.a, self.k) if tile.along_k else self.is_crowded and block > tile.columns
        )
        each = tile.total(strip, block, depth, self.host) + strip * depth * (self.packing_a if packs_a else REREADING)
        each *= 1.1 if self.is_crowded and not packs_a and not tile.along_k else 1
        each += strip * block * (self.ending + ACCUMULATING * (parts - 1)) + 20 * parts
        if not packs_b:
            decoding = max(0, self.decoding[tile.along_k] - 1) / INSTRUCTIONS_A_CYCLE / self.host.lanes
            each += block * depth * (ceil_div(strip, tile.rows) * decoding + self.reading_b / 2) + depth * self.jumping
        packing = packs_b * depth * (block * self.packing_b + self.jumping)
        threads = threads_for(work := blocks * (down * each + packing), self.host)
        strips = ceil_div(down, ceil_div(down, strips))
        share = ceil_div(blocks * ceil_div(down, strips), threads) + (threads > 1) / 4  # one thread is always late
        packings = share if parts > 1 else ceil_div(blocks, threads) + (threads > 1) / 2
        return Blocks(
            share * strips * each + packings * packing, work, tile, strip, strips, block, part, packs_a, packs_b
        )

    def widths(self, tile: Tile, least: int, most: int) -> set[int]:
        sizes = [count * tile.columns for count in PANELS if least <= count * tile.columns <= most]
        return {balanced(self.columns, size, tile.columns).size for size in sizes or [tile.columns]}

    def with_panels(self) -> Iterator[Blocks]:
        """They take half of the second-level cache. If k is cut, a task's earlier sums may be as large as all of it."""
        elements, has_products = self.host.level2 // 4, self.a.type == "i32" and self.words.group < 4
        for tile in tiles_across(self.rows, self.columns, self.host, spare=has_products):
            strip = balanced(self.rows, min(64, lcm(tile.rows, self.host.lanes if self.turns else 1)), tile.rows).size
            for part in {balanced(self.depth, most).size for most in DEPTHS if 2 * most * tile.columns <= elements}:
                for block in self.widths(tile, 0, min(1024, elements // 2 // part)):
                    heights = {min(most, elements // block) for most in TASK_ROWS} if part < self.depth else {strip}
                    yield from (self.blocks(tile, strip, max(1, n // strip), block, part, True) for n in heights)

    def in_place(self) -> Iterator[Blocks]:
        is_thin, is_small = self.rows * self.lines <= THIN, self.columns * self.depth <= SMALL
        decodes = self.b.op != "load"
        if is_dense(self.b, self.n) and (is_thin or is_small):
            part = balanced(self.depth, max(STREAMS, SMALL // self.columns)).size
            for tile in tiles_across(self.rows, self.columns, self.host, spare=2 * decodes):
                for block in self.widths(tile, 256, 2 * SMALL // min(self.rows, 8)):
                    yield self.blocks(tile, self.rows if is_thin else tile.rows, 1, block, part, False)
        if is_dense(self.b, self.k) and self.k.extent >= self.host.lanes and self.rows <= THIN:
            tile = tile_along(self.rows, self.columns, self.host, spare=4 * decodes)
            for block in self.widths(tile, 0, 512):
                yield self.blocks(tile, self.rows, 1, block, min(self.depth, LONGEST), False)
