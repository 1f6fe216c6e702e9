"""Turns the specs of one op, type or attribute into its model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opgen.rules import sorts
from opgen.rules.checks import Check, compile_expression, compile_formula, compile_rule, interpolated, violation
from opgen.rules.expressions import ATOM, COMPARISON, SUM, Code, Scope, combined, tuple_of, variable
from opgen.rules.sorts import BOOL, Sort, join, list_of
from opgen.rules.syntax import checked_name, identifier, spelling
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.format_check import Checker, default_format
from opgen.spec.model import Declared, Inference, Op, Port, Region
from opgen.spec.source import Faults, Text
from opgen.spec.vocabulary import Constraint, Vocabulary, class_name


def prose(text: str | None) -> str:
    return (text or "").strip()


def check_distinct(names: Sequence[Text], owner: str) -> None:
    seen: set[str] = set()
    for name in names:
        if identifier(name) in seen:
            raise name.fault(f"{owner} already has something called '{name}'")
        seen.add(identifier(name))


def with_lets(scope: Scope, specs: Mapping[Text, Text]) -> tuple[Scope, dict[str, Code]]:
    """Each let may use those before it, so there can be no cycle."""
    lets = {}
    for name, text in specs.items():
        lets[identifier(checked_name(name))] = code = compile_expression(text, scope)
        scope = scope._replace(names={**scope.names, spelling(name): variable(name, code.sort)})
    return scope, lets


def resolve_declared(name: Text, spec: schema.Declared, prefix: str, vocabulary: Vocabulary) -> Declared:
    parameters = tuple(vocabulary.attribute(key, value) for key, value in spec.parameters.items())
    check_distinct([*spec.parameters, *spec.let], name)
    for parameter in parameters:
        if parameter.optional or parameter.value == sorts.ELEMENTS:
            raise parameter.name.fault("a parameter cannot be optional, or hold elements")
    names = {spelling(parameter.name): variable(parameter.name, parameter.value) for parameter in parameters}
    plain = vocabulary.scope(name, {spelling(p.name): names[spelling(p.name)] for p in parameters if not p.default})
    defaults = {p.id: compile_expression(p.default, plain, p.value) for p in parameters if p.default}
    scope, lets = with_lets(vocabulary.scope(name, names), spec.let)
    members: dict[str, Sort] = {key: scope.names[spelling(key)].sort for key in (*spec.parameters, *spec.let)}
    sort = Sort(class_name(name), members={**sorts.TYPE.members, **members})
    vocabulary.add_class(name, sort, parameters, is_type=prefix[0] == "!")
    checks = tuple(compile_rule(key, rule, scope, list(names.values())) for key, rule in spec.rules.items())
    listed = " `,` ".join(f"${parameter.name}" for parameter in parameters)
    text = spec.format or name.like(f"`<` {listed} `>`" if parameters else "")
    elements = Checker(text, name, parameters, is_op=False).checked()
    return Declared(
        name, f"{prefix}.{name}", prose(spec.summary), prose(spec.description), parameters, lets, checks, elements,
        tuple(spec.examples), sort, defaults, spec.alias and checked_name(spec.alias),
    )  # fmt: skip


def inherited(name: Text, specs: Mapping[Text, schema.Op], below: tuple[str, ...] = ()) -> schema.Op:
    """An op's spec merged over those that it extends. Mappings merge by key, traits add up, the rest is replaced."""
    spec = specs[name]
    if spec.extends is None:
        return spec
    if spec.extends not in specs:
        raise spec.extends.fault(f"there is no '{spec.extends}' to extend", suggest(spec.extends, specs))
    if spec.extends in (*below, name):
        raise spec.extends.fault(f"`extends` goes round in a circle: {' -> '.join([*below, name, spec.extends])}")
    base = inherited(spec.extends, specs, (*below, name))
    changes: dict[str, Any] = {key: getattr(spec, key) for key in spec.model_fields_set}
    for key in ("operands", "attributes", "regions", "results", "let", "rules"):
        changes[key] = getattr(base, key) | getattr(spec, key)
    traits = [*base.traits, *(trait for trait in spec.traits if trait not in base.traits)]
    return base.model_copy(update=changes | {"traits": traits, "abstract": spec.abstract})


