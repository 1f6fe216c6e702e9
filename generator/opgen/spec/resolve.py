"""Turns the spec of one op into its model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opgen.rules import sorts
from opgen.rules.checks import Check, compile_formula, compile_rule, interpolated, violation
from opgen.rules.expressions import ATOM, COMPARISON, PRODUCT, Code, Scope, combined, tuple_of, variable
from opgen.rules.sorts import BOOL, join, list_of
from opgen.rules.syntax import checked_name, spelling
from opgen.runtime.context import is_native
from opgen.runtime.diagnostics import suggest
from opgen.spec import schema
from opgen.spec.constraints import Constraint
from opgen.spec.declared import check_distinct, prose, with_lets
from opgen.spec.format_check import Checker
from opgen.spec.format_expansion import Format, default_format
from opgen.spec.inference import Typing
from opgen.spec.model import Member, Op, Port, Region, Successor
from opgen.spec.source import Faults, Text, among
from opgen.spec.vocabulary import Vocabulary

MOST_BASES = 100
MERGED = ("operands", "attributes", "regions", "successors", "results", "let", "rules", "rewrites", "implements")


def inherited(name: Text, specs: Mapping[Text, schema.Op], below: tuple[str, ...] = ()) -> schema.Op:
    """An op's spec merged over those that it extends. Mappings merge by key, traits add up, the rest is replaced."""
    spec = specs[name]
    if spec.extends is None:
        return spec
    if spec.extends not in specs:
        raise spec.extends.fault(f"there is no '{spec.extends}' to extend", suggest(spec.extends, specs))
    if spec.extends in (*below, name):
        raise spec.extends.fault(f"`extends` goes round in a circle: {' -> '.join([*below, name, spec.extends])}")
    if len(below) >= MOST_BASES:
        raise spec.extends.fault(f"an op may extend a chain of at most {MOST_BASES} others")
    base = inherited(spec.extends, specs, (*below, name))
    changes: dict[str, Any] = {key: getattr(spec, key) for key in spec.model_fields_set}
    changes |= {key: getattr(base, key) | getattr(spec, key) for key in MERGED}
    traits = [*base.traits, *(trait for trait in spec.traits if trait not in base.traits)]
    return base.model_copy(update=changes | {"traits": traits, "abstract": spec.abstract})


