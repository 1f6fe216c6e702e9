"""Applies the rewrites and folds that specs declare. MLIR has no hook for those of a dialect written in Python.

A replacement is built beside its op and verified. If it is not valid, it is removed again and the op stays.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import copysign
from typing import Any

from opgen.runtime import plugins
from opgen.runtime.constants import constant_text
from opgen.runtime.context import LOADED
from opgen.runtime.decoding import decode_number, decode_type
from opgen.runtime.definition import OPS, DialectDef
from opgen.runtime.diagnostics import Error, suggest
from opgen.runtime.lowering import ops_where
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.patterns import CANONICALIZE, Fold, Match, Number, Pattern, Rewrite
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


def is_constant(op: str) -> bool:
    return op == "arith.constant" or (op in OPS and "constant" in OPS[op].native)


def constant_of(value: ir.Value | None) -> ir.Attribute | None:
    """The attribute of the constant op that gives `value`, if one does."""
    if value is None or isinstance(op := value.owner, ir.Block) or not is_constant(op.name):
        return None
    return op.attributes.get(OPS[op.name].attributes[0].name if op.name in OPS else "value")


def number_of(value: ir.Value | None) -> Number | None:
    """What a scalar constant is, or what each element of a splat is."""
    return decode_number(constant_of(value))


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
        self.uses: list[ir.Operation] = []
        """The ops that used the root."""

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

    def attempt(self, make: Any, *arguments: Any) -> Replacement | None:
        """Give the root's uses what `make` returns, if that is a valid value of its type."""
        result = self.root.results[0]
        with self.root.location, ir.InsertionPoint(self.root), suppress(*UNDEFINED):
            value = make(*arguments)
            if value is not None and value.type == result.type and value != result:
                self.uses = [use.owner.operation for use in result.uses]
                result.replace_all_uses_with(value)
                return self
        for op in reversed(self.made):
            op.erase()
        return None


def with_users(ops: list[ir.Operation], depth: int) -> list[ir.Operation]:
    """And those that use them, up to `depth` ops in a row."""
    users = dict.fromkeys(use.owner.operation for op in ops for x in op.results for use in x.uses) if depth > 1 else {}
    return ops + (with_users(list(users), depth - 1) if users else [])


def depth_of(wanted: Match) -> int:
    return 1 + max(map(depth_of, wanted.operands), default=0) if isinstance(wanted, Pattern) else 1


def sources_of(op: ir.Operation) -> set[str]:
    """The names of the ops that give its operands."""
    return {owner.name for value in op.operands if not isinstance(owner := value.owner, ir.Block)}


def may_match(rewrite: Rewrite, sources: set[str]) -> bool:
    """A quick test, which spares most ops the decoding of their members."""
    for wanted in rewrite.match.values():
        if isinstance(wanted, Pattern) and wanted.op not in sources:
            return False
        if isinstance(wanted, int | float) and not any(map(is_constant, sources)):
            return False
    return True


def rewritten(op: View, rewrite: Rewrite) -> Replacement | None:
    members = members_of(op)
    names = [port.name for port in op.DEFINITION.operands.ports]
    for order in orders(op, [members[name] for name in names]):
        own = members | dict(zip(names, order, strict=True))
        for bound in bindings([(wanted, own[name]) for name, wanted in rewrite.match.items()], own):
            replacement = Replacement(op, bound)
            if replacement.attempt(rewrite.apply, replacement, *(type_of(bound[name]) for name in rewrite.uses)):
                return replacement
    return None


def evaluated(op: View, fold: Fold, numbers: Sequence[Number | None]) -> Number | None:
    """A fold's expression, given a number for each operand."""
    known = members_of(op) | {port.name: n for port, n in zip(op.DEFINITION.operands.ports, numbers, strict=True)}
    with suppress(*UNDEFINED):
        number: Number | None = fold.evaluate(*(type_of(known[name]) for name in fold.uses or ()))
        return number
    return None


def folded(op: View, fold: Fold) -> Replacement | None:
    if fold.uses is None:
        value = fold.evaluate(op, list(map(constant_of, op.operands)))
    else:
        numbers = list(map(number_of, op.operands))
        value = None if None in numbers else evaluated(op, fold, numbers)
    replacement = Replacement(op, {})
    return replacement.attempt(
        lambda: value if value is None or isinstance(value, ir.Value) else replacement.constant(value)
    )


