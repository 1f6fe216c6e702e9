"""The lowering of TOSA's gather family and of its block-scaled casts."""

from __future__ import annotations

from math import frexp
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_lowerings.arithmetic import F32, Scalar
from opgen_lowerings.builder import value
from opgen_lowerings.linalg.algebra import LinalgAlgebra, checked
from opgen_lowerings.linalg.scalars import ArithBuilder, arith
from opgen_lowerings.linalg.tensors import position, reshape, tabulate
from opgen_lowerings.shapes import element_of, index_fault, shape_of
from opgen_lowerings.tosa.reading import LIMITS, MXINT8_STEPS, SCALE, UNDER_NAN, Blocks, TosaReading

Value: TypeAlias = ir.Value
Number: TypeAlias = Scalar[Value]


class TosaToLinalg(TosaReading[Value]):
    algebra: LinalgAlgebra

    def rows(self, op: ir.OpView, indices: Value, length: int, count: int) -> Value:
        return checked(indices, range(length - count + 1), index_fault(op, length, count))

    def require(self, x: Value, number: int, message: str) -> None:
        checked(x, range(number, number + 1), message)

    def gather_rows(self, table: Value, indices: Value, count: int) -> Value:
        (batch, runs), width, element = shape_of(indices), shape_of(table)[2], element_of(table)

        def body(index: Value) -> Value:
            row = arith("addi", value("arith.index_cast", [index], "index"), position(2))
            return value("tensor.extract", [table, position(0), row, position(3)], element)

        picked = tabulate((batch, runs, count, width), element, [(indices, ["d0", "d1"])], body)
        return reshape(picked, [batch, runs * count, width])

    def scatter_rows(self, table: Value, indices: Value, rows: Value) -> Value:
        each = self.algebra.broadcast(reshape(indices, [*shape_of(indices), 1]), shape_of(rows))
        return self.algebra.scatter(table, each, rows, 1)

    def decode(self, blocks: Blocks, source: Type, target: Type) -> Value:
        def formula(math: ArithBuilder, x: Number, scale: Number) -> Number:
            if source.is_integer:
                x = math.apply("div", math.cast(x, F32), math.constant(MXINT8_STEPS))
            return math.cast(math.apply("mul", x, scale), target)

        operands = [(blocks.data, source), (blocks.scales, SCALE)]
        return self.algebra.compute(shape_of(blocks.data), target, operands, formula)

    def encode(self, x: Value, source: Type, target: Type) -> Blocks:
        """The largest magnitude is `m * power`, with m in [1, 2); it fits once it is scaled to below the limit."""
        fraction, exponent = frexp(LIMITS[target])

        def scale_for(math: ArithBuilder, top: Number) -> Number:
            power = math.cast(top, SCALE)
            edge = math.apply("mul", power, math.constant(2 * fraction))
            overflows = math.apply("gt" if target == "f8E4M3FN" else "ge", top, edge)
            factor = math.apply("select", overflows, *(math.constant(2.0 ** (n - exponent)) for n in (2, 1)))
            return math.cast(math.apply("min", math.apply("mul", power, factor), math.constant(2.0**127)), SCALE)

        def element_for(math: ArithBuilder, y: Number, scale: Number) -> Number:
            y = math.apply("div", y, scale)
            y = math.apply("select", math.apply("eq", y, y), y, math.constant(UNDER_NAN[target]))
            if target.is_integer:
                y = math.apply("round", math.apply("mul", y, math.constant(MXINT8_STEPS)))
            return math.cast(y, target)

        algebra, shape = self.algebra, shape_of(x)
        x = algebra.converted(x, shape, source, F32)
        magnitudes = algebra.compute(shape, F32, [(x, F32)], lambda math, y: math.apply("abs", y))
        top = algebra.reduce(magnitudes, F32, [1], "max")
        scales = algebra.compute(shape_of(top), SCALE, [(top, F32)], scale_for)
        return Blocks(algebra.compute(shape, target, [(x, F32), (scales, SCALE)], element_for), scales)