class OpResolver:
    def __init__(self, name: Text, specs: Mapping[Text, schema.Op], vocabulary: Vocabulary) -> None:
        self.name, self.specs, self.vocabulary = checked_name(name, dots=True), specs, vocabulary
        self.spec = spec = inherited(name, specs)
        check_distinct(
            [*spec.operands, *spec.attributes, *spec.regions, *spec.successors, *spec.results, *spec.let], name
        )
        self.constraints: dict[str, Constraint] = {}
        faults = Faults()
        self.operands = faults.each(lambda key, operand: self.port(key, operand.type), spec.operands)
        self.results = faults.each(
            lambda key, result: self.port(key, result.type or self.usual_type(key)), spec.results
        )
        self.attributes = faults.each(
            lambda key, value: replace(vocabulary.attribute(key, value), refers_to=self.op_names(value.refers_to)),
            spec.attributes,
        )
        self.regions = faults.each(self.region, spec.regions)
        faults.raise_any()
        self.successors = tuple(self.successor(key, successor) for key, successor in spec.successors.items())
        blocks: Sequence[Region | Successor] = (*self.regions[:-1], *self.successors[:-1])
        for early in (member for member in blocks if member.arity == "variadic"):
            raise early.name.fault("only the last region, or the last successor, may be variadic")
        members: list[Member] = [*self.operands, *self.attributes, *self.regions, *self.successors, *self.results]
        for member in (member for member in members if member.id in (*vocabulary.classes, *vocabulary.constants)):
            raise member.name.fault(f"'{member.name}' is the name of a class or a constant in the generated code")
        self.variables = {spelling(member.name): variable(member.name, member.sort) for member in members}
        self.scope, self.lets = with_lets(vocabulary.scope(name, self.variables), spec.let)
        self.traits = [self.trait(entry) for entry in spec.traits]
        self.native = tuple(sorted({native for name, _ in self.traits if (native := vocabulary.traits[name].native)}))
        self.typing = Typing(
            spec, self.operands, self.results, self.constraints, self.traits, self.scope, self.lets, vocabulary
        )

    def op_name(self, name: Text) -> str:
        """The full name of one of the dialect's ops, or of MLIR's."""
        if name in self.specs and not self.specs[name].abstract:
            return f"{self.vocabulary.dialect}.{name}"
        if "." in checked_name(name, dots=True) and is_native(name.partition(".")[0]):
            return str(name)
        raise name.fault(f"{self.vocabulary.dialect} has no op '{name}'", suggest(name, self.specs))

    def op_names(self, written: Any) -> tuple[str, ...]:
        names = written if isinstance(written, list) else [written] * (written is not None)
        if not all(isinstance(name, Text) for name in names):
            raise self.name.fault(f"the parent of {self.name} is an op, or a list of ops")
        return tuple(map(self.op_name, names))

    def usual_type(self, key: Text) -> Text:
        """The class of the first operand, if that is a container or a declared type."""
        is_known = self.operands and self.operands[0].cls.name in self.vocabulary.classes
        return key.like(self.operands[0].cls.name if is_known else "Any")

    def port(self, name: Text, text: Text) -> Port:
        self.constraints[name], arity = self.vocabulary.port(text)
        return Port(
            checked_name(name), self.constraints[name].cls, arity, " ".join(text.split()), self.constraints[name]
        )

    def region(self, name: Text, spec: schema.Region) -> Region:
        if spec.terminator and spec.blocks == "any":
            raise spec.terminator.fault("only a region of one block has an implicit terminator")
        if spec.optional and spec.variadic:
            raise name.fault("a region is optional or variadic, not both")
        terminator = self.op_name(spec.terminator) if spec.terminator else None
        return Region(
            checked_name(name), terminator, "variadic" if spec.variadic else "optional" if spec.optional else "single",
            spec.blocks == "any",
        )  # fmt: skip

    def successor(self, name: Text, spec: schema.Successor) -> Successor:
        arguments = None if spec.variadic else tuple_of([], sorts.TYPE)
        if spec.operands:
            among([spec.operands], self.spec.operands, "operand")
            arguments = gathered([port for port in self.operands if port.name == spec.operands])
        if spec.segments or (spec.variadic and spec.operands):
            sizes = next((a for a in self.attributes if a.name == spec.segments and a.sort == sorts.INTS), None)
            if not (sizes and spec.variadic and arguments):
                raise name.fault("a variadic successor with `operands` needs `segments`, an attribute of integers")
            counts = variable(sizes.name, sizes.sort)
            arguments = combined(
                f"segmented({arguments.text}, {counts.text})", list_of(arguments.sort), ATOM, arguments, counts
            )
        return Successor(checked_name(name), "variadic" if spec.variadic else "single", arguments)

    def successor_checks(self) -> Iterator[Check]:
        for successor in self.successors:
            block = variable(successor.name, successor.sort)
            text = (
                f"tuple(each.arguments for each in {block.text})"
                if successor.arity == "variadic"
                else f"{block.text}.arguments"
            )
            taken = combined(text, list_of(sorts.TYPE), ATOM, block)
            passed = successor.arguments or combined(f"((),) * len({block.text})", taken.sort, PRODUCT, block)
            holds = combined(f"{passed.text} == {taken.text}", BOOL, COMPARISON, passed, taken)
            message = interpolated([f"passes '{successor.name}' the types ", passed, ", but it takes ", taken])
            statement = f"`{successor.name}` takes the types that it is passed"
            yield Check(
                successor.name.like(f"{successor.name}_arguments"),
                violation([], holds),
                message,
                statement,
                derived=True,
            )

    def trait(self, entry: Any) -> tuple[Text, Scope]:
        """A trait's name, and the scope of its rules."""
        ports = {port.name: port for port in (*self.operands, *self.results)}
        name, about = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, list(ports))
        if not isinstance(name, Text) or not isinstance(about, list) or not all(isinstance(key, Text) for key in about):
            raise self.name.fault("a trait is written `Name` or `Name: [operand, result...]`")
        if name not in self.vocabulary.traits:
            hint = suggest(name, self.vocabulary.traits) or "the standard traits come with `include: [standard]`"
            raise name.fault(f"there is no trait '{name}'", hint)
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
        return name, self.vocabulary.scope(f"trait {name} on {self.name}", {**self.scope.names, **names})

    def compute(self) -> str | None:
        if not (text := self.spec.compute):
            return None
        if (
            len(self.results) != 1
            or not self.operands
            or any(p.arity != "single" for p in (*self.operands, *self.results))
        ):
            raise text.fault("`compute` needs an op with operands and one result, none of them optional or variadic")
        if not {"Elementwise", "ElementwiseMappable"} & {name for name, _ in self.traits}:
            raise text.fault("`compute` needs the trait Elementwise or ElementwiseMappable, to say how shapes combine")
        names = {alias: port.id for alias, port in zip("xyz", self.operands, strict=False)}
        names |= {spelling(port.name): port.id for port in self.operands}
        numbers = [attribute for attribute in self.attributes if attribute.sort in (sorts.INT, sorts.FLOAT)]
        names |= {spelling(attribute.name): f"math.constant({attribute.id})" for attribute in numbers}
        return compile_formula(text, self.name, names)

    def checks(self, faults: Faults) -> tuple[Check, ...]:
        checks: list[Check] = []
        with faults.kept():
            checks += self.typing.constraint_checks()
        rules = [
            (key, rule, scope, True)
            for name, scope in self.traits
            for key, rule in self.vocabulary.traits[name].rules.items()
        ]
        for key, rule, scope, derived in rules + [
            (key, rule, self.scope, False) for key, rule in self.spec.rules.items()
        ]:
            with faults.kept():
                checks.append(compile_rule(key, rule, scope, list(self.variables.values()), derived))
        with faults.kept():
            checks += [*self.successor_checks(), *self.typing.equation_checks()]
        return tuple(checks)

    def resolve(self, directives: Mapping[Text, Text]) -> Op:
        spec, faults = self.spec, Faults()
        checks = self.checks(faults)
        with faults.kept():
            inferences = {port.id: found for port in self.results if (found := self.typing.inference(port))}
            members = self.operands, self.results, self.regions, self.successors
            format = Format(
                spec.format or self.name.like(default_format(*members)), self.name, self.attributes, *members
            )
            implied = self.typing.implied(format.typed)
            elements = Checker(format, directives, implied).checked()
        with faults.kept():
            compute = self.compute()
        with faults.kept():
            parents = self.op_names(spec.parent)
            if "constant" in self.native and (self.operands or len(self.attributes) != 1 or len(self.results) != 1):
                raise self.name.fault("a constant has one attribute, one result and no operands")
            if self.successors and "terminator" not in self.native:
                raise self.successors[0].name.fault("an op with successors needs the trait Terminator")
        faults.raise_any()
        check_distinct([check.name for check in checks if not check.derived], self.name)
        return Op(
            self.name, f"{self.vocabulary.dialect}.{self.name}", prose(spec.summary), prose(spec.description),
            self.attributes, self.lets, checks, elements, tuple(spec.examples), self.operands, self.regions,
            self.successors, self.results, inferences, implied, tuple(dict.fromkeys(name for name, _ in self.traits)),
            self.native, parents, compute, prose(spec.deprecated) or None, " ".join(format.text.split()), spec,
        )  # fmt: skip


def gathered(ports: Sequence[Port]) -> Code:
    """One list of all the values of `ports`."""
    item = sorts.NOTHING
    for port in ports:
        item = join(item, port.cls) or sorts.TYPE
    parts = [variable(port.name, port.sort) for port in ports]
    if [port.arity for port in ports] == ["variadic"]:
        return parts[0]
    listed = tuple_of([part._replace(text="*" * (part.sort.name == "list") + part.text) for part in parts], item)
    is_optional = any(port.arity == "optional" for port in ports)
    return combined(f"present({listed.text})", list_of(item), ATOM, listed) if is_optional else listed
