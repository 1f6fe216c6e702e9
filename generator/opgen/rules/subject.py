"""Evaluates the rules of an op or a type on plain values, and lists the neighbours of a case."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import Any

from opgen.rules.checks import Check
from opgen.rules.edits import Editor
from opgen.rules.expressions import Code
from opgen.rules.regions import read_region
from opgen.rules.sorts import Sort
from opgen.runtime import values
from opgen.runtime.definition import OpDef
from opgen.runtime.diagnostics import suggest
from opgen.runtime.functions import TooCostly, is_static, shape_of
from opgen.runtime.text.reader import Reader
from opgen.runtime.values import BUDGET, MOST_STEPS, UNDEFINED, Block, ComplexType, Parametric, Symbol, Type, Vector
from opgen.spec import schema
from opgen.spec.model import Attribute, Declared, Dialect, Op, Port, Region, Successor, Verified
from opgen.spec.source import Text
from opgen.spec.vocabulary import flattened

Case = dict[str, Any]
"""The value of each operand, attribute, region and result, by its Python name."""
Outcome = tuple[bool | None, ...]
"""For each rule, whether it is broken; None if it cannot be evaluated."""


@cache
def compiled(code: str) -> CodeType:
    return compile(code, "<rule>", "eval")


class Subject:
    """`namespace` holds the dialect's generated types, parsers and printers, and the rule language's functions."""

    def __init__(self, model: Verified, dialect: Dialect, namespace: dict[str, Any]) -> None:
        self.model, self.dialect, self.namespace, self.editor = model, dialect, namespace, Editor(dialect.declared)
        self.declared = {item.full_name: namespace[item.sort.name] for item in dialect.declared}
        self.sorts: dict[str, Sort] = {attribute.id: attribute.sort for attribute in model.attributes}

    def run(self, code: Code, names: dict[str, Any], owner: Text) -> Any:
        outer, BUDGET.steps = BUDGET.steps, MOST_STEPS
        try:
            return eval(compiled(code.text), names)
        except TooCostly as fault:
            raise owner.fault(f"'{owner}' costs too much: {fault}", "a `hook` has no such limit") from None
        finally:
            BUDGET.steps = outer

    def environment(self, case: Case) -> dict[str, Any]:
        """The namespace grows with the dialect, so it stands in for the builtins and is not copied."""
        names = {"__builtins__": self.namespace, **case}
        for name, code in self.model.lets.items():
            try:
                names[name] = self.run(code, names, self.model.name)
            except (*UNDEFINED, NameError):
                names.pop(name, None)
        return names

    def offenders(self, check: Check, names: dict[str, Any]) -> list[values.Op | None]:
        """Where `check` is broken: at ops of a region, or at the subject itself (None)."""
        if not check.loop:
            return [None] if self.run(check.broken, names, check.name) else []
        variable, ops = check.loop
        found = self.run(ops, names, check.name)
        return [op for op in found if self.run(check.broken, names | {variable: op}, check.name)]

    def outcome(self, case: Case) -> Outcome:
        names = self.environment(case)
        found: list[bool | None] = []
        for check in self.model.checks:
            try:
                found.append(not check.hooked and bool(self.offenders(check, names)))
            except (*UNDEFINED, NameError):
                found.append(None)
        return tuple(found)

    def failures(self, check: Check, case: Case) -> list[values.Failure]:
        names = self.environment(case)
        variable = check.loop[0] if check.loop else ""
        return [
            values.Failure(check.name, self.run(check.message, names | {variable: op}, check.name), check.warning, op)
            for op in ([None] if check.hooked else self.offenders(check, names))
        ]

    def neighbours(self, case: Case) -> Iterator[Case]:
        for name, sort in self.sorts.items():
            for value in self.editor.edits(case[name], sort):
                if is_well_formed(value):
                    yield case | {name: value}

    def read(self, text: Text, how: Any) -> Any:
        reader = Reader(text, declared=self.declared)
        try:
            value = how(reader)
            reader.finish()
        except ValueError as fault:
            raise text.fault(str(fault), index=min(getattr(fault, "offset", 0), len(text) - 1), width=1) from None
        return value

    def kind(self, attribute: Attribute) -> Any:
        return eval(compiled(attribute.kind), self.namespace)

    def example(self, written: Any) -> Case:
        raise NotImplementedError

    def changed(self, case: Case, written: schema.Example) -> Case:
        """`case` with some values given anew."""
        members = {attribute.name: attribute for attribute in self.model.attributes}
        for key in written.keys() - members.keys():
            raise key.fault(f"{self.model.name} has no '{key}'", suggest(key, members))
        return case | {
            members[key].id: None
            if value is None and members[key].optional
            else self.value(members[key], flattened(value, key))
            for key, value in written.items()
        }

    def value(self, attribute: Attribute, text: Text) -> Any:
        value = self.read(text, self.kind(attribute).read)
        if not is_well_formed(value):
            raise text.fault(f"this is not a valid value of '{attribute.name}'")
        return value


class TypeSubject(Subject):
    model: Declared

    def example(self, written: Text) -> Case:
        value = self.read(written, lambda reader: reader.type(self.declared[self.model.full_name]))
        if getattr(value, "NAME", None) != self.model.full_name:
            raise written.fault(f"this is not a {self.model.full_name}")
        return {parameter.id: getattr(value, parameter.id) for parameter in self.model.attributes}

    def build(self, case: Case) -> Parametric:
        value: Parametric = self.declared[self.model.full_name](**case)
        return value

    def neighbours(self, case: Case) -> Iterator[Case]:
        """Those that the type's syntax can write."""
        value = self.build(case)
        for changes in self.editor.parameter_edits(value):
            try:
                other = Reader(self.build(case | changes), declared=self.declared).type()
            except ValueError:
                continue
            if all(getattr(other, name) == new and is_well_formed(new) for name, new in (case | changes).items()):
                yield case | changes


