"""The input of a convolution, stored once with its padding, so that its patches are plain strided views of that."""

from __future__ import annotations

from itertools import product
from math import gcd, prod

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel, Store
from opgen_lowerings.fusion.rewrite import rewrite
from opgen_lowerings.fusion.scalars import load


def sliding(value: Expr, position: Expr, tap: Expr) -> Expr | None:
    """The sum of multiples of two variables that alone decides `value`, if it takes fewer values than the pair."""
    users = [node for node in nodes([value]) if position in node.args or tap in node.args]
    if not users or any(node.op != "affine" or not {position, tap} <= set(node.args) for node in users):
        return None
    sums = set()
    for terms, _ in map(index.terms_of, users):
        unit = gcd(terms[position], terms[tap]) * (1 if terms[position] > 0 else -1)
        sums.add(index.linear([(position, terms[position] // unit), (tap, terms[tap] // unit)]))
    found = sums.pop()
    return found if not sums and found.high - found.low + 1 < position.extent * tap.extent else None


def slid(value: Expr, position: Expr, total: Expr, place: Expr) -> Expr:
    """`value` in terms of `place`, which counts the values of `total` from 0."""

    def change(node: Expr, args: list[Expr]) -> Expr | None:
        if node.op != "affine" or position not in node.args:
            return None
        scale = index.terms_of(node)[0][position] // index.terms_of(total)[0][position]
        parts = [*zip(args, node.attr[0], strict=True), (total, -scale), (place, scale)]
        return index.linear(parts, node.attr[1] + scale * total.low)

    return rewrite([value], change)[0]


def windows(value: Expr, positions: Axis, taps: Axis) -> tuple[Expr, dict[Expr, Expr]]:
    """`value` over the image rather than its patches, and the index that each new variable stands for."""
    places = {}
    for position, tap in product(positions, taps):
        if total := sliding(value, position, tap):
            place = index.var(f"{position.attr[0]}_{tap.attr[0]}", total.high - total.low + 1)
            value, places[place] = slid(value, position, total, place), index.add(total, -total.low)
    return value, places


def stored(name: str, image: Expr, order: Axis, places: dict[Expr, Expr]) -> tuple[Kernel, Expr]:
    """A map that stores `image` with its variables in `order`, and the load of the patches from that. Long pixels are
    an odd number of cache lines apart, so that neighbours fall into different sets."""
    shape = [v.extent for v in order]
    if shape and shape[-1] % 128 == 0:
        shape[-1] += 16
    buffer, patches = Buffer(name, image.type, prod(shape)), index.flatten([places.get(v, v) for v in order], shape)
    return Kernel("map", {"rows": order}, (Store(buffer, index.flatten(order, shape), image),)), load(buffer, patches)


def are_patches(x: Expr) -> bool:
    """Whether `x` is a plain view that reads its elements several times over."""
    return x.op == "load" and len(x.args) == 1 and index.volume(x.vars) > 2 * x.attr.size
