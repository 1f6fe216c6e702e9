"""What TOSA ops' attributes and constant operands say. Whatever opgen cannot follow is refused here."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints
from opgen_lowerings.literals import splat_value
from opgen_lowerings.shapes import Geometry, element_of, shape_of
from opgen_lowerings.tosa.emit import DOMAIN

CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "grouped_conv", "conv_bwd_data")
ZEROS = {"mul": 2, "negate": 1, "matmul": 2, **dict.fromkeys(CONVOLUTIONS, 3)}
"""The first of the trailing operands that are shifts or zero points."""
CUSTOM_ARITIES = {"unsigned_cast": 1, "fp_to_int_cast": 1, "expand_strides": 1, "unsigned_div": 2, "unsigned_max": 2}
CUSTOM_ARITIES |= {"grouped_conv": 5, "conv_bwd_data": 5}


def is_tosa(op: ir.OpView) -> bool:
    return bool(op.operation.name.startswith("tosa."))


def name_of(op: ir.OpView) -> str:
    """Without the dialect. One of rocMLIR's custom ops goes by its own name, and any other op by none."""
    name: str = op.operation.name.removeprefix("tosa.") if is_tosa(op) else ""
    if name == "custom" and op.attributes["domain_name"].value == DOMAIN:
        own: str = op.attributes["operator_name"].value
        return own if own in CUSTOM_ARITIES else name
    return name


def data_operands(op: ir.OpView) -> list[ir.Value]:
    """The operands but for shifts and zero points, which must be the constant 0."""
    operands, first = list(op.operands), ZEROS.get(name_of(op), len(op.operands))
    if any(splat_value(operand) != 0 for operand in operands[first:]):
        raise Refusal(op, "has a zero point or a shift that is not the constant 0")
    return operands[:first]


def lengths(op: ir.OpView, position: int) -> Ints:
    """The value of a shape operand."""
    owner = op.operands[position].owner
    if isinstance(owner, ir.Block) or owner.operation.name != "tosa.const_shape":
        raise Refusal(op, "has a shape operand that is not a tosa.const_shape")
    return tuple(owner.attributes["values"])


def geometry_of(op: ir.OpView) -> Geometry:
    """Of a convolution, with its channels first."""
    name, result, attributes = name_of(op), op.results[0], op.attributes
    (batch, *pixels, filters), image = shape_of(result), shape_of(op.operands[0])

    def each(key: str, count: int, default: int) -> Ints:
        found = tuple(attributes[key]) if isinstance(attributes.get(key), ir.DenseI64ArrayAttr) else None
        if key in attributes and (found is None or len(found) != count):
            raise Refusal(op, f"needs an array<i64> of {count} values for '{key}'")
        return found or (default,) * count

    pads = [n - m for n, m in zip(each("pad", 2 * len(pixels), 0), each("out_pad", 2 * len(pixels), 0), strict=True)]
    group = image[-1] if name == "depthwise_conv2d" else getattr(attributes.get("group"), "value", 1)
    return Geometry(
        (batch, filters, *pixels), element_of(result), (*pads[::2], *pads[1::2]),
        each("stride", len(pixels), 1), each("dilation", len(pixels), 1), group,
        name in ("transpose_conv2d", "conv_bwd_data"),
    )  # fmt: skip


def filter_order(op: ir.OpView) -> Ints:
    """The transpose that gives [K, C / G, taps...], or for a depthwise filter [C, K / C, taps...]."""
    rank = len(shape_of(op.operands[1]))
    special = {"depthwise_conv2d": (2, 3, 0, 1), "transpose_conv2d": (3, 0, 1, 2)}
    return special.get(name_of(op), (0, rank - 1, *range(1, rank - 1)))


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


def check(op: ir.OpView) -> None:
    """Refuses a TOSA op that its verifier lets through, but that opgen cannot follow."""
    name = name_of(op)
    for type_ in (value.type for value in (*op.operands, *op.results)):
        if not str(type_).startswith("!tosa.shape") and not getattr(type_, "has_static_shape", False):
            raise Refusal(op, f"has the type {type_}, but only static shapes can be lowered")
    if name in CUSTOM_ARITIES:
        check_custom(op)
    if name in CONVOLUTIONS:
        check_convolution(op)
    if name in (*CONVOLUTIONS, "matmul") and any(element_of(x).is_unsigned for x in op.operands):
        raise Refusal(op, "has unsigned operands, but products are signed")
    if "IGNORE" in str(op.attributes.get("nan_mode")) or getattr(op.attributes.get("round"), "value", False):
        raise Refusal(op, "has no lowering that ignores NaN or rounds a shift")
    data_operands(op)
