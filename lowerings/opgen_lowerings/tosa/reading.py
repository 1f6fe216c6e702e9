"""TOSA ops in terms of an algebra. That gives their reference, their lowering, and the plain form of custom ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import nan, prod
from typing import Any, Generic, NamedTuple, TypeVar

from opgen.execution.layout import MXINT8
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints, Type
from opgen_lowerings.algebra import Algebra
from opgen_lowerings.arithmetic import working
from opgen_lowerings.literals import retyped, splat, splat_value
from opgen_lowerings.shapes import arrays_in, element_of, shape_of, signless
from opgen_lowerings.tosa import checks, signatures
from opgen_lowerings.tosa.formulas import FORMULAS, UNSIGNED, clamp, function
from opgen_lowerings.tosa.signatures import CONVOLUTIONS, data_operands, lengths, name_of

V = TypeVar("V")
MOVERS = ("gather", "scatter", "row_gather", "row_gather_block_scaled")
BLOCK_CASTS = ("cast", "cast_from_block_scaled", "cast_to_block_scaled")
OTHERS = "const const_shape reshape transpose slice reverse tile pad concat expand_strides reduce_sum reduce_max matmul"
KNOWN = frozenset((*FORMULAS, "clamp", *MOVERS, *BLOCK_CASTS, *CONVOLUTIONS, *OTHERS.split()))
BLOCK = 32
SCALE = Type("f8E8M0FNU")
MXINT8_STEPS = 64
LIMITS = {"f4E2M1FN": 7, "f6E2M3FN": 7.75, "f6E3M2FN": 30, "f8E4M3FN": 464, "f8E5M2": 61440, "i8": 127.5 / MXINT8_STEPS}
"""For each MX format, the magnitude from which rounding would leave its range. f8E4M3FN still holds its own."""
UNDER_NAN = {"f4E2M1FN": 4, "f6E2M3FN": 4, "f6E3M2FN": 16, "f8E4M3FN": nan, "f8E5M2": nan, "i8": 127 / MXINT8_STEPS}
"""The data of a block whose scale is NaN mean nothing. These are the values that Arm's reference model gives them."""


class Blocks(NamedTuple):
    """The value of a tensor of `!tosa.block_scaled`. Its data is of a small float type, or of i8 for mxint8."""

    data: Any
    scales: Any


def parts(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Blocks) else [value]


def joined(arrays: Sequence[Any]) -> Any:
    return Blocks(*arrays) if arrays[1:] else arrays[0]


def held(value: ir.Value) -> Type:
    """The element type of a value, or of its data if it is block scaled."""
    element: Type = arrays_in(value)[0].element
    return element


def check_runs(op: ir.OpView) -> None:
    name = name_of(op)
    if name not in KNOWN:
        own = f' "{op.attributes["operator_name"].value}"' if name == "custom" else ""
        raise Refusal(op, f"{own} cannot be run, since it has no lowering".strip())
    checks.check(op)
    for value in (*op.operands, *op.results):
        is_scaled = len(arrays_in(value)) > 1
        if (is_scaled or MXINT8 in str(value.type)) and name not in (*MOVERS, *BLOCK_CASTS[not is_scaled :]):
            raise Refusal(op, f"cannot be run on {value.type}: only gathers, scatter and the block casts can")


