"""The two operations that are not a map or a reduction: as rock anchors for running, or in upstream's dialects."""

from __future__ import annotations

from typing import Protocol, TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_dialects import rock
from opgen_lowerings.arithmetic import F32, Scalar
from opgen_lowerings.builder import array, block_of, create, value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.scalars import ArithBuilder, constant
from opgen_lowerings.shapes import element_of, shape_of

Value: TypeAlias = ir.Value


class Anchors(Protocol):
    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        """[G, M, K] times [G, K, N], accumulated in f32 or i32 and then converted to `element`."""

    def scatter(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        """The indices are within the axis. Of equal ones, the last wins."""


class RockAnchors:
    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        output = tensors.empty(shape_of(a)[:-1] + shape_of(b)[-1:], element)
        return rock.GemmOp.build(a, b, output, storeMethod="set", result=True).result

    def scatter(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        return rock.ScatterOp.build(data, indices, updates, axis=axis).result


class UpstreamAnchors:
    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        shape, wide = shape_of(a)[:-1] + shape_of(b)[-1:], F32 if element.is_float else Type("i32")
        start, math = tensors.filled(shape, wide, 0), ArithBuilder(element)
        op = create("linalg.batch_matmul", [a, b, start], [start.type], 1, operandSegmentSizes=array([2, 1], "i32"))
        block = block_of(op, [element_of(a), element_of(b), wide])
        with ir.InsertionPoint(block):
            x, y = (math.value(Scalar(block.arguments[i], element_of(v)), wide) for i, v in enumerate((a, b)))
            create(
                "linalg.yield", [math.primitive("add", wide, block.arguments[2], math.primitive("mul", wide, x, y))], []
            )
        if wide == element:
            return op.result
        return tensors.pointwise(shape, element, [op.result], lambda total: math.finish(Scalar(total, wide)))

    def scatter(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        def loop(target: Value, counters: list[Value]) -> Value:
            if len(counters) == len(shape_of(updates)):
                index = value(
                    "arith.index_cast", [value("tensor.extract", [indices, *counters], element_of(indices))], "index"
                )
                update = value("tensor.extract", [updates, *counters], element_of(updates))
                return value(
                    "tensor.insert", [update, target, *counters[:axis], index, *counters[axis + 1 :]], target.type
                )
            bounds = [constant(n, "index") for n in (0, shape_of(updates)[len(counters)], 1)]
            op = create("scf.for", [*bounds, target], [target.type], 1)
            block = block_of(op, ["index", target.type])
            with ir.InsertionPoint(block):
                create("scf.yield", [loop(block.arguments[1], [*counters, block.arguments[0]])], [])
            return op.result

        return loop(data, [])
