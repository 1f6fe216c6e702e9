"""Applies the rewrites and folds that specs declare. MLIR has no hook for those of a dialect written in Python.

A replacement is built beside its op and verified. If it is not valid, it is removed again and the op stays.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import copysign
from typing import Any

from opgen.runtime import plugins
from opgen.runtime.constants import constant_text
from opgen.runtime.context import LOADED
from opgen.runtime.decoding import decode_type
from opgen.runtime.definition import OPS, DialectDef
from opgen.runtime.diagnostics import Error, suggest
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.patterns import CANONICALIZE, Fold, Match, Number, Rewrite
from opgen.runtime.values import UNDEFINED
from opgen.runtime.verifier import check
from opgen.runtime.views import View, members_of, type_of

MOST_ROUNDS = 100
MOST_GROWTH = 1000
"""How many rewrites may apply, for each op that a module has at first."""
Bindings = dict[str, Any]


@cache
def declared_by(dialect: str) -> tuple[Sequence[Rewrite], Mapping[str, Fold]]:
    if not (name := plugins.find("dialects", dialect).rewrites):
        return (), {}
    module = importlib.import_module(name)
    return module.REWRITES, module.FOLDS


def constant_of(value: ir.Value | None) -> ir.Attribute | None:
    """The attribute of the constant op that gives `value`, if one does."""
    if value is None or isinstance(value.owner, ir.Block):
        return None
    op = value.owner.operation
    if (definition := OPS.get(op.name)) and "constant" in definition.native:
        return op.attributes.get(definition.attributes[0].name)
    return op.attributes["value"] if op.name == "arith.constant" else None


def number_of(value: ir.Value | None) -> Number | None:
    """What a scalar constant is, or what each element of a splat is."""
    attribute = constant_of(value)
    if getattr(attribute, "is_splat", False):
        attribute = attribute.get_splat_value()  # type: ignore[union-attr]
    number = attribute.value if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr) else None
    return number


def orders(op: View, operands: list[Any]) -> list[list[Any]]:
    return [operands, operands[::-1]] if len(operands) == 2 and "Commutative" in op.DEFINITION.traits else [operands]


def bindings(pairs: Sequence[tuple[Match, ir.Value | None]], bound: Bindings) -> Iterator[Bindings]:
    """Each way to extend `bound` so that every value fits what it is paired with."""
    if not pairs:
        yield bound
        return
    (wanted, value), *rest = pairs
    if value is None:
        return
    if isinstance(wanted, str):
        yield from bindings(rest, bound | {wanted: value}) if bound.get(wanted, value) == value else ()
    elif isinstance(wanted, int | float):
        found = number_of(value)
        yield from bindings(rest, bound) if found == wanted and copysign(1, found) == copysign(1, wanted) else ()
    elif not isinstance(value.owner, ir.Block) and value.owner.name == wanted.op:
        op, inner = value.owner.opview, dict(bound)
        members = members_of(op)
        operands = [members[port.name] for port in op.DEFINITION.operands.ports]
        if all(inner.setdefault(name, members[key]) == members[key] for key, name in wanted.attributes):
            for order in orders(op, operands) if not any(operands[len(wanted.operands) :]) else ():
                yield from bindings([*zip(wanted.operands, order, strict=False), *rest], inner)


class Replacement:
    """The `Maker` that builds IR, just before the op that is to be replaced."""

    def __init__(self, root: View, bound: Bindings) -> None:
        self.root, self.bound = root, bound
        self.dialect: DialectDef = plugins.find("dialects", root.operation.name.partition(".")[0])
        self.made: list[ir.Operation] = []

    def matched(self, name: str) -> ir.Value:
        return self.bound[name]

    def constant(self, number: Number | ir.Attribute) -> ir.Value:
        type_ = self.root.results[0].type
        for op in (op for op in self.dialect.ops if "constant" in op.native):
            with suppress(ValueError):
                is_number = isinstance(number, int | float)
                value = ir.Attribute.parse(constant_text(op, number, decode_type(type_))) if is_number else number
                return self.valid(ir.Operation.create(op.name, [type_], [], {op.attributes[0].name: value}))
        raise ValueError(f"no constant op gives {number} as {type_}")

    def op(self, name: str, operands: Sequence[ir.Value], /, **keywords: Any) -> ir.Value:
        view: Any = next(view for view in self.dialect.views if view.OPERATION_NAME == name)  # type: ignore[attr-defined]
        return self.valid(view.build(*operands, **keywords).operation)

    def valid(self, op: ir.Operation) -> ir.Value:
        if failures := check(OPS[op.name], op):
            op.erase()
            raise ValueError(failures[0].message)
        self.made.append(op)
        return op.results[0]

    def attempt(self, make: Any, *arguments: Any) -> bool:
        """Replace the root by what `make` returns, if that is a valid value of its type."""
        result = self.root.results[0]
        with self.root.location, ir.InsertionPoint(self.root), suppress(*UNDEFINED):
            value = make(*arguments)
            if value is not None and value.type == result.type and value != result:
                result.replace_all_uses_with(value)
                self.root.erase()
                return True
        for op in reversed(self.made):
            op.erase()
        return False


def rewritten(op: View, rewrite: Rewrite) -> bool:
    members = members_of(op)
    names = [port.name for port in op.DEFINITION.operands.ports]
    for order in orders(op, [members[name] for name in names]):
        own = members | dict(zip(names, order, strict=True))
        for bound in bindings([(wanted, own[name]) for name, wanted in rewrite.match.items()], own):
            replacement = Replacement(op, bound)
            if replacement.attempt(rewrite.apply, replacement, *(type_of(bound[name]) for name in rewrite.uses)):
                return True
    return False


def evaluated(op: View, fold: Fold, numbers: Sequence[Number | None]) -> Number | None:
    """A fold's expression, given a number for each operand."""
    known = members_of(op) | {port.name: n for port, n in zip(op.DEFINITION.operands.ports, numbers, strict=True)}
    with suppress(*UNDEFINED):
        number: Number | None = fold.evaluate(*(type_of(known[name]) for name in fold.uses or ()))
        return number
    return None


