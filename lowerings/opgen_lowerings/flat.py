"""Upstream's signatures: each strided argument and result is the flat tensor of its memory.

This is the layout arithmetic of the two bridging ops, for any dialect that can reshape, transpose and slice.
"""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import NamedTuple, Protocol

from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import Ints
from opgen_dialects import migraphx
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


class Views(Protocol):
    """Each gives back its operand if there is nothing to do."""

    def reshape(self, x: ir.Value, shape: Ints) -> ir.Value: ...
    def transpose(self, x: ir.Value, order: Ints) -> ir.Value: ...
    def broadcast(self, x: ir.Value, shape: Ints) -> ir.Value: ...
    def corner(self, x: ir.Value, shape: Ints) -> ir.Value:
        """The part of `x` at offset 0."""

    def expand_strides(self, x: ir.Value, shape: Ints) -> ir.Value:
        """A tensor that has `x` at offset 0, and anything elsewhere."""


class FlatBridges(Bridges):
    def __init__(self, views: Views) -> None:
        self.views = views

    def outer_type(self, function: ir.OpView, type_: migraphx.Shaped) -> str:
        try:
            return tensor([prod(memory_of(type_).shape)], signless(type_.element))
        except ValueError as reason:
            raise Refusal(function, f"has the type {type_}, which no flat tensor can hold: {reason}") from None

    def enter(self, argument: ir.Value, type_: migraphx.Shaped) -> ir.Value:
        memory, views = memory_of(type_), self.views
        inverse = tuple(map(memory.order.index, range(type_.rank)))
        used = tuple(memory.used[i] for i in inverse)
        if is_row_major(memory):
            logical = views.reshape(argument, tuple(memory.shape[i] for i in inverse))
        else:
            logical = views.transpose(views.reshape(argument, memory.shape), inverse)
        return views.broadcast(views.corner(logical, used), type_.shape)

    def leave(self, logical: ir.Value, type_: migraphx.Shaped, producer: ir.OpView) -> ir.Value:
        memory, views = memory_of(type_), self.views
        if prod(memory.used) != prod(type_.shape):
            raise Refusal(producer, f"gives a result of the type {type_}, but a stride of 0 cannot be written to")
        if memory.used != memory.shape:
            logical = views.expand_strides(views.transpose(logical, memory.order), memory.shape)
        elif not is_row_major(memory):
            logical = views.transpose(logical, memory.order)
        return views.reshape(logical, (prod(memory.shape),))


def is_row_major(memory: Memory) -> bool:
    """Whether the order moves only dimensions of length 1."""
    long = [i for i, n in zip(memory.order, memory.shape, strict=True) if n != 1]
    return long == sorted(long)
