"""Tensors as functions of their index, and the kernels that put some of them in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from opgen.execution.layout import Array, Layout
from opgen.runtime.functions import row_major
from opgen.runtime.values import Ints, Type
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import INDEX, WIDTHS, Buffer, Expr, loads, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store, axis
from opgen_lowerings.fusion.rewrite import guarded, substitute
from opgen_lowerings.fusion.scalars import both, clamp, const, hole, less, load, make, negated, nonneg, select
from opgen_lowerings.shapes import signless

DEEPEST, LARGEST, MOST_DIVISIONS = 150, 600, 24
"""An expression that grows past this depth, or this many nodes or divisions, is stored. That keeps planning linear."""
MOST_SOURCES = 8
"""Temporaries that a value with several users may be worked out from."""
LONGEST_LINE = 1 << 16
MOVEMENT = frozenset(("load", "const", "nonneg", "andi", "extf", "truncf"))


def held_as(element: str) -> str:
    return signless(element) if signless(element) in WIDTHS else "i8"


def coordinates(shape: Sequence[int], prefix: str = "d") -> list[Expr]:
    return [index.var(f"{prefix}{i}", n) for i, n in enumerate(shape)]


def computes(value: Expr) -> bool:
    """Whether there is more to `value` than moving data."""
    return any(node.op not in MOVEMENT for node in nodes([value], skip=IndexNodes()))


class IndexNodes:
    def __contains__(self, node: Expr) -> bool:
        return node.type == INDEX


class Tensor(NamedTuple):
    shape: Ints
    value: Expr
    """In terms of `coordinates(shape)`."""

    def at(self, position: Sequence[Expr]) -> Expr:
        mapping = {
            old: new
            for old, new in zip(coordinates(self.shape), position, strict=True)
            if old.op == "var" and old is not new
        }
        return substitute([self.value], mapping)[0] if mapping else self.value


def tabulate(shape: Sequence[int], function: Callable[[list[Expr]], Expr]) -> Tensor:
    return Tensor(tuple(shape), function(coordinates(shape)))


def address(position: Sequence[Expr], strides: Sequence[int]) -> Expr:
    return index.linear(zip(position, strides, strict=True))


def in_memory(buffer: Buffer, shape: Ints, strides: Ints | None = None) -> Tensor:
    return tabulate(shape, lambda position: load(buffer, address(position, strides or row_major(shape))))


def argument(buffer: Buffer, layout: Layout) -> Tensor:
    if layout.packed_axis is None:
        return in_memory(buffer, layout.shape, layout.strides)
    offset = address(coordinates(layout.shape), layout.strides)
    shift = make("index_cast", "i8", index.linear([(index.mod(offset, 2), 4)]))
    return Tensor(layout.shape, make("shrui", "i8", load(buffer, index.div(offset, 2)), shift))


def inserted(update: Tensor, into: Tensor, starts: Sequence[int], steps: Sequence[int]) -> Tensor:
    if not all(update.shape):
        return into
    tests, inner = [], []
    for x, start, step, n in zip(coordinates(into.shape), starts, steps, update.shape, strict=True):
        shifted = index.add(x, -start)
        inner.append(index.div(shifted, step))
        tests += [nonneg(shifted), less(shifted, (n - 1) * step + 1), less(index.mod(shifted, step), 1)]
    inside = both(*tests)
    return Tensor(into.shape, select(inside, guarded(update.at(inner), inside), into.value))


class Builder:
    """Collects kernels, in an order in which they can run."""

    def __init__(self, longest_patch: float) -> None:
        self.longest_patch = longest_patch
        self.kernels: list[Kernel] = []
        self.products: set[Buffer] = set()
        self.carried: set[Buffer] = set()
        self.count = 0

    def buffer(self, type_: str, size: int, data: Array | None = None) -> Buffer:
        self.count += 1
        role = "temporary" if data is None else "constant"
        return Buffer(f"{role}{self.count}", type_, size, role, data)

    def constant(self, data: Array, shape: Ints, element: Type) -> Tensor:
        type_ = held_as(element)
        if type_ == "i8":
            data = data.view(np.int8)
        if data.size == 1 or not all(shape):
            return Tensor(shape, const(data.item() if data.size else 0, type_))
        if element.is_integer and element.width >= 8 and (counted := progression(data)):
            return Tensor(shape, make("index_cast", type_, counted))
        return in_memory(self.buffer(type_, data.size, np.ascontiguousarray(data)), shape)

    def write(self, buffer: Buffer, tensor: Tensor, strides: Ints) -> None:
        if all(tensor.shape):
            position = coordinates(tensor.shape)
            self.kernels.append(
                Kernel("map", {"rows": axis(*position)}, (Store(buffer, address(position, strides), tensor.value),))
            )

    def stored(self, tensor: Tensor) -> Tensor:
        """Dimensions that the value does not depend on take no memory."""
        varied = tuple(
            n if x in tensor.value.vars else min(n, 1)
            for x, n in zip(coordinates(tensor.shape), tensor.shape, strict=True)
        )
        buffer = self.buffer(tensor.value.type, prod(varied))
        self.write(buffer, Tensor(varied, tensor.value), row_major(varied))
        return Tensor(tensor.shape, in_memory(buffer, varied).value)

    def bounded(self, tensor: Tensor) -> Tensor:
        ops = [node.op for node in nodes([tensor.value])]
        too_large = (
            tensor.value.depth > DEEPEST or len(ops) > LARGEST or ops.count("div") + ops.count("mod") > MOST_DIVISIONS
        )
        return self.stored(tensor) if too_large else tensor

    def for_reuse(self, tensor: Tensor) -> Tensor:
        """Work on a product that is about to be read many times over is better done once, in its epilogue."""
        follows_product = any(node.attr in self.products for node in loads([tensor.value]))
        return self.stored(tensor) if follows_product and computes(tensor.value) else tensor

    def for_several(self, tensor: Tensor) -> Tensor:
        """Each user of a value works it out again. One that runs through a model, as a residual sum does, would then
        read all the earlier layers at each later one. So it is stored, mostly by the epilogue of its last product."""
        sources = [x for x in loads([tensor.value]) if x.attr.role == "temporary"]
        whole = {x.attr for x in sources if x.vars == tensor.value.vars}
        if sum(x in self.products or x in self.carried for x in whole) < 2 and len(sources) <= MOST_SOURCES:
            return tensor
        tensor = self.stored(tensor)
        self.carried.update(x.attr for x in loads([tensor.value]))
        return tensor

    def anchor(
        self, kind: str, axes: dict[str, Axis], offset: Expr, value: Expr, shape: Ints, **operands: Expr
    ) -> Tensor:
        buffer = self.buffer(value.type, prod(shape))
        if buffer.size:
            self.kernels.append(Kernel(kind, axes, (Store(buffer, offset, value),), operands))  # type: ignore[arg-type]
        if kind == "gemm":
            self.products.add(buffer)
        return in_memory(buffer, shape)

    def check(self, holds: Expr, value: Expr, message: str) -> None:
        if holds is not const(1, "i1"):
            rows = tuple(sorted(holds.vars | value.vars, key=lambda variable: variable.attr))
            self.kernels.append(Kernel("check", {"rows": rows}, (), {"holds": holds, "value": value}, message))

    def scatter(self, data: Tensor, indices: Tensor, updates: Tensor, along: int) -> Tensor:
        if not all(data.shape + updates.shape):
            return data
        source, position = coordinates(updates.shape), coordinates(data.shape)
        target = clamp(indices.value, 0, data.shape[along] - 1)
        varied = [i == along or x in target.vars for i, x in enumerate(source)]
        table = tuple(data.shape[i] if i == along else n if varied[i] else 1 for i, n in enumerate(updates.shape))
        whole_lines = all(i == along or n == m for i, (n, m) in enumerate(zip(data.shape, updates.shape, strict=True)))
        is_last = prod(data.shape[along + 1 :]) == 1
        if (
            whole_lines
            and is_last
            and table == data.shape
            and updates.shape[along] <= self.longest_patch
            and data.shape[along] <= LONGEST_LINE
        ):
            # The table of last writers would be as large as the data, so each line is copied and then patched.
            j = index.var("j", updates.shape[along])
            moved = [j if i == along else x for i, x in enumerate(position)]
            axes = {"rows": axis(*position[:along]), "line": axis(position[along]), "updates": axis(j)}
            operands = {
                "data": data.value,
                "index": clamp(indices.at(moved), 0, data.shape[along] - 1),
                "update": updates.at(moved),
            }
            element = hole("element", data.value.type, *position)
            return self.anchor("scatter", axes, index.flatten(position, data.shape), element, data.shape, **operands)

        # Find the last writer of each place. The scatter is then a gather, which fuses like any other.
        counter = "i32" if updates.shape[along] < 2**31 else "i64"
        writers = self.buffer(counter, prod(table))
        self.write(writers, Tensor(table, const(-1, counter)), row_major(table))
        claimed = index.flatten(
            [target if i == along else x if varied[i] else index.number(0) for i, x in enumerate(source)], table
        )
        claim = Store(writers, claimed, make("index_cast", counter, source[along]), keeps_maximum=True)
        self.kernels.append(
            Kernel("map", {"rows": axis(*(x for x, used in zip(source, varied, strict=True) if used))}, (claim,))
        )
        reached = both(
            *(less(x, n) for i, (x, n) in enumerate(zip(position, updates.shape, strict=True)) if i != along)
        )
        writer = guarded(in_memory(writers, table).at(position), reached)
        hit = both(reached, make("cmpi", "i1", writer, const(0, counter), attr="sge"))
        update = updates.at(
            [clamp(writer, 0, updates.shape[i] - 1) if i == along else x for i, x in enumerate(position)]
        )
        return Tensor(data.shape, select(hit, guarded(update, hit), guarded(data.value, negated(hit))))


def progression(data: Array) -> Expr | None:
    """The index that a table of integers equals, if it is affine in the position, as the counters of masks are."""
    if not -(2**30) < int(data.min()) <= int(data.max()) < 2**30:
        return None
    first = int(data.flat[0])
    steps = [int(data[(0,) * i + (1,)].flat[0]) - first if n > 1 else 0 for i, n in enumerate(data.shape)]

    def holds(part: Array) -> bool:
        lines = np.ix_(*(step * np.arange(n) for step, n in zip(steps, part.shape, strict=True)))
        return np.array_equal(sum(lines, first), part)

    # A corner rules out a table of weights before any memory is spent on it.
    is_affine = holds(data[(slice(3),) * data.ndim]) and holds(data)
    return index.add(address(coordinates(data.shape), steps), first) if is_affine else None
