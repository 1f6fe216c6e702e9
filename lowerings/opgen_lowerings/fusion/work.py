"""The work that a kernel stands for, whatever its tiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes, size_in_bytes
from opgen_lowerings.fusion.index import volume
from opgen_lowerings.fusion.kernels import Kernel
from opgen_lowerings.fusion.tensors import MOVEMENT, IndexNodes


class Work(NamedTuple):
    bytes: int
    """Each element that is read or written counts once."""
    operations: int
    """Two for each multiplication of a product, masked or not. Without a product, one for each scalar op."""


def reached(accesses: Iterable[tuple[Buffer, Expr]]) -> int:
    counts: Counter[Buffer] = Counter()
    for buffer, offset in set(accesses):
        counts[buffer] += volume(offset.vars)
    return sum(min(count, buffer.size) * size_in_bytes(buffer.type) for buffer, count in counts.items())


def operations(kernel: Kernel) -> int:
    if "keys" in kernel.axes:
        scores = volume((*kernel.axes["batch"], *kernel.axes["m"], *kernel.axes["keys"]))
        return 2 * scores * (kernel.extent("depth") + kernel.extent("n"))
    if kernel.kind == "gemm":
        return 2 * volume(variable for axis in kernel.axes.values() for variable in axis)
    return sum(
        volume(node.args[0].vars if node.op == "reduce" else node.vars)
        for node in nodes(kernel.roots, skip=IndexNodes())
        if node.op not in MOVEMENT and node.op != "hole"
    )


def work(kernel: Kernel) -> Work:
    read = reached((node.attr, node.args[0]) for node in loads(kernel.roots))
    return Work(read + reached((store.buffer, store.offset) for store in kernel.stores), operations(kernel))
