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
MOST_INLINED, DEEPEST_CALL = 1_000_000, 100


class Math(Protocol[S]):
    """The scalar operations of `compute` expressions. Each target implements them once, for all ops."""

    def constant(self, value: float) -> S:
        """A number that takes the type of what it is combined with."""

    def apply(self, function: str, *operands: S) -> S:
        """One of the functions that docs/spec-language.md lists, or an operator by name: add, lt, select..."""


class Formula(Protocol):
    def __call__(self, math: Math[S], operands: Sequence[S]) -> S: ...


def nested(op: ir.Operation) -> list[ir.Operation]:
    """`op` and all the ops inside it."""
    inner = (child.operation for region in op.regions for block in region.blocks for child in block.operations)
    return [op, *(found for child in inner for found in nested(child))]


def ops_where(module: ir.Module, is_wanted: Callable[[str], bool]) -> list[ir.Operation]:
    """By their names. Each comes after the ops inside it."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if is_wanted(op.name):
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def callee(call: ir.OpView, tables: dict[ir.Operation, ir.SymbolTable] | None = None) -> ir.OpView:
    """The function that a func.call calls. Refuses one that has no single block to put in its place.

    `tables` keeps each module's symbols from one call to the next, which is right until a function is erased.
    """
    scope, tables = call.operation.parent, {} if tables is None else tables
    while scope.name != "builtin.module":
        scope = scope.parent
    if scope not in tables:
        tables[scope] = ir.SymbolTable(scope)
    function = tables[scope][call.attributes["callee"].value]
    if len(function.regions[0].blocks) != 1:
        raise Refusal(call, "calls a function whose body is not a single block")
    return function


class Inlining:
    """Lists the ops of each function once, however often it is called, so a blow-up is seen before it happens."""

    def __init__(self) -> None:
        self.tables: dict[ir.Operation, ir.SymbolTable] = {}
        self.bodies: dict[ir.OpView, tuple[list[ir.OpView], int]] = {}
        """The ops that each function runs, and how deep its calls go."""

    def ops(self, block: ir.Block, callers: tuple[ir.OpView, ...]) -> tuple[list[ir.OpView], int]:
        found: list[ir.OpView] = []
        height = 0
        for op in list(block.operations)[:-1]:
            parts = [self.ops(inner, callers) for region in op.regions for inner in region.blocks]
            if op.operation.name == "func.call":
                parts.append(self.called(op, callers))
            for ops, below in parts:
                found += ops
                height = max(height, below)
                if len(found) > MOST_INLINED:
                    raise Refusal(op, f"makes a function of more than {MOST_INLINED} ops once calls are inlined")
            found.append(op)
        return found, height

    def called(self, call: ir.OpView, callers: tuple[ir.OpView, ...]) -> tuple[list[ir.OpView], int]:
        if (function := callee(call, self.tables)) in callers:
            raise Refusal(call, "calls a function from within itself")
        if function not in self.bodies and len(callers) <= DEEPEST_CALL:
            self.bodies[function] = self.ops(function.regions[0].blocks[0], (*callers, function))
        ops, height = self.bodies.get(function, ([], 0))
        if len(callers) + height > DEEPEST_CALL:
            raise Refusal(call, f"is in a chain of more than {DEEPEST_CALL} calls")
        return ops, height + 1


def executed(block: ir.Block, callers: tuple[ir.OpView, ...] = ()) -> list[ir.OpView]:
    """The ops that running a block runs, but for terminators: each after those of its regions or its callee."""
    return Inlining().ops(block, callers)[0]


class Lowering(Generic[V]):
    """Gives each op of a block a value of type V: an array for an interpreter, new IR for a conversion."""

    TARGET: ClassVar[str]
    METHODS: ClassVar[dict[str, str]]
    """The name of each op's method."""
    TERMINATORS: ClassVar[dict[str, str]] = {}
    """Likewise. `lower_block` leaves terminators to its caller, while a `Conversion` lowers them too."""

    def __init__(self) -> None:
        self.values: dict[ir.Value, V] = {}
        self.symbol_tables: dict[ir.Operation, ir.SymbolTable] = {}

    def elementwise(self, op: View, formula: Formula, operands: Sequence[V]) -> V:
        """Apply `formula` at every position of the op's result. This is how ops with `compute` are lowered."""
        raise self.missing(op)

    def foreign(self, op: ir.OpView) -> Sequence[V]:
        """Lower an op of another dialect."""
        raise self.missing(op)

    def missing(self, op: ir.OpView) -> Refusal:
        return Refusal(op, f"has no {self.TARGET} lowering")

    def lower_op(self, op: ir.OpView) -> Sequence[V]:
        """A call is lowered as the body of its function."""
        name = self.METHODS.get(op.operation.name) or self.TERMINATORS.get(op.operation.name)
        if not name and op.operation.name != "func.call":
            return self.foreign(op)
        operands = [self.values[value] for value in op.operation.operands]
        if not name:
            return self.lower_block(callee(op, self.symbol_tables).regions[0].blocks[0], operands)
        method: Callable[..., Any] = getattr(self, name)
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
