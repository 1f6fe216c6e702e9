"""How a kernel's variables run through memory, and the order of loops that follows from that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

from opgen_lowerings.cpu.lanes import SHORT_PERIOD, slope
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import coalesced, joined, refined
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel
from opgen_lowerings.fusion.tensors import IndexNodes


def data_loads(roots: Iterable[Expr]) -> list[Expr]:
    """Leaving out those of indices. Those that reach the most memory come first."""
    found = [node for node in nodes(roots, IndexNodes()) if node.op == "load"]
    return sorted(found, key=lambda node: -min(node.attr.size, index.volume(node.args[0].vars)))


def offsets(*values: Expr) -> list[Expr]:
    return [node.args[0] for node in data_loads(values)]


def is_dense(value: Expr, variable: Expr) -> bool:
    """Whether a vector of `value` along `variable` takes no gather."""
    return all(slope(offset, variable) <= SHORT_PERIOD for offset in offsets(value))


def runs_along(value: Expr, variable: Expr) -> bool:
    """Whether most of what `value` reads is contiguous along `variable`."""
    return any(0 < slope(offset, variable) <= 1 for offset in offsets(value)[:1]) and is_dense(value, variable)


def plain(kernel: Kernel) -> Kernel:
    """With reshapes undone, but the two halves of a byte still counted by one variable with their neighbours."""
    kernel = refined(kernel)
    halves = {node.args[1].vars for node in nodes(kernel.roots) if node.op == "shrui"}
    for name in kernel.axes:
        for pair in pairwise(kernel.axes[name]):
            if frozenset(pair[1:]) in halves and pair[1].extent == 2 and pair[0] in kernel.axes[name]:
                kernel = joined(kernel, name, pair)
    return kernel


def by_slope(variables: Iterable[Expr], guides: Sequence[Expr]) -> Axis:
    """In the order of memory, by the first of the addresses `guides` that each variable moves."""
    return tuple(sorted(variables, key=lambda v: -next(filter(None, (slope(x, v) for x in guides)), inf)))


def ordered(kernel: Kernel, name: str, guides: Sequence[Expr]) -> Kernel:
    """With an axis in the order of memory, and in few variables."""
    return coalesced(replace(kernel, axes=kernel.axes | {name: by_slope(kernel.axes[name], guides)}), name)
