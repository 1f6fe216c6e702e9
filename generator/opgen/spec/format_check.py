"""Expands a format's shorthands, and refuses a format that could not read back what it prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from opgen.runtime.diagnostics import Error, suggest
from opgen.spec.format import Element, Parser, fault_at, walk
from opgen.spec.model import Attribute, Port, Region
from opgen.spec.source import Text

Elements = tuple[Element, ...]
COMMA = Element("literal", ",")


def listable(ports: Sequence[Port]) -> bool:
    """Whether a comma-separated list of the ports' values can be divided among them again."""
    return all(port.arity == "single" for port in ports[:-1])


def default_format(operands: Sequence[Port], results: Sequence[Port]) -> str:
    def clauses(ports: Sequence[Port], body: str) -> str:
        flexible = [port.name for port in ports if port.arity != "single"]
        return "".join(f" (`{name}` `(` {body.replace('NAME', name)} `)`)?" for name in flexible)

    fixed = [port for port in operands if port.arity == "single" or listable(operands)]
    if len(fixed) == 1 and fixed[0].arity != "single":
        fixed, extra = [], f" (${operands[0].name}^ `:` type(${operands[0].name}))?"
    else:
        extra = "" if listable(operands) else clauses(operands, "$NAME^ `:` type($NAME)")
    values = "operands" if len(fixed) == len(operands) else " `,` ".join(f"${port.name}" for port in fixed)
    types = "type(operands)" if len(fixed) == len(operands) else " `,` ".join(f"type(${port.name})" for port in fixed)
    arrow = "`->`" if operands else "`:`"
    if not listable(results):
        singles = " `,` ".join(f"type(${port.name})" for port in results if port.arity == "single")
        tail = f" {arrow} {singles}" * bool(singles) + clauses(results, "type($NAME)^")
    elif results and results[0].arity != "single":
        tail = f" ({arrow} type(${results[0].name})^)?"
    else:
        tail = f" {arrow} type(results)" * bool(results)
    return f"{values}{extra} regions attr-dict{f' `:` {types}' * bool(fixed)}{tail}"


