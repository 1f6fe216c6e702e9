"""Whole-tensor building blocks: `linalg.generic` in a few forms, and the views of the `tensor` dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from opgen.runtime.mlir import ir
from opgen.runtime.values import Ints
from opgen_lowerings.builder import array, block_of, create, tensor, value
from opgen_lowerings.literals import splat
from opgen_lowerings.shapes import element_of, shape_of, signless

Body = Callable[..., ir.Value]
Access = tuple[ir.Value, Sequence[str]]
"""A tensor, and an affine expression over the loops d0, d1... for each of its dimensions."""


def dimensions(count: int, first: int = 0) -> list[str]:
    return [f"d{i}" for i in range(first, first + count)]


def empty(shape: Sequence[int], element: str) -> ir.Value:
    return value("tensor.empty", [], tensor(shape, signless(element)))


def filled(shape: Sequence[int], element: str, number: float) -> ir.Value:
    data = splat(shape, element, number)
    return value("arith.constant", [], data.type, value=data)


def structured(name: str, inputs: Sequence[ir.Value], output: ir.Value, body: Body, **attributes: Any) -> ir.Value:
    """A linalg op. `body` takes a scalar of each input, then the output's."""
    operands = [*inputs, output]
    op = create(name, operands, [output.type], 1, **attributes, operandSegmentSizes=array([len(inputs), 1], "i32"))
    block = block_of(op, list(map(element_of, operands)))
    with ir.InsertionPoint(block):
        create("linalg.yield", [body(*block.arguments)], [])
    return op.result


def generic(inputs: Sequence[Access], output: Access, loops: int, body: Body, **attributes: Any) -> ir.Value:
    """The loops that `output` does not use are reductions."""
    maps = (f"affine_map<({', '.join(dimensions(loops))}) -> ({', '.join(index)})>" for _, index in (*inputs, output))
    kinds = (f"#linalg.iterator_type<{'parallel' if d in output[1] else 'reduction'}>" for d in dimensions(loops))
    return structured(
        "linalg.generic", [operand for operand, _ in inputs], output[0], body,
        indexing_maps=f"[{', '.join(maps)}]", iterator_types=f"[{', '.join(kinds)}]", **attributes,
    )  # fmt: skip


def tabulate(shape: Ints, element: str, inputs: Sequence[Access], body: Body) -> ir.Value:
    """A tensor that has `body` of the inputs' scalars at each position."""
    return generic(
        inputs, (empty(shape, element), dimensions(len(shape))), len(shape), lambda *scalars: body(*scalars[:-1])
    )


def stretched(x: ir.Value, shape: Ints) -> Access:
    """Read `x` as NumPy would broadcast it to `shape`."""
    first = len(shape) - len(shape_of(x))
    return x, [f"d{i}" if n == shape[i] else "0" for i, n in enumerate(shape_of(x), first)]


def pointwise(shape: Ints, element: str, operands: Sequence[ir.Value], body: Body) -> ir.Value:
    return tabulate(shape, element, [stretched(x, shape) for x in operands], body)


def rearranged(access: Access, shape: Ints) -> ir.Value:
    return tabulate(shape, element_of(access[0]), [access], lambda scalar: scalar)


def position(loop: int) -> ir.Value:
    """Inside a body: the counter of a loop."""
    return value("linalg.index", [], "index", dim=f"{loop} : i64")


def broadcast(x: ir.Value, shape: Ints) -> ir.Value:
    return x if shape_of(x) == shape else rearranged(stretched(x, shape), shape)


def transpose(x: ir.Value, order: Sequence[int]) -> ir.Value:
    if list(order) == sorted(order):
        return x
    return rearranged(
        (x, [f"d{list(order).index(i)}" for i in range(len(order))]), tuple(shape_of(x)[i] for i in order)
    )


def reshape(x: ir.Value, shape: Sequence[int]) -> ir.Value:
    """Through rank 1, or rank 0 if there is one element."""
    before, element, count = shape_of(x), element_of(x), prod(shape)
    if before == tuple(shape):
        return x
    if count == 0:
        return empty(shape, element)
    middle = (count,) if before and shape else ()

    def groups(rank: int) -> str:
        return str([list(range(rank))] * len(middle))

    if before != middle:
        x = value("tensor.collapse_shape", [x], tensor(middle, element), reassociation=groups(len(before)))
    if tuple(shape) != middle:
        x = value(
            "tensor.expand_shape",
            [x],
            tensor(shape, element),
            reassociation=groups(len(shape)),
            static_output_shape=array(shape),
        )
    return x


def window_attributes(window: Sequence[slice], operands: int) -> dict[str, str]:
    return {
        "static_offsets": array([part.start for part in window]),
        "static_sizes": array([len(range(part.start, part.stop, part.step or 1)) for part in window]),
        "static_strides": array([part.step or 1 for part in window]),
        "operandSegmentSizes": array([1] * operands + [0, 0, 0], "i32"),
    }


def extract_slice(x: ir.Value, window: Sequence[slice]) -> ir.Value:
    shape = tuple(part.stop - part.start for part in window)
    if shape == shape_of(x):
        return x
    if 0 in shape_of(x):  # upstream takes even the offset 0 to be outside it
        return empty(shape, element_of(x))
    return value("tensor.extract_slice", [x], tensor(shape, element_of(x)), **window_attributes(window, 1))


def insert_slice(update: ir.Value, into: ir.Value, window: Sequence[slice], **attributes: str) -> ir.Value:
    if 0 in shape_of(into):
        return into
    return value("tensor.insert_slice", [update, into], into.type, **window_attributes(window, 2), **attributes)


def pad(x: ir.Value, before: Sequence[int], after: Sequence[int], steps: Sequence[int] = ()) -> ir.Value:
    steps = steps or [1] * len(before)
    inner = [max(0, (n - 1) * step + 1) for n, step in zip(shape_of(x), steps, strict=True)]
    lows = [max(low, 0) for low in before]
    shape = tuple(low + n + max(high, 0) for low, n, high in zip(lows, inner, after, strict=True))
    if shape != shape_of(x):
        window = [slice(low, low + n, step) for low, n, step in zip(lows, inner, steps, strict=True)]
        x = insert_slice(x, filled(shape, element_of(x), 0), window)
    return extract_slice(
        x, [slice(-min(low, 0), n + min(high, 0)) for low, n, high in zip(before, shape, after, strict=True)]
    )
