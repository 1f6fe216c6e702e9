"""The algebra in linalg and tensor ops, but for the anchors, which differ between running and exporting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import quote
from opgen.runtime.values import Ints, Type
from opgen_lowerings.algebra import Bound, IrAlgebra
from opgen_lowerings.arithmetic import F32, Scalar, working
from opgen_lowerings.builder import create, value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.scalars import ArithBuilder, arith, compare, constant, select
from opgen_lowerings.linalg.tensors import dimensions, pointwise, position
from opgen_lowerings.shapes import element_of, integer_range, shape_of

Value: TypeAlias = ir.Value


class LinalgAlgebra(IrAlgebra):
    reshape = staticmethod(tensors.reshape)
    transpose = staticmethod(tensors.transpose)
    broadcast = staticmethod(tensors.broadcast)
    extract = staticmethod(tensors.extract_slice)
    insert = staticmethod(tensors.insert_slice)
    pad = staticmethod(tensors.pad)

    def scatter(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        """The indices are within the axis. Of equal ones, the last wins."""
        raise NotImplementedError

    def constant(self, data: ir.Attribute) -> Value:
        return value("arith.constant", [], data.type, value=data)

    def reverse(self, x: Value, axes: Sequence[int]) -> Value:
        index = [f"{n - 1} - d{i}" if i in axes else f"d{i}" for i, n in enumerate(shape_of(x))]
        return tensors.rearranged((x, index), shape_of(x))

    def expand_strides(self, x: Value, shape: Ints) -> Value:
        window, tag = [slice(0, n) for n in shape_of(x)], {"rock.is_expand_strides": "unit"}
        return tensors.insert_slice(x, tensors.empty(shape, element_of(x)), window, **tag)

    def compute(
        self, shape: Ints, element: Type, operands: Sequence[tuple[Value, Type]], formula: Callable[..., Scalar[Value]]
    ) -> Value:
        math, types = ArithBuilder(element), [type_ for _, type_ in operands]
        return pointwise(
            shape, element, [x for x, _ in operands], lambda *xs: math.finish(formula(math, *map(Scalar, xs, types)))
        )

    def reduce(self, x: Value, element: Type, axes: Sequence[int], function: str) -> Value:
        shape, wide = shape_of(x), working(element)
        kept = [i for i in range(len(shape)) if i not in axes and i - len(shape) not in axes]
        start = 0 if function == "add" else -inf if wide.is_float else integer_range(wide)[0]
        output = tensors.filled([shape[i] for i in kept], wide, start), [f"d{i}" for i in kept]
        math = ArithBuilder(wide)
        total = tensors.generic(
            [(x, dimensions(len(shape)))], output, len(shape),
            lambda item, so_far: math.primitive(function, wide, so_far, math.value(Scalar(item, element), wide)),
        )  # fmt: skip
        return tensors.reshape(total, [n if i in kept else 1 for i, n in enumerate(shape)])

    def mask(self, scores: Value, bounds: Sequence[Bound]) -> Value:
        limited = [bound.limit for bound in bounds if bound.limit is not None]

        def body(score: Value, *scalars: Value) -> Value:
            limits = iter(scalars)
            for bound in bounds:
                place = constant(bound.offset, "index")
                for i, step in enumerate(bound.steps):
                    place = arith("addi", place, arith("muli", position(i), step)) if step else place
                limit = (
                    constant(0, "index") if bound.limit is None else value("arith.index_cast", [next(limits)], "index")
                )
                score = select(compare("sge" if bound.is_lower else "sle", place, limit), score, constant(-inf, F32))
            return score

        inputs = [(x, dimensions(len(shape_of(x)))) for x in (scores, *limited)]
        return tensors.tabulate(shape_of(scores), F32, inputs, body) if bounds else scores


def checked(indices: Value, allowed: range, message: str) -> Value:
    """Indices that fail an assertion if they are not `allowed`. A negative one counts from the end of that range."""
    element = Type("i64") if allowed.stop >= 2**31 else element_of(indices)

    def body(index: Value) -> Value:
        index = ArithBuilder(element).convert(index, element_of(indices), element)
        low, end = constant(allowed.start, element), constant(allowed.stop, element)
        create(
            "cf.assert", [arith("andi", compare("sge", index, low), compare("slt", index, end))], [], msg=quote(message)
        )
        if allowed.start >= 0:
            return index
        return select(compare("slt", index, constant(0, element)), arith("addi", index, end), index)

    return pointwise(shape_of(indices), element, [indices], body)
