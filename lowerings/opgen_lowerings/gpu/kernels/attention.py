"""Flash attention: a tile of queries sweeps the keys with an online softmax, so the scores never reach memory.

Masks that bound the key's position become the limits of the sweep. Blocks that no query of the tile sees are skipped,
and those that all of them see whole run in a loop with no mask. Query heads that share their keys become more rows,
so a decoding step reads the cache once. The last rows start first, since under a causal mask they take longest.

A chain of two products is the same sweep, with no softmax.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from opgen_lowerings.fusion.attention import limits
from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined
from opgen_lowerings.fusion.expr import Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import TRUE, both, const, select, value_of
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.kernels.gemm import LEAST_WORK_FOR_TMA, alike
from opgen_lowerings.gpu.kernels.sweep import WIDEST_TILE, Sweep, Tiles, head_blocks, pieces
from opgen_lowerings.gpu.spelling import LOG2_E, dtype, zeros
from opgen_lowerings.gpu.tiling import power_above

WIDEST_HEAD = 4 * WIDEST_TILE
"""Each band of a wide head computes the scores again. Past this, it is quicker to store them."""


def chain_pays(kernel: Kernel) -> bool:
    """Whether it is too small for anything but launches to matter, or has rows enough to fill a GPU."""
    tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64)
    is_narrow = max(kernel.extent("depth"), kernel.extent("n")) <= WIDEST_TILE
    is_small = kernel.extent("keys") * (kernel.extent("depth") + kernel.extent("n")) <= 1 << 15
    return is_narrow and (is_small or tiles >= 64) and kernel.operands["score"].type == kernel.operands["v"].type


def prepare(kernel: Kernel) -> Kernel:
    q, k = alike(kernel.operands["q"], kernel.operands["k"])
    kernel = refined(kernel.with_operands(q=q, k=k))
    if kernel.extent("m") < 64:
        shared = tuple(
            v for v in kernel.axes["batch"] if v not in kernel.operands["k"].vars | kernel.operands["v"].vars
        )
        kernel = kernel.substituted(
            {}, batch=tuple(v for v in kernel.axes["batch"] if v not in shared), m=shared + kernel.axes["m"]
        )
    kernel = arranged(kernel, "batch", addresses(kernel.operands["k"]))
    for name in ("m", "n", "keys", "depth"):
        kernel = joined(kernel, name, kernel.axes[name])
    return kernel


def shared_bytes(kernel: Kernel, tiles: Tiles) -> int:
    (depth, width), size = head_blocks(kernel), max(size_in_bytes(kernel.operands[name].type) for name in "kv")
    per_score = sum(size_in_bytes(node.type) for node in loads([kernel.operands["score"]]))
    per_key = size * (depth + width) + tiles.m * per_score
    parts = 6 * (tiles.m * depth + tiles.keys * max(depth, width)) * tiles.in_parts
    return tiles.stages * tiles.keys * per_key + tiles.m * size * (depth + tiles.keys) * (not tiles.in_parts) + parts


def tall_tiles(kernel: Kernel, architecture: Architecture, tma: bool) -> Iterator[Tiles]:
    """Those of whole warp groups that may take all of a multiprocessor, the likeliest first."""
    is_f32, is_wide = "f32" in (kernel.operands[name].type for name in "kv"), head_blocks(kernel)[1] > 128
    if is_f32:
        shapes = [] if is_wide else [(64, 32, 4, 2), (128, 32, 8, 2)]
    else:
        shapes = [(128, 64, 8, 2)] if is_wide else [(128, 64, 4, 2), (128, 128, 8, 3), (128, 64, 8, 3)]
        shapes += [(64, 128, 4, 2), (64, 64, 4, 2)]
    for shape in shapes if architecture.is_nvidia and kernel.extent("m") > 32 else ():
        tiles = Tiles(*shape, tma, in_parts=is_f32, pads_heads=False)
        is_full = tiles.m <= power_above(kernel.extent("m")) and tiles.keys <= max(
            32, power_above(kernel.extent("keys"))
        )
        if is_full and shared_bytes(kernel, tiles) - 2 * tiles.m * tiles.keys <= architecture.shared_bytes:
            yield tiles  # its weights stay in registers


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    """Tiles of which two fit a multiprocessor, so that one's softmax hides behind the other's products. Heads of f32,
    or of more than 128, are too large for that."""
    batch, m, keys = (kernel.extent(name) for name in ("batch", "m", "keys"))
    depth, width = head_blocks(kernel)
    size = max(size_in_bytes(kernel.operands[name].type) for name in "kv")
    fewest = 32 if kernel.operands["v"].type == "i8" else 16
    tma = architecture.has_tma and size < 4 and m >= 64 and batch * m * keys * depth >= LEAST_WORK_FOR_TMA
    if (size == 4 or width > 128) and (tall := next(tall_tiles(kernel, architecture, tma), None)):
        return tall
    rows = max(16, min(power_above(m), 64 if size < 4 else 32))
    warps = 8 if rows * width > 64 * 128 or (size == 4 and rows * width >= 32 * 64) else 4
    for block in (128, 64, 32, 16)[rows > 32 or size == 4 :]:
        for stages in (3, 2) if architecture.is_nvidia else (1,):
            tiles = Tiles(rows, block, warps, stages, tma, pads_heads=rows < 64)
            fits = shared_bytes(kernel, tiles) <= architecture.shared_bytes * (0.9 if rows < 64 else 0.55)
            if fits and fewest <= block <= max(fewest, power_above(keys)):
                return tiles
    return Tiles(16, fewest, 4, 1, False)


def alternatives(kernel: Kernel, tiles: Tiles, architecture: Architecture) -> Iterator[Tiles]:
    blocks = zip(("depth", "n"), head_blocks(kernel), strict=True)
    if any(len(pieces(kernel, name, block, tiles)) > 1 for name, block in blocks):
        yield tiles._replace(pads_heads=True)
    yield from tall_tiles(kernel, architecture, tiles.tma)
    if tiles.m <= 32:
        yield tiles._replace(keys=max(32, tiles.keys // 2))
        yield tiles._replace(stages=2)


def scaled_part(score: Expr) -> tuple[Expr, float | None]:
    """The score without a last positive factor, and what to multiply it by for base 2. That is None if the score
    holds a mask or a bias, which may be so large that a maximum must be taken off before any scaling."""
    if any(node.op in ("load", "select", "addf", "subf") for node in nodes([score])):
        return score, None
    for x, factor in (score.args, score.args[::-1]) if score.op == "mulf" else ():
        if 0 < (value_of(factor) or 0) < inf:
            return x, value_of(factor) * LOG2_E
    return score, LOG2_E


def emit(kernel: Kernel, tiles: Tiles, body: Body) -> None:
    what = "Two products" if kernel.kind == "chain" else "Attention"
    body.summary = f"{what} over {kernel.sizes('batch', 'm', 'keys')}, in tiles of {tiles.m} x {tiles.keys}."
    body.options |= {"num_warps": tiles.warps, "num_stages": tiles.stages}
    sweep = Sweep(kernel, tiles, body)
    if kernel.kind == "chain":
        with body.loop("block", sweep.keys.count) as block:
            key = sweep.multiply(block)
            sweep.gather(body.factor(kernel.operands["score"], [sweep.outer, sweep.row, key], key, fast=False), block)
    else:
        with_softmax(kernel, tiles, body, sweep)
    sweep.store()


def with_softmax(kernel: Kernel, tiles: Tiles, body: Body, sweep: Sweep) -> None:
    operands, outer, row, keys = kernel.operands, sweep.outer, sweep.row, sweep.keys
    (score, scale), value_type = scaled_part(operands["score"]), operands["v"].type
    firsts, stops, others = limits(kernel)
    keep = both(*(test for name, test in operands.items() if name.startswith("keep")))
    body.line(f"total = {zeros((tiles.m,), 'f32')}", f"top = {zeros((tiles.m,), 'f32', -inf)}")

    def over(start: str, stop: str, masked: bool) -> None:
        # ptxas serialises every product if two loops both prefetch through pointers. The second is short anyway.
        by_pointer = any(x.attr in body.parameters for x in loads([operands["k"], operands["v"]]))
        is_plain = by_pointer and start != "0" and not firsts and tiles.m >= 64 and body.architecture.has_tma
        steps = f"tl.range({start}, {stop}, num_stages=1)" if is_plain else f"range({start}, {stop})"
        with body.loop("block", keys.count, steps) as block:
            key = sweep.multiply(block)
            tile, test = body.prepared([score, keep], [outer, row, key])
            tile = select(both(test, key.inside), tile, const(-inf, "f32")) if masked else tile
            scores = body.assign("scores", body.block_of(tile, [row, key]))
            body.line(f"new_top = tl.maximum(top, tl.max({scores}, 1){f' * {scale}' * bool(scale)})")
            body.line(
                'shift = tl.where(new_top == float("-inf"), 0.0, new_top)' if masked or not scale else "shift = new_top"
            )
            if scale:
                body.line(f"weights, shrink = tl.exp2({scores} * {scale} - shift[:, None]), tl.exp2(top - shift)")
            else:
                body.line(f"weights = tl.exp2(({scores} - shift[:, None]) * {LOG2_E})")
                body.line(f"shrink = tl.exp2((top - shift) * {LOG2_E})")
            body.line("total, top = total * shrink + tl.sum(weights, 1), new_top")
            weights = "to_bf16(weights)" if value_type == "bf16" else f"weights.to({dtype(value_type)})"
            sweep.gather(weights, block, " * shrink[:, None]")

    def extreme(function: str, bounds: list[Expr], count: int) -> str:
        """Of the limits of the tile's queries, as a key from 0 to `count`."""
        text = str(count)
        for bound in body.prepared(bounds, [outer, row]):
            value = f"tl.{function}({body.value(bound, frozenset())})" if row.lane in bound.vars else body.value(bound)
            text = f"tl.minimum({text}, {value})"
        return f"tl.maximum({text}, 0)" if bounds else text

    count = kernel.extent("keys")
    body.hoist(body.prepared([score, keep], [outer, row]))
    start = body.assign("start", f"{extreme('min', firsts[:1], count)} // {tiles.keys}") if firsts else "0"
    stop = body.assign("stop", f"tl.cdiv({extreme('max', stops, count)}, {tiles.keys})") if stops else str(keys.count)
    if not firsts and not others and count >= tiles.keys:
        start = (
            body.assign("whole", f"{extreme('min', stops, count)} // {tiles.keys}")
            if stops
            else str(count // tiles.keys)
        )
        over("0", start, masked=False)
    if start != stop:
        over(start, stop, masked=True)

    divisor = "tl.where(total == 0, 1.0, total)" if operands["zero_if_masked"] is TRUE else "total"
    body.line(*(f"{name} = {name} * (1.0 / {divisor})[:, None]" for name in sweep.columns))
    body.fill("total", "f32", "total[:, None]")
    body.fill("maximum", "f32", f"top[:, None] * {1 / LOG2_E}" if scale else "top[:, None]")
