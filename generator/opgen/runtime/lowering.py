"""What generated lowering skeletons build on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from opgen.runtime.decoding import divide
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.views import View

V = TypeVar("V")
S = TypeVar("S")


class Math(Protocol[S]):
    """The scalar operations of `compute` expressions. Each target implements them once, for all ops."""

    def constant(self, value: float) -> S:
        """A number that takes the type of what it is combined with."""

    def apply(self, function: str, *operands: S) -> S:
        """One of the functions that docs/spec-language.md lists, or an operator by name: add, lt, select..."""


class Formula(Protocol):
    def __call__(self, math: Math[S], operands: Sequence[S]) -> S: ...


class Lowering(Generic[V]):
    """Gives each op of a block a value of type V: an array for an interpreter, new IR for a conversion."""

    TARGET: ClassVar[str]
    METHODS: ClassVar[dict[str, str]]
    """The name of each op's method."""

    def __init__(self) -> None:
        self.values: dict[ir.Value, V] = {}

    def elementwise(self, op: View, formula: Formula, operands: Sequence[V]) -> V:
        """Apply `formula` at every position of the op's result. This is how ops with `compute` are lowered."""
        raise self.missing(op)

    def foreign(self, op: ir.OpView) -> Sequence[V]:
        """Lower an op of another dialect."""
        raise self.missing(op)

    def missing(self, op: ir.OpView) -> Refusal:
        return Refusal(op, f"has no {self.TARGET} lowering")

    def lower_op(self, op: ir.OpView) -> Sequence[V]:
        if not (name := self.METHODS.get(op.operation.name)):
            return self.foreign(op)
        method: Callable[..., Any] = getattr(self, name)
        operands = [self.values[value] for value in op.operation.operands]
        lowered = method(op, *divide(op.operation, op.DEFINITION.operands, operands))
        ports = op.DEFINITION.results
        groups = ports.pack([lowered] if len(ports.ports) == 1 else lowered or ())
        return [value for group in groups for value in group]

    def lower_block(self, block: ir.Block, arguments: Sequence[V]) -> list[V]:
        """The values of the operands of the block's terminator."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        *ops, terminator = block.operations
        for op in ops:
            with op.location:
                self.values.update(zip(op.operation.results, self.lower_op(op), strict=True))
        return [self.values[value] for value in terminator.operation.operands]
