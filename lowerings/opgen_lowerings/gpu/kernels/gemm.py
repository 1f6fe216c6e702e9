"""Matrix products and convolutions, with their operands' loads and their epilogue.

An operand that is a strided view, padded or not, comes through the tensor memory accelerator; when both do, the
kernel is persistent, so that one tile's epilogue overlaps the next tile's loads. Any other operand is evaluated from
its expression, tile by tile. Neighbouring programs take tiles in groups of rows, which share columns in the L2 cache.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from math import prod
from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined
from opgen_lowerings.fusion.expr import Expr, loads, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.numerics import without_fp8
from opgen_lowerings.fusion.scalars import guard_of, is_float, make, sums_of
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.descriptors import describe
from opgen_lowerings.gpu.spelling import FP8, zeros
from opgen_lowerings.gpu.tiling import Tiling, boxed, power_above

SIDES = {"a": ("m", "k"), "b": ("k", "n")}
SHAPES = [(128, 256), (256, 128), (128, 128), (128, 64), (64, 128), (64, 64), (64, 32), (32, 64), (32, 32), (16, 64)]
SHAPES += [(64, 16), (16, 32), (32, 16), (16, 16)]
WARP_GROUP_TILE = 128 * 128
"""The most sums that four warps hold in their registers."""
LEAST_WORK_FOR_TMA = 1 << 28
"""Multiplications. Below this, making descriptors costs the host more time than they save."""


class Tiles(NamedTuple):
    m: int
    n: int
    k: int
    warps: int
    stages: int
    per_processor: int = 1
    tma: bool = True
    unroll: int = 1
    """How many steps along k are written out in each turn of the loop."""
    in_parts: bool = False
    """Whether f32 goes to the matrix unit, each value as three bf16."""


def alike(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Two factors in one type that the matrix unit takes."""
    if x.type == y.type or x.type in FP8:
        return x, y
    x, y = (z if z.type == "f32" else make("extf" if is_float(z.type) else "sitofp", "f32", z) for z in (x, y))
    return x, y


def prepare(kernel: Kernel) -> Kernel:
    a, b = alike(*kernel.operands.values())
    kernel = refined(kernel.with_operands(a=a, b=b))
    # A batch that only one operand varies along is more rows, or more columns.
    a, b = kernel.operands.values()
    rows, columns = (tuple(v for v in kernel.axes["batch"] if v not in x.vars) for x in (b, a))
    columns = tuple(v for v in columns if v not in rows)
    batch = tuple(v for v in kernel.axes["batch"] if v not in rows + columns)
    kernel = kernel.substituted({}, batch=batch, m=rows + kernel.axes["m"], n=columns + kernel.axes["n"])
    for name, operands in (("batch", "ab"), ("m", "a"), ("n", "b"), ("k", "ab")):
        kernel = arranged(kernel, name, [*addresses(*(kernel.operands[x] for x in operands)), kernel.stores[0].offset])
    return kernel


def is_view(kernel: Kernel, operand: str, tilings: dict[str, Tiling]) -> bool:
    x = without_fp8(kernel.operands[operand])
    return (
        x.op == "load"
        and describe(x.attr, x.args[0], guard_of(x), [tilings[name] for name in SIDES[operand]]) is not None
    )


def tiled(kernel: Kernel, tiles: Tiles) -> tuple[Kernel, dict[str, Tiling], set[str]]:
    """The tilings, and the operands that come by descriptor. An axis keeps several variables only for those."""
    blocks = {"m": tiles.m, "n": tiles.n, "k": tiles.k}
    boxes = {name: boxed(name, kernel.axes[name], block) for name, block in blocks.items()}
    close = {name for name, box in boxes.items() if box.count <= 1.2 * ceil_div(kernel.extent(name), box.block)}
    fast = {
        operand
        for operand, names in SIDES.items()
        if tiles.tma and close >= set(names) and is_view(kernel, operand, boxes)
    }
    for name in blocks.keys() - {name for operand in fast for name in SIDES[operand]}:
        kernel = joined(kernel, name, kernel.axes[name])
        boxes[name] = Tiling.flat(name, kernel.axes[name], blocks[name])
    return kernel, boxes, fast


