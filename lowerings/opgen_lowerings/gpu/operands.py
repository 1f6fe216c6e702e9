"""Rearranges a product whose operands are costly to evaluate, so that it does that as few times as is worthwhile."""

from __future__ import annotations

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, refined, stride
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, size_in_bytes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.rewrite import stepped, substitute
from opgen_lowerings.fusion.scalars import load
from opgen_lowerings.fusion.tensors import computes
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.descriptors import ALIGNMENT
from opgen_lowerings.gpu.kernels.gemm import prepare
from opgen_lowerings.gpu.shortcuts import call, fp8_in, without_fp8
from opgen_lowerings.gpu.tiling import ceil_div

MANY_READS, MANY_DECODINGS, MUCH_WORK = 1024, 256, 1 << 31
"""An operand is stored first if a product of this much work would evaluate it for this many rows or columns."""
LEAST_WORK_FOR_HALVES = 1 << 22
OWN = {"a": "m", "b": "n"}


def halves(kernel: Kernel, operand: str) -> Expr | None:
    """The inner variable that picks a half of each byte, if the operand is packed along the inner axis."""
    value = kernel.operands[operand]
    for offset in addresses(value)[:1]:
        return next((v for v in kernel.axes["k"] if v.extent == 2 and v in value.vars - offset.vars), None)
    return None


def stored(kernel: Kernel, operand: str, inner: Axis) -> tuple[Kernel, Kernel]:
    """A map that evaluates an operand, with `inner` as the order of its inner axis; and the product, reading that."""
    whole = kernel.operands[operand]
    value = without_fp8(whole)
    rows = tuple(v for v in (*kernel.axes["batch"], *kernel.axes[OWN[operand]], *inner) if v in value.vars)
    line = tuple(v for v in rows if v in inner)
    pitch = ceil_div(index.volume(line), 64) * 64
    offset = index.add(index.together(line), index.together([v for v in rows if v not in line]), pitch)
    buffer = Buffer(f"{kernel.stores[0].buffer.name}_{operand}", value.type, offset.high + 1)
    [read] = substitute([whole], {value: load(buffer, offset)})
    return Kernel("map", {"rows": rows}, (Store(buffer, offset, value),)), kernel.with_operands(**{operand: read})


def is_misaligned(value: Expr) -> bool:
    """Whether a plain view's lines do not start on 16 bytes, so that it could only be read an element at a time."""
    if value.op != "load":
        return False
    terms, start = index.terms_of(value.args[0])
    return all(atom.op == "var" for atom in terms) and (
        1 not in terms.values()
        or any(step * size_in_bytes(value.type) % ALIGNMENT for step in (start, *terms.values()) if step != 1)
    )


def runs_across(kernel: Kernel, value: Expr) -> bool:
    """Whether these are bytes whose memory does not run along the inner axis, as the matrix unit needs it to."""
    return value.op == "load" and value.type == "i8" and all(stride(value.args[0], v) != 1 for v in kernel.axes["k"])


def with_fp8(kernel: Kernel) -> Kernel:
    """A product of 8-bit floats, as the GPU does it best. Hopper's own sums of them are good to about 1e-4, which only
    a 16-bit result can afford; otherwise it converts them to f16."""
    found = {name: fp8 for name, value in kernel.operands.items() if (fp8 := fp8_in(value))}
    if len(found) < 2:
        return kernel
    is_short = all(store.value.type in ("f16", "bf16") for store in kernel.stores)
    if is_short and not stepped(store.value for store in kernel.stores) & set(kernel.holes("product")):
        return kernel.with_operands(**found)
    return kernel.with_operands(
        **{name: call("fp8_to_f16", "f16", *x.args, options=(x.type == "f8E5M2",)) for name, x in found.items()}
    )


def without_repeated_work(kernel: Kernel) -> list[Kernel]:
    kernel, before = prepare(kernel), []
    for operand, other in (("a", "n"), ("b", "m")):
        value = without_fp8(kernel.operands[operand])
        repeats = index.volume(value.vars) > 4 * max((node.attr.size for node in loads([value])), default=0)
        is_slow = halves(kernel, operand) or is_misaligned(value) or runs_across(kernel, value)
        if (
            not repeats
            and (is_slow or computes(value))
            and kernel.extent(other) >= (MANY_DECODINGS if is_slow else MANY_READS)
        ):
            first, kernel = stored(kernel, operand, kernel.axes["k"])
            before.append(first)
    return [*before, kernel]


def with_cheap_operands(kernel: Kernel, architecture: Architecture) -> list[Kernel]:
    """A thin product with 4-bit weights decodes them in registers, which the matrix unit allows only on the left.
    It multiplies the low halves and the high halves apart, so the other operand is first sorted the same way."""
    kernel = refined(with_fp8(kernel) if architecture.has_tma else kernel)
    work = index.volume(variable for axis in kernel.axes.values() for variable in axis)
    packed = [operand for operand in sorted("ab", key=lambda x: -kernel.extent(OWN[x])) if halves(kernel, operand)]
    sides = sorted(map(kernel.extent, OWN.values()))
    if (
        not packed
        or work < LEAST_WORK_FOR_HALVES
        or min(kernel.extent("k"), kernel.extent(OWN[packed[0]])) < 64
        or sides[0] >= MANY_DECODINGS
    ):
        return without_repeated_work(kernel) if work >= MUCH_WORK else [kernel]
    if packed[0] == "b":
        kernel = kernel.transposed()
    half = halves(kernel, "a")
    assert half
    rest = tuple(variable for variable in kernel.axes["k"] if variable is not half)
    kernel = arranged(kernel.substituted({}, k=rest, halves=(half,)), "k", addresses(kernel.operands["a"]))
    return list(stored(kernel, "b", (half, *kernel.axes["k"])))
