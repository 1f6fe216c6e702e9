"""What migraphx ops' types and attributes say about where elements go. Every lowering reads them through here."""

from __future__ import annotations

from typing import Any, NamedTuple

from opgen.execution.layout import arrays_of
from opgen.runtime.decoding import decode_type
from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_dialects import migraphx

Convolution = migraphx.ConvolutionOp | migraphx.QuantConvolutionOp | migraphx.BackwardsDataConvolutionOp


class Geometry(NamedTuple):
    """Of a convolution of [N, C, ...] by [K, C / G, ...]; or backwards, of [N, K, ...] by the same filter."""

    shape: Ints
    element: Type
    """These two are the result's."""
    padding: Ints
    """All the begins, and then all the ends."""
    stride: Ints
    dilation: Ints
    group: int
    is_backwards: bool = False


def geometry_of(op: Convolution) -> Geometry:
    result, is_backwards = op.output_type, isinstance(op, migraphx.BackwardsDataConvolutionOp)
    return Geometry(result.shape, result.element, op.padding, op.stride, op.dilation, op.group, is_backwards)


def shape_of(value: ir.Value) -> Ints:
    type_: Any = decode_type(value.type)
    shape: Ints = type_.shape
    return shape


def element_of(value: ir.Value) -> Type:
    type_: Any = decode_type(value.type)
    element: Type = type_.element
    return element


def arrays_in(value: ir.Value) -> tuple[Any, ...]:
    return arrays_of(decode_type(value.type))


def signless(element: str) -> Type:
    return Type(element.removeprefix("s").removeprefix("u"))


def integer_range(element: Type) -> tuple[int, int]:
    if element.is_unsigned or element.width == 1:
        return 0, 2**element.width - 1
    return -(2 ** (element.width - 1)), 2 ** (element.width - 1) - 1


def placement(op: migraphx.BroadcastOp | migraphx.MultibroadcastOp) -> Ints:
    """The input's shape at the rank of the result: 1 wherever the op stretches or adds a dimension."""
    shape, result = shape_of(op.input), op.output_type
    spare = result.rank - len(shape)
    if isinstance(op, migraphx.BroadcastOp):
        return (1,) * op.axis + shape + (1,) * (spare - op.axis)
    strided = tuple(n if stride else 1 for n, stride in zip(result.shape, result.strides, strict=True))
    if spare and [n for n in strided if n != 1] == [n for n in shape if n != 1]:
        return strided
    return (1,) * spare + shape


def window(op: migraphx.SliceOp | migraphx.InsertSliceOp) -> list[slice]:
    ranges = dict(zip(op.axes, map(slice, op.starts, op.ends), strict=True))
    return [ranges.get(axis, slice(0, n)) for axis, n in enumerate(shape_of(op.input))]


def index_fault(op: ir.OpView, length: int, rows: int = 1) -> str:
    """The message for an index out of range, with `{}` for its value."""
    run = f", as the first of {rows} rows" if rows > 1 else ""
    return f"'{op.operation.name}' op index {{}} is out of range for length {length}{run}"
