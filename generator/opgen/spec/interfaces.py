"""Checks interfaces, and the methods by which ops implement them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opgen.rules.checks import HOOK, compile_expression
from opgen.rules.expressions import variable
from opgen.rules.sorts import Sort
from opgen.rules.syntax import checked_name, identifier, spelling
from opgen.spec import schema
from opgen.spec.declared import check_distinct, prose
from opgen.spec.model import Attribute, Interface, Method, Op, Port
from opgen.spec.source import Text, among
from opgen.spec.vocabulary import TAKEN, Vocabulary

FOR_HOOKS = {"value": "ir.Value", "values": "Sequence[ir.Value]", "object": "Any"}
"""What a method may take or return, but an expression cannot."""


def sort_of(written: Text | None, vocabulary: Vocabulary) -> Sort | None:
    if written is None or written in FOR_HOOKS:
        return None
    return vocabulary.attribute(written.like("kind"), schema.Attribute(type=written)).sort


def signature(name: Text, spec: schema.Method, vocabulary: Vocabulary) -> Method:
    def annotation(written: Text | None) -> str:
        sort = sort_of(written, vocabulary)
        return sort.annotation if sort else FOR_HOOKS.get(written or "", "None")

    check_distinct(list(map(checked_name, spec.arguments)), name)
    arguments = {identifier(key): annotation(kind) for key, kind in spec.arguments.items()}
    return Method(checked_name(name), prose(spec.summary), arguments, annotation(spec.returns))


def resolve_interface(name: Text, spec: schema.Interface, vocabulary: Vocabulary) -> Interface:
    if (
        name in (*vocabulary.classes, *vocabulary.constants, *TAKEN)
        or not name[0].isupper()
        or identifier(name) != name
    ):
        raise name.fault(f"'{name}' cannot name the class of an interface", "give it a CamelCase name of its own")
    check_distinct(list(spec.methods), name)
    return Interface(name, prose(spec.summary), tuple(signature(*item, vocabulary) for item in spec.methods.items()))


def methods(op: Op, vocabulary: Vocabulary) -> Iterator[Method]:
    taken = [*(member.name for member in op.members), *(port.name.like(f"{port.name}_type") for port in op.results)]
    for name, bodies in op.written.implements.items():
        among([name], vocabulary.interfaces, "interface")
        specs = vocabulary.interfaces[name].methods
        among(bodies or {}, specs, f"method in {name} called")
        for key, spec in specs.items():
            if not (body := (bodies or {}).get(key) or spec.default):
                raise name.fault(f"{op.name} lacks the method '{key}' of {name}")
            if identifier(key) in map(identifier, taken):
                raise name.fault(f"{op.name} already has something called '{key}', which is a method of {name}")
            taken.append(key)
            method = signature(key, spec, vocabulary)
            yield (
                replace(method, hook=body)
                if HOOK.fullmatch(body)
                else with_expression(method, spec, body, op, vocabulary)
            )


def with_expression(method: Method, spec: schema.Method, body: Text, op: Op, vocabulary: Vocabulary) -> Method:
    returns = sort_of(spec.returns, vocabulary)
    arguments = {key: sort for key, kind in spec.arguments.items() if (sort := sort_of(kind, vocabulary))}
    if not returns or len(arguments) < len(spec.arguments):
        raise body.fault(f"'{method.name}' has a signature that needs a hook", "write package.module:function")
    check_distinct([*(member.name for member in op.members), *op.written.let, *arguments], op.name)
    names = op.names | {spelling(key): variable(key, sort) for key, sort in arguments.items()}
    code = compile_expression(body, vocabulary.scope(op.name, names), returns)
    if not all(isinstance(member, Port | Attribute) for member in op.members_for(code.uses)):
        raise body.fault("a method that reads regions or successors needs a hook", "write package.module:function")
    return replace(method, body=code)
