"""`--tosa-to-rock`: products and "expand_strides" become rock ops. All other ops stay."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen_lowerings.literals import splat_value
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.rock import building
from opgen_lowerings.shapes import shape_of
from opgen_lowerings.tosa.algebra import TosaAlgebra, interleaved
from opgen_lowerings.tosa.checks import check
from opgen_lowerings.tosa.emit import binary
from opgen_lowerings.tosa.signatures import CONVOLUTIONS, filter_order, geometry_of, name_of


def matmul(op: ir.OpView) -> list[ir.Value]:
    shape, algebra = shape_of(op.results[0]), TosaAlgebra(has_custom_ops=True)
    a, b = (algebra.broadcast(x, (shape[0], *shape_of(x)[1:])) for x in list(op.operands)[:2])
    return [building.gemm(op, a, b, shape)]


def convolution(op: ir.OpView) -> list[ir.Value]:
    (image, filter, bias), geometry = list(op.operands)[:3], geometry_of(op)
    algebra, groups, spatial = TosaAlgebra(has_custom_ops=True), geometry.group, len(geometry.stride)
    pixels = list(map(str, range(spatial)))

    def grouped(x: ir.Value, channels: str) -> dict[str, int]:
        *outer, last = shape_of(x)
        return dict(zip(["n", *pixels, "g", channels], [*outer, groups, last // groups], strict=True))

    is_depthwise = name_of(op) == "depthwise_conv2d"
    names = dict(zip(filter_order(op), ["g", "k", *pixels] if is_depthwise else ["k", "c", *pixels], strict=True))
    weights: dict[str, int] = {}
    for i, n in enumerate(shape_of(filter)):
        weights |= {"g": groups, "k": n // groups} if names[i] == "k" and not is_depthwise else {names[i]: n}
    weights.setdefault("c", 1)
    padding = interleaved(geometry.padding[:spatial], geometry.padding[spatial:])
    read, written = ("k", "c") if geometry.is_backwards else ("c", "k")
    total = building.convolution(
        op, (image, grouped(image, read)), (filter, weights), grouped(op.results[0], written),
        building.Window(tuple(padding), geometry.stride, geometry.dilation), algebra.reshape, geometry.is_backwards,
    )  # fmt: skip
    if splat_value(bias) == 0:
        return [total]
    return [binary("add", total, algebra.reshape(bias, (1,) * (1 + spatial) + shape_of(bias)))]


def anchor(op: ir.OpView) -> Builder | None:
    name = name_of(op)
    build = {"matmul": matmul, "expand_strides": building.expand_strides}.get(name, convolution)
    if build is convolution and name not in CONVOLUTIONS:
        return None
    check(op)
    if build is convolution and min(geometry_of(op).padding) < 0:
        raise Refusal(op, "adds a margin to its result, which rock.conv_bwd_data cannot")
    return lambda: build(op)


def tosa_to_rock(module: ir.Module) -> None:
    replace_ops(module, "tosa.", anchor)
