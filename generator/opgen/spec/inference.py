"""What an op's constraints, equations and traits say about its types: as rules, for builders, and for its format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opgen.rules import sorts
from opgen.rules.checks import Check, compile_expression, interpolated, violation
from opgen.rules.expressions import ATOM, COMPARISON, SUM, Code, Scope, combined, unmetered, variable
from opgen.rules.sorts import BOOL, SYMBOL, list_of, optional
from opgen.rules.syntax import identifier
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.constraints import Constraint
from opgen.spec.model import Inference, Port, closure
from opgen.spec.source import Text
from opgen.spec.vocabulary import Vocabulary


def presence(port: Port) -> list[Code]:
    guard = combined(f"{port.id} is not None", BOOL, COMPARISON, variable(port.name, port.sort))
    return [guard] if port.arity == "optional" else []


def scalar(name: str) -> Code:
    return Code(f'Type("{name}")', sorts.TYPE)


@dataclass
class Typing:
    spec: schema.Op
    operands: Sequence[Port]
    results: Sequence[Port]
    constraints: Mapping[str, Constraint]
    traits: Sequence[tuple[Text, Scope]]
    scope: Scope
    lets: dict[str, Code]
    vocabulary: Vocabulary

    @property
    def unseen(self) -> set[str]:
        """What only the verifier can see into: regions, successors, and what symbols name."""
        symbols = [key for key, code in self.scope.names.items() if code.sort in (SYMBOL, optional(SYMBOL))]
        return set(map(identifier, (*self.spec.regions, *self.spec.successors, *symbols)))

    def constraint_checks(self) -> Iterator[Check]:
        for port in (*self.operands, *self.results):
            value = variable(port.name, port.sort)
            each = Code("each", port.cls) if port.arity == "variadic" else value._replace(sort=port.cls)
            if not (holds := self.constraints[port.name].test(each)):
                continue
            if port.arity == "variadic":
                holds = combined(f"all({holds.text} for each in {value.text})", BOOL, ATOM, value)
            message = interpolated([f"'{port.name}' must be {port.constraint}, not ", value])
            statement = f"`{port.name}` is `{port.constraint}`"
            yield Check(
                port.name.like(f"{port.name}_type"), violation(presence(port), holds), message, statement, derived=True
            )

    def equations(self, port: Port) -> Iterator[tuple[Text, Code]]:
        """Each equation of an operand or a result, by parameter; `type` for the whole."""
        spec = self.spec.results[port.name] if port in self.results else self.spec.operands[port.name]
        if spec.equals:
            yield spec.equals.like("type"), self.parameter(port, spec.equals.like("type"), spec.equals, self.scope)
        for key, text in (spec.model_extra or {}).items():
            yield text.like(key), self.parameter(port, text.like(key), text, self.scope)

    def parameter(self, port: Port, key: Text, text: Text, scope: Scope) -> Code:
        if key == "type":
            return compile_expression(text, scope, list_of(sorts.TYPE) if port.arity == "variadic" else sorts.TYPE)
        known = self.vocabulary.parameters.get(port.cls.name, (port.cls.members, ()))[0]
        if key not in known or port.arity == "variadic":
            raise key.fault(
                f"'{port.name}' is {port.sort}, which has no '{key}'", suggest(key, [*known, "type", "infer"])
            )
        return compile_expression(text, scope, known[key])

    def equation_checks(self) -> Iterator[Check]:
        for port in (*self.operands, *self.results):
            for key, code in self.equations(port):
                actual = variable(port.name, port.sort if port.arity == "variadic" else port.cls)
                if key != "type":
                    actual = combined(f"{actual.text}.{identifier(key)}", code.sort, ATOM, actual)
                holds = combined(f"{actual.text} == {code.within(SUM)}", BOOL, COMPARISON, actual, code)
                message = interpolated([f"the {key} of '{port.name}' must be ", code, ", not ", actual])
                yield Check(
                    key.like(f"{port.name}_{'equals' if key == 'type' else key}"),
                    violation(presence(port), holds),
                    message,
                    f"`{unmetered(holds.text)}`",
                    derived=True,
                    is_equation=True,
                )

    def inference(self, port: Port) -> Inference | None:
        """Of a result, from what a builder knows: the operands and attributes."""
        parameters, defaulted = self.vocabulary.parameters.get(port.cls.name, ({}, set()))
        given: dict[str, Code] = {}
        for name, scope in self.traits if port.arity != "variadic" else ():
            hints = self.vocabulary.traits[name].infer.items()
            if port.id in scope.names["results"].uses and scope.names["operands"].uses:
                given |= {
                    key: self.parameter(port, key, text, scope) for key, text in hints if key in (*parameters, "type")
                }
        given |= {
            key: self.parameter(port, key, text, self.scope) for key, text in self.spec.results[port.name].infer.items()
        }
        given |= dict(self.equations(port))
        unknown = self.unseen | {result.id for result in self.results}
        given = {key: code for key, code in given.items() if not closure(code.uses, self.lets) & unknown}
        constraint = self.constraints[port.name]
        [first, *rest] = constraint.alternatives
        if constraint.only_scalar and port.arity != "variadic":
            given.setdefault("type", scalar(constraint.only_scalar))
        elif first.element and first.element.only_scalar and not rest:
            given.setdefault("element", scalar(first.element.only_scalar))
        if "type" in given:
            return Inference(given["type"], {}, {})
        if port.cls.name not in self.vocabulary.parameters or port.arity == "variadic" or (parameters and not given):
            return None
        free = {identifier(key): sort for key, sort in parameters.items() if key not in given and key not in defaulted}
        return Inference(None, {identifier(key): given[key] for key in parameters if key in given}, free)

    def sources(self, port: Port) -> Iterator[Code]:
        """The ways to work out a type that a format leaves out."""
        if port.arity == "optional" and port in self.results:
            return
        yield from (code for key, code in self.equations(port) if key == "type")
        if port.arity != "variadic" or port in self.operands:
            if only := self.constraints[port.name].only_scalar:
                yield scalar(only)
            for name, scope in self.traits:
                if self.vocabulary.traits[name].equal_types and port.id in (peers := scope.names["values"].uses):
                    others = (p for p in (*self.operands, *self.results) if p.id in peers and p.arity == "single")
                    yield from (variable(other.name, other.cls) for other in others)
        inference = (
            self.inference(port) if port in self.results else Inference(None, {}, {}) if self.is_unit(port) else None
        )
        if inference and not inference.free:
            yield inference.code(port.cls)

    def is_unit(self, port: Port) -> bool:
        """Whether its class has just one type."""
        return self.vocabulary.parameters.get(port.cls.name, (True,))[0] == {}

    def implied(self, typed: set[str]) -> dict[str, Code]:
        """The types that follow from those of the ports in `typed`, and from the attributes."""
        found: dict[str, Code] = {}
        ports = (*self.operands, *self.results)
        for _ in ports:
            for port in (port for port in ports if port.name not in typed and port.name not in found):
                unknown = {other.id for other in ports if other.name not in typed and other.name not in found}
                unknown |= self.unseen
                if code := next((c for c in self.sources(port) if not closure(c.uses, self.lets) & unknown), None):
                    found[port.name] = code
        return found
