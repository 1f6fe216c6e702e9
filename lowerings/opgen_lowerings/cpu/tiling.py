"""Cuts variables into tiles of one static size. A last tile that would run over is moved back to overlap its
neighbour, so no loop has a remainder and no vector a mask. Whatever is done in the overlap is done twice, alike."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, axis
from opgen_lowerings.fusion.scalars import clamp, make
from opgen_lowerings.fusion.splitting import MOST_PARTS, part_length

GRANULE = 64
"""Elements. Any vector divides a tile that is a multiple of this."""
LEAST_PART = 256


def parts_of(extent: int, most: int) -> int:
    """Into how many parts to split a sum. Equal ones need no masks, so they are worth giving up some for."""
    counts = range(1, max(1, min(most, MOST_PARTS, extent // LEAST_PART)) + 1)
    return max(counts, key=lambda n: n * (2 if n == 1 or n * part_length(extent, n) == extent else 1))


def limited(x: Expr, low: int, high: int) -> Expr:
    return clamp(make("index_cast", "i64", x), low, high)


def later(variable: Expr, distance: int) -> Expr:
    """A later value of a variable, or else its last."""
    return limited(index.add(variable, distance), 0, variable.high)


class Tiles(NamedTuple):
    extent: int
    size: int

    @property
    def number(self) -> int:
        return ceil_div(self.extent, self.size)

    @property
    def granule(self) -> int:
        """Every tile starts at a multiple of this."""
        return gcd(self.extent, self.size)

    def start(self, tile: Expr) -> Expr:
        steps = index.linear([(tile, self.size // self.granule)])
        return index.linear([(limited(steps, 0, (self.extent - self.size) // self.granule), self.granule)])

    def at(self, tile: Expr, within: Expr) -> Expr:
        return index.add(self.start(tile), within)

    def repeated(self, tile: Expr) -> Expr:
        """How many of a tile's first elements its neighbour has covered."""
        return index.linear([(tile, self.size), (self.start(tile), -1)])


def balanced(extent: int, largest: int, granule: int = 1) -> Tiles:
    """As few tiles as can be, with as little overlap. Their size is a multiple of `granule`, unless there is one."""
    if extent <= max(largest, granule):
        return Tiles(extent, extent)
    count = ceil_div(extent, max(1, largest // granule) * granule)
    return Tiles(extent, ceil_div(extent, count * granule) * granule)


def portion(variable: Expr, part: Expr, size: int) -> Span:
    """One of the runs of `size` values that a variable falls into. The last may be shorter."""
    start = index.linear([(part, size)])
    return Span(variable, start, limited(index.add(start, size), 0, variable.extent))


class Box:
    """Tiles of several variables at once. `local` counts within one."""

    def __init__(self, body: Stage, variables: Axis, tiles: Sequence[Tiles]) -> None:
        self.variables, self.tiles = variables, tiles
        self.within = [body.variable(tile.size) for tile in tiles]
        self.local = axis(*self.within)
        self.number = prod(tile.number for tile in tiles)

    def places(self, box: Expr) -> list[Expr]:
        return index.unflatten(box, [tile.number for tile in self.tiles])

    def at(self, box: Expr) -> dict[Expr, Expr]:
        parts = zip(self.variables, self.tiles, self.places(box), self.within, strict=True)
        return {variable: tile.at(place, within) for variable, tile, place, within in parts}

    def spans(self, box: Expr) -> list[Span]:
        """The loops over a box, without what another has covered."""
        parts = zip(self.tiles, self.places(box), self.within, strict=True)
        return [
            Span(within, tile.repeated(place) if tile.extent % tile.size else None)
            for tile, place, within in parts
            if within.vars
        ]


def filled(variables: Axis, volume: int, granule: int = 1) -> list[Tiles]:
    """Tiles of about `volume` elements that take the inner variables whole, and a multiple of `granule` of the last."""
    tiles: list[Tiles] = []
    for variable in reversed(variables):
        tiles.insert(0, balanced(variable.extent, max(1, volume), 1 if tiles else granule))
        volume //= variable.extent
    return tiles
