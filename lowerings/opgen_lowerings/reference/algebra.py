"""The algebra in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from opgen.execution.layout import DTYPES, Array
from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_lowerings.algebra import Algebra, Window
from opgen_lowerings.arithmetic import Scalar, working
from opgen_lowerings.literals import dense_array
from opgen_lowerings.reference.scalars import NumPyArithmetic, convert
from opgen_lowerings.shapes import Geometry, integer_range

F64 = Type("f64")
EVERY: Any = slice(None)


def wide(x: Array) -> Array:
    """Sums of products are formed in f64, which is also exact for sums of 8-bit products."""
    return x.astype(np.float64)


def accumulated(total: Array, element: Type) -> Array:
    return convert(total, F64, element) if element.is_float else total.astype(np.int64).astype(DTYPES[element])


def under_tap(geometry: Geometry, tap: Sequence[int], lengths: Sequence[int]) -> list[slice]:
    """The positions of the padded image that one tap of the filter meets."""
    steps = zip(tap, geometry.dilation, geometry.stride, lengths, strict=True)
    return [slice(t * d, t * d + s * (n - 1) + 1, s) for t, d, s, n in steps]


def padded(x: Array, padding: Sequence[int]) -> Array:
    """Negative padding cuts elements off."""
    pairs = [(0, 0), (0, 0), *zip(padding[: x.ndim - 2], padding[x.ndim - 2 :], strict=True)]
    x = np.pad(x, np.maximum(pairs, 0))
    return x[tuple(slice(-min(low, 0), n + min(high, 0)) for (low, high), n in zip(pairs, x.shape, strict=True))]


def forward(input: Array, weights: Array, geometry: Geometry) -> Array:
    (batch, _, *lengths), (groups, filters, channels, *taps) = geometry.shape, weights.shape
    image, total = padded(input, geometry.padding), np.zeros((batch, groups, filters, np.prod(lengths)))
    for tap in product(*map(range, taps)):
        under = image[:, :, *under_tap(geometry, tap, lengths)]
        total += weights[EVERY, EVERY, EVERY, *tap] @ under.reshape(batch, groups, channels, total.shape[-1])
    return total.reshape(geometry.shape)


def backwards(input: Array, weights: Array, geometry: Geometry) -> Array:
    (batch, channels, *lengths), (groups, filters, _, *taps) = geometry.shape, weights.shape
    total = np.zeros((batch, channels, *(n + sum(geometry.padding[i :: len(taps)]) for i, n in enumerate(lengths))))
    grouped = input.reshape(batch, groups, filters, np.prod(input.shape[2:]))
    for tap in product(*map(range, taps)) if input.size else ():
        spread = weights[EVERY, EVERY, EVERY, *tap].swapaxes(1, 2) @ grouped
        total[:, :, *under_tap(geometry, tap, input.shape[2:])] += spread.reshape(batch, channels, *input.shape[2:])
    return padded(total, [-n for n in geometry.padding])


class NumPyAlgebra(Algebra[Array]):
    def __init__(self) -> None:
        self.used: set[str] = set()
        """What has been computed on floats."""

    def constant(self, data: ir.Attribute) -> Array:
        return np.broadcast_to(dense_array(data), data.type.shape)

    def reshape(self, x: Array, shape: Sequence[int]) -> Array:
        return x.reshape(shape)

    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        return x.transpose(order)

    def broadcast(self, x: Array, shape: Ints) -> Array:
        return np.broadcast_to(x, shape)

    def reverse(self, x: Array, axes: Sequence[int]) -> Array:
        return np.flip(x, tuple(axes))

    def extract(self, x: Array, window: Window) -> Array:
        return np.asarray(x[tuple(window)])

    def insert(self, update: Array, into: Array, window: Window) -> Array:
        result = into.view(update.dtype).copy()
        result[tuple(window)] = update
        return result

    def compute(
        self, shape: Ints, element: Type, operands: Sequence[tuple[Array, Type]], formula: Callable[..., Scalar[Array]]
    ) -> Array:
        math = NumPyArithmetic(element)
        result = math.finish(formula(math, *(Scalar(x.view(DTYPES[type_]), type_) for x, type_ in operands)))
        self.used |= math.used
        return np.broadcast_to(result, shape)

    def reduce(self, x: Array, element: Type, axes: Sequence[int], function: str) -> Array:
        real = working(element)
        if function == "max":
            lowest = -np.inf if element.is_float else integer_range(real)[0]
            return np.asarray(x.astype(DTYPES[real]).max(tuple(axes), keepdims=True, initial=lowest))
        total = DTYPES[self.summing(F64 if element.is_float else real)]
        return np.asarray(x.astype(total).sum(tuple(axes), total, keepdims=True)).astype(DTYPES[real])

    def gemm(self, a: Array, b: Array, element: Type) -> Array:
        return accumulated(wide(a) @ wide(b), self.summing(element))

    def convolve(self, input: Array, filter: Array, geometry: Geometry) -> Array:
        weights = wide(filter).reshape(geometry.group, len(filter) // geometry.group, *filter.shape[1:])
        total = (backwards if geometry.is_backwards else forward)(wide(input), weights, geometry)
        return accumulated(total, self.summing(geometry.element))

    def summing(self, element: Type) -> Type:
        self.used |= {"add"} if element.is_float else set()
        return element
