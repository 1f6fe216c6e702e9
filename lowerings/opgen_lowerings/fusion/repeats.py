"""Finds kernels that differ only in their buffers, as the layers of a model do, so that a target compiles one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from opgen_lowerings.fusion.expr import Buffer, Expr, nodes
from opgen_lowerings.fusion.kernels import Kernel

T = TypeVar("T")


def outline(kernels: Sequence[Kernel]) -> tuple[Hashable, list[Buffer]]:
    """All that `kernels` do, with each buffer known by its number; and those buffers."""
    buffers: dict[Buffer, int] = {}
    numbers: dict[Expr, int] = {}

    def blank(buffer: Buffer) -> Hashable:
        return buffers.setdefault(buffer, len(buffers)), buffer.type, buffer.size, buffer.role

    parts: list[Hashable] = []
    for kernel in kernels:
        for node in nodes(kernel.roots, skip=numbers):
            numbers[node] = len(numbers)
            attr = blank(node.attr) if node.op == "load" else node.attr
            parts.append((node.op, node.type, attr, *(numbers[arg] for arg in node.args)))
        parts += (kernel.kind, kernel.message, *kernel.axes.items(), *kernel.operands)
        parts += (
            *(numbers[root] for root in kernel.roots),
            *((blank(s.buffer), s.keeps_maximum) for s in kernel.stores),
        )
    return tuple(parts), list(buffers)


class Repeats(Generic[T]):
    def __init__(self) -> None:
        self.made: dict[Hashable, tuple[T, list[Buffer]]] = {}

    def once(self, kernels: Sequence[Kernel], make: Callable[[], T]) -> tuple[T, dict[str, Buffer]]:
        """What `make` gave for the first kernels like these; and by the name of each of their buffers, the one that
        takes its place. Temporaries that `make` itself adds are not among them: all the repeats use those in turn."""
        key, buffers = outline(kernels)
        if key not in self.made:
            self.made[key] = make(), buffers
        made, first = self.made[key]
        return made, {old.name: new for old, new in zip(first, buffers, strict=True)}