class OpResolver:
    def __init__(self, name: Text, specs: Mapping[Text, schema.Op], dialect: str, vocabulary: Vocabulary) -> None:
        self.name, self.specs, self.dialect, self.vocabulary = checked_name(name, dots=True), specs, dialect, vocabulary
        self.spec = spec = inherited(name, specs)
        check_distinct([*spec.operands, *spec.attributes, *spec.regions, *spec.results, *spec.let], name)
        self.constraints: dict[str, Constraint] = {}
        self.operands = tuple(self.port(key, operand.type) for key, operand in spec.operands.items())
        self.results = tuple(
            self.port(key, result.type or self.usual_type(key)) for key, result in spec.results.items()
        )
        self.attributes = tuple(vocabulary.attribute(key, value) for key, value in spec.attributes.items())
        self.regions = tuple(
            Region(checked_name(key), self.op_name(r.terminator), "optional" if r.optional else "single")
            for key, r in spec.regions.items()
        )
        sorts_by_name = {port.name: port.sort for port in self.operands} | {a.name: a.sort for a in self.attributes}
        sorts_by_name |= {region.name: region.sort for region in self.regions}
        sorts_by_name |= {result.name: result.sort for result in self.results}
        self.variables = {spelling(key): variable(key, sort) for key, sort in sorts_by_name.items()}
        self.scope, self.lets = with_lets(vocabulary.scope(name, self.variables), spec.let)
        self.traits = [self.trait(entry) for entry in spec.traits]

    def op_name(self, name: Text | None) -> str | None:
        if name is not None and (name not in self.specs or self.specs[name].abstract):
            raise name.fault(f"{self.dialect} has no op '{name}'", suggest(name, self.specs))
        return name and f"{self.dialect}.{name}"

    def usual_type(self, key: Text) -> Text:
        return key.like(self.operands[0].cls.name if self.operands and self.operands[0].cls != sorts.TYPE else "Any")

    def port(self, name: Text, text: Text) -> Port:
        self.constraints[name], arity = self.vocabulary.port(text)
        return Port(checked_name(name), self.constraints[name].cls, arity, " ".join(text.split()))

    def trait(self, entry: Any) -> tuple[Text, Scope]:
        """A trait's name, and the scope of its rules."""
        ports = {port.name: port for port in (*self.operands, *self.results)}
        name, about = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, list(ports))
        if not isinstance(name, Text) or not isinstance(about, list) or not all(isinstance(key, Text) for key in about):
            raise self.name.fault("a trait is written `Name` or `Name: [operand, result...]`")
        if name not in self.vocabulary.traits:
            raise name.fault(f"there is no trait '{name}'", suggest(name, self.vocabulary.traits))
        for key in about:
            if key not in ports:
                raise key.fault(f"{self.name} has no operand or result '{key}'", suggest(key, ports))
        chosen = [ports[key] for key in about]
        names = {
            "values": gathered(chosen),
            "operands": gathered([port for port in chosen if port in self.operands]),
            "results": gathered([port for port in chosen if port in self.results]),
            "names": Code(f'"{", ".join(about)}"', sorts.STR),
        }
        return name, self.vocabulary.scope(f"trait {name} on {self.name}", self.scope.names | names)  # type: ignore[operator]

    def constraint_checks(self) -> Iterator[Check]:
        for port in (*self.operands, *self.results):
            value = variable(port.name, port.sort)
            each = Code("each", port.cls) if port.arity == "variadic" else value
            if not (holds := self.constraints[port.name].test(each)):
                continue
            if port.arity == "variadic":
                holds = combined(f"all({holds.text} for each in {value.text})", BOOL, ATOM, value)
            message = interpolated([f"'{port.name}' must be {port.constraint}, not ", value])
            yield Check(
                port.name.like(f"{port.name}_type"),
                violation(presence(port), holds),
                message,
                f"`{port.name}` is `{port.constraint}`",
                derived=True,
            )

    def equations(self, port: Port) -> Iterator[tuple[Text, Code]]:
        """Each equation of a result, by parameter; `type` for the whole."""
        spec = self.spec.results[port.name]
        if spec.equals:
            yield spec.equals.like("type"), compile_expression(spec.equals, self.scope, sorts.TYPE)
        for key, text in (spec.model_extra or {}).items():
            yield text.like(key), self.parameter(port, text.like(key), text, self.scope)

    def parameter(self, port: Port, key: Text, text: Text, scope: Scope) -> Code:
        if key == "type":
            return compile_expression(text, scope, sorts.TYPE)
        known = self.vocabulary.parameters.get(port.cls.name, (port.cls.members, ()))[0]
        if key not in known or port.arity == "variadic":
            raise key.fault(
                f"'{port.name}' is {port.sort}, which has no '{key}'", suggest(key, [*known, "type", "infer"])
            )
        return compile_expression(text, scope, known[key])

    def equation_checks(self) -> Iterator[Check]:
        for port in self.results:
            for key, code in self.equations(port):
                actual = variable(port.name, port.cls)
                if key != "type":
                    actual = combined(f"{actual.text}.{identifier(key)}", code.sort, ATOM, actual)
                holds = combined(f"{actual.text} == {code.within(SUM)}", BOOL, COMPARISON, actual, code)
                message = interpolated([f"the {key} of '{port.name}' must be ", code, ", not ", actual])
                yield Check(
                    key.like(f"{port.name}_{'equals' if key == 'type' else key}"),
                    violation(presence(port), holds),
                    message,
                    f"`{holds.text}`",
                    derived=True,
                    is_equation=True,
                )

    def inference(self, port: Port) -> Inference | None:
        parameters, defaulted = self.vocabulary.parameters.get(port.cls.name, ({}, set()))
        given: dict[str, Code] = {}
        for name, scope in self.traits:
            hints = self.vocabulary.traits[name].infer.items()
            if port.id in scope.names["results"].uses and scope.names["operands"].uses:
                given |= {
                    key: self.parameter(port, key, text, scope) for key, text in hints if key in (*parameters, "type")
                }
        given |= {
            key: self.parameter(port, key, text, self.scope) for key, text in self.spec.results[port.name].infer.items()
        }
        given |= dict(self.equations(port))
        # A builder knows the operands and attributes only.
        unknown = {member.id for member in (*self.results, *self.regions)}
        for let, code in self.lets.items():
            if code.uses & unknown:
                unknown.add(let)
        given = {key: code for key, code in given.items() if not code.uses & unknown}
        match self.constraints[port.name].alternatives:
            case [only] if len(only.scalars) == 1:
                given.setdefault("element" if only.cls else "type", self.vocabulary.names[only.scalars[0]])
        if "type" in given:
            return Inference(given["type"], {}, {})
        if port.cls.name not in self.vocabulary.parameters or port.arity == "variadic" or (parameters and not given):
            return None
        free = {identifier(key): sort for key, sort in parameters.items() if key not in given and key not in defaulted}
        return Inference(None, {identifier(key): given[key] for key in parameters if key in given}, free)

    def compute(self) -> str | None:
        if not (text := self.spec.compute):
            return None
        if not self.operands or [port.arity for port in (*self.operands, *self.results)] != ["single"] * (
            len(self.operands) + 1
        ):
            raise text.fault("`compute` needs an op with operands and one result, none of them optional or variadic")
        if "Elementwise" not in [name for name, _ in self.traits]:
            raise text.fault("`compute` needs the trait Elementwise, whose rule says how shapes combine")
        names = {alias: port.id for alias, port in zip("xyz", self.operands, strict=False)}
        names |= {spelling(port.name): port.id for port in self.operands}
        numbers = [attribute for attribute in self.attributes if attribute.sort in (sorts.INT, sorts.FLOAT)]
        names |= {spelling(attribute.name): f"math.constant({attribute.id})" for attribute in numbers}
        return compile_formula(text, self.name, names)

    def resolve(self, directives: Mapping[Text, Text]) -> Op:
        spec, faults, arguments = self.spec, Faults(), list(self.variables.values())
        checks = list(self.constraint_checks())
        rules = [
            (key, rule, scope, True)
            for name, scope in self.traits
            for key, rule in self.vocabulary.traits[name].rules.items()
        ]
        for key, rule, scope, derived in [
            *rules,
            *((key, rule, self.scope, False) for key, rule in spec.rules.items()),
        ]:
            with faults.kept():
                checks.append(compile_rule(key, rule, scope, arguments, derived))
        with faults.kept():
            checks += self.equation_checks()
            inferences = {port.id: found for port in self.results if (found := self.inference(port))}
        with faults.kept():
            text = spec.format or self.name.like(default_format(self.operands, self.results))
            checker = Checker(text, self.name, self.attributes, self.operands, self.results, self.regions, directives)
            elements = checker.checked()
        with faults.kept():
            compute = self.compute()
        faults.raise_any()
        check_distinct([check.name for check in checks if not check.derived], self.name)
        names = [name for name, _ in self.traits]
        return Op(
            self.name, f"{self.dialect}.{self.name}", prose(spec.summary), prose(spec.description), self.attributes,
            self.lets, tuple(checks), elements, tuple(spec.examples), self.operands, self.regions, self.results,
            inferences, tuple(dict.fromkeys(names)),
            tuple(sorted({native for name in names if (native := self.vocabulary.traits[name].native)})),
            self.op_name(spec.parent), compute, prose(spec.deprecated) or None, spec.availability,
        )  # fmt: skip


def presence(port: Port) -> list[Code]:
    guard = combined(f"{port.id} is not None", BOOL, COMPARISON, variable(port.name, port.sort))
    return [guard] if port.arity == "optional" else []


def gathered(ports: Sequence[Port]) -> Code:
    """One list of all the values of `ports`."""
    item = sorts.NOTHING
    for port in ports:
        item = join(item, port.cls) or sorts.TYPE
    parts = [variable(port.name, port.sort) for port in ports]
    listed = tuple_of([part._replace(text="*" * (part.sort.name == "list") + part.text) for part in parts], item)
    is_optional = any(port.arity == "optional" for port in ports)
    return combined(f"present({listed.text})", list_of(item), ATOM, listed) if is_optional else listed
