"""An op's custom syntax: its generated parser and printer, and the types and defaults that its format leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from opgen.runtime.definition import Attribute, OpDef, OpText
from opgen.runtime.text.generic import Misshapen
from opgen.runtime.text.reader import Reader
from opgen.runtime.values import UNDEFINED, Type


def read_custom(reader: Reader, definition: OpDef) -> OpText:
    """Parse what follows the name."""
    op = definition.parse(reader)
    if definition.implied:
        attributes = {name: reader.resolved(text) for name, text in op.attributes.items()}
        for group, types in implied_types(definition, op, attributes):
            group[:] = types
    return op


def write_custom(definition: OpDef, op: OpText) -> str:
    """Raises Misshapen if the format would lose something."""
    for group, types in implied_types(definition, op, op.spelled) if definition.implied else ():
        if [type_.internal for type_ in group] != [type_.internal for type_ in types]:
            raise Misshapen("has a type other than the one that its format implies")
    if definition.defaulted:
        attributes = without_defaults(definition, op.attributes, op.spelled)
        op = op._replace(attributes=with_defaults(attributes, [a for a in definition.defaulted if a.shown == "always"]))
    if (text := definition.print(op))[:1].isalnum():
        raise Misshapen("would run into its own name")
    return definition.name + text


def implied_types(definition: OpDef, op: OpText, spelled: Mapping[str, str]) -> Iterator[tuple[Any, Sequence[Type]]]:
    """The op's list of types for each port that its format leaves out, and what that list should hold."""
    ports = {port.name: port for port in definition.ports}
    groups = dict(zip(ports, [*op.operand_types, *op.result_types], strict=True))
    counts = dict(zip(ports, map(len, op.operands), strict=False))

    def value(name: str) -> Any:
        if not (port := ports.get(name)):
            attribute = next(attribute for attribute in definition.attributes if attribute.name == name)
            return attribute.value(spelled.get(name), attribute.kind.unspell)
        port.check(tuple(groups[name]))
        return tuple(groups[name]) if port.arity == "variadic" else next(iter(groups[name]), None)

    for name, infer, uses in definition.implied:
        try:
            found = infer(*map(value, uses))
        except UNDEFINED as fault:
            raise Misshapen(f"has no type for '{name}': {fault}") from None
        yield groups[name], list(found) if isinstance(found, tuple) else [found] * counts.get(name, 1)


def without_defaults(definition: OpDef, attributes: dict[str, str], spelled: Mapping[str, str]) -> dict[str, str]:
    kept = dict(attributes)
    for attribute in definition.defaulted:
        with suppress(KeyError, ValueError):  # it is absent, or the verifier will say what is wrong with it
            if (
                attribute.shown == "unless default"
                and attribute.kind.unspell(spelled[attribute.name]) == attribute.default
            ):
                del kept[attribute.name]
    return kept


def with_defaults(attributes: dict[str, str], defaulted: Sequence[Attribute]) -> dict[str, str]:
    return attributes | {a.name: a.kind.public(a.default) for a in defaulted if a.name not in attributes}
