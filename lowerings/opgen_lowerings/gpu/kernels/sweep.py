"""The two products of attention and of a chain: a tile of queries by each block of keys, and weights by values.

A head that is too wide for one tile is summed over in steps, and each program computes a band of its result.
"""

from __future__ import annotations

from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import sums_of
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.spelling import zeros
from opgen_lowerings.gpu.tiling import Placement, Tiling, power_above

WIDEST_TILE = 256


class Tiles(NamedTuple):
    m: int
    keys: int
    warps: int
    stages: int
    tma: bool = True
    in_parts: bool = False
    """Whether f32 goes to the matrix unit, each value as three bf16."""
    pads_heads: bool = True
    """Otherwise a head such as 96 is held as two pieces, each a power of two."""


def head_blocks(kernel: Kernel) -> tuple[int, int]:
    depth, width = (power_above(kernel.extent(name)) for name in ("depth", "n"))
    least = 32 if kernel.operands["q"].type == "i8" else 16
    return max(least, depth) if depth <= WIDEST_TILE else 64, min(max(16, width), WIDEST_TILE)


def pieces(kernel: Kernel, name: str, block: int, tiles: Tiles) -> list[tuple[Tiling, int]]:
    """The tiles that make up a block of a head, each with its number among those of its size."""
    variables, half = kernel.axes[name], block // 2
    rest = max(32 if kernel.operands["q"].type == "i8" else 16, power_above(kernel.extent(name) - half))
    if tiles.pads_heads or half < 64 or rest >= half:
        return [(Tiling.flat(name, variables, block), 0)]
    return [(Tiling.flat(name, variables, half), 0), (Tiling.flat(name, variables, rest), half // rest)]


class Sweep:
    """Making one starts the kernel: it places the program, loads its queries and clears its sums."""

    def __init__(self, kernel: Kernel, tiles: Tiles, body: Body) -> None:
        self.kernel, self.tiles, self.body = kernel, tiles, body
        depth_block, width_block = head_blocks(kernel)
        blocks = {"batch": 1, "m": tiles.m, "keys": tiles.keys, "depth": depth_block, "n": width_block}
        batch, m, self.keys, depth, n = (Tiling.flat(name, kernel.axes[name], block) for name, block in blocks.items())
        group, place, band = body.program(batch.count, m.count, n.count)
        self.outer, self.steps = batch.at(group, index.number(0)), depth.count
        self.row = m.at(index.linear([(place, -1)], m.count - 1), body.lane("row", tiles.m, 0))
        self.depths = [
            (tiling, at, body.lane("depth_of_q", tiling.block, 1), body.lane("depth_of_k", tiling.block, 0))
            for tiling, at in pieces(kernel, "depth", depth_block, tiles)
        ]
        self.columns = {
            body.fresh("product"): tiling.at(index.add(band, at), body.lane("column", tiling.block, 1))
            for tiling, at in pieces(kernel, "n", width_block, tiles)
        }
        """By the name of their sums."""
        self.key_lanes = body.lane("key", tiles.keys, 1), body.lane("key_of_v", tiles.keys, 0)
        self.held = [body.assign("query", x) for x in self.queries(index.number(0))] if self.steps == 1 else []
        self.sums = sums_of(kernel.operands["v"].type)
        for name, column in self.columns.items():
            body.line(f"{name} = {zeros((tiles.m, column.tiling.block), self.sums)}")

    def factor(self, name: str, first: Placement, second: Placement, summed: Placement) -> str:
        return self.body.factor(self.kernel.operands[name], [self.outer, first, second], summed, self.tiles.tma)

    def queries(self, step: Expr) -> list[str]:
        places = [tiling.at(index.add(step, at), lane) for tiling, at, lane, _ in self.depths]
        return [self.factor("q", self.row, place, place) for place in places]

    def multiply(self, block: Expr) -> Placement:
        """The queries by a block of keys, which fills the hole in the score. Returns the place of those keys."""
        body, tiles, type_ = self.body, self.tiles, self.kernel.operands["q"].type
        key, name, so_far = self.keys.at(block, self.key_lanes[0]), body.fresh("scores"), "None"
        if self.steps > 1:
            body.line(f"{(so_far := name)} = {zeros((tiles.m, tiles.keys), sums_of(type_))}")
        with body.loop("step", self.steps) as step:
            for query, (tiling, at, _, lane) in zip(self.held or self.queries(step), self.depths, strict=True):
                place = tiling.at(index.add(step, at), lane)
                keys = self.factor("k", place, key, place)
                body.line(f"{name} = {body.dot(query, keys, so_far, type_, tiles.in_parts)}")
                so_far = name
        body.fill("score", sums_of(type_), name)
        return key

    def gather(self, weights: str, block: Expr, rescaling: str = "") -> None:
        """Adds a block of values, each with its weight."""
        key, type_ = self.keys.at(block, self.key_lanes[1]), self.kernel.operands["v"].type
        for name, column in self.columns.items():
            values = self.factor("v", key, column, key)
            self.body.line(f"{name} = {self.body.dot(weights, values, name + rescaling, type_, self.tiles.in_parts)}")

    def store(self) -> None:
        for store in self.kernel.stores:
            holes = {node.attr for node in nodes([store.value]) if node.op == "hole"}
            if "product" not in holes and not store.offset.vars & set(self.kernel.axes["n"]):
                self.body.store(store, [self.outer, self.row])
                continue
            for name, column in self.columns.items():
                self.body.fill("product", self.sums, name)
                self.body.store(store, [self.outer, self.row, column], fast=self.tiles.tma)