class TosaReading(Generic[V]):
    """A subclass that runs TOSA adds the last methods, for what upstream cannot lower or leaves unchecked."""

    def __init__(self, algebra: Algebra[V]) -> None:
        self.algebra = algebra

    def lower(self, op: ir.OpView, operands: Sequence[Any]) -> list[Any]:
        check_runs(op)
        name = name_of(op)
        if name in MOVERS:
            return self.move(op, operands)
        if name in BLOCK_CASTS[1:] or any(len(arrays_in(x)) > 1 for x in (*op.operands, *op.results)):
            return self.cast_blocks(op, operands)
        if name == "const_shape":
            return [None]
        method: Callable[..., V] = getattr(self, name, self.convolution if name in CONVOLUTIONS else self.elementwise)
        return [method(op, shape_of(op.results[0]), *operands[: len(data_operands(op))])]

    def elementwise(self, op: ir.OpView, shape: Ints, *operands: V) -> V:
        name, types = name_of(op), [element_of(value) for value in (*data_operands(op), op.results[0])]
        if name in UNSIGNED:
            types = [Type(f"u{signless(type_)}") if type_.is_integer and type_.width > 1 else type_ for type_ in types]
        limits = (op.attributes[key].value for key in ("min_val", "max_val"))
        formula = clamp(*limits) if name == "clamp" else FORMULAS[name]
        return self.algebra.compute(shape, types[-1], list(zip(operands, types, strict=False)), formula)

    def const(self, op: ir.OpView, shape: Ints) -> V:
        data = op.attributes["values"]
        if not isinstance(data, ir.DenseElementsAttr):
            raise Refusal(op, "cannot be run, since its values are not a dense attribute")
        return self.algebra.constant(retyped(data, shape, element_of(op.results[0])))

    def reshape(self, op: ir.OpView, shape: Ints, x: V, _: None) -> V:
        return self.algebra.reshape(x, shape)

    def transpose(self, op: ir.OpView, shape: Ints, x: V) -> V:
        return self.algebra.transpose(x, list(op.attributes["perms"]))

    def reverse(self, op: ir.OpView, shape: Ints, x: V) -> V:
        return self.algebra.reverse(x, [op.attributes["axis"].value])

    def slice(self, op: ir.OpView, shape: Ints, x: V, *_: None) -> V:
        return self.algebra.extract(x, window(lengths(op, 1), shape))

    def tile(self, op: ir.OpView, shape: Ints, x: V, _: None) -> V:
        pairs = [(n // m, m) for n, m in zip(shape, shape_of(op.operands[0]), strict=True)]
        spread = self.algebra.reshape(x, [n for _, m in pairs for n in (1, m)])
        return self.algebra.reshape(self.algebra.broadcast(spread, tuple(n for pair in pairs for n in pair)), shape)

    def pad(self, op: ir.OpView, shape: Ints, x: V, _: None, filler: V) -> V:
        around = self.algebra.broadcast(self.algebra.reshape(filler, [1] * len(shape)), shape)
        return self.algebra.insert(x, around, window(lengths(op, 1)[::2], shape_of(op.operands[0])))

    def concat(self, op: ir.OpView, shape: Ints, *operands: V) -> V:
        result = self.algebra.constant(splat(shape, element_of(op.results[0]), 0))
        axis, start = op.attributes["axis"].value, [0] * len(shape)
        for x, part in zip(operands, map(shape_of, op.operands), strict=True):
            result = self.algebra.insert(x, result, window(start, part))
            start[axis] += part[axis]
        return result

    def expand_strides(self, op: ir.OpView, shape: Ints, x: V) -> V:
        zeros = self.algebra.constant(splat(shape, element_of(op.results[0]), 0))
        return self.algebra.insert(x, zeros, window([0] * len(shape), shape_of(op.operands[0])))

    def reduce_sum(self, op: ir.OpView, shape: Ints, x: V, function: str = "add") -> V:
        element = element_of(op.operands[0])
        total = self.algebra.reduce(x, element, [op.attributes["axis"].value], function)
        return self.algebra.converted(total, shape, working(element), element_of(op.results[0]))

    def reduce_max(self, op: ir.OpView, shape: Ints, x: V) -> V:
        return self.reduce_sum(op, shape, x, "max")

    def matmul(self, op: ir.OpView, shape: Ints, a: V, b: V) -> V:
        a, b = (
            self.algebra.broadcast(x, (shape[0], *shape_of(value)[1:]))
            for x, value in zip((a, b), op.operands, strict=False)
        )
        return self.algebra.gemm(a, b, element_of(op.results[0]))

    def convolution(self, op: ir.OpView, shape: Ints, input: V, filter: V, bias: V) -> V:
        algebra, rank, geometry = self.algebra, len(shape), signatures.geometry_of(op)
        filter = algebra.transpose(filter, signatures.filter_order(op))
        if name_of(op) == "depthwise_conv2d":
            filter = algebra.reshape(filter, [shape[-1], 1, *shape_of(op.operands[1])[:2]])
        total = algebra.convolve(algebra.transpose(input, [0, rank - 1, *range(1, rank - 1)]), filter, geometry)
        total = algebra.transpose(total, [0, *range(2, rank), 1])
        if splat_value(op.operands[2]) == 0:
            return total
        terms = [(total, geometry.element), (bias, element_of(op.operands[2]))]
        return algebra.compute(shape, geometry.element, terms, function("add"))

    def move(self, op: ir.OpView, operands: Sequence[Any]) -> list[Any]:
        """The gather family. Scales move with their rows."""
        name, length = name_of(op), shape_of(op.operands[0])[1]
        if name == "scatter":
            indices = self.rows(op, operands[1], length, 1)
            pairs = zip(parts(operands[0]), parts(operands[2]), strict=True)
            return [joined([self.scatter_rows(table, indices, rows) for table, rows in pairs])]
        tables = len(op.results)
        count, rest = divmod(shape_of(op.results[0])[1], shape_of(op.operands[tables])[1])
        if rest or count > length:
            raise Refusal(op, f"cannot take {shape_of(op.results[0])[1]} rows, in equal runs, from {length}")
        if name != "gather" and splat_value(op.operands[tables + 1]) != count:
            self.require(operands[-1], count, f"'{op.operation.name}' op has room for runs of {count} rows, not {{}}")
        indices = self.rows(op, operands[tables], length, count)
        return [joined([self.gather_rows(x, indices, count) for x in parts(table)]) for table in operands[:tables]]

    def cast_blocks(self, op: ir.OpView, operands: Sequence[Any]) -> list[Any]:
        shape, source, target = shape_of(op.results[0]), held(op.operands[0]), held(op.results[0])
        inputs = [part for operand in operands for part in parts(operand)]
        outputs = sum(len(arrays_in(result)) for result in op.results)
        if len(inputs) == outputs or not (target if inputs[1:] else source).is_float or shape[-1] % BLOCK:
            raise Refusal(op, f"can be run only between blocks of {BLOCK} and plain floats")
        blocks = (prod(shape) // BLOCK, BLOCK)
        data = self.algebra.reshape(inputs[0], blocks)
        if inputs[1:]:
            scales = self.algebra.reshape(inputs[1], (blocks[0], 1))
            return [self.algebra.reshape(self.decode(Blocks(data, scales), source, target), shape)]
        data, scales = self.encode(data, source, target)
        arrays = [self.algebra.reshape(data, shape), self.algebra.reshape(scales, (*shape[:-1], shape[-1] // BLOCK))]
        return arrays if len(op.results) == 2 else [Blocks(*arrays)]

    def rows(self, op: ir.OpView, indices: V, length: int, count: int) -> V:
        """Indices that are checked to start runs of `count` rows."""
        raise NotImplementedError

    def require(self, x: V, number: int, message: str) -> None:
        """An IndexError unless `x` holds `number`."""
        raise NotImplementedError

    def gather_rows(self, table: V, indices: V, count: int) -> V:
        raise NotImplementedError

    def scatter_rows(self, table: V, indices: V, rows: V) -> V:
        raise NotImplementedError

    def decode(self, blocks: Blocks, source: Type, target: Type) -> V:
        """Each row is a block."""
        raise NotImplementedError

    def encode(self, x: V, source: Type, target: Type) -> Blocks:
        raise NotImplementedError


def window(starts: Sequence[int], shape: Ints) -> list[slice]:
    return [slice(start, start + n) for start, n in zip(starts, shape, strict=True)]
