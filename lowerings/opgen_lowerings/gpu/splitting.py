"""Decides how to split a kernel that has too few tiles to fill a GPU."""

from __future__ import annotations

from collections.abc import Iterator

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import identity, less, make, select, sums_of
from opgen_lowerings.fusion.splitting import (
    MOST_PARTS,
    finishing,
    folded,
    may_split_reductions,
    part_length,
    split_attention,
    split_gemm,
    split_reductions,
)
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.kernels import attention, gemm
from opgen_lowerings.gpu.tiling import power_above

LONGEST_WRITTEN_OUT = 49


def parts_for(tiles: int, extent: int, shortest: int, architecture: Architecture) -> list[int]:
    """Into how many parts to cut `extent`: the best guess, and then its neighbours that are worth timing. Equal parts
    need no masks, so they are preferred."""
    cuts = [n for n in range(2, MOST_PARTS + 1) if shortest * n <= extent > (n - 1) * part_length(extent, n)]
    processors = architecture.processors

    def most(limit: int) -> int:
        fitting = [1, *(n for n in cuts if n <= limit)]
        return max((n for n in fitting if extent % (64 * n) == 0 and 2 * n > fitting[-1]), default=fitting[-1])

    guess = most(2 * processors // tiles) if 2 * tiles <= processors and extent >= 4 * shortest else 1
    return list(dict.fromkeys([guess, most(2 * guess) if tiles * guess <= 4 * processors else guess, most(guess // 2)]))


def written_out(kernel: Kernel) -> list[Kernel] | None:
    """A batch of short products with hardly any rows, as a depthwise convolution is, would leave the matrix unit all
    but empty. As a map, its tiles follow memory instead."""
    kernel = gemm.prepare(kernel)
    if kernel.extent("batch") == 1 or min(map(kernel.extent, "mn")) > 2 or kernel.extent("k") > LONGEST_WRITTEN_OUT:
        return None
    sums = sums_of(kernel.operands["a"].type)
    widening = "extf" if sums == "f32" else "extsi"
    term = op(f"mul{sums[0]}", *(x if x.type == sums else make(widening, sums, x) for x in kernel.operands.values()))
    places = (index.spread(index.number(i), kernel.axes["k"]) for i in range(kernel.extent("k")))
    return finishing(kernel, {"product": folded(f"add{sums[0]}", [substitute([term], at)[0] for at in places])})


def split_reduction(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    rows, columns = kernel.extent("rows"), kernel.extent("columns")
    parts = min(power_above(64 * architecture.processors // rows), columns // 4096, 1024)
    if parts < 4 or rows > 32 * architecture.processors or not may_split_reductions(kernel):
        return [kernel]
    part, within = index.var("part", parts), index.var("within", part_length(columns, parts))
    inside = less(column := index.together([part, within]), columns)

    def term(node: Expr) -> Expr:
        [value] = substitute(node.args[:1], index.spread(column, kernel.axes["columns"]))
        return select(inside, guarded(value, inside), identity(node.attr, node.type))

    return split_reductions(kernel, part, (within,), term)


def splits(kernel: Kernel, architecture: Architecture) -> Iterator[list[Kernel]]:
    """Ways to do a kernel's work, the best guess first. In each, the first kernel does most of it."""
    if kernel.kind == "gemm":
        kernel, split = gemm.prepare(kernel), split_gemm
        tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64) * ceil_div(kernel.extent("n"), 64)
        counts = parts_for(tiles, kernel.extent("k"), 512, architecture)
    elif "keys" in kernel.axes:
        kernel, split = attention.prepare(kernel), split_gemm if kernel.kind == "chain" else split_attention
        tiles = kernel.extent("batch") * ceil_div(kernel.extent("m"), 64)
        counts = parts_for(tiles, kernel.extent("keys"), 256, architecture)
    else:
        yield split_reduction(kernel, architecture) if kernel.kind == "reduce" else [kernel]
        return
    yield from (split(kernel, parts) if parts > 1 else [kernel] for parts in counts)
