"""The algebra in TOSA ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import TypeAlias

import numpy as np

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints, Type
from opgen_lowerings.algebra import Bound, IrAlgebra, Window, accumulator, exported_total
from opgen_lowerings.arithmetic import F32, Scalar, working
from opgen_lowerings.builder import array
from opgen_lowerings.shapes import Geometry, element_of, shape_of
from opgen_lowerings.tosa import emit
from opgen_lowerings.tosa.arithmetic import TosaArithmetic, rounds_once
from opgen_lowerings.tosa.emit import binary, cast, const_shape, custom, filled, select, tosa, zero_like
from opgen_lowerings.tosa.unsigned import flipped
from opgen_lowerings.tracing import trace

Value: TypeAlias = ir.Value


def interleaved(before: Sequence[int], after: Sequence[int]) -> list[int]:
    return [n for pair in zip(before, after, strict=True) for n in pair]


def alike(a: Value, b: Value) -> tuple[Value, Value]:
    """TOSA multiplies operands of one type."""
    return (a, b) if element_of(a) == element_of(b) else (cast(a, F32), cast(b, F32))


class TosaAlgebra(IrAlgebra):
    """With `has_custom_ops`, what TOSA lacks is a tosa.custom as rocMLIR expects. Without, it is spelled out."""

    def __init__(self, has_custom_ops: bool) -> None:
        self.has_custom_ops = has_custom_ops
        self.stretched_from: dict[Value, Ints] = {}
        """For each broadcast, the shape of its operand."""

    constant = staticmethod(emit.const)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return x if shape_of(x) == tuple(shape) else emit.reshape(x, shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return tosa("transpose", [x], [shape_of(x)[i] for i in order], element_of(x), perms=array(order, "i32"))

    def tile(self, x: Value, shape: Sequence[int]) -> Value:
        multiples = [n // m for n, m in zip(shape, shape_of(x), strict=True)]
        return x if shape_of(x) == tuple(shape) else tosa("tile", [x, const_shape(multiples)], shape, element_of(x))

    def broadcast(self, x: Value, shape: Ints) -> Value:
        """rocMLIR takes a product with ones for a view. TOSA has that product only in some types."""
        if shape_of(x) == shape:
            return x
        element = element_of(x)
        multiplies = element in ("f16", "bf16", "f32", "i32")
        result = binary("mul", x, filled(shape, element, 1)) if multiplies else self.tile(x, shape)
        self.stretched_from[result] = self.stretched_from.get(x, shape_of(x))
        return result

    def reverse(self, x: Value, axes: Sequence[int]) -> Value:
        for axis in axes:
            x = tosa("reverse", [x], shape_of(x), element_of(x), axis=f"{axis} : i32")
        return x

    def extract(self, x: Value, window: Window) -> Value:
        shape = tuple(part.stop - part.start for part in window)
        if shape == shape_of(x):
            return x
        return tosa(
            "slice", [x, const_shape([part.start for part in window]), const_shape(shape)], shape, element_of(x)
        )

    def along(self, x: Value, axis: int, start: int, stop: int) -> Value:
        return self.extract(x, [slice(start, stop) if i == axis else slice(0, n) for i, n in enumerate(shape_of(x))])

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(shape_of(parts[0]))
        shape[axis] = sum(shape_of(part)[axis] for part in parts)
        return tosa("concat", parts, shape, element_of(parts[0]), axis=f"{axis} : i32") if parts[1:] else parts[0]

    def insert(self, update: Value, into: Value, window: Window) -> Value:
        for axis, (part, n) in enumerate(zip(window, shape_of(into), strict=True)):
            if part.stop - part.start < n:
                inner = [slice(0, w.stop - w.start) if i == axis else w for i, w in enumerate(window)]
                is_last = shape_of(update)[axis + 1 :] == shape_of(into)[axis + 1 :]
                middle = (
                    update if is_last else self.insert(update, self.along(into, axis, part.start, part.stop), inner)
                )
                before = [self.along(into, axis, 0, part.start)] if part.start else []
                after = [self.along(into, axis, part.stop, n)] if part.stop < n else []
                return self.concat([*before, middle, *after], axis)
        return update

    def pad(self, x: Value, before: Sequence[int], after: Sequence[int], steps: Sequence[int] = ()) -> Value:
        if any(step > 1 for step in steps):
            shape, gaps, none = shape_of(x), [step - 1 for step in steps], [0] * len(steps)
            spread = self.pad(self.reshape(x, interleaved(shape, [1] * len(shape))), none * 2, interleaved(none, gaps))
            x = self.reshape(spread, [n * step for n, step in zip(shape, steps, strict=True)])
            after = [n - gap for n, gap in zip(after, gaps, strict=True)]
        lows, highs = [max(n, 0) for n in before], [max(n, 0) for n in after]
        if any(lows + highs):
            lengths = list(map(sum, zip(lows, shape_of(x), highs, strict=True)))
            x = tosa("pad", [x, const_shape(interleaved(lows, highs)), zero_like(x)], lengths, element_of(x))
        ends = zip(before, shape_of(x), after, strict=True)
        return self.extract(x, [slice(-min(low, 0), n + min(high, 0)) for low, n, high in ends])

    def expand_strides(self, x: Value, shape: Ints) -> Value:
        if self.has_custom_ops:
            return custom("expand_strides", [x], shape, element_of(x))
        return self.pad(x, [0] * len(shape), [n - m for n, m in zip(shape, shape_of(x), strict=True)])

    def compute(
        self, shape: Ints, element: Type, operands: Sequence[tuple[Value, Type]], formula: Callable[..., Scalar[Value]]
    ) -> Value:
        floats = {type_ for _, type_ in operands if type_.is_float} | {element}
        stays_narrow = floats in ({"f16"}, {"bf16"}) and rounds_once(trace(formula, len(operands)))
        math = TosaArithmetic(element, len(shape), stays_narrow, self.has_custom_ops)
        scalars = [
            Scalar(self.reshape(x, (1,) * (len(shape) - len(shape_of(x))) + shape_of(x)), type_)
            for x, type_ in operands
        ]
        return self.broadcast(math.finish(formula(math, *scalars)), shape)

    def reduce(self, x: Value, element: Type, axes: Sequence[int], function: str) -> Value:
        flips = function == "max" and working(element).is_unsigned
        x = self.converted(x, shape_of(x), element, working(element))
        x = flipped(x) if flips else x
        for axis in (axis % len(shape_of(x)) for axis in axes):
            shape = [1 if i == axis else n for i, n in enumerate(shape_of(x))]
            x = tosa(
                "reduce_sum" if function == "add" else "reduce_max", [x], shape, element_of(x), axis=f"{axis} : i32"
            )
        return flipped(x) if flips else x

    def mask(self, scores: Value, bounds: Sequence[Bound]) -> Value:
        shape = shape_of(scores)
        for bound in bounds:
            terms = [
                np.arange(n, dtype=np.int32).reshape([n if j == i else 1 for j in range(len(shape))]) * step
                for i, (n, step) in enumerate(zip(shape, bound.steps, strict=True))
                if step and (n > 1 or i == len(shape) - 1)
            ]
            terms[-1] += bound.offset
            place = reduce(lambda x, y: binary("add", x, y), (emit.const(ir.DenseElementsAttr.get(t)) for t in terms))
            if bound.limit is None:
                limit = filled([1] * len(shape), "i32", 0)
            else:
                limit = self.reshape(bound.limit, (shape_of(bound.limit) + (1,) * len(shape))[: len(shape)])
            fails = binary("greater", limit, place) if bound.is_lower else binary("greater", place, limit)
            scores = select(fails, -inf, scores)
        return scores

    def gemm(self, a: Value, b: Value, element: Type) -> Value:
        a, b = alike(a, b)
        shape, total = shape_of(a)[:-1] + shape_of(b)[-1:], exported_total(a, b, element)
        product = tosa(
            "matmul", [a, b, *[zero_like(a)] * 2], shape, total, acc_type=accumulator(element), **self.tuning
        )
        return self.finished(product, element)

    def convolve(self, input: Value, filter: Value, geometry: Geometry) -> Value:
        """TOSA's are in 2 or 3 dimensions, with channels last, and each stride must end exactly on the padding."""
        if geometry.is_backwards and not self.has_custom_ops:
            return self.convolve(*self.as_forward(input, filter, geometry))
        if len(geometry.stride) == 1:
            (batch, filters, width), (low, high) = geometry.shape, geometry.padding
            planar = geometry._replace(
                shape=(batch, filters, 1, width), padding=(0, low, 0, high),
                stride=(1, *geometry.stride), dilation=(1, *geometry.dilation),
            )  # fmt: skip
            input, filter = (self.reshape(x, (*shape_of(x)[:2], 1, shape_of(x)[2])) for x in (input, filter))
            return self.reshape(self.convolve(input, filter, planar), geometry.shape)
        (batch, filters, *lengths), spatial = geometry.shape, len(geometry.stride)
        before, after = geometry.padding[:spatial], geometry.padding[spatial:]
        if not geometry.is_backwards:
            steps = zip(lengths, geometry.stride, shape_of(filter)[2:], geometry.dilation, strict=True)
            reach = [(n - 1) * stride + (taps - 1) * dilation + 1 for n, stride, taps, dilation in steps]
            after = tuple(end - low - n for end, low, n in zip(reach, before, shape_of(input)[2:], strict=True))
            if min(after) < 0:
                # What no window reaches is cut off. If that is all of the input, its padding takes its place.
                ends = zip(before, shape_of(input)[2:], after, strict=True)
                lows = [0 if n + high > 0 else low for low, n, high in ends]
                input = self.pad(input, [0, 0, *lows], [0, 0, *(min(high, 0) for high in after)])
                before = tuple(low - done for low, done in zip(before, lows, strict=True))
                after = tuple(max(high, 0) for high in after)
        input, filter = (self.transpose(x, [0, *range(2, 2 + spatial), 1]) for x in alike(input, filter))
        last = geometry._replace(shape=(batch, *lengths, filters), padding=tuple(interleaved(before, after)))
        total = self.finished(self.channels_last(input, filter, last), geometry.element)
        return self.transpose(total, [0, 1 + spatial, *range(1, 1 + spatial)])

    def channels_last(self, input: Value, filter: Value, geometry: Geometry) -> Value:
        """`geometry` has TOSA's order of lengths and of padding."""
        source, wide = element_of(input), accumulator(geometry.element)
        # TOSA's result has the type of its operands, and 16 bits at least.
        if source.is_float and (source != geometry.element or source.width < 16):
            input, filter, source = cast(input, F32), cast(filter, F32), F32
        (filters, *taps, channels), groups, shape = shape_of(filter), geometry.group, geometry.shape
        name, total = f"conv{len(taps)}d", source if source.is_float else wide
        settings = {key: array(getattr(geometry, key)) for key in ("stride", "dilation")}
        settings |= {"pad": array(geometry.padding), "acc_type": wide, **self.tuning}
        if groups > 1 and not self.has_custom_ops:
            if channels > 1 or len(taps) > 2:
                each = filters // groups
                single = geometry._replace(shape=(*shape[:-1], each), group=1)
                inputs = (self.along(input, len(shape) - 1, g * channels, (g + 1) * channels) for g in range(groups))
                parts = [
                    self.channels_last(x, self.along(filter, 0, g * each, (g + 1) * each), single)
                    for g, x in enumerate(inputs)
                ]
                return self.concat(parts, len(shape) - 1)
            by_channel = self.reshape(filter, [groups, filters // groups, *taps])
            name, filter, groups = "depthwise_conv2d", self.transpose(by_channel, [2, 3, 0, 1]), 1
        operands = [input, filter, filled(shape[-1:], total, 0), *[zero_like(input)] * 2]
        if geometry.is_backwards:
            out_pad = array([0] * len(geometry.padding))
            return custom("conv_bwd_data", operands, shape, total, **settings, out_pad=out_pad, group=f"{groups} : i64")
        if groups > 1:
            return custom("grouped_conv", operands, shape, total, **settings, group=f"{groups} : i64")
        return tosa(name, operands, shape, total, **settings)
