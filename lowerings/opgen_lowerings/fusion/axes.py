"""Changes the variables of a kernel so that its addresses become plain sums, in as few variables as possible."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Expr, loads, nodes
from opgen_lowerings.fusion.kernels import Axis, Kernel


def cut(roots: list[Expr], variables: set[Expr]) -> tuple[Expr, int] | None:
    """A variable, and a divisor of its extent at which some quotient or remainder would fall apart."""
    for node in nodes(roots):
        for atom, scale in index.terms_of(node.args[0])[0].items() if node.op in ("div", "mod") else ():
            low = node.attr // scale if scale > 0 and node.attr % scale == 0 else 0
            if atom in variables and 1 < low < atom.extent and atom.extent % low == 0:
                return atom, low
    return None


def split(kernel: Kernel, variable: Expr, low: int) -> Kernel:
    name = variable.attr[0]
    parts = index.var(f"{name}h", variable.extent // low), index.var(f"{name}l", low)
    axes = {
        key: tuple(v for old in axis for v in (parts if old is variable else [old]))
        for key, axis in kernel.axes.items()
    }
    return kernel.substituted({variable: index.together(parts)}, **axes)


def refined(kernel: Kernel, *names: str) -> Kernel:
    """Split the variables of the axes `names`, or of all, wherever that undoes a reshape."""
    while found := cut(kernel.roots, {v for name in names or kernel.axes for v in kernel.axes[name]}):
        kernel = split(kernel, *found)
    return kernel


def irregularity(kernel: Kernel) -> int:
    return sum(node.op in ("div", "mod") for node in nodes(kernel.roots))


def joined(kernel: Kernel, name: str, variables: Axis) -> Kernel:
    """With one variable in place of some adjacent ones of an axis."""
    if len(variables) < 2:
        return kernel
    whole = index.var("_".join(v.attr[0] for v in variables), index.volume(variables))
    axis = tuple(whole if v is variables[0] else v for v in kernel.axes[name] if v not in variables[1:])
    return kernel.substituted(index.spread(whole, variables), **{name: axis})


def coalesced(kernel: Kernel, name: str) -> Kernel:
    """Join adjacent variables of an axis wherever every address runs on from one into the other."""
    for pair in pairwise(kernel.axes[name]):
        if irregularity(candidate := joined(kernel, name, pair)) <= irregularity(kernel):
            return coalesced(candidate, name)
    return kernel


def stride(offset: Expr, variable: Expr) -> int | None:
    """How far a step of `variable` moves an address, if it is in the sum itself."""
    return index.terms_of(offset)[0].get(variable)


def by_stride(kernel: Kernel, name: str, offsets: Iterable[Expr]) -> Kernel:
    """Order an axis as memory is ordered, by the first of `offsets` that has each variable as a term."""
    offsets = list(offsets)

    def key(variable: Expr) -> float:
        return -next((abs(step) for offset in offsets if (step := stride(offset, variable))), float("inf"))

    return kernel.rewritten(lambda roots: roots, **{name: tuple(sorted(kernel.axes[name], key=key))})


def addresses(*roots: Expr) -> list[Expr]:
    """The offsets that `roots` load from, those that reach the most memory first."""
    found = sorted(loads(roots), key=lambda load: -index.volume(load.args[0].vars))
    return [load.args[0] for load in found]


def arranged(kernel: Kernel, name: str, offsets: Iterable[Expr]) -> Kernel:
    return coalesced(by_stride(kernel, name, offsets), name)