@dataclass
class Checker:
    text: Text
    owner: str
    attributes: Sequence[Attribute]
    operands: Sequence[Port] = ()
    results: Sequence[Port] = ()
    regions: Sequence[Region] = ()
    directives: Collection[str] = ()
    is_op: bool = True

    def __post_init__(self) -> None:
        members: list[Port | Attribute | Region] = [*self.operands, *self.attributes, *self.regions, *self.results]
        self.members: dict[str, Port | Attribute | Region] = {member.name: member for member in members}

    def fault(self, element: Element, message: str, hint: str | None = None) -> Error:
        return fault_at(self.text, element, message, hint)

    def checked(self) -> Elements:
        elements = self.expanded(Parser(self.text).sequence())
        self.check_names(elements)
        self.check_groups(elements, None)
        self.check_choices(elements, [])
        return elements

    def expanded(self, elements: Elements, commas: bool = True) -> Elements:
        return tuple(part for element in elements for part in self.expand(element, commas))

    def expand(self, element: Element, commas: bool) -> Iterator[Element]:
        if not element.name.startswith("*") or element.kind == "literal":
            children = self.expanded(element.children, commas=element.kind == "group")
            if element.kind == "functional-type":  # keep the two sides apart
                children, otherwise = (self.expanded((side,), commas=False) for side in element.children)
                yield replace(element, children=children, otherwise=otherwise)
            else:
                yield replace(element, children=children, otherwise=self.expanded(element.otherwise))
            return
        members = {"*operands": self.operands, "*results": self.results, "*regions": self.regions}[element.name]
        if not listable([member for member in members if isinstance(member, Port)]):
            raise self.fault(
                element, f"{element.name[1:]} would not read back: only the last may be optional or variadic"
            )
        for i, member in enumerate(members):
            one = replace(element, name=member.name)
            if i and commas and self.is_flexible(one):
                yield Element("group", children=(COMMA, replace(one, anchor=True)), span=element.span)
            else:
                yield from [COMMA, one] if i and commas else [one]

    def is_flexible(self, element: Element) -> bool:
        member = self.members.get(element.name) if element.kind in ("variable", "type") else None
        if isinstance(member, Attribute):
            return not member.required if self.is_op else member.value.name == "list"
        return member is not None and member.arity != "single"

    def check_names(self, elements: Elements) -> None:
        seen: Counter[tuple[str, str]] = Counter()
        for element in walk(elements):
            member = self.members.get(element.name)
            if element.kind == "custom" and element.name not in self.directives:
                raise self.fault(element, f"no directive '{element.name}'", "name its Python object under `directives`")
            if element.kind == "custom" and any(
                child.kind not in ("variable", "type") or child.name in [r.name for r in self.regions]
                for child in element.children
            ):
                raise self.fault(element, "a custom directive takes operands, attributes and types")
            if element.kind in ("attr-dict", "functional-type", "custom") and not self.is_op:
                raise self.fault(element, f"only an op's format takes {element.kind}")
            if element.kind in ("variable", "type"):
                if member is None:
                    raise self.fault(
                        element, f"{self.owner} has no '{element.name}'", suggest(element.name, self.members)
                    )
                if not isinstance(member, Port) if element.kind == "type" else member in self.results:
                    raise self.fault(element, "a result is written type($name), and only values have types")
                if element.kind == "type" and member in self.operands and not seen["variable", member.name]:
                    raise self.fault(element, f"'{element.name}' must come before its type")
            if element.kind in ("variable", "type", "attr-dict"):
                key = element.kind, element.name * (element.kind != "attr-dict")
                seen[key] += 1
                if seen[key] > 1:
                    raise self.fault(element, "this is already in the format")
        wanted: dict[tuple[str, str], str] = {
            ("variable", m.name): f"${m.name}" for m in (*self.operands, *self.regions)
        }
        wanted |= {("type", port.name): f"type(${port.name})" for port in (*self.operands, *self.results)}
        wanted |= {("attr-dict", ""): "attr-dict"} if self.is_op else {("variable", m): f"${m}" for m in self.members}
        if missing := [written for key, written in wanted.items() if not seen[key]]:
            raise self.text.fault(f"the format of {self.owner} lacks {', '.join(missing)}, so it would not read back")
        regions = [region.name for region in self.regions]
        if [e.name for e in walk(elements) if e.kind == "variable" and e.name in regions] != regions:
            raise self.text.fault("regions must come in their declared order")

    def check_groups(self, elements: Elements, anchor: Element | None) -> None:
        for element in elements:
            member = self.members.get(element.name) if element.kind in ("variable", "type") else None
            if element.anchor and not anchor:
                raise self.fault(element, "^ marks the anchor of an optional group, and this is not in one")
            if element.kind == "group":
                anchors = [child for child in element.children if child.anchor]
                if len(anchors) != 1 or not self.is_flexible(anchors[0]):
                    raise self.fault(element, "an optional group needs one optional or variadic element marked ^")
                first = element.children[0]
                if not (first.kind == "literal" and first.name.strip()) and self.starts(first) != {"%"}:
                    raise self.fault(first, "an optional group must start with a literal or an operand")
                self.check_groups(element.children, anchors[0])
                for other in element.otherwise:
                    if other.kind != "literal":
                        raise self.fault(other, "the else branch of a group holds only literals")
            elif anchor and element.kind != "literal" and (not member or member.name != anchor.name):
                raise self.fault(element, f"this would be lost whenever '{anchor.name}' is absent")
            elif (
                not anchor
                and self.is_op
                and self.is_flexible(element)
                and member not in (*self.operands, *self.regions)
            ):
                raise self.fault(element, f"'{element.name}' may be absent", "put it in a group: (`word` $name^)?")

    def starts(self, element: Element) -> set[str]:
        """The tokens that the element's text may start with."""
        member = self.members.get(element.name)
        match element.kind:
            case "literal":
                return {element.name} if element.name.strip() else set()
            case "group":
                return self.starts(element.children[0]) | (
                    self.starts(element.otherwise[0]) if element.otherwise else set()
                )
            case "attr-dict":
                return {element.name or "{"}
            case "variable" if not isinstance(member, Attribute):
                return {"{" if isinstance(member, Region) else "%"}
        return {element.kind}

    def may_be_empty(self, element: Element) -> bool:
        absent = element.kind == "attr-dict" or (element.kind == "group" and not element.otherwise)
        return absent or not self.starts(element) or (self.is_op and self.is_flexible(element) and not element.anchor)

    def following(self, rest: Sequence[Element]) -> Iterator[tuple[Element, Sequence[Element]]]:
        for i, element in enumerate(rest):
            yield element, rest[i + 1 :]
            if not self.may_be_empty(element):
                return

    def check_choices(self, elements: Elements, after: Sequence[Element]) -> None:
        """Wherever the parser must choose, the next token must settle it."""
        for i, element in enumerate(elements):
            rest = [*elements[i + 1 :], *after]
            member = self.members.get(element.name)
            open_ended = isinstance(member, Port) and member.arity == "variadic"
            for other, beyond in self.following(rest):
                tokens = self.starts(element.children[0] if element.kind == "group" else element) & self.starts(other)
                if tokens - {"type", "variable"} and (self.may_be_empty(element) or element.kind == "group"):
                    if not (element.kind == "group" and self.is_decided(element)):
                        raise self.fault(
                            element, f"this is optional, but what follows also starts with '{min(tokens)}'"
                        )
                if open_ended and "," in self.starts(other):
                    continued = [*other.children[1:], *beyond][:1]
                    is_operand = element.kind == "variable" and any(self.starts(e) == {"%"} for e in continued)
                    if is_operand or member in self.results:
                        raise self.fault(
                            element, f"'{element.name}' is variadic, so it would swallow what follows its comma"
                        )
            if element.kind == "group":
                self.check_choices(element.children, rest)

    def is_decided(self, group: Element) -> bool:
        """Whether the group is about the type of an operand, which the parser has already seen or missed."""
        return any(e.anchor and e.kind == "type" and self.members[e.name] in self.operands for e in group.children)
