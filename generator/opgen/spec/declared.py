"""Turns the spec of a type or an attribute into its model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opgen.rules import sorts
from opgen.rules.checks import compile_expression, compile_rule
from opgen.rules.expressions import Code, Scope, variable
from opgen.rules.sorts import Sort
from opgen.rules.syntax import DEEPEST, LONGEST_EXPANSION, checked_name, identifier, names_in, spelling
from opgen.spec import schema
from opgen.spec.format_check import Checker
from opgen.spec.format_expansion import Format
from opgen.spec.model import Attribute, Declared, camel
from opgen.spec.source import Text
from opgen.spec.vocabulary import Vocabulary

MOST_NAMES = 1000


def prose(text: str | None) -> str:
    return (text or "").strip()


def check_distinct(names: Sequence[Text], owner: str) -> None:
    if len(names) > MOST_NAMES:
        raise names[MOST_NAMES].fault(f"{owner} may declare at most {MOST_NAMES} names of this kind")
    seen: set[str] = set()
    for name in names:
        if identifier(name) in seen:
            raise name.fault(f"{owner} already has something called '{name}'")
        seen.add(identifier(name))


def with_lets(scope: Scope, specs: Mapping[Text, Text]) -> tuple[Scope, dict[str, Code]]:
    """Each let may use those before it, so there can be no cycle."""
    lets = {}
    sizes: dict[str, int] = {}
    for name, text in specs.items():
        for used in sorted(names_in(text) & specs.keys() - scope.names.keys()):
            is_circle = used == name or name in names_in(specs[used])  # type: ignore[index]
            problem = (
                f"`let` goes round in a circle: {name} -> {used}" if is_circle else f"'{used}' comes after '{name}'"
            )
            raise text.fault(problem, "each let may use only those before it", text.index(used), len(used))
        lets[identifier(checked_name(name))] = code = compile_expression(text, scope)
        sizes[identifier(name)] = len(code.text) + sum(sizes.get(word, 0) for word in re.findall(r"\w+", code.text))
        if sizes[identifier(name)] > LONGEST_EXPANSION:
            raise text.fault(f"with its lets written out, this is longer than {LONGEST_EXPANSION} characters")
        if str(code.sort).count("list of") > DEEPEST:
            raise text.fault(f"lists may nest at most {DEEPEST} deep")
        scope = scope._replace(names={**scope.names, spelling(name): variable(name, code.sort)})
    return scope, lets


def parameter(name: Text, spec: schema.Attribute, vocabulary: Vocabulary) -> Attribute:
    found = vocabulary.attribute(name, spec)
    if found.value == sorts.ELEMENTS or found.kind == "kinds.UNIT" or spec.elide or spec.refers_to:
        raise name.fault("a parameter cannot be a unit or hold elements, and has no `elide` or `refers_to`")
    return replace(found, kind=f"kinds.Maybe({found.kind})") if found.optional else found


def resolve_declared(name: Text, spec: schema.Declared, sigil: str, vocabulary: Vocabulary, cls: str) -> Declared:
    parameters = tuple(parameter(key, value, vocabulary) for key, value in spec.parameters.items())
    check_distinct([*spec.parameters, *spec.let], name)
    check_distinct(list(spec.rules), name)
    names = {spelling(p.name): variable(p.name, p.sort) for p in parameters}
    plain = vocabulary.scope(name, {spelling(p.name): names[spelling(p.name)] for p in parameters if not p.default})
    defaults = {p.id: compile_expression(p.default, plain, p.value) for p in parameters if p.default}
    for p in parameters:
        if (
            p.default
            and p.value.cases
            and defaults[p.id].text[0] == '"'
            and defaults[p.id].text[1:-1] not in p.value.cases
        ):
            raise p.default.fault(f"this is not one of {', '.join(p.value.cases)}")
    scope, lets = with_lets(vocabulary.scope(name, names), spec.let)
    members: dict[str, Sort] = {key: scope.names[spelling(key)].sort for key in (*spec.parameters, *spec.let)}
    sort = Sort(cls, members={**sorts.TYPE.members, **members})
    vocabulary.add_class(name, sort, parameters, is_type=sigil == "!")
    checks = tuple(compile_rule(key, rule, scope, list(names.values())) for key, rule in spec.rules.items())
    text = spec.format or name.like("`<` params `>`" if parameters else "")
    elements = Checker(Format(text, name, parameters, is_op=False)).checked()
    return Declared(
        name, f"{sigil}{vocabulary.dialect}.{name}", prose(spec.summary), prose(spec.description), parameters, lets,
        checks, elements, tuple(spec.examples), sort, defaults, spec.alias and checked_name(spec.alias),
    )  # fmt: skip


def resolve_enum(name: Text, enum: schema.Enum, vocabulary: Vocabulary) -> list[Declared]:
    """Add an enum to the vocabulary. Returns the attribute that holds it, if that is the dialect's own."""
    vocabulary.add_enum(checked_name(name), enum)
    if not enum.attribute:
        return []
    declared = []
    if "." not in checked_name(enum.attribute, dots=True):
        case = vocabulary.kinds[name][1]
        first = (case.items[0] if enum.bits else case).cases[0]
        spec = schema.Declared(
            summary=name.like(f"Holds a `{name}`."),
            parameters={name.like("value"): schema.Attribute(type=name)},
            format=name.like("`<` $value `>`" if enum.brackets else "$value"),
            examples=[name.like(f"<{first}>" if enum.brackets else first)],
        )
        declared.append(resolve_declared(enum.attribute, spec, "#", vocabulary, f"{camel(name)}Attr"))
    vocabulary.wrap_enum(name, enum.attribute, enum.brackets)
    return declared