class Driver:
    """Applies some rewrites and folds until none applies, and deletes the pure ops that this leaves unused.

    After the first round, only new ops and the users of replaced ones are tried. Nothing is deleted until the end.
    An op is known by its result, since the bindings hash an op by its operands, which change.
    """

    def __init__(self, rewrites: Sequence[Rewrite], folds: Mapping[str, Fold]) -> None:
        self.folds = folds
        self.depth = max((depth_of(wanted) for rewrite in rewrites for wanted in rewrite.match.values()), default=1)
        self.rewrites: dict[str, list[Rewrite]] = {name: [] for name in folds}
        for rewrite in rewrites:
            self.rewrites.setdefault(rewrite.op, []).append(rewrite)

    def replacement(self, op: ir.Operation) -> Replacement | None:
        if (fold := self.folds.get(op.name)) and (found := folded(op.opview, fold)):
            return found
        sources = sources_of(op)
        attempts = (rewritten(op.opview, each) for each in self.rewrites[op.name] if may_match(each, sources))
        return next(filter(None, attempts), None)

    def settle(self, module: ir.Module) -> bool:
        """Says whether anything applied."""
        pending = [op.result for op in ops_where(module, self.rewrites.__contains__)] if self.rewrites else []
        allowed = MOST_GROWTH * len(pending)
        replaced: dict[ir.Value, None] = {}
        for remaining in reversed(range(MOST_ROUNDS)):
            again: dict[ir.Value, None] = {}
            for result in pending:
                again.pop(result, None)
                if not (replacement := self.replacement(result.owner.operation)):
                    continue
                replaced[result] = None
                if not remaining or len(replaced) > allowed:
                    refusal = Refusal(result.owner, "is rewritten again and again: rewrites undo or feed each other")
                    delete(replaced)
                    raise refusal
                affected = replacement.made + with_users(replacement.uses, self.depth)
                again |= dict.fromkeys(op.result for op in affected if op.name in self.rewrites)
            if not (pending := [result for result in again if result not in replaced]):
                break
        delete(replaced)
        return bool(replaced)


def delete(unused: Iterable[ir.Value]) -> None:
    """The ops that give these values, and the pure ones that only they used."""
    pending = dict.fromkeys(unused)
    while pending:
        op = pending.popitem()[0].owner.operation
        sources = [owner.operation for x in op.operands if not isinstance(owner := x.owner, ir.Block)]
        op.erase()
        for source in sources:
            is_pure = source.name in OPS and {"pure", "no_effects"} & set(OPS[source.name].native)
            if is_pure and not len(source.regions) and not any(use for x in source.results for use in x.uses):
                pending[source.results[0]] = None


def declared() -> tuple[list[Rewrite], dict[str, Fold]]:
    """Those of all the dialects that are loaded."""
    found = list(map(declared_by, sorted(LOADED)))
    return [each for rewrites, _ in found for each in rewrites], {k: v for _, folds in found for k, v in folds.items()}


def canonicalize(module: ir.Module) -> bool:
    rewrites, folds = declared()
    return Driver([rewrite for rewrite in rewrites if rewrite.group == CANONICALIZE], folds).settle(module)


def apply_rewrites(module: ir.Module, group: str = CANONICALIZE, only: str = "") -> None:
    """Those of a group; or `only` one, named DIALECT.OP.REWRITE."""
    rewrites = [each for dialect in plugins.names("dialects") for each in declared_by(dialect)[0]]
    names = [f"{rewrite.op}.{rewrite.name}" if only else rewrite.group for rewrite in rewrites]
    if (wanted := only or group) == CANONICALIZE:
        canonicalize(module)
    elif wanted in names:
        Driver([rewrite for rewrite, name in zip(rewrites, names, strict=True) if name == wanted], {}).settle(module)
    else:
        raise Error.at(
            None, f"there is no {'rewrite' if only else 'group of rewrites'} '{wanted}'", suggest(wanted, names)
        )
