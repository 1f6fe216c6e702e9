"""Rearranges a product whose operands are costly to evaluate, so that it does that as few times as is worthwhile."""

from __future__ import annotations

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, refined
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, size_in_bytes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.scalars import load
from opgen_lowerings.fusion.tensors import computes
from opgen_lowerings.gpu.descriptors import ALIGNMENT
from opgen_lowerings.gpu.kernels.gemm import prepare
from opgen_lowerings.gpu.tiling import ceil_div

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
    line = tuple(v for v in rows if v in inner)
    pitch = ceil_div(index.volume(line), 64) * 64
    offset = index.add(index.together(line), index.together([v for v in rows if v not in line]), pitch)
    buffer = Buffer(f"{kernel.stores[0].buffer.name}_{operand}", value.type, offset.high + 1)
    return Kernel("map", {"rows": rows}, (Store(buffer, offset, value),)), kernel.with_operands(
        **{operand: load(buffer, offset)}
    )


def is_misaligned(value: Expr) -> bool:
    """Whether a plain view's lines do not start on 16 bytes, so that it could only be read an element at a time."""
    if value.op != "load":
        return False
    terms, start = index.terms_of(value.args[0])
    return all(atom.op == "var" for atom in terms) and (
        1 not in terms.values()
        or any(step * size_in_bytes(value.type) % ALIGNMENT for step in (start, *terms.values()) if step != 1)
    )


def without_repeated_work(kernel: Kernel) -> list[Kernel]:
    kernel, before = prepare(kernel), []
    for operand, other in (("a", "n"), ("b", "m")):
        value = kernel.operands[operand]
        repeats = index.volume(value.vars) > 4 * max((node.attr.size for node in loads([value])), default=0)
        is_slow = halves(kernel, operand) or is_misaligned(value)
        if (
            not repeats
            and (is_slow or computes(value))
            and kernel.extent(other) >= (MANY_DECODINGS if is_slow else MANY_READS)
        ):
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
    if (
        not packed
        or work < 1 << 22
        or min(kernel.extent("k"), kernel.extent(OWN[packed[0]])) < 64
        or sides[0] >= MANY_DECODINGS
    ):
        return without_repeated_work(kernel) if work >= MUCH_WORK else [kernel]
    if packed[0] == "b":
        kernel = kernel.with_operands(a=kernel.operands["b"], b=kernel.operands["a"]).substituted(
            {}, m=kernel.axes["n"], n=kernel.axes["m"]
        )
    half = halves(kernel, "a")
    assert half
    rest = tuple(variable for variable in kernel.axes["k"] if variable is not half)
    kernel = arranged(kernel.substituted({}, k=rest, halves=(half,)), "k", addresses(kernel.operands["a"]))
    return list(stored(kernel, "b", (half, *kernel.axes["k"])))
