"""Recognises the loads and stores that the tensor memory accelerator can do: boxes of an aligned strided view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, size_in_bytes
from opgen_lowerings.fusion.scalars import conjuncts
from opgen_lowerings.gpu.tiling import Tiling

ALIGNMENT, LARGEST_BLOCK, HIGHEST_RANK = 16, 256, 5


class Dimension(NamedTuple):
    coordinate: Expr
    extent: int
    stride: int
    block: int = 1


class Descriptor(NamedTuple):
    buffer: Buffer
    offset: int
    dimensions: tuple[Dimension, ...]
    transposed: bool
    """Whether memory runs along the tile's first dimension."""
    type: str = ""
    """Of the elements, if they are 8-bit floats that the buffer holds as bytes."""


def padded_coordinates(guard: Expr) -> list[tuple[Expr, int]] | None:
    """If `guard` says that some sums are within bounds: each sum, counted from its bound, and its extent."""
    bounds: dict[Expr, list[int]] = {}
    for test in conjuncts(guard):
        if test.op != "nonneg":
            return None
        terms, constant = index.terms_of(test.args[0])
        sign = 1 if min(terms.values()) > 0 else -1
        total = index.linear((atom, sign * scale) for atom, scale in terms.items())
        low, high = bounds.setdefault(total, [total.low, total.high])
        bounds[total] = [max(low, -constant), high] if sign > 0 else [low, min(high, constant)]
    return [(index.add(total, -low), high - low + 1) for total, (low, high) in bounds.items()]


def dimensions_of(offset: Expr, guard: Expr) -> tuple[list[Dimension], int] | None:
    if (padded := padded_coordinates(guard)) is None:
        return None
    dimensions = []
    for coordinate, extent in padded:
        atom, scale = next(iter(index.terms_of(coordinate)[0].items()))
        stride = index.terms_of(offset)[0].get(atom, 0) // scale
        dimensions.append(Dimension(coordinate, extent, stride))
        offset = index.add(offset, coordinate, -stride)
    terms, constant = index.terms_of(offset)
    return dimensions + [
        Dimension(atom, atom.high + 1, stride) for atom, stride in terms.items() if atom.low == 0
    ], constant


def describe(buffer: Buffer, offset: Expr, guard: Expr, tilings: Sequence[Tiling]) -> Descriptor | None:
    """For a tile whose two dimensions are `tilings`. Lanes beyond any variable's extent are outside the view."""
    if not (found := dimensions_of(offset, guard)) or buffer.type == "i1":
        return None
    (dimensions, start), unit = found, ALIGNMENT // size_in_bytes(buffer.type)
    if index.linear(((d.coordinate, d.stride) for d in dimensions), start) is not offset:
        return None
    boxes: list[list[Dimension]] = []
    for tiling in tilings:
        boxes.append([])
        for variable, block in zip(tiling.variables, tiling.blocks, strict=True):
            users = [d for d in dimensions if variable in d.coordinate.vars]
            if block == 1:
                continue
            if (
                len(users) != 1
                or block > LARGEST_BLOCK
                or variable in index.add(users[0].coordinate, variable, -1).vars
            ):
                return None
            dimensions.remove(users[0])
            boxes[-1].append(users[0]._replace(block=block))
    if not all(boxes):
        return None
    transposed = boxes[0][-1].stride == 1
    *outer, inner = (*dimensions, *boxes[transposed], *boxes[not transposed])
    is_aligned = start % unit == 0 and inner.block >= unit and all(d.stride > 0 and d.stride % unit == 0 for d in outer)
    is_small = len(outer) < HIGHEST_RANK and all(0 < d.extent < 2**31 for d in (*outer, inner)) and start >= 0
    if inner.stride != 1 or inner.coordinate.op != "var" or not (is_aligned and is_small):
        return None
    return Descriptor(buffer, start, (*outer, inner), transposed)
