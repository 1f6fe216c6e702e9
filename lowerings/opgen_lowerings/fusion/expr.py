"""Expressions: an immutable graph in which equal nodes are one object."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from opgen.execution.layout import Array

INDEX = "index"
WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
"""The types of values. A float or integer of another width is held as the bits of an i8."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory: an argument, a result, a constant, or a temporary between kernels."""

    name: str
    type: str
    size: int
    role: str = "temporary"
    data: Array | None = field(default=None, repr=False)


class Expr:
    """`op` is the name of an `arith` or `math` op, or one of these.

    Of type index, with a known range: var, affine, div, mod, and clamp (of an integer value).
    nonneg: whether an index is at least 0. index_cast: an index as an integer. const.
    load: `attr` at an offset, or 0 wherever a second operand, the guard, is false.
    decode, encode: between f32 and the bits of the small float `attr`.
    reduce: over the kernel's columns. hole: a value that the kernel supplies, varying with its operands.
    """

    __slots__ = ("__weakref__", "args", "attr", "depth", "high", "low", "op", "order", "type", "vars")
    KNOWN: ClassVar[WeakValueDictionary[Any, Expr]] = WeakValueDictionary()
    op: str
    type: str
    args: tuple[Expr, ...]
    attr: Any
    low: int
    high: int
    vars: frozenset[Expr]
    depth: int
    order: int
    """A hash of the structure that is the same in every process, so that emitted code is too."""

    def __new__(
        cls, op: str, type_: str, args: Iterable[Expr] = (), attr: Any = None, low: int = 0, high: int = 0
    ) -> Expr:
        args = tuple(args)
        key = op, type_, args, attr
        if (self := cls.KNOWN.get(key)) is None:
            self = cls.KNOWN[key] = object.__new__(cls)
            self.op, self.type, self.args, self.attr, self.low, self.high = op, type_, args, attr, low, high
            self.depth = 1 + max((arg.depth for arg in args), default=0)
            self.vars = frozenset([self]) if op == "var" else frozenset().union(*(arg.vars for arg in args))
            if op == "reduce":
                self.vars = args[0].vars - args[1].vars
            self.order = hash(
                (zlib.crc32(f"{op}{type_}{getattr(attr, 'name', attr)}".encode()), *(arg.order for arg in args))
            )
        return self

    @property
    def extent(self) -> int:
        """Of a var: it runs from 0 to one less."""
        return self.high + 1

    def __repr__(self) -> str:
        parts = [*([] if self.attr is None else [str(getattr(self.attr, "name", self.attr))]), *map(repr, self.args)]
        return f"{self.op}({', '.join(parts)})" if self.depth < 12 else f"{self.op}(...)"


def nodes(roots: Iterable[Expr], skip: Any = ()) -> Iterator[Expr]:
    """Each node once, after its operands, leaving out those in `skip` and what only they lead to."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen and node not in skip:
            seen.add(node)
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(node.args)]


def loads(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in nodes(roots) if node.op == "load"]


def size_in_bytes(type_: str) -> int:
    return max(1, WIDTHS.get(type_, 8) // 8)
