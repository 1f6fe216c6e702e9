"""Rough costs in cycles, by which the schedules choose tiles and decide whether threads will pay."""

from __future__ import annotations

from collections.abc import Iterable

from opgen_lowerings.cpu.host import Host
from opgen_lowerings.fusion.expr import Expr, nodes, size_in_bytes
from opgen_lowerings.fusion.kernels import Store
from opgen_lowerings.fusion.tensors import IndexNodes

INSTRUCTIONS = {
    "exp": 16, "flushed_exp": 12, "log": 26, "tanh": 24, "erf": 36, "powf": 100, "divf": 6, "sqrt": 8, "rsqrt": 14,
    "decode": 4, "encode": 20, "divsi": 80, "divui": 80, "ipowi": 200, "const": 0, "hole": 0,
}  # fmt: skip
INSTRUCTIONS_A_CYCLE, BYTES_A_CYCLE = 2.5, 16


def instructions(roots: Iterable[Expr], variable: Expr | None = None) -> int:
    """With a variable, only those that a loop over it must repeat."""
    found = nodes(roots, IndexNodes())
    return sum(INSTRUCTIONS.get(node.op, 1) for node in found if variable is None or variable in node.vars)


def cycles(values: Iterable[Expr], host: Host, stores: Iterable[Store] = ()) -> float:
    """For each element."""
    written = [store.value for store in stores]
    roots = [*values, *written]
    moved = [*written, *(node for node in nodes(roots, IndexNodes()) if node.op == "load")]
    traffic = sum(size_in_bytes(x.type) for x in moved) / BYTES_A_CYCLE
    return traffic + instructions(roots) / INSTRUCTIONS_A_CYCLE / host.lanes
