"""Rearranges a product whose operands are costly to evaluate, so that it does that as few times as is worthwhile."""

from __future__ import annotations

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, refined
from opgen_lowerings.fusion.expr import Buffer, Expr, loads
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.scalars import load
from opgen_lowerings.fusion.tensors import computes

MANY_READS, MANY_DECODINGS, MUCH_WORK = 1024, 256, 1 << 31
"""An operand is stored first if a product of this much work would evaluate it for this many rows or columns."""
OWN = {"a": "m", "b": "n"}


def halves(kernel: Kernel, operand: str) -> Expr | None:
    """The inner variable that picks a half of each byte, if the operand is packed along the inner axis."""
    value = kernel.operands[operand]
    for offset in addresses(value)[:1]:
        return next((v for v in kernel.axes["k"] if v.extent == 2 and v in value.vars - offset.vars), None)
    return None


def stored(kernel: Kernel, operand: str, inner: Axis) -> tuple[Kernel, Kernel]:
    """A map that evaluates an operand, with `inner` as the order of its inner axis; and the product, reading that."""
    value = kernel.operands[operand]
    rows = tuple(v for v in (*kernel.axes["batch"], *kernel.axes[OWN[operand]], *inner) if v in value.vars)
    buffer = Buffer(f"{kernel.stores[0].buffer.name}_{operand}", value.type, index.volume(rows))
    first = Kernel("map", {"rows": rows}, (Store(buffer, index.together(rows), value),))
    return first, kernel.with_operands(**{operand: load(buffer, index.together(rows))})


def without_repeated_work(kernel: Kernel) -> list[Kernel]:
    before = []
    for operand, other in (("a", "n"), ("b", "m")):
        value = kernel.operands[operand]
        repeats = index.volume(value.vars) > 4 * max((node.attr.size for node in loads([value])), default=0)
        reads = MANY_DECODINGS if halves(kernel, operand) else MANY_READS
        if kernel.extent(other) >= reads and computes(value) and not repeats:
            first, kernel = stored(kernel, operand, kernel.axes["k"])
            before.append(first)
    return [*before, kernel]


def with_cheap_operands(kernel: Kernel) -> list[Kernel]:
    """A thin product with 4-bit weights decodes them in registers, which the matrix unit allows only on the left.
    It multiplies the low halves and the high halves apart, so the other operand is first sorted the same way."""
    kernel = refined(kernel)
    work = index.volume(variable for axis in kernel.axes.values() for variable in axis)
    packed = [operand for operand in sorted("ab", key=lambda x: -kernel.extent(OWN[x])) if halves(kernel, operand)]
    sides = sorted(map(kernel.extent, OWN.values()))
    if not packed or work < 1 << 22 or min(kernel.extent("k"), kernel.extent(OWN[packed[0]])) < 64 or sides[0] >= MANY_DECODINGS:
        return without_repeated_work(kernel) if work >= MUCH_WORK else [kernel]
    if packed[0] == "b":
        kernel = kernel.with_operands(a=kernel.operands["b"], b=kernel.operands["a"]).substituted({}, m=kernel.axes["n"], n=kernel.axes["m"])
    half = halves(kernel, "a")
    assert half
    rest = tuple(variable for variable in kernel.axes["k"] if variable is not half)
    kernel = arranged(kernel.substituted({}, k=rest, halves=(half,)), "k", addresses(kernel.operands["a"]))
    return list(stored(kernel, "b", (half, *kernel.axes["k"])))
