"""The operations that are not a map or a reduction: as rock anchors for running, or in upstream's dialects."""

from __future__ import annotations

from math import prod
from typing import TypeAlias

from opgen.runtime.mlir import ir
from opgen.runtime.values import Type
from opgen_dialects import rock
from opgen_lowerings.algebra import accumulator, exported_total
from opgen_lowerings.builder import block_of, create, value
from opgen_lowerings.linalg import tensors
from opgen_lowerings.linalg.algebra import LinalgAlgebra
from opgen_lowerings.linalg.scalars import constant, multiply_add
from opgen_lowerings.linalg.tensors import dimensions, reshape
from opgen_lowerings.shapes import Geometry, element_of, shape_of

Value: TypeAlias = ir.Value


def padded(input: Value, geometry: Geometry) -> Value:
    spatial = len(geometry.stride)
    others = [0] * (len(shape_of(input)) - spatial)
    return tensors.pad(input, [*others, *geometry.padding[:spatial]], [*others, *geometry.padding[spatial:]])


def pixel(geometry: Geometry, first_tap: int, first_place: int) -> list[str]:
    """Where in the padded input a tap of the filter lies, given the first loop over taps and over the result."""
    steps = enumerate(zip(geometry.dilation, geometry.stride, strict=True))
    return [f"d{first_place + i} * {stride} + d{first_tap + i} * {dilation}" for i, (dilation, stride) in steps]


class RockAnchors(LinalgAlgebra):
    def with_sign(self, x: Value, element: Type) -> Value:
        """To be run, every tensor is signless."""
        return x

    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        output = tensors.empty(shape_of(a)[:-1] + shape_of(b)[-1:], element)
        return rock.GemmOp.build(a, b, output, storeMethod="set", result=True).result

    def convolve(self, input: Value, filter: Value, geometry: Geometry) -> Value:
        """A product of the filter with the patches under it."""
        if geometry.is_backwards:
            return self.convolve(*self.as_forward(input, filter, geometry))
        (batch, filters, *lengths), (_, channels, *taps), groups = geometry.shape, shape_of(filter), geometry.group
        spatial, depth = len(taps), channels * prod(taps)
        index = [f"d{2 + spatial}", f"d0 * {channels} + d1", *pixel(geometry, 2, 3 + spatial)]
        patches = tensors.rearranged((padded(input, geometry), index), (groups, channels, *taps, batch, *lengths))
        left = reshape(filter, [groups, filters // groups, depth])
        total = self.gemm(left, reshape(patches, [groups, depth, batch * prod(lengths)]), geometry.element)
        return tensors.transpose(reshape(total, [filters, batch, *lengths]), [1, 0, *range(2, 2 + spatial)])

    def scatter(self, data: Value, indices: Value, updates: Value, axis: int) -> Value:
        return rock.ScatterOp.build(data, indices, updates, axis=axis).result


class UpstreamAnchors(LinalgAlgebra):
    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        shape, total = shape_of(a)[:-1] + shape_of(b)[-1:], exported_total(a, b, element)
        product = tensors.structured(
            "linalg.batch_matmul", [a, b], tensors.filled(shape, total, 0), multiply_add, **self.tuning
        )
        return self.finished(product, element)

    def convolve(self, input: Value, filter: Value, geometry: Geometry) -> Value:
        """A generic over N, G, K, the result's lengths, C and the taps, since named ops have groups only in 2-D."""
        if geometry.is_backwards:
            return self.convolve(*self.as_forward(input, filter, geometry))
        (batch, filters, *lengths), (_, channels, *taps), groups = geometry.shape, shape_of(filter), geometry.group
        spatial, total = len(taps), accumulator(geometry.element)
        image = padded(reshape(input, [batch, groups, channels, *shape_of(input)[2:]]), geometry)
        weights = reshape(filter, [groups, filters // groups, channels, *taps])
        inputs = [
            (image, ["d0", "d1", f"d{3 + spatial}", *pixel(geometry, 4 + spatial, 3)]),
            (weights, ["d1", "d2", *dimensions(1 + spatial, 3 + spatial)]),
        ]
        start = tensors.filled([batch, groups, filters // groups, *lengths], total, 0)
        sums = tensors.generic(inputs, (start, dimensions(3 + spatial)), 4 + 2 * spatial, multiply_add, **self.tuning)
        return self.finished(reshape(sums, geometry.shape), geometry.element)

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
