"""Rearranges a product whose operands are costly to evaluate, so that it does that as few times as is worthwhile."""

from __future__ import annotations

from math import prod

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import addresses, arranged, refined, stride
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, size_in_bytes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.numerics import without_fp8
from opgen_lowerings.fusion.rewrite import stepped, substitute
from opgen_lowerings.fusion.scalars import guard_of, load
from opgen_lowerings.fusion.tensors import computes
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.descriptors import ALIGNMENT, dimensions_of
from opgen_lowerings.gpu.kernels.gemm import prepare
from opgen_lowerings.gpu.shortcuts import call, fp8_in

MANY_READS, MANY_DECODINGS, MUCH_WORK = 1024, 256, 1 << 31
"""An operand is stored first if a product of this much work would evaluate it for this many rows or columns."""
LEAST_WORK_FOR_HALVES, LEAST_WORK_FOR_CHANNELS = 1 << 22, 1 << 28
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


def repeats(value: Expr) -> bool:
    """Whether it reads each element many times over, as the windows of a convolution do."""
    return index.volume(value.vars) > 4 * max((node.attr.size for node in loads([value])), default=0)


def channels_last(kernel: Kernel, operand: str) -> list[Kernel] | None:
    """For windows of an image whose channels lie apart: maps that copy it and the filter with their channels together,
    and the product, reading those. Otherwise each element would be a load of its own, with its own index arithmetic."""
    value, channel = kernel.operands[operand], max(kernel.axes["k"], key=lambda v: v.extent, default=None)
    image = without_fp8(value)
    if image.op != "load" or index.volume(image.vars) <= image.attr.size:
        return None
    if not channel or channel.extent < 16 or (step := stride(image.args[0], channel) or 0) <= 1:
        return None
    dimensions, start = dimensions_of(image.args[0], guard_of(image)) or ([], 0)
    if (
        len(kernel.axes["k"]) < 2
        or index.linear(((d.coordinate, d.stride) for d in dimensions), start) is not image.args[0]
    ):
        return None
    others = [d for d in dimensions if d.coordinate is not channel]
    if any(d.stride <= 0 or channel in d.coordinate.vars or d.coordinate.op not in ("var", "affine") for d in others):
        return None
    outer, inner = [d for d in others if d.stride >= step], [d for d in others if d.stride < step]
    images = [index.var(f"image{i}", d.extent) for i, d in enumerate(outer)]
    pixel = index.var("pixel", 1 + sum((d.extent - 1) * d.stride for d in inner))
    shape = [*(d.extent for d in outer), pixel.extent, ceil_div(channel.extent, ALIGNMENT) * ALIGNMENT]
    buffer = Buffer(f"{kernel.stores[0].buffer.name}_image", image.type, prod(shape))
    source = index.linear([*zip(images, (d.stride for d in outer), strict=True), (pixel, 1), (channel, step)], start)
    copy = Store(buffer, index.flatten([*images, pixel, channel], shape), load(image.attr, source))
    place = [*(d.coordinate for d in outer), index.linear((d.coordinate, d.stride) for d in inner), channel]
    [moved] = substitute([value], {image: load(buffer, index.flatten(place, shape), guard_of(image))})
    order = (*(v for v in kernel.axes["k"] if v is not channel), channel)
    return [
        Kernel("map", {"rows": axis(*images, pixel, channel)}, (copy,)),
        *stored(kernel.with_operands(**{operand: moved}), "b" if operand == "a" else "a", order),
    ]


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
        is_slow = halves(kernel, operand) or is_misaligned(value) or runs_across(kernel, value)
        if (
            not repeats(value)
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
    for operand in "ab" if work >= LEAST_WORK_FOR_CHANNELS else "":
        if found := channels_last(prepare(kernel), operand):
            return found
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
