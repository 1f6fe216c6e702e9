"""Builds rock ops on tensors, each into a fresh destination."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints
from opgen_dialects import rock
from opgen_lowerings.algebra import tuning_of
from opgen_lowerings.builder import array, tensor, value
from opgen_lowerings.shapes import element_of, shape_of

Value: TypeAlias = ir.Value
Reshape = Callable[[Value, Sequence[int]], Value]
Lengths = Mapping[str, int]
"""An operand's dimensions in order, by name: g, n, c, k, and 0, 1... for the spatial ones."""


class Window(NamedTuple):
    padding: Ints
    """Begin and end, for each spatial dimension in turn."""
    strides: Ints
    dilations: Ints


def destination(shape: Sequence[int], element: str) -> Value:
    return value("bufferization.alloc_tensor", [], tensor(shape, element), operandSegmentSizes=array([0, 0, 0], "i32"))


def tuned(new: ir.OpView, old: ir.OpView) -> Value:
    for name, attribute in tuning_of(old).items():
        new.attributes[name] = attribute
    return new.results[0]


def expand_strides(op: ir.OpView) -> list[Value]:
    """In place of an op that puts its first operand in the corner of its result."""
    output = destination(shape_of(op.results[0]), element_of(op.results[0]))
    return [rock.ExpandStridesOp.build(op.operands[0], output, result=True).result]


def gemm(op: ir.OpView, a: Value, b: Value, shape: Ints, transposed: Sequence[bool] = (False, False, False)) -> Value:
    """`op` gives the result's element type."""
    output, (of_a, of_b, of_c) = destination(shape, element_of(op.results[0])), transposed
    new = rock.GemmOp.build(
        a, b, output, aTransposed=of_a, bTransposed=of_b, cTransposed=of_c, storeMethod="set", result=True
    )
    return tuned(new, op)


def convolution(
    op: ir.OpView,
    source: tuple[Value, Lengths],
    filter: tuple[Value, Lengths],
    result: Lengths,
    window: Window,
    reshape: Reshape,
    is_backwards: bool = False,
) -> Value:
    """In the shape and type of the result of `op`."""
    read, weights = (reshape(x, list(lengths.values())) for x, lengths in (source, filter))
    written = destination(list(result.values()), element_of(op.results[0]))
    large, small = (result, source[1]) if is_backwards else (source[1], result)
    new = (rock.ConvBwdDataOp if is_backwards else rock.ConvOp).build(
        weights, *((written, read) if is_backwards else (read, written)),
        filter_layout=list(filter[1]), input_layout=[f"{name}i" for name in large],
        output_layout=[f"{name}o" for name in small],
        padding=window.padding, strides=window.strides, dilations=window.dilations, result=True,
    )  # fmt: skip
    return reshape(tuned(new, op), shape_of(op.results[0]))