def folded(op: View, fold: Fold) -> bool:
    if fold.uses is None:
        value = fold.evaluate(op, list(map(constant_of, op.operands)))
    else:
        numbers = list(map(number_of, op.operands))
        value = None if None in numbers else evaluated(op, fold, numbers)
    replacement = Replacement(op, {})
    return value is not None and replacement.attempt(
        lambda: value if isinstance(value, ir.Value) else replacement.constant(value)
    )


def ours_in(module: ir.Module) -> list[ir.Operation]:
    """The ops of declared dialects, each after those inside it."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name in OPS:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def is_unused(op: ir.Operation) -> bool:
    return not any(use for result in op.results for use in result.uses)


def settle(module: ir.Module, rewrites: Sequence[Rewrite], folds: Mapping[str, Fold]) -> bool:
    """Apply them until none applies, and delete the pure ops that this leaves unused. Says whether any applied."""
    by_op: dict[str, list[Rewrite]] = {name: [] for name in folds}
    for rewrite in rewrites:
        by_op.setdefault(rewrite.op, []).append(rewrite)
    ops = ours_in(module) if by_op else []
    idle = {op for op in ops if is_unused(op)}  # not left so by a rewrite
    allowed, applied = MOST_GROWTH * len(ops), 0
    for remaining in reversed(range(MOST_ROUNDS)):
        before = applied
        for op in (op for op in ops if op.name in by_op and (op in idle or not is_unused(op))):
            name, view, location, was_idle = op.name, op.opview, op.location, op in idle
            idle.discard(op)
            if (name in folds and folded(view, folds[name])) or any(rewritten(view, each) for each in by_op[name]):
                applied += 1
                if not remaining or applied > allowed:
                    raise Refusal(name, "is rewritten again and again: some rewrites undo or feed each other", location)
            elif was_idle:
                idle.add(op)
        if applied == before:
            break
        ops = []
        for op in reversed(ours_in(module)):
            definition = OPS[op.name]
            is_pure = {"pure", "no_effects"} & set(definition.native) and len(op.results) and not definition.regions
            if is_pure and op not in idle and is_unused(op):
                op.erase()
            else:
                ops.append(op)
        ops.reverse()
    return applied > 0


def declared() -> tuple[list[Rewrite], dict[str, Fold]]:
    """Those of all the dialects that are loaded."""
    found = list(map(declared_by, sorted(LOADED)))
    return [each for rewrites, _ in found for each in rewrites], {k: v for _, folds in found for k, v in folds.items()}


def canonicalize(module: ir.Module) -> bool:
    rewrites, folds = declared()
    return settle(module, [rewrite for rewrite in rewrites if rewrite.group == CANONICALIZE], folds)


def apply_rewrites(module: ir.Module, group: str = CANONICALIZE, only: str = "") -> None:
    """Those of a group; or `only` one, named DIALECT.OP.REWRITE."""
    rewrites = [each for dialect in plugins.names("dialects") for each in declared_by(dialect)[0]]
    names = [f"{rewrite.op}.{rewrite.name}" if only else rewrite.group for rewrite in rewrites]
    if (wanted := only or group) == CANONICALIZE:
        canonicalize(module)
    elif wanted in names:
        settle(module, [rewrite for rewrite, name in zip(rewrites, names, strict=True) if name == wanted], {})
    else:
        raise Error.at(
            None, f"there is no {'rewrite' if only else 'group of rewrites'} '{wanted}'", suggest(wanted, names)
        )
