"""Whole-tensor operations, in which ops are written once for NumPy, linalg and TOSA.

A value in IR has lost its signedness, so element types are passed along wherever they matter.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Generic, NamedTuple, TypeVar

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_lowerings.arithmetic import F32, Scalar
from opgen_lowerings.builder import tensor, value
from opgen_lowerings.shapes import Geometry, element_of, shape_of

V = TypeVar("V")
Window = Sequence[slice]


class Algebra(Generic[V]):
    """A view gives back its operand if there is nothing to do."""

    def constant(self, data: ir.Attribute) -> V:
        raise NotImplementedError

    def reshape(self, x: V, shape: Sequence[int]) -> V:
        raise NotImplementedError

    def transpose(self, x: V, order: Sequence[int]) -> V:
        raise NotImplementedError

    def broadcast(self, x: V, shape: Ints) -> V:
        """`x` has the rank of `shape`."""
        raise NotImplementedError

    def reverse(self, x: V, axes: Sequence[int]) -> V:
        raise NotImplementedError

    def extract(self, x: V, window: Window) -> V:
        raise NotImplementedError

    def insert(self, update: V, into: V, window: Window) -> V:
        raise NotImplementedError

    def expand_strides(self, x: V, shape: Ints) -> V:
        """A tensor that has `x` at offset 0, and anything elsewhere."""
        raise NotImplementedError

    def compute(
        self, shape: Ints, element: Type, operands: Sequence[tuple[V, Type]], formula: Callable[..., Scalar[V]]
    ) -> V:
        """`formula` takes an `Arithmetic` and a scalar of each operand. Operands broadcast as in NumPy."""
        raise NotImplementedError

    def reduce(self, x: V, element: Type, axes: Sequence[int], function: str) -> V:
        """By add or max, in the working type of `element`. The axes stay, with length 1."""
        raise NotImplementedError

    def gemm(self, a: V, b: V, element: Type) -> V:
        """[G, M, K] times [G, K, N], accumulated in f32 or i32 and then converted to `element`."""
        raise NotImplementedError

    def convolve(self, input: V, filter: V, geometry: Geometry) -> V:
        """It accumulates as `gemm` does."""
        raise NotImplementedError

    def converted(self, x: V, shape: Ints, source: Type, target: Type) -> V:
        """A change of type that fusion may leave wide."""
        return x if source == target else self.compute(shape, target, [(x, source)], lambda math, scalar: scalar)


class Bound(NamedTuple):
    """Holds at a position `p` if `sum(steps * p) + offset` is at most the limit, or at least it if `is_lower`."""

    steps: Ints
    offset: int = 0
    limit: ir.Value | None = None
    """Of i32, with the leading dimensions of what is bounded. None stands for 0."""
    is_lower: bool = False


class IrAlgebra(Algebra[ir.Value]):
    """One that builds IR, at the current insertion point."""

    tuning: Mapping[str, ir.Attribute] = {}
    """The attributes that an exported product takes over from the op that is being lowered."""

    def pad(self, x: ir.Value, before: Sequence[int], after: Sequence[int], steps: Sequence[int] = ()) -> ir.Value:
        """Zeros around `x`, and `step - 1` of them between its elements. Negative padding cuts elements off."""
        raise NotImplementedError

    def mask(self, scores: ir.Value, bounds: Sequence[Bound]) -> ir.Value:
        """f32 scores, with minus infinity wherever a bound does not hold."""
        raise NotImplementedError

    def with_sign(self, x: ir.Value, element: Type) -> ir.Value:
        """For where a bridging op meets a tensor whose integers are not signless."""
        return x if element_of(x) == element else value("tensor.bitcast", [x], tensor(shape_of(x), element))

    def finished(self, total: ir.Value, element: Type) -> ir.Value:
        """A product's sums as its result."""
        return self.converted(total, shape_of(total), element_of(total), element) if element.is_float else total

    def corner(self, x: ir.Value, shape: Ints) -> ir.Value:
        return self.extract(x, [slice(0, n) for n in shape])

    def product(self, a: ir.Value, b: ir.Value, element: Type) -> ir.Value:
        """Of [..., M, K] and [..., K, N]. If `b` has no batch, that of `a` becomes more rows."""
        (*batch, m, k), n = shape_of(a), shape_of(b)[-1]
        groups = prod(shape_of(b)[:-2])
        rows = m * prod(batch) if groups == 1 else m
        total = self.gemm(self.reshape(a, [groups, rows, k]), self.reshape(b, [groups, k, n]), element)
        return self.reshape(total, [*batch, m, n])

    def as_forward(self, input: ir.Value, filter: ir.Value, geometry: Geometry) -> tuple[ir.Value, ir.Value, Geometry]:
        """A backwards convolution is a forward one, with the filter mirrored, over the input spread out by `stride`."""
        (filters, channels, *taps), groups = shape_of(filter), geometry.group
        spatial = len(taps)
        reach = [dilation * (n - 1) for dilation, n in zip(geometry.dilation, taps, strict=True)] * 2
        margins = [n - padding for n, padding in zip(reach, geometry.padding, strict=True)]
        spread = self.pad(input, [0, 0, *margins[:spatial]], [0, 0, *margins[spatial:]], [1, 1, *geometry.stride])
        grouped = self.reshape(
            self.reverse(filter, range(2, 2 + spatial)), [groups, filters // groups, channels, *taps]
        )
        swapped = self.transpose(grouped, [0, 2, 1, *range(3, 3 + spatial)])
        forward = geometry._replace(padding=(0, 0) * spatial, stride=(1,) * spatial, is_backwards=False)
        return spread, self.reshape(swapped, [groups * channels, filters // groups, *taps]), forward


def tuning_of(op: ir.OpView) -> dict[str, ir.Attribute]:
    return {"perf_config": op.attributes["perf_config"]} if "perf_config" in op.attributes else {}


def accumulator(element: Type) -> Type:
    return F32 if element.is_float else Type("i32")


def exported_total(a: ir.Value, b: ir.Value, element: Type) -> Type:
    """The type of a product in an export. rocMLIR expects f16 to stay f16, and takes the accumulator to be wider."""
    return element if element == element_of(a) == element_of(b) == "f16" else accumulator(element)
