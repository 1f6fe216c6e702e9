"""Upstream's signatures: each strided argument and result is the flat tensor of its memory.

This is the layout arithmetic of the two bridging ops, for both exports.
"""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import NamedTuple

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints
from opgen_dialects import migraphx
from opgen_lowerings.algebra import IrAlgebra
from opgen_lowerings.builder import tensor
from opgen_lowerings.conversion import Bridges
from opgen_lowerings.shapes import signless


class Memory(NamedTuple):
    order: Ints
    """Dimension `i` of memory is logical dimension `order[i]`."""
    shape: Ints
    """In that order: 1 for a stride of 0, and longer than the data where the next stride leaves a gap."""
    used: Ints


def memory_of(type_: migraphx.Shaped) -> Memory:
    """Raises ValueError, with the reason, if no tensor has these strides."""
    shape, strides = type_.shape, type_.strides
    try:
        return laid_out(shape, strides, tuple(sorted(range(len(shape)), key=lambda i: (-strides[i], -shape[i]))))
    except ValueError:
        if 1 not in shape:
            raise
    # Upstream counts the strides of unit dimensions, and so must we wherever that works. Else they mean nothing.
    strides = tuple(0 if n == 1 else stride for n, stride in zip(shape, strides, strict=True))
    return laid_out(shape, strides, tuple(sorted(range(len(shape)), key=lambda i: (-strides[i], -shape[i]))))


def laid_out(shape: Ints, strides: Ints, order: Ints) -> Memory:
    used = [shape[i] if strides[i] else min(shape[i], 1) for i in order]
    steps, lengths = [strides[i] for i in order if strides[i]], list(used)
    if steps and steps[-1] != 1:
        raise ValueError(f"its smallest stride is {steps[-1]}, not 1")
    for i, (outer, inner) in enumerate(pairwise(steps), 1):
        if outer < inner * used[i] and used[i - 1] > 1:
            raise ValueError(f"the stride {outer} overlaps {used[i]} elements of stride {inner}")
        if outer % inner or outer < inner * used[i]:
            raise ValueError(
                f"the stride {outer} is not a multiple of the stride {inner} that holds {used[i]} elements"
            )
        lengths[i] = outer // inner
    return Memory(order, tuple(lengths), tuple(used))


class FlatBridges(Bridges):
    RUNS = False

    def __init__(self, algebra: IrAlgebra) -> None:
        self.algebra = algebra

    def outer_type(self, function: ir.OpView, type_: migraphx.Shaped) -> str:
        try:
            return tensor([prod(memory_of(type_).shape)], signless(type_.element))
        except ValueError as reason:
            raise Refusal(function, f"has the type {type_}, which no flat tensor can hold: {reason}") from None

    def enter(self, argument: ir.Value, type_: migraphx.Shaped) -> ir.Value:
        memory, algebra = memory_of(type_), self.algebra
        if 0 in type_.shape:
            return algebra.reshape(argument, type_.shape)
        inverse = tuple(map(memory.order.index, range(type_.rank)))
        used = tuple(memory.used[i] for i in inverse)
        if is_row_major(memory):
            logical = algebra.reshape(argument, tuple(memory.shape[i] for i in inverse))
        else:
            logical = algebra.transpose(algebra.reshape(argument, memory.shape), inverse)
        return algebra.broadcast(algebra.corner(logical, used), type_.shape)

    def leave(self, logical: ir.Value, type_: migraphx.Shaped, producer: ir.OpView) -> ir.Value:
        memory, algebra = memory_of(type_), self.algebra
        if 0 in type_.shape:
            nothing = algebra.reshape(logical, (0,))
            return algebra.expand_strides(nothing, (prod(memory.shape),)) if all(memory.shape) else nothing
        if prod(memory.used) != prod(type_.shape):
            raise Refusal(producer, f"gives a result of the type {type_}, but a stride of 0 cannot be written to")
        if memory.used != memory.shape:
            logical = algebra.expand_strides(algebra.transpose(logical, memory.order), memory.shape)
        elif not is_row_major(memory):
            logical = algebra.transpose(logical, memory.order)
        return algebra.reshape(logical, (prod(memory.shape),))


def is_row_major(memory: Memory) -> bool:
    """Whether the order moves only dimensions of length 1."""
    long = [i for i, n in zip(memory.order, memory.shape, strict=True) if n != 1]
    return long == sorted(long)
