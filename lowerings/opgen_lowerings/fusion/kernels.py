"""The kernels of a plan.

kind       axes                          operands                     holes that its stores may use
map        rows
reduce     rows, columns                                              (its stores hold `reduce` nodes)
gemm       batch, m, n, k                a, b                         product
scatter    rows, line, updates           data, index, update          element
attention  batch, m, n, keys, depth      q, k, v, score, keep_*, ...  product, maximum, total
chain      batch, m, n, keys, depth      q, k, v, score               product, as in attention but with no softmax
check      rows                          holds, value

The operand `score` has a hole of that name, for the product of `q` and `k`.
An axis is a tuple of variables that count together, row-major. Only `joins` makes chains, and `plan` does not call it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from opgen.execution.layout import Signature
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes
from opgen_lowerings.fusion.index import together, volume
from opgen_lowerings.fusion.rewrite import substitute

Axis = tuple[Expr, ...]


class Store(NamedTuple):
    buffer: Buffer
    offset: Expr
    value: Expr
    keeps_maximum: bool = False
    """Whether it competes with other stores to the same address, which the largest value wins."""


@dataclass(frozen=True, eq=False)
class Kernel:
    kind: Literal["map", "reduce", "gemm", "scatter", "attention", "chain", "check"]
    axes: dict[str, Axis]
    stores: tuple[Store, ...] = ()
    operands: dict[str, Expr] = field(default_factory=dict)
    message: str = ""
    """Of a check, with {} for the value."""

    @property
    def roots(self) -> list[Expr]:
        return [*self.operands.values(), *(part for store in self.stores for part in (store.offset, store.value))]

    @property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(load.attr for load in loads(self.roots)))

    @property
    def reductions(self) -> list[Expr]:
        """Each after those that it uses."""
        return [node for node in nodes(self.roots) if node.op == "reduce"]

    def extent(self, axis: str) -> int:
        return volume(self.axes[axis])

    def sizes(self, *axes: str) -> str:
        return f"{' x '.join(str(self.extent(axis)) for axis in axes)} ({', '.join(axes)})"

    def counter(self, axis: str) -> Expr:
        return together(self.axes[axis])

    def holes(self, name: str) -> list[Expr]:
        return [node for node in nodes(store.value for store in self.stores) if node.op == "hole" and node.attr == name]

    def with_operands(self, **operands: Expr) -> Kernel:
        return replace(self, operands=self.operands | operands)

    def transposed(self) -> Kernel:
        """The same product, with its operands' places exchanged."""
        axes = self.axes | {"m": self.axes["n"], "n": self.axes["m"]}
        return replace(self, axes=axes, operands={"a": self.operands["b"], "b": self.operands["a"]})

    def rewritten(self, change: Callable[[list[Expr]], Iterable[Expr]], **axes: Axis) -> Kernel:
        new = iter(change(self.roots))
        operands = {name: next(new) for name in self.operands}
        stores = tuple(store._replace(offset=next(new), value=next(new)) for store in self.stores)
        return replace(self, axes=self.axes | axes, stores=stores, operands=operands)

    def substituted(self, mapping: Mapping[Expr, Expr], **axes: Axis) -> Kernel:
        return self.rewritten(lambda roots: substitute(roots, mapping), **axes)


def axis(*variables: Expr) -> Axis:
    """A variable of extent 1 is the constant 0, and is left out."""
    return tuple(variable for variable in variables if variable.op == "var")


@dataclass(frozen=True)
class Plan:
    signature: Signature
    arguments: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    kernels: tuple[Kernel, ...]

    def buffers(self, role: str) -> list[Buffer]:
        used = (buffer for kernel in self.kernels for buffer in (*kernel.reads, *(s.buffer for s in kernel.stores)))
        return [buffer for buffer in dict.fromkeys(used) if buffer.role == role]
