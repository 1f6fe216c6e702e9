"""Cuts the axes of a kernel into tiles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis
from opgen_lowerings.fusion.rewrite import rebuilt, rewrite
from opgen_lowerings.fusion.scalars import TRUE, both, guard_of, less, load


class Tiles(NamedTuple):
    """The tile of a map or a reduction, and the warps that share it."""

    rows: int
    columns: int
    warps: int


def power_above(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def snug(extent: int, largest: int, smallest: int = 1) -> int:
    """The largest block, up to `largest`, that does not pad `extent` by much."""
    block = max(smallest, min(largest, power_above(extent)))
    while block > max(smallest, min(extent, 64)) and ceil_div(extent, block) * block > 1.4 * extent:
        block //= 2
    return block


@dataclass(frozen=True)
class Tiling:
    """An axis cut into boxes, whose side along each variable is a power of two. Lanes fill a box row-major."""

    name: str
    variables: Axis
    blocks: tuple[int, ...]
    block: int
    """The number of lanes. It exceeds the box only if the axis has no variable, and then every lane is the same."""

    @classmethod
    def flat(cls, name: str, variables: Axis, block: int) -> Tiling:
        """Lanes along the last variable."""
        return cls(name, variables, (*(1 for _ in variables[1:]), block)[: len(variables)], block)

    @property
    def counts(self) -> list[int]:
        return [ceil_div(variable.extent, block) for variable, block in zip(self.variables, self.blocks, strict=True)]

    @property
    def count(self) -> int:
        return prod(self.counts)

    def origin(self, tile: Expr) -> dict[Expr, Expr]:
        starts = zip(self.variables, index.unflatten(tile, self.counts), self.blocks, strict=True)
        return {variable: index.linear([(start, block)]) for variable, start, block in starts}

    def at(self, tile: Expr, lane: Expr) -> Placement:
        lanes = zip(self.origin(tile).items(), index.unflatten(lane, self.blocks), strict=True)
        values = {variable: index.add(start, offset) for (variable, start), offset in lanes}
        bounds = [less(value, variable.extent) for variable, value in values.items()] or [less(lane, 1)]
        return Placement(self, values, self.origin(tile), lane, both(*bounds))


@dataclass(frozen=True)
class Placement:
    """One tile of an axis, along one dimension of a block."""

    tiling: Tiling
    values: dict[Expr, Expr]
    origin: dict[Expr, Expr]
    lane: Expr
    inside: Expr
    """Whether a lane is within the axis."""


def placed(roots: Iterable[Expr], placements: Sequence[Placement]) -> list[Expr]:
    """`roots` over a tile. A load that varies along a ragged dimension is masked there."""
    values = {variable: value for placement in placements for variable, value in placement.values.items()}
    ragged = [placement for placement in placements if placement.inside is not TRUE]

    def change(node: Expr, args: list[Expr]) -> Expr | None:
        if node.op != "load" or (new := rebuilt(node, args)).op != "load":
            return values.get(node)
        masks = [placement.inside for placement in ragged if placement.lane in new.args[0].vars]
        return load(new.attr, new.args[0], both(guard_of(new), *masks))

    return rewrite(roots, change)


def factorings(block: int, count: int) -> Iterator[tuple[int, ...]]:
    """Each way to write a power of two as a product of `count` others, those with larger last factors first."""
    if count == 1:
        yield (block,)
    for shift in range(block.bit_length()) if count > 1 else ():
        yield from ((*rest, block >> shift) for rest in factorings(1 << shift, count - 1))


def boxed(name: str, variables: Axis, block: int) -> Tiling:
    """The box of `block` lanes that covers the axis in the fewest tiles."""
    boxes = [Tiling(name, variables, blocks, block) for blocks in factorings(block, len(variables))]
    return min(boxes, key=lambda tiling: tiling.count, default=Tiling.flat(name, variables, block))
