"""Flash attention: a tile of queries sweeps the keys with an online softmax, so the scores never reach memory.

Masks that bound the key's position become the limits of the sweep. Blocks that no query of the tile sees are skipped,
and those that all of them see whole run in a loop with no mask. Query heads that share their keys become more rows,
so a decoding step reads the cache once. The last rows start first, since under a causal mask they take longest.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, joined, refined
from opgen_lowerings.fusion.expr import Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.scalars import TRUE, both, const, is_float, select, value_of
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.kernels.gemm import LEAST_WORK_FOR_TMA, alike
from opgen_lowerings.gpu.spelling import LOG2_E, dtype, zeros
from opgen_lowerings.gpu.tiling import Placement, Tiling, power_above


class Tiles(NamedTuple):
    m: int
    keys: int
    warps: int
    stages: int
    tma: bool = True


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


def head_blocks(kernel: Kernel) -> tuple[int, int]:
    return max(32 if kernel.operands["q"].type == "i8" else 16, power_above(kernel.extent("depth"))), max(
        16, power_above(kernel.extent("n"))
    )


def choose(kernel: Kernel, architecture: Architecture) -> Tiles:
    batch, m, keys = (kernel.extent(name) for name in ("batch", "m", "keys"))
    depth, width = head_blocks(kernel)
    size = max(size_in_bytes(kernel.operands[name].type) for name in "kv")
    tma = architecture.has_tma and size < 4 and m >= 64 and batch * m * keys * depth >= LEAST_WORK_FOR_TMA
    rows = max(16, min(power_above(m), 64 if size < 4 else 32))
    per_score = sum(size_in_bytes(node.type) for node in loads([kernel.operands["score"]]))
    for block in (128, 64, 32, 16)[rows > 32 or size == 4 :]:
        for stages in (3, 2) if architecture.is_nvidia else (1,):
            needed = stages * block * (size * (depth + width) + rows * per_score) + rows * size * (depth + block)
            if needed <= architecture.shared_bytes * (0.9 if rows < 64 else 0.55) and block <= max(
                16, power_above(keys)
            ):
                return Tiles(rows, block, 8 if rows * width > 64 * 128 else 4, stages, tma)
    return Tiles(16, 16, 4, 1, False)


def limits(kernel: Kernel) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """The masks as first keys to keep and first keys to drop, for each query; and those that are neither."""
    firsts, stops, others = [], [], []
    for keep in (test for name, test in kernel.operands.items() if name.startswith("keep") and test is not TRUE):
        key = kernel.counter("keys")
        scale = index.terms_of(keep.args[0])[0].get(key, 0) if keep.op == "nonneg" else 0
        rest = index.add(keep.args[0], key, -scale) if scale else key
        if abs(scale) != 1 or key in rest.vars:
            others.append(keep)
        elif scale > 0:
            firsts.append(index.linear([(rest, -1)]))
        else:
            stops.append(index.add(rest, 1))
    return firsts, stops, others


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
    operands, (depth_block, width_block) = kernel.operands, head_blocks(kernel)
    blocks = {"batch": 1, "m": tiles.m, "keys": tiles.keys, "depth": depth_block, "n": width_block}
    batch, m, keys, depth, n = (Tiling.flat(name, kernel.axes[name], block) for name, block in blocks.items())
    body.summary = f"Attention over {kernel.sizes('batch', 'm', 'keys')}, in tiles of {tiles.m} x {tiles.keys}."
    body.options |= {"num_warps": tiles.warps, "num_stages": tiles.stages}
    zero, (group, place) = index.number(0), body.program(batch.count, m.count)
    outer, row = batch.at(group, zero), m.at(index.linear([(place, -1)], m.count - 1), body.lane("row", tiles.m, 0))
    along_q, along_k = (
        depth.at(zero, body.lane(name, depth_block, i)) for name, i in (("depth_of_q", 1), ("depth_of_k", 0))
    )
    column = n.at(zero, body.lane("column", width_block, 1))
    key_lanes = body.lane("key", tiles.keys, 1), body.lane("key_of_v", tiles.keys, 0)
    sums, value_type = "f32" if is_float(operands["q"].type) else "i32", operands["v"].type
    score, scale = scaled_part(operands["score"])
    keep = both(*(test for name, test in operands.items() if name.startswith("keep")))

    body.line(f"query = {body.factor(operands['q'], [outer, row, along_q], along_q, tiles.tma)}")
    body.line(f"product = {zeros((tiles.m, width_block), 'f32')}", f"total = {zeros((tiles.m,), 'f32')}")
    body.line(f"top = {zeros((tiles.m,), 'f32', -inf)}")

    def sweep(start: str, stop: str, masked: bool) -> None:
        with body.loop("block", keys.count, f"range({start}, {stop})") as block:
            key, key_of_v = (keys.at(block, lane) for lane in key_lanes)
            k = body.factor(operands["k"], [outer, along_k, key], along_k, tiles.tma)
            body.fill("product", sums, body.assign("scores", body.dot("query", k, "None", operands["q"].type)))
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
            v = body.factor(operands["v"], [outer, key_of_v, column], key_of_v, tiles.tma)
            body.line(f"product = {body.dot(weights, v, 'product * shrink[:, None]', value_type)}")

    def extreme(function: str, bounds: list[Expr], count: int) -> str:
        """Of the limits of the tile's queries, as a key from 0 to `count`."""
        text = str(count)
        for bound in body.prepared(bounds, [outer, row]):
            value = f"tl.{function}({body.value(bound, frozenset())})" if row.lane in bound.vars else body.value(bound)
            text = f"tl.minimum({text}, {value})"
        return f"tl.maximum({text}, 0)" if bounds else text

    firsts, stops, others = limits(kernel)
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
        sweep("0", start, masked=False)
    if start != stop:
        sweep(start, stop, masked=True)

    divisor = "tl.where(total == 0, 1.0, total)" if operands["zero_if_masked"] is TRUE else "total"
    body.line(f"product = product * (1.0 / {divisor})[:, None]")
    body.fill("product", "f32", "product")
    body.fill("total", "f32", "total[:, None]")
    body.fill("maximum", "f32", f"top[:, None] * {1 / LOG2_E}" if scale else "top[:, None]")
    for store in kernel.stores:
        per_row = {node.attr for node in nodes([store.value]) if node.op == "hole"} <= {
            "total",
            "maximum",
        } and not store.offset.vars & set(n.variables)
        placements: list[Placement] = [outer, row] if per_row else [outer, row, column]
        body.store(store, placements, fast=tiles.tma and not per_row)
