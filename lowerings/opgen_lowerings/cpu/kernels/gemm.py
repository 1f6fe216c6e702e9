"""Matrix products and convolutions, with their operands' loads and their epilogue.

A task evaluates a block of the right operand into panels that stay in the second-level cache, and runs strips of rows
past them. The left operand is only ever broadcast, so it is read where it lies if it is a plain load: gathered rows
and the patches of a convolution too. A strip's sums are finished while they are in the first-level cache. With few
rows there are no panels: the right operand is decoded in registers.
"""

from __future__ import annotations

from math import gcd

from opgen_lowerings.cpu.arrangement import arrange
from opgen_lowerings.cpu.blocking import choose, words_of
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, at
from opgen_lowerings.cpu.memory import LINE, stored
from opgen_lowerings.cpu.order import data_loads, is_dense, runs_along
from opgen_lowerings.cpu.products import OFFSETS, multiply, tabulated
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.sweeps import sweep
from opgen_lowerings.cpu.tiling import Box, Tiles, filled, later, portion
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.cpu.windows import are_patches
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel, axis
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.scalars import TRUE, both, const, hole, is_float, less, load, negated, select

ZERO = index.number(0)
LINES_AHEAD = 8
"""How far ahead the right operand is prefetched, if its memory runs along the columns."""


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    return arrange(kernel, host)


def emit(kernel: Kernel, body: Stage) -> None:
    Task(kernel, body).emit()


