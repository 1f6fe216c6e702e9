"""What TOSA ops' attributes and constant operands say."""

from __future__ import annotations

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints
from opgen_lowerings.builder import producer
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
    if not (owner := producer(op.operands[position], "tosa.const_shape")):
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