def shared_bytes(kernel: Kernel, tiles: Tiles) -> int:
    """Roughly: the pipeline's operands, and the largest result on its way out."""
    width = max(size_in_bytes(x.type) for x in kernel.operands.values())
    loaded = [
        sum(size_in_bytes(n.type) for n in loads([x]) if n.vars & set(kernel.axes["k"]))
        for x in kernel.operands.values()
    ]
    operands = tiles.k * (tiles.m * max(width, loaded[0]) + tiles.n * max(width, loaded[1]))
    return tiles.stages * operands + tiles.m * tiles.n * max(
        size_in_bytes(store.buffer.type) for store in kernel.stores
    )


def packed_tiles(kernel: Kernel, architecture: Architecture) -> Tiles:
    """For 4-bit weights. Up to 16 columns, two warps with the synchronous matrix instruction beat a warp group."""
    columns, k = power_above(kernel.extent("n")), kernel.extent("k")
    depth = min(64, power_above(k))
    if columns <= 16:
        return Tiles(32, 16, depth, 2, 3, tma=False, unroll=2 - ceil_div(k, depth) % 2)
    return Tiles(64, min(64, columns), depth, 4, 4 if architecture.is_nvidia else 2, tma=False)


def cost(kernel: Kernel, architecture: Architecture, shape: tuple[int, int]) -> int:
    """Waves of tiles, each paying for its multiplications and its loads. The epilogue of a wide tile is not hidden."""
    rows, columns = shape
    count = kernel.extent("batch") * ceil_div(kernel.extent("m"), rows) * ceil_div(kernel.extent("n"), columns)
    epilogue = rows * columns // 4 if rows * columns > WARP_GROUP_TILE and kernel.extent("k") < 512 else 0
    return ceil_div(count, architecture.processors) * (max(rows, 64) * columns + 32 * (rows + columns) + epilogue)


