"""Vectors as expressions: one that depends on the variable `lane` has a value in each lane of a vector."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from math import inf

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import INDEX, Expr, loads, nodes
from opgen_lowerings.fusion.rewrite import substitute

SHORT_PERIOD = 4
"""Elements that are at most this far apart, or repeat this soon, are cheaper to shuffle than to gather."""


def lane(width: int) -> Expr:
    return index.var("lane", width)


def lane_of(*parts: Expr) -> Expr:
    """0, if they are all scalars."""
    return next((v for part in parts for v in part.vars if v.attr[0] == "lane"), index.number(0))


def spread(x: Expr, width: int) -> Expr:
    """`x` as a vector, even if its lanes are all alike."""
    return x if lane_of(x).extent == width else Expr("spread", x.type, [x, lane(width)])


def at(x: Expr, position: Mapping[Expr, Expr]) -> Expr:
    """A variable of extent 1 is the constant 0, which stays as it is."""
    return substitute([x], {old: new for old, new in position.items() if old.op != "affine"})[0]


def power_below(n: int) -> int:
    return 1 << max(1, n).bit_length() - 1


@lru_cache(maxsize=1 << 12)
def lane_values(x: Expr) -> tuple[int, ...] | None:
    """The value of an index in each lane, if it depends on nothing else."""
    if x.vars != {lane_of(x)} or any(node.op not in ("var", "affine", "div", "mod") for node in nodes([x])):
        return None
    if x.op == "var":
        return tuple(range(x.extent))
    columns = zip(*(lane_values(arg) or () for arg in x.args), strict=True)
    if x.op == "affine":
        return tuple(x.attr[1] + sum(a * b for a, b in zip(column, x.attr[0], strict=True)) for column in columns)
    return tuple(value // x.attr if x.op == "div" else value % x.attr for (value,) in columns)


def parted(offset: Expr) -> tuple[Expr, Expr]:
    """As the sum of what all lanes have in common, and the rest."""
    own = lane_of(offset)
    varying = index.linear((atom, scale) for atom, scale in index.terms_of(offset)[0].items() if own in atom.vars)
    return index.add(offset, varying, -1), varying


def slope(offset: Expr, variable: Expr) -> float:
    """How far most steps of `variable` move an address: infinitely far, if data decides."""
    if variable not in offset.vars:
        return 0
    if offset.type != INDEX:
        return inf if any(slope(node.args[0], variable) for node in loads([offset])) else 1
    if offset.op == "affine":
        return sum(abs(scale) * slope(atom, variable) for atom, scale in index.terms_of(offset)[0].items())
    inner = slope(offset.args[0], variable) if offset.args else 1
    if offset.op == "div":
        return 0 if offset.attr > SHORT_PERIOD * inner else inner / offset.attr
    return inner
