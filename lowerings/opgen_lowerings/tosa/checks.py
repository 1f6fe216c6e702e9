"""Refuses the TOSA ops that its verifier lets through, but that opgen cannot follow."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import REAL_FUNCTIONS
from opgen_lowerings.shapes import element_of, shape_of, signless
from opgen_lowerings.tosa.signatures import (
    CONVOLUTIONS,
    CUSTOM_ARITIES,
    data_operands,
    filter_order,
    geometry_of,
    lengths,
    name_of,
)


def check_convolution(op: ir.OpView) -> None:
    """TOSA's verifier knows nothing of custom ops or of groups."""
    image, weights, bias, result = map(shape_of, (*list(op.operands)[:3], op.results[0]))
    if not 3 <= len(image) == len(weights) == len(result) <= 5:
        raise Refusal(op, f"cannot convolve {list(image)} by {list(weights)} into {list(result)}")
    geometry, (first, second, *taps) = geometry_of(op), (weights[i] for i in filter_order(op))
    group, spatial = geometry.group, len(taps)
    first, second = (first * second, 1) if name_of(op) == "depthwise_conv2d" else (first, second)
    large, small = (result, image) if geometry.is_backwards else (image, result)
    fits = isinstance(group, int) and min(group, *geometry.stride, *geometry.dilation) > 0 and first % group == 0
    fits = fits and (small[0], small[-1], large[-1]) == (large[0], first, second * group)
    for i in range(spatial if fits else 0):
        room = large[1 + i] + sum(geometry.padding[i::spatial]) - geometry.dilation[i] * (taps[i] - 1) - 1
        fits &= room == (small[1 + i] - 1) * geometry.stride[i]
    if not fits or bias not in ((1,), result[-1:]):
        raise Refusal(op, f"cannot convolve {list(image)} by {list(weights)} into {list(result)} with its attributes")


def check_custom(op: ir.OpView) -> None:
    name, operands = name_of(op), list(op.operands)
    if (len(operands), len(op.results)) != (CUSTOM_ARITIES[name], 1):
        raise Refusal(op, f'"{name}" takes {CUSTOM_ARITIES[name]} operands and gives 1 result')
    if name in CONVOLUTIONS:
        return
    result = op.results[0]
    for operand in operands:
        pairs = list(zip(shape_of(operand), shape_of(result), strict=False))
        fits = all(n <= m if name == "expand_strides" else n in (1, m) for n, m in pairs)
        is_alike = name.endswith("cast") or element_of(operand) == element_of(result)
        if not (fits and is_alike and len(shape_of(operand)) == len(shape_of(result))):
            raise Refusal(op, f'"{name}" cannot make {result.type} of {operand.type}')


def stays_inside(op: ir.OpView) -> bool:
    """The verifier passes over a negative start, padding or multiple."""
    name, numbers = name_of(op), lengths(op, 1)
    shapes = list(zip(shape_of(op.operands[0]), shape_of(op.results[0]), strict=True))
    if name == "tile":
        return all(m % n == 0 for n, m in shapes)
    if name == "slice":
        return all(0 <= start <= n - m for start, (n, m) in zip(numbers, shapes, strict=True))
    return min(numbers) >= 0 and all(n + sum(numbers[2 * i : 2 * i + 2]) == m for i, (n, m) in enumerate(shapes))


def takes(name: str, elements: list[Type]) -> bool:
    """The verifier takes most ops on any numbers. `elements` are those of the operands and then of the result."""
    if name in (*CONVOLUTIONS, "matmul"):
        is_quantized = elements[:2] == ["i8", "i8"] and set(elements[2:]) == {"i32"}
        return is_quantized or all(x.is_float and x.width <= 32 for x in elements)
    if name in CUSTOM_ARITIES and name != "expand_strides":
        integers = [x for x in elements if not x.is_float]
        is_signless = all(x.is_integer and x == signless(x) and x.width > 1 for x in integers)
        return is_signless and len(integers) >= (1 if name.endswith("cast") else 3)
    if name.startswith("bitwise") or name.endswith("shift"):
        return all(x.is_integer for x in elements)
    return name not in (*REAL_FUNCTIONS, "reciprocal", "sigmoid") or all(x.is_float for x in elements)


def check(op: ir.OpView) -> None:
    name = name_of(op)
    for type_ in (value.type for value in (*op.operands, *op.results)):
        if not str(type_).startswith("!tosa.shape") and not getattr(type_, "has_static_shape", False):
            raise Refusal(op, f"has the type {type_}, but only static shapes can be lowered")
    if name in CUSTOM_ARITIES:
        check_custom(op)
    if name in CONVOLUTIONS:
        check_convolution(op)
    if name in ("slice", "pad", "tile") and not stays_inside(op):
        raise Refusal(op, f"cannot make {op.results[0].type} of {op.operands[0].type} with its shape operands")
    elements = [element_of(x) for x in (*data_operands(op), *op.results) if isinstance(x.type, ir.ShapedType)]
    if not takes(name, elements):
        raise Refusal(op, f"has no meaning on the elements {', '.join(elements)}")
    if "IGNORE" in str(op.attributes.get("nan_mode")) or getattr(op.attributes.get("round"), "value", False):
        raise Refusal(op, "has no lowering that ignores NaN or rounds a shift")