def depth_for(kernel: Kernel, area: int) -> int:
    """Lines of 128 bytes, or twice that for a small tile with far to go; half as much for f32, which uses registers."""
    width, k = size_in_bytes(kernel.operands["a"].type), kernel.extent("k")
    depth = min(128 // width, power_above(k))
    depth *= 2 if area <= 64 * 64 and k >= 8 * depth else 1
    return max(32 if width == 1 else 16, depth // 2 if width == 4 else depth)


def fitting(kernel: Kernel, architecture: Architecture, in_parts: bool) -> Iterator[Tiles]:
    """Shapes from the cheapest on, each with the deepest pipeline that fits."""
    type_ = kernel.operands["a"].type
    tma = architecture.has_tma and multiplications(kernel) >= LEAST_WORK_FOR_TMA and type_ != "f32"
    sets_of_sums = 2 if in_parts or type_ in FP8 else 1
    for rows, columns in sorted(SHAPES, key=partial(cost, kernel, architecture)):
        sums, depth = rows * columns * sets_of_sums, depth_for(kernel, rows * columns)
        if sums > 2 * WARP_GROUP_TILE or (in_parts and rows < 64):
            continue
        warps = 8 if sums > WARP_GROUP_TILE or (in_parts and rows > 64) else 4
        tiles = Tiles(rows, columns, max(depth, 32 * in_parts), warps, 1, tma=tma, in_parts=in_parts)
        # Shorter steps may fit the channels of a convolution, where longer ones would pad them too much.
        steps = [tiles._replace(k=k) for k in (tiles.k, tiles.k // 2) if tma and (k == tiles.k or k >= 32)]
        if views := next((x for x in steps if len(tiled(kernel, x)[2]) == 2), None):
            tiles = views
            depths: tuple[int, ...] = (5, 4, 3)
        else:  # a shallow pipeline leaves room for a second program, which hides what this one waits for
            depths = () if rows * columns > WARP_GROUP_TILE else (3, 2) if architecture.is_nvidia else (2, 1)
        if stages := next((n for n in depths if fits(kernel, tiles._replace(stages=n), architecture)), 0):
            twice = tiles._replace(stages=stages, per_processor=2)
            yield twice if views and warps == 4 and fits(kernel, twice, architecture) else tiles._replace(stages=stages)


def fits(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> bool:
    return shared_bytes(kernel, tiles) * max(1, tiles.per_processor) <= architecture.shared_bytes - 2048


def multiplications(kernel: Kernel) -> int:
    return prod(map(kernel.extent, ("batch", "m", "n", "k")))


def may_be_in_parts(kernel: Kernel, architecture: Architecture) -> bool:
    return kernel.operands["a"].type == "f32" and architecture.is_nvidia and kernel.extent("m") > 16


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    if "halves" in kernel.axes:
        return packed_tiles(kernel, architecture)
    is_large = architecture.has_tma and multiplications(kernel) >= LEAST_WORK_FOR_TMA
    found = fitting(kernel, architecture, is_large and may_be_in_parts(kernel, architecture))
    return next(found, Tiles(16, 16, depth_for(kernel, WARP_GROUP_TILE), 4, 1, tma=False))


def alternatives(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> Iterator[Tiles]:
    if "halves" in kernel.axes:
        yield tiles._replace(m=64, warps=4, stages=tiles.stages + (tiles.m == 64), unroll=1)
        yield tiles._replace(m=128, warps=4, unroll=1)
        yield tiles._replace(m=32, warps=2, stages=tiles.stages + 1)
        return
    if may_be_in_parts(kernel, architecture):
        other = next(fitting(kernel, architecture, not tiles.in_parts), tiles)
        yield other._replace(warps=8) if other.m * other.n == WARP_GROUP_TILE else other
    shapes = islice(fitting(kernel, architecture, tiles.in_parts), 1, 4)
    yield from islice(shapes, 1)
    if len(tiled(kernel, tiles)[2]) == 2:  # two programs on a multiprocessor hide each other's epilogues
        rows, columns, depth = min(tiles.m, 128), min(tiles.n, 128), max(32, tiles.k // 2)
        variants = [Tiles(rows, columns, depth, 4, 4, per_processor=2)] * (kernel.operands["a"].type not in FP8)
    else:
        variants = [tiles._replace(stages=tiles.stages + 1), tiles._replace(k=2 * tiles.k)]
    yield from (x for x in variants if fits(kernel, x, architecture) and x.k <= power_above(kernel.extent("k")))
    yield from shapes


def emit(kernel: Kernel, tiles: Tiles, body: Body) -> None:
    kernel, tilings, fast = tiled(kernel, tiles)
    batch, m, n, k = Tiling.flat("batch", kernel.axes["batch"], 1), *tilings.values()
    halves = Tiling.flat("halves", kernel.axes.get("halves", ()), 1)
    sizes = kernel.sizes("batch", "m", "n", "k")
    body.summary = f"A product of {sizes}, in tiles of {tiles.m} x {tiles.n} x {tiles.k}."
    body.options |= {"num_warps": tiles.warps, "num_stages": tiles.stages}
    group = max(size for size in range(1, 9) if m.count % size == 0 and (size <= 4 or m.count % 4))
    counts = batch.count, m.count // group, n.count, group
    rows, columns = body.lane("row", tiles.m, 0), body.lane("column", tiles.n, 1)
    inner = {"a": body.lane("k_of_a", tiles.k, 1), "b": body.lane("k_of_b", tiles.k, 0)}
    type_ = kernel.operands["a"].type
    sums = sums_of(type_)

    def tile(places: list[Expr]) -> None:
        outer = batch.at(places[0], index.number(0))
        row, column = m.at(index.add(places[3], places[1], group), rows), n.at(places[2], columns)
        body.line(f"product = {zeros((tiles.m, tiles.n), sums)}")
        body.hoist(body.prepared(kernel.operands.values(), [outer, row, column]))
        with body.loop("step", k.count // tiles.unroll) as step:
            for part, half in product(range(tiles.unroll), range(halves.count)):
                left, right = (k.at(index.linear([(step, tiles.unroll)], part), inner[operand]) for operand in "ab")
                fixed = outer, halves.at(index.number(half), index.number(0))
                a = body.assign("left", body.factor(kernel.operands["a"], [*fixed, row, left], left, "a" in fast))
                b = body.assign("right", body.factor(kernel.operands["b"], [*fixed, right, column], right, "b" in fast))
                body.line(f"product = {body.dot(a, b, 'product', type_, tiles.in_parts)}")
        body.fill("product", sums, "product")
        for i, store in enumerate(kernel.stores):
            body.store(store, [outer, row, column], fast=len(fast) == 2 and i == 0)

    total = batch.count * m.count * n.count
    if len(fast) == 2 and tiles.per_processor and total > body.architecture.processors * tiles.per_processor:
        body.programs, body.options["per_processor"] = total, tiles.per_processor
        with body.loop(
            "tile", total, f"tl.range(tl.program_id(0), {total}, tl.num_programs(0), flatten=True)"
        ) as place:
            tile(index.unflatten(place, counts))
    else:
        tile(body.program(*counts))