class OpSubject(Subject):
    model: Op

    def __init__(self, model: Op, dialect: Dialect, namespace: dict[str, Any]) -> None:
        super().__init__(model, dialect, namespace)
        self.sorts = {port.id: port.sort for port in model.operands} | self.sorts
        self.sorts |= {port.id: port.sort for port in model.results}
        self.sorts |= {successor.id: successor.sort for successor in model.successors}
        self.definitions: dict[str, OpDef] = namespace["DEFINITIONS"]
        self.defaults = {
            a.id: self.read(a.default, self.kind(a).read) if a.default else False if a.kind == "kinds.UNIT" else None
            for a in model.attributes
        }

    def value(self, attribute: Attribute, text: Text) -> Any:
        """A symbol has the type of the first example of the op that it names, or else may be followed by one."""
        if attribute.kind != "kinds.SYMBOL":
            return super().value(attribute, text)
        name, colon, written = text.partition(" : ")
        symbol = Symbol(super().value(attribute, text.like(name)))
        symbol.type = self.read(text.like(written if colon else "() -> ()"), Reader.type)
        if target := self.target_of(attribute):
            types = [
                (a, target.model.examples[0].get(a.name))
                for a in target.model.attributes
                if a.name in ("function_type", "type")
            ]
            symbol.type = next((target.value(a, flattened(given, text)) for a, given in types if given), Symbol.type)
        return symbol

    def target_of(self, symbol: Attribute) -> OpSubject | None:
        """The op of this dialect that tests declare for a symbol to name, unless a func.func will do."""
        if not symbol.refers_to or "func.func" in symbol.refers_to:
            return None
        for op in self.dialect.ops:
            if op.full_name in symbol.refers_to and op.examples and not op.operands and op is not self.model:
                if any(attribute.name == "sym_name" for attribute in op.attributes):
                    return OpSubject(op, self.dialect, self.namespace)
        raise symbol.name.fault(
            f"'{symbol.name}' must refer to func.func, or to an op with `sym_name`, an example and no operands"
        )

    def evaluate(self, code: Code, case: Case) -> Any:
        return self.run(code, self.environment(case), self.model.name)

    def inferred(self, case: Case, ports: list[Port]) -> Case:
        """`case` with the types of the results `ports` inferred. Free parameters keep their values."""
        names, case = self.environment(case), dict(case)
        for port in ports:
            inference = self.model.inferences[port.id]
            if inference.whole:
                case[port.id] = self.run(inference.whole, names, port.name)
            else:
                given = {key: self.run(code, names, port.name) for key, code in inference.parameters.items()}
                case[port.id] = self.namespace[port.cls.name](
                    **given, **{key: getattr(case[port.id], key) for key in inference.free}
                )
        return case

    def reinferred(self, case: Case) -> Case | None:
        try:
            ports = [port for port in self.model.results if case[port.id] and port.id in self.model.inferences]
            new = self.inferred(case, ports)
        except (*UNDEFINED, NameError):
            return None
        return new if all(self.fits(port, new[port.id]) for port in ports) else None

    def fits(self, port: Port, value: Any) -> bool:
        types = value if port.arity == "variadic" else (value,)
        return all(isinstance(type_, self.namespace[port.cls.name]) for type_ in types) and is_well_formed(value)

    def neighbours(self, case: Case) -> Iterator[Case]:
        joint = (case | changes for changes in self.editor.joint_edits(case) if is_well_formed(tuple(changes.values())))
        for other in (*super().neighbours(case), *joint):
            if all(other[port.id] == case[port.id] for port in self.model.results):
                new = self.reinferred(other)
                if new and new != other:
                    yield new
            yield other

    def blank(self) -> Case:
        """What an example need not give."""
        members: list[Port | Region | Successor] = [*self.model.operands, *self.model.results]
        members += [*self.model.regions, *self.model.successors]
        return self.defaults | {member.id: () if member.arity == "variadic" else None for member in members}

    def example(self, written: schema.Example) -> Case:
        place = next(iter(written), self.model.name)
        return self.completed(self.changed(self.blank(), written, infer=False), place, set(written))

    def completed(self, case: Case, place: Text, given: set[str]) -> Case:
        """`case` with the types, regions and successors that follow from what is `given`."""
        op, case = self.model, dict(case)
        for region in (region for region in op.regions if region.arity == "single" and case[region.id] is None):
            case[region.id] = self.region(place.like(""), region)
        for port in (port for name in op.implied for port in (*op.operands, *op.results) if port.name == name):
            with suppress(*UNDEFINED, NameError, TypeError):
                if case[port.id] is None and port.arity == "single":
                    case[port.id] = self.evaluate(op.implied[port.name], case)
        required = [*(p for p in op.operands if p.arity == "single"), *(a for a in op.attributes if a.required)]
        for member in (member for member in required if case[member.id] is None):
            raise place.fault(f"this example of {op.name} lacks '{member.name}'")
        for port in op.results:
            with suppress(*UNDEFINED, NameError):
                if (
                    case[port.id] is None
                    if port.arity == "single"
                    else port.arity == "variadic" and port.name not in given
                ):
                    case = self.inferred(case, [port])
            if port.arity != "optional" and not self.fits(port, case[port.id]):
                raise place.fault(f"the type of '{port.name}' does not follow from this example of {op.name}; give it")
        for successor in op.successors:
            if successor.name not in given and successor.arguments:
                passed = self.evaluate(successor.arguments, case)
                case[successor.id] = tuple(map(Block, passed)) if successor.arity == "variadic" else Block(passed)
        return case

    def changed(self, case: Case, written: schema.Example, infer: bool = True) -> Case:
        op = self.model
        others = {member.name: member for member in op.members if not isinstance(member, Attribute)}
        for key in written.keys() - others.keys() - {attribute.name for attribute in op.attributes}:
            raise key.fault(f"{op.name} has no '{key}'", suggest(key, [member.name for member in op.members]))
        case = super().changed(case, {key: value for key, value in written.items() if key not in others})
        for key, value in written.items():
            if not (member := others.get(key)):
                continue
            if member.arity == "variadic":
                items = value if isinstance(value, list) else [value] * (value is not None)
                case[member.id] = tuple(self.item(member, item, key) for item in items)
            else:
                case[member.id] = (
                    None if value is None and member.arity == "optional" else self.item(member, value, key)
                )
        stated = any(port.name in written for port in op.results)
        return (infer and not stated and self.reinferred(case)) or case

    def item(self, member: Port | Region | Successor, value: Any, key: Text) -> Any:
        if isinstance(member, Region):
            return self.region(flattened(value or key.like(""), key), member)
        if isinstance(member, Port):
            return self.port_type(member, flattened(value, key))
        if not isinstance(value, list):
            raise key.fault("a successor is given as the list of the types that its block takes")
        return Block(tuple(self.read(flattened(type_, key), Reader.type) for type_ in value))

    def port_type(self, port: Port, text: Text) -> Type:
        cls = self.namespace[port.cls.name]
        value: Type = self.read(text, lambda reader: reader.type(cls))
        if not issubclass(type(value), cls) or not is_well_formed(value):
            raise text.fault(f"'{port.name}' must be a valid {port.cls}")
        return value

    def region(self, text: Text, region: Region) -> values.Region:
        ends = "no_terminator" not in self.model.native
        found: values.Region = self.read(
            text, lambda reader: read_region(reader, self.definitions, region.terminator, ends)
        )
        return found


def is_well_formed(value: Any) -> bool:
    """Whether the types in `value` keep their own rules, and can be written."""
    if type(value) is tuple:
        return all(map(is_well_formed, value))
    if isinstance(value, Type) and not all(n >= 0 for n in shape_of(value) or ()):
        return False
    if isinstance(value, Vector) and not (is_static(value.shape) and all(value.shape)):
        return False
    if isinstance(value, ComplexType) and not (value.element.is_float or value.element.is_integer):
        return False
    return not getattr(value, "failures", ())