class Task:
    """The loops, from the outside: `part` of k, `strip` of rows, `panel` of columns, `step` down the strip, and k."""

    def __init__(self, kernel: Kernel, body: Stage) -> None:
        self.kernel, self.body, self.type = kernel, body, kernel.operands["a"].type
        self.blocks = blocks = choose(kernel, body.host)
        self.words = words_of(kernel, body.host)
        m, n = kernel.counter("m"), kernel.counter("n")
        strips, columns = Tiles(m.extent, blocks.strip), Tiles(n.extent, blocks.columns)
        steps, panels = Tiles(blocks.strip, blocks.tile.rows), Tiles(blocks.columns, blocks.tile.columns)
        self.depth = Box(body, kernel.axes["k"], filled(kernel.axes["k"], blocks.depth, 16))
        self.k = (ZERO, *self.depth.local)[-1]
        self.part, self.panel, self.step = (body.variable(x.number) for x in (self.depth, panels, steps))
        self.strip = body.variable(kernel.extent("outer m") * strips.number)
        self.row, self.column = body.variable(blocks.strip), body.variable(blocks.columns)
        self.i, self.j = body.variable(steps.size), body.variable(panels.size)
        self.in_strip, self.in_block = steps.at(self.step, self.i), panels.at(self.panel, self.j)

        groups = (*kernel.axes["batch"], *kernel.axes["outer n"])
        self.shares = ceil_div(self.strip.extent, blocks.strips)
        group, block, self.share = body.tasks(blocks.work, index.volume(groups), columns.number, self.shares)
        line, place = index.unflatten(self.strip, [kernel.extent("outer m"), strips.number])
        self.position = {m: strips.at(place, self.row), n: columns.at(block, self.column)} | self.depth.at(self.part)
        self.position |= index.spread(group, groups) | index.spread(line, kernel.axes["outer m"])

        self.a = at(kernel.operands["a"], self.position)
        self.b = at(at(kernel.operands["b"], self.position), {self.column: self.in_block})
        self.sums, self.excess = body.room(self.type, self.row, self.column), body.room(self.type, self.column)
        self.earlier = body.scratch(self.type, blocks.strips * self.sums.attr.size)

    def emit(self) -> None:
        body, is_last = self.body, negated(less(self.part, self.part.high))
        with body.loop(self.part):
            b = self.panels() if self.blocks.packs_b else self.b
            with body.loop(portion(self.strip, self.share, self.blocks.strips)):
                a = self.packed_strip() if self.blocks.packs_a else self.a
                if (
                    are_patches(self.kernel.operands["a"]) and not self.blocks.packs_a
                ):  # if LLVM saw that rows share elements, it would spill the sums to keep those
                    a = tabulated(body, a, self.row, set(self.depth.local))
                with body.loop(self.panel), body.loop(self.step):
                    self.tile(at(a, {self.row: self.in_strip}), b)
                if self.part.vars:
                    with body.when(negated(is_last)):
                        self.keep()
                with body.when(is_last):
                    self.finish()

    def panels(self) -> Expr:
        """A thread's next task often has the same ones."""
        body, lines = self.body, self.depth.local
        packed, first = body.room(self.type, self.panel, *lines, self.j), index.add(body.task, self.share, -1)
        are_there = both(less(first, body.previous), less(body.previous, index.add(first, self.shares + 1)))
        with body.when(TRUE if self.part.vars else negated(are_there)):
            if runs_along(self.b, self.j):
                ahead = [at(x, {self.k: later(self.k, LINES_AHEAD)}) for x in data_loads([self.b])[:1]]
                with body.loops(*lines, self.panel):
                    sweep(body, [stored(packed, self.b)], axis(self.j), ahead)
            else:
                with body.loop(self.panel):
                    sweep(body, [stored(packed, self.b)], axis(*lines, self.j))
            if self.words.is_offset:
                tile, excess = self.blocks.tile._replace(rows=1), at(self.excess, {self.column: self.in_block})
                with body.loop(self.panel):
                    spans = self.depth.spans(self.part)
                    multiply(body, tile, (OFFSETS, packed), (ZERO, self.j), spans, excess, self.words)
        return packed

    def packed_strip(self) -> Expr:
        """In the order in which it lies. Rows are a line of the cache longer than they need be, to spread them out."""
        body, lines, ahead = self.body, self.depth.local, []
        if not self.blocks.tile.along_k and runs_along(self.a, self.row) and not is_dense(self.a, self.k):
            packed = body.room(self.type, *lines, self.row)
            ahead = [at(data_loads([self.a])[0], {self.strip: later(self.strip, 1)})]
        else:
            pitch = index.volume(lines) + LINE // 4 * (index.volume(lines) % 128 == 0)
            packed = load(
                body.scratch(self.type, self.row.extent * pitch), index.add(index.together(lines), self.row, pitch)
            )
        value = op("xori", self.a, OFFSETS) if self.words.is_offset else self.a
        sweep(body, [stored(packed, value)], axis(self.row, *lines), ahead)
        return packed

    def ahead(self) -> list[Expr]:
        """What the next tiles will read from memory that this one does not."""
        if not self.blocks.packs_b and self.panel.vars:
            distance = 1 if self.blocks.tile.along_k else ceil_div(LINES_AHEAD * LINE // 4, self.j.extent)
            return [at(x, {self.panel: later(self.panel, distance)}) for x in data_loads([self.b])[:1]]
        if self.strip.vars and runs_along(self.a, self.k) and gcd(self.depth.tiles[-1].granule, 16) >= 8:
            return [at(data_loads([self.a])[0], {self.strip: later(self.strip, 1), self.row: self.in_strip})]
        return []

    def tile(self, a: Expr, b: Expr) -> None:
        spans, ahead = self.depth.spans(self.part), self.ahead()
        if self.blocks.tile.along_k:
            if start := spans[-1].start:
                a, b = (select(less(self.k, start), const(0, self.type), x) for x in (a, b))
        elif spans:
            if any(self.i in x.vars and self.k in x.vars for x in ahead):  # once for each line of the cache
                each, start = gcd(self.depth.tiles[-1].granule, 16), spans[-1].start
                line, within = self.body.variable(self.k.extent // each), self.body.variable(each)
                spans[-1:] = [Span(line, start and index.div(start, each)), Span(within)]
                a, b = (at(x, {self.k: index.together([line, within])}) for x in (a, b))
                ahead = [at(x, {self.k: index.linear([(line, each)])}) for x in ahead]
            count = spans[-1].variable.extent
            spans[-1] = spans[-1]._replace(unroll=count if count <= SHORT_PERIOD else 4 if count >= 16 else 1)
        sums = at(self.sums, {self.row: self.in_strip, self.column: self.in_block})
        multiply(self.body, self.blocks.tile, (a, b), (self.i, self.j), spans, sums, self.words, ahead)

    def earlier_at(self, place: Expr) -> Expr:
        """A strip's sums over the earlier parts."""
        offset = index.add(place, index.mod(self.strip, self.blocks.strips), self.sums.attr.size)
        return load(self.earlier, offset, negated(less(self.part, 1)))

    def total(self, place: Expr) -> Expr:
        value = load(self.sums.attr, place)
        value = op("subi", value, self.excess) if self.words.is_offset else value
        return op("addf" if is_float(self.type) else "addi", value, self.earlier_at(place)) if self.part.vars else value

    def keep(self) -> None:
        """If the columns need not be told apart, this takes the sums as one run, which whole vectors divide."""
        variables = axis(self.row, self.column) if self.words.is_offset else (self.body.variable(self.sums.attr.size),)
        place = index.together(variables)
        sweep(self.body, [stored(self.earlier_at(place), self.total(place))], variables)

    def finish(self) -> None:
        product = hole("product", self.type)
        kernel = self.kernel.substituted(dict.fromkeys(self.kernel.holes("product"), product))
        kernel = kernel.substituted(
            {old: new for old, new in self.position.items() if old.vars} | {product: self.total(self.sums.args[0])}
        )
        sweep(self.body, kernel.stores, axis(self.row, self.column))
