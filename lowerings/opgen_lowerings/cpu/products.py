"""The register tile of a product, which matrix products and attention share, and the operands that it takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from opgen_lowerings.cpu.folds import fold, fold_along
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import at, lane, power_below, spread
from opgen_lowerings.cpu.memory import stored, viewed
from opgen_lowerings.cpu.narrow import HALVES, fits_bf16
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.tiling import Tiles, balanced
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import as_index, both, const, guard_of, is_float, less, load, make, negated, select

MOST_ROWS = 8
"""Each row may need an address register."""
BUSY_SUMS = 9
"""With fewer sums in flight, the multipliers wait for their own results."""
OFFSETS = const(0x80808080, "i32")
"""128 in each byte."""


class Words(NamedTuple):
    """How the host multiplies integers: `group` neighbours along k at once, from each 32-bit lane."""

    group: int = 1
    instruction: str = ""
    is_offset: bool = False
    """Whether it takes its left operand unsigned, so that 128 must be added to that."""

    def term(self, a: Expr, b: Expr) -> Expr:
        if self.group == 4:
            return Expr("intrinsic", "i32", [const(0, "i32"), a, b], (self.instruction, "i32", "i8", "i8"))
        if self.group == 2:
            return Expr("intrinsic", "i32", [a, b], (self.instruction, "i16", "i16"))
        return op("mulf" if is_float(a.type) else "muli", a, b)

    def of(self, x: Expr, k: Expr, word: Expr) -> Expr:
        """An operand of bytes, by words instead of by `k`. The last word is filled with zeros."""
        places = [index.linear([(word, self.group)], i) for i in range(self.group)]
        tests = [less(place, k.extent) for place in places]
        parts = [
            select(test, guarded(substitute([x], {k: place})[0], test), const(0, "i8"))
            for test, place in zip(tests, places, strict=True)
        ]
        first, bits = parts[0], 32 // self.group
        if first.op == "load" and self.group > 1 and index.mod(first.args[0], self.group) is index.number(0):
            if parts == [load(first.attr, index.add(first.args[0], i), guard_of(first)) for i in range(self.group)]:
                wide = viewed(first.attr, f"i{8 * self.group}")
                whole = load(wide, index.div(first.args[0], self.group), guard_of(first))
                return whole if self.group == 4 else Expr("pair", "i32", [whole])
        total = const(0, "i32")
        for i, part in enumerate(parts):
            total = op("ori", total, op("shli", op("andi", make("extsi", "i32", part), 2**bits - 1), i * bits))
        return total


def words_for(host: Host, may_offset: bool) -> Words:
    """Where there is VNNI, LLVM also fuses the addition into the instruction for pairs."""
    choices = {
        "vnni" if may_offset else "": Words(4, "llvm.x86.avx512.vpdpbusd.512", True),
        "sdot": Words(4, "llvm.aarch64.neon.sdot"),
        "avx512": Words(2, "llvm.x86.avx512.pmaddw.d.512"),
        "avx2": Words(2, "llvm.x86.avx2.pmadd.wd"),
        "sse2": Words(2, "llvm.x86.sse2.pmadd.wd"),
    }
    return next((words for feature, words in choices.items() if feature in host.features), Words())


def as_f32(x: Expr, may_stay_wide: bool) -> Expr:
    """A factor. A small float needs no rounding to the 16 bits that the plan gives it."""
    if x.op == "select":
        return select(x.args[0], *(as_f32(arm, may_stay_wide) for arm in x.args[1:]))
    if x.op == "truncf" and x.type in HALVES and x.args[0].type == "f32":
        if (x.type == "bf16" and fits_bf16(x.args[0])) or (x.attr and may_stay_wide):
            return x.args[0]
    return x if x.type == "f32" else make("extf" if is_float(x.type) else "sitofp", "f32", x)


def tabulated(body: Stage, loaded: Expr, variable: Expr, inner: set[Expr]) -> Expr:
    """A load that takes the part of its address that `variable` decides from a table, unless `inner` decide it too."""
    own = index.linear(term for term in index.terms_of(loaded.args[0])[0].items() if variable in term[0].vars)
    if not own.vars or own.vars & inner:
        return loaded
    table = body.room("i64", variable)
    with body.loop(variable):
        body.write([stored(table, make("index_cast", "i64", own))])
    return load(loaded.attr, index.linear([(loaded.args[0], 1), (own, -1), (as_index(table), 1)]), guard_of(loaded))


class Tile(NamedTuple):
    """Sums that stay in registers. Vectors run along the columns, or else along k, with a whole vector for each sum."""

    rows: int
    columns: int
    along_k: bool = False

    def cycles(self, host: Host) -> float:
        """For one step along k, on a core that does two multiplications and two loads in a cycle."""
        vectors = self.columns if self.along_k else ceil_div(self.columns, min(host.lanes, power_below(self.columns)))
        busy = max(self.rows * vectors, self.rows + vectors, BUSY_SUMS) + (self.rows + 2 * vectors) / 8
        return busy / 2 / (host.lanes if self.along_k else 1)

    def total(self, rows: int, columns: int, depth: int, host: Host) -> float:
        ending = self.rows * self.columns * (3 if self.along_k else 1 / host.lanes) + 10
        return ceil_div(rows, self.rows) * ceil_div(columns, self.columns) * (depth * self.cycles(host) + ending)


def tiles_across(rows: int, columns: int, host: Host, spare: int = 0) -> Iterator[Tile]:
    """Beside the sums, the registers hold a line of the right operand, an element of the left, and `spare` more."""
    for vectors in range(1, 9):
        most = min(MOST_ROWS, (host.registers - 1 - spare - vectors) // vectors)
        if most and (vectors - 1) * host.lanes < columns and (vectors <= 4 or most >= rows):
            yield Tile(balanced(rows, most).size, min(columns, vectors * host.lanes))


def tile_along(rows: int, columns: int, host: Host, spare: int) -> Tile:
    rows = balanced(rows, 4).size
    return Tile(rows, balanced(columns, min(4, (host.registers - 4 - spare) // rows)).size, along_k=True)


def multiply(
    body: Stage,
    tile: Tile,
    factors: tuple[Expr, Expr],
    within: tuple[Expr, Expr],
    spans: Sequence[Span],
    sums: Expr,
    words: Words,
    ahead: Sequence[Expr] = (),
) -> None:
    """One tile, whose rows and columns `within` counts, stored where `sums` loads from. It prefetches `ahead`."""
    (a, b), (row, column) = factors, within
    function = "addf" if is_float(a.type) else "addi"
    width = 1 if tile.along_k else min(body.host.lanes, power_below(tile.columns))
    vectors = Tiles(tile.columns, width)
    rows = [{row: index.number(i)} for i in range(tile.rows)]
    columns = [{column: vectors.at(index.number(j), lane(width))} for j in range(vectors.number)]
    lefts, rights = [at(a, i) for i in rows], [spread(at(b, j), width) for j in columns]
    lines = [{column: index.number(j)} for j in range(0, tile.columns, 1 if tile.along_k else 16)]
    ahead = [at(x, place) for x in ahead for place in (lines if column in x.vars else rows)]
    pairs = list(product(range(len(rows)), range(len(columns))))
    if tile.along_k and tile.rows < tile.columns:  # only the shorter side then needs registers
        pairs.sort(key=lambda pair: pair[1])
    terms, ahead = [words.term(lefts[i], rights[j]) for i, j in pairs], list(dict.fromkeys(ahead))
    if tile.along_k:
        width = min(body.host.lanes, power_below(spans[-1].variable.extent))
        totals = [body.across_lanes(function, x) for x in fold_along(body, function, terms, spans, width, ahead=ahead)]
    else:
        totals = fold(body, function, terms, spans, ahead=ahead)
    body.write(stored(at(sums, rows[i] | columns[j]), total) for (i, j), total in zip(pairs, totals, strict=True))


def multiply_all(
    body: Stage,
    tile: Tile,
    factors: tuple[Expr, Expr],
    spans: tuple[Span, Span, Span],
    sums: Expr,
    ahead: Sequence[Expr] = (),
) -> None:
    """All the tiles of floats that the spans of the rows and the columns reach, summed over the third span."""
    position, loops, inner = {}, [], spans[2]
    within = body.variable(tile.rows), body.variable(tile.columns)
    for (variable, start, stop, _), own in zip(spans, within, strict=False):
        tiles = Tiles(variable.extent, own.extent)
        step = body.variable(tiles.number)
        ends = start and index.div(start, own.extent), stop and index.div(index.add(stop, own.high), own.extent)
        position[variable] = tiles.at(step, own)
        loops.append(Span(step, *ends))
    a, b, sums, *ahead = (at(x, position) for x in (*factors, sums, *ahead))
    if tile.along_k and inner.start and inner.stop:
        wanted = both(negated(less(inner.variable, inner.start)), less(inner.variable, inner.stop))
        b, inner = select(wanted, b, const(0, "f32")), Span(inner.variable)
    with body.loops(*reversed(loops)):
        multiply(body, tile, (a, b), within, [inner._replace(unroll=1 if tile.along_k else 2)], sums, Words(), ahead)
