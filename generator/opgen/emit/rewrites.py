"""The Python of rewrites and folds, and the test of each rewrite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from opgen.emit import suites
from opgen.emit.functions import Function, declaration
from opgen.emit.python import literal, render
from opgen.emit.verifier import let_lines
from opgen.rules.expressions import negation
from opgen.rules.subject import Case, OpSubject
from opgen.rules.syntax import identifier
from opgen.rules.witnesses import Evidence, first_upset
from opgen.runtime.constants import constant_text
from opgen.runtime.diagnostics import Error
from opgen.runtime.patterns import Match, Number, Pattern
from opgen.runtime.values import UNDEFINED, Type
from opgen.spec.model import Dialect, Op, Port, Rewrite, closure
from opgen.spec.source import among
from opgen.spec.vocabulary import flattened


def rewrite_function(op: Op, rewrite: Rewrite) -> tuple[Function, tuple[str, ...]]:
    """And the names of what it takes, after the `Maker`."""
    uses = rewrite.to.uses.union(rewrite.when.uses if rewrite.when else ())
    members = op.members_for(uses)
    bound = {name: sort for name, sort in rewrite.bound.items() if identifier(name) in closure(uses, op.lets)}
    parameters = ["_new: Maker[V]", *map(declaration, members)]
    parameters += [f"{identifier(name)}: {sort.annotation}" for name, sort in bound.items()]
    defined: set[str] = set()
    body = []
    if rewrite.when:
        body += [*let_lines(op, rewrite.when.uses, defined), f"if {negation(rewrite.when)}:", "    return None"]
    body += [*let_lines(op, rewrite.to.uses, defined), f"return {rewrite.to.text}"]
    function = Function(f"rewrite_{op.stem}__{rewrite.name}", parameters, "V | None", body)
    return function, (*(member.name for member in members), *bound)


def module_context(dialect: Dialect) -> dict[str, Any]:
    functions, rewrites, folds = [], [], {}
    for op in dialect.ops:
        for rewrite in op.rewrites:
            function, uses = rewrite_function(op, rewrite)
            match = ", ".join(f'"{name}": {literal(wanted)}' for name, wanted in rewrite.match.items())
            functions.append(function)
            names = f'"{rewrite.name}", "{op.full_name}", "{rewrite.group}"'
            rewrites.append(f"Rewrite({names}, {{{match}}}, {function.name}, {literal(uses)})")
        if op.fold and op.fold.text.startswith("hook("):
            folds[op.full_name] = f"Fold(lambda op, constants: {op.fold.text}(op, constants), None)"
        elif op.fold:
            members = [member for member in op.members if member.id in op.fold.uses]
            parameters = [f"{m.id}: Any" if m in op.operands else declaration(m) for m in members]
            functions.append(Function(f"fold_{op.stem}", parameters, "object", [f"return {op.fold.text}"]))
            folds[op.full_name] = f"Fold(fold_{op.stem}, {literal(tuple(member.name for member in members))})"
    return {"functions": functions, "rewrites": rewrites, "folds": folds}


class Value(NamedTuple):
    name: str
    type: Type


class Rehearsal:
    """Writes IR that a rewrite matches, from its ops' examples, and is the `Maker` that tries the rewrite on it."""

    def __init__(
        self, op: Op, rewrite: Rewrite, subjects: Mapping[str, OpSubject], evidence: Mapping[str, Evidence]
    ) -> None:
        self.subjects, self.root, self.rewrite, self.evidence = subjects, subjects[op.full_name], rewrite, evidence
        self.written = rewrite.written.example
        self.bound: dict[str, Any] = {}
        self.arguments: list[Value] = []
        self.lines: list[str] = []
        self.ops: list[str] = []

    def fault(self, message: str) -> Error:
        return self.rewrite.name.fault(
            f"in the example of the rewrite '{self.rewrite.name}', {message}", "see its `example`"
        )

    def first_example(self, subject: OpSubject) -> Case:
        return next(iter(self.evidence[subject.model.full_name].examples), subject.blank())

    def emit(self, subject: OpSubject, case: Case, operands: Sequence[Value]) -> Value:
        op = subject.model
        if not subject.fits(op.results[0], case[op.results[0].id]):
            raise self.fault(f"{op.name} cannot give {case[op.results[0].id]}")
        if not all(subject.fits(port, case[port.id]) for port in op.operands if case[port.id]):
            raise self.fault(f"{op.name} cannot take {', '.join(value.type for value in operands)}")
        if (broken := first_upset(subject.outcome(case))) is not None:
            raise self.fault(f"{op.name} breaks its rule '{op.checks[broken].name}'")
        text = suites.op_text(subject, case, iter(value.name for value in operands))
        value = Value(f"%{len(self.lines)}", case[op.results[0].id])
        self.lines.append(f"{value.name} = {suites.spelled(subject, case, text)}")
        self.ops.append(op.full_name)
        return value

    def argument(self, type_: Type) -> Value:
        self.arguments.append(Value(f"%arg{len(self.arguments)}", type_))
        return self.arguments[-1]

    def given(self, name: str, read: Any) -> Any:
        """The example's value for a name of the pattern, if it has one."""
        key = next((key for key in self.written if key == name), None)
        return None if key is None else read(flattened(self.written[key], key))

    def source(self, wanted: Match, port: Port, type_: Type, is_stated: bool = False) -> Value:
        """A value that fits `wanted`. Where nothing says otherwise, it has `type_`."""
        if isinstance(wanted, str):
            if wanted not in self.bound:
                self.bound[wanted] = self.argument(
                    self.given(wanted, lambda text: self.root.port_type(port, text)) or type_
                )
            found: Value = self.bound[wanted]
            return found
        if not isinstance(wanted, Pattern):
            return self.constant(wanted, type_)
        subject = self.subjects[wanted.op]
        op = subject.model
        operands = [self.source(each, inner, type_) for each, inner in zip(wanted.operands, op.operands, strict=False)]
        case = self.first_example(subject) | self.typed(op, operands) | {op.results[0].id: type_}
        for attribute in op.attributes:
            if name := dict(wanted.attributes).get(attribute.name):
                value = self.given(name, lambda text, attribute=attribute: subject.value(attribute, text))
                case[attribute.id] = self.bound.setdefault(name, case[attribute.id] if value is None else value)
        return self.emit(subject, case if is_stated else subject.reinferred(case) or case, operands)

    def typed(self, op: Op, operands: Sequence[Value]) -> Case:
        types = [value.type for value in operands]
        return {port.id: types[i] if i < len(types) else None for i, port in enumerate(op.operands)}

    def before(self) -> Value:
        """Write the ops that are matched."""
        root, op = self.root, self.root.model
        own = {member.name for member in op.members}
        among(self.written, [*own, *self.rewrite.bound], "operand, attribute or matched name")
        case = root.changed(self.first_example(root), {k: v for k, v in self.written.items() if k in own})
        self.bound |= {attribute.name: case[attribute.id] for attribute in op.attributes}
        operands: list[Value] = []
        for port in op.operands:
            if port.arity == "variadic":
                operands += map(self.argument, case[port.id])
                self.bound[port.name] = case[port.id]
            elif case[port.id] is None:
                if port.name in self.rewrite.match:
                    raise self.fault(f"'{port.name}' is absent")
                self.bound[port.name] = None
            else:
                wanted = self.rewrite.match.get(port.name, port.name)
                operands.append(value := self.source(wanted, port, case[port.id], port.name in self.written))
                self.bound[port.name], case[port.id] = value, value.type
        result = self.emit(
            root, case if op.results[0].name in self.written else root.reinferred(case) or case, operands
        )
        self.bound[op.results[0].name] = result
        return result

    def matched(self, name: str) -> Value:
        found: Value = self.bound[name]
        return found

    def constant(self, number: Number, type_: Type | None = None) -> Value:
        type_ = type_ or self.bound[self.root.model.results[0].name].type
        for name, subject in self.subjects.items():
            with suppress(ValueError, Error):
                if "constant" in subject.model.native:
                    [attribute], [result] = subject.model.attributes, subject.model.results
                    value = subject.kind(attribute).unspell(constant_text(subject.definitions[name], number, type_))
                    return self.emit(subject, {attribute.id: value, result.id: type_}, [])
        raise self.fault(f"no constant op gives {number} as {type_}")

    def op(self, name: str, operands: Sequence[Value], /, **keywords: Any) -> Value:
        subject = self.subjects[name]
        [result] = subject.model.results
        case = subject.blank() | self.typed(subject.model, operands) | keywords
        if result.id not in keywords:
            try:
                case[result.id] = subject.evaluate(subject.model.inferences[result.id].code(result.cls), case)
            except (*UNDEFINED, NameError):
                raise self.fault(f"the result type of {subject.model.name} cannot be inferred") from None
        return self.emit(subject, case, operands)

    def suite(self) -> dict[str, str]:
        old = self.before()
        lines, count = list(self.lines), len(self.ops)
        function, uses = rewrite_function(self.root.model, self.rewrite)
        names: dict[str, Any] = {"__builtins__": self.root.namespace}
        exec("from __future__ import annotations\n" + render("functions.py.j2", functions=[function]), names)
        try:
            new = names[function.name](
                self, *(x.type if isinstance(x := self.bound[key], Value) else x for key in uses)
            )
        except UNDEFINED as fault:
            raise self.fault(f"an expression cannot be evaluated: {fault}") from None
        if new is None:
            raise self.fault("`when` does not hold")
        if new.type != old.type:
            raise self.fault(f"{old.type} would be replaced by {new.type}")
        checks = [*self.ops[count:], f"return {new.name} :" if new in self.arguments else "return"]
        test = suites.Function(self.rewrite.name, [f"{name}: {type_}" for name, type_ in self.arguments], lines, [old])
        text = render(
            "rewrite.mlir.j2", function=test, checks=checks, only=f"{self.root.model.full_name}.{self.rewrite.name}"
        )
        return {f"rewrite.{self.rewrite.name}.mlir": text}
