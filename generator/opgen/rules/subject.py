"""Evaluates the rules of an op or a type on plain values, and lists the neighbours of a case."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from opgen.rules.checks import Check
from opgen.rules.edits import Editor
from opgen.rules.sorts import Sort
from opgen.runtime import values
from opgen.runtime.definition import OpDef
from opgen.runtime.diagnostics import suggest
from opgen.runtime.text.generic import read_generic
from opgen.runtime.text.reader import RESULTS, WORD, Reader
from opgen.runtime.values import UNDEFINED, Parametric, Type
from opgen.spec import schema
from opgen.spec.model import Attribute, Declared, Dialect, Op, Port, Verified
from opgen.spec.source import Text
from opgen.spec.vocabulary import flattened

Case = dict[str, Any]
"""The value of each operand, attribute, region and result, by its Python name."""
Outcome = tuple[bool | None, ...]
"""For each rule, whether it is broken; None if it cannot be evaluated."""
BLOCK_LABEL = re.compile(r"\^\w+")


@cache
def compiled(code: str) -> CodeType:
    return compile(code, "<rule>", "eval")


class Subject:
    """`namespace` holds the dialect's generated types, parsers and printers, and the rule language's functions."""

    def __init__(self, model: Verified, dialect: Dialect, namespace: dict[str, Any]) -> None:
        self.model, self.namespace, self.editor = model, namespace, Editor(dialect.declared)
        self.declared = {item.full_name: namespace[item.sort.name] for item in dialect.declared}
        self.sorts: dict[str, Sort] = {attribute.id: attribute.sort for attribute in model.attributes}

    def environment(self, case: Case) -> dict[str, Any]:
        names = self.namespace | case
        for name, code in self.model.lets.items():
            try:
                names[name] = eval(compiled(code.text), names)
            except (*UNDEFINED, NameError):
                names.pop(name, None)
        return names

    def offenders(self, check: Check, names: dict[str, Any]) -> list[values.Op | None]:
        """Where `check` is broken: at ops of a region, or at the subject itself (None)."""
        if not check.loop:
            return [None] if eval(compiled(check.broken.text), names) else []
        variable, ops = check.loop
        return [
            op for op in eval(compiled(ops.text), names) if eval(compiled(check.broken.text), names | {variable: op})
        ]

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
            values.Failure(check.name, eval(compiled(check.message.text), names | {variable: op}), check.warning, op)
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
            members[key].id: None if value is None else self.read(flattened(value, key), self.kind(members[key]).read)
            for key, value in written.items()
        }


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
        self.is_native = dialect.is_native
        self.definitions: dict[str, OpDef] = namespace["DEFINITIONS"]
        self.defaults = {
            a.id: self.read(a.default, self.kind(a).read) if a.default else False if a.kind == "kinds.UNIT" else None
            for a in model.attributes
        }

    def inferred(self, case: Case, ports: list[Port]) -> Case:
        """`case` with the types of the results `ports` inferred. Free parameters keep their values."""
        names, case = self.environment(case), dict(case)
        for port in ports:
            inference = self.model.inferences[port.id]
            if inference.whole:
                case[port.id] = eval(compiled(inference.whole.text), names)
            else:
                given = {key: eval(compiled(code.text), names) for key, code in inference.parameters.items()}
                case[port.id] = names[port.cls.name](
                    **given, **{key: getattr(case[port.id], key) for key in inference.free}
                )
        return case

    def reinferred(self, case: Case) -> Case | None:
        try:
            ports = [port for port in self.model.results if case[port.id] and port.id in self.model.inferences]
            new = self.inferred(case, ports)
        except (*UNDEFINED, NameError):
            return None
        fits = (
            isinstance(new[port.id], self.namespace[port.cls.name]) and is_well_formed(new[port.id]) for port in ports
        )
        return new if all(fits) else None

    def neighbours(self, case: Case) -> Iterator[Case]:
        joint = (case | changes for changes in self.editor.joint_edits(case) if is_well_formed(tuple(changes.values())))
        for other in (*super().neighbours(case), *joint):
            if all(other[port.id] == case[port.id] for port in self.model.results):
                new = self.reinferred(other)
                if new and new != other:
                    yield new
            yield other

    def example(self, written: schema.Example) -> Case:
        op = self.model
        case: Case = {port.id: () if port.arity == "variadic" else None for port in (*op.operands, *op.results)}
        case |= self.defaults | {
            region.id: self.region(op.name.like(""), region.terminator) if region.arity == "single" else None
            for region in op.regions
        }
        case = self.changed(case, written, infer=False)
        place = next(iter(written), op.name)
        required = [*(p for p in op.operands if p.arity == "single"), *(a for a in op.attributes if a.required)]
        for member in (member for member in required if case[member.id] is None):
            raise place.fault(f"this example of {op.name} lacks '{member.name}'")
        for port in (port for port in op.results if port.arity == "single" and case[port.id] is None):
            try:
                case = self.inferred(case, [port])
            except (*UNDEFINED, NameError):
                raise place.fault(
                    f"the type of '{port.name}' does not follow from this example of {op.name}; give it"
                ) from None
        return case

    def changed(self, case: Case, written: schema.Example, infer: bool = True) -> Case:
        op = self.model
        ports = {port.name: port for port in (*op.operands, *op.results)}
        regions = {region.name: region for region in op.regions}
        case = super().changed(case, {key: value for key, value in written.items() if key not in ports | regions})
        for key, value in written.items():
            if key in regions and value is None and regions[key].arity == "optional":
                case[regions[key].id] = None
            elif key in regions:
                case[regions[key].id] = self.region(flattened(value or key.like(""), key), regions[key].terminator)
            elif key in ports and ports[key].arity == "variadic":
                items = value if isinstance(value, list) else [value] * (value is not None)
                case[ports[key].id] = tuple(self.port_type(ports[key], flattened(item, key)) for item in items)
            elif key in ports:
                absent = value is None and ports[key].arity == "optional"
                case[ports[key].id] = None if absent else self.port_type(ports[key], flattened(value, key))
        stated = any(port.name in written for port in op.results)
        return (infer and not stated and self.reinferred(case)) or case

    def port_type(self, port: Port, text: Text) -> Type:
        cls = self.namespace[port.cls.name]
        value: Type = self.read(text, lambda reader: reader.type(cls))
        if not issubclass(type(value), cls) or not is_well_formed(value):
            raise text.fault(f"'{port.name}' must be a valid {port.cls}")
        return value

    def region(self, text: Text, terminator: str | None) -> values.Region:
        def argument(reader: Reader) -> Type:
            reader.operand()
            reader.expect(":")
            return reader.type()

        def block(reader: Reader) -> values.Region:
            arguments = []
            if reader.peek("^"):
                reader.token(BLOCK_LABEL, "a block label")
                arguments = reader.separated(lambda: argument(reader), ")") if reader.accept("(") else []
                reader.expect(":")
            ops = []
            while reader.position < len(text):
                ops.append(self.inner_op(reader))
            if terminator and (not ops or ops[-1].name != terminator):
                ops.append(values.Op(terminator, self.definitions[terminator].traits, (), (), text.count("\n")))
            if not ops:
                reader.fail("a region of at least one op")
            return values.Region(tuple(arguments), tuple(ops[:-1]), ops[-1], str(text))

        region: values.Region = self.read(text, block)
        return region

    def inner_op(self, reader: Reader) -> values.Op:
        """Its `location` is its line within the region."""
        if RESULTS.match(reader.text, reader.position):
            reader.token(RESULTS, "results")
        start, generic = reader.position, reader.peek('"')
        name = reader.string() if generic else reader.token(WORD, "an op")
        line = reader.text.count("\n", 0, start)
        if definition := self.definitions.get(name):
            op = read_generic(reader, definition) if generic else definition.parse(reader)
            flat = (tuple(t for group in groups for t in group) for groups in (op.operand_types, op.result_types))
            return values.Op(name, definition.traits, next(flat), next(flat), line)
        if not generic:
            reader.fail("an op of this dialect, or one in generic form", start)
        while reader.peek(("(", "<", "{")):
            reader.brackets()
        reader.expect(":")
        operands, results = reader.function_type()
        return values.Op(name, frozenset(), tuple(operands), tuple(results), line)


def is_well_formed(value: Any) -> bool:
    """Whether the types in `value` keep their own rules, and can be written."""
    if type(value) is tuple:
        return all(map(is_well_formed, value))
    if isinstance(value, Type) and not all(n >= 0 for n in getattr(value, "shape", ())):
        return False
    return not getattr(value, "failures", ())
