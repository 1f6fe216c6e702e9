"""Steps that the lowerings of several ops share. Types are passed along, since tensors have lost their signedness."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import quote
from opgen.runtime.values import Ints, Type
from opgen.runtime.views import View
from opgen_lowerings.arithmetic import Scalar, working
from opgen_lowerings.builder import create, value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.scalars import ArithBuilder, arith, compare, constant, select
from opgen_lowerings.linalg.tensors import dimensions, pointwise, reshape
from opgen_lowerings.shapes import element_of, integer_range, shape_of

Value: TypeAlias = ir.Value


def compute(
    shape: Ints, element: Type, operands: Sequence[tuple[Value, Type]], formula: Callable[..., Scalar[Value]]
) -> Value:
    """`formula` takes an `ArithBuilder`, and a scalar of each operand."""
    math = ArithBuilder(element)

    def body(*scalars: Value) -> Value:
        return math.finish(formula(math, *(Scalar(x, type_) for x, (_, type_) in zip(scalars, operands, strict=True))))

    return pointwise(shape, element, [operand for operand, _ in operands], body)


def converted(x: Value, source: Type, target: Type) -> Value:
    """A change of type that fusion may leave wide."""
    return x if source == target else compute(shape_of(x), target, [(x, source)], lambda math, scalar: scalar)


def reduced(x: Value, element: Type, axes: Sequence[int], function: str) -> Value:
    """In the working type of `element`. The axes stay, with length 1."""
    shape, wide = shape_of(x), working(element)
    kept = [i for i in range(len(shape)) if i not in axes and i - len(shape) not in axes]
    start = 0 if function == "add" else -inf if wide.is_float else integer_range(wide)[0]
    output = tensors.filled([shape[i] for i in kept], wide, start), [f"d{i}" for i in kept]
    math = ArithBuilder(wide)
    total = tensors.generic(
        [(x, dimensions(len(shape)))], output, len(shape),
        lambda item, so_far: math.primitive(function, wide, so_far, math.value(Scalar(item, element), wide)),
    )  # fmt: skip
    return reshape(total, [n if i in kept else 1 for i, n in enumerate(shape)])


def softmax_parts(x: Value, element: Type, axis: int, zero_if_masked: bool) -> tuple[Value, Value, Value]:
    """The probabilities, each row's maximum, and its sum of exponentials; all in the working type."""
    shape, wide = shape_of(x), working(element)
    x = converted(x, element, wide)
    top = reduced(x, wide, [axis], "max")

    def unless(scalar: Value, bad: float, good: float) -> Value:
        return (
            select(compare("oeq", scalar, constant(bad, wide)), constant(good, wide), scalar)
            if zero_if_masked
            else scalar
        )

    weights = pointwise(
        shape, wide, [x, top], lambda s, m: value("math.exp", [arith("subf", s, unless(m, -inf, 0.0))], wide)
    )
    total = reduced(weights, wide, [axis], "add")
    return pointwise(shape, wide, [weights, total], lambda w, t: arith("divf", w, unless(t, 0.0, 1.0))), top, total


def checked_indices(op: View, indices: Value, length: int) -> Value:
    """Indices counted from the start. One that is out of range fails an assertion."""
    element = Type("i64") if length >= 2**31 else element_of(indices)

    def body(index: Value) -> Value:
        index = ArithBuilder(element).convert(index, element_of(indices), element)
        size = constant(length, element)
        inside = arith("andi", compare("sge", index, constant(-length, element)), compare("slt", index, size))
        create(
            "cf.assert",
            [inside],
            [],
            msg=quote(f"'{op.OPERATION_NAME}' op index {{}} is out of range for length {length}"),
        )
        return select(compare("slt", index, constant(0, element)), arith("addi", index, size), index)

    return pointwise(shape_of(indices), element, [indices], body)
