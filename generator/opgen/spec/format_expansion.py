"""What a format stands for: the default one, and shorthands such as `operands` written out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opgen.runtime.diagnostics import Error, suggest
from opgen.spec.format import Element, Parser, fault_at, mentions, walk
from opgen.spec.model import Attribute, Member, Port, Region, Successor
from opgen.spec.source import Text

Elements = tuple[Element, ...]
COMMA = Element("literal", ",")


def listable(ports: Sequence[Port]) -> bool:
    """Whether a comma-separated list of the ports' values can be divided among them again."""
    return all(port.arity == "single" for port in ports[:-1])


def default_format(
    operands: Sequence[Port], results: Sequence[Port], regions: Sequence[Region], successors: Sequence[Successor]
) -> str:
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
    blocks = " `[` successors `]`" * bool(successors)
    keyword = "-with-keyword" * any(region.arity == "variadic" for region in regions)
    return f"{values}{extra}{blocks} regions attr-dict{keyword}{f' `:` {types}' * bool(fixed)}{tail}"


@dataclass
class Format:
    """A format's text, and the members of the op, type or attribute that it is for."""

    text: Text
    owner: str
    attributes: Sequence[Attribute]
    operands: Sequence[Port] = ()
    results: Sequence[Port] = ()
    regions: Sequence[Region] = ()
    successors: Sequence[Successor] = ()
    is_op: bool = True

    def __post_init__(self) -> None:
        members: list[Member] = [*self.operands, *self.attributes, *self.regions, *self.successors, *self.results]
        self.members: dict[str, Member] = {member.name: member for member in members}
        self.elements = self.expanded(Parser(self.text).sequence())

    def fault(self, element: Element, message: str, hint: str | None = None) -> Error:
        return fault_at(self.text, element, message, hint)

    def member(self, element: Element) -> Member | None:
        return self.members.get(element.name) if element.kind in ("variable", "type") else None

    def is_flexible(self, element: Element) -> bool:
        """Whether it may be absent."""
        if element.kind in ("custom", "struct"):
            return all(map(self.is_flexible, mentions(element.children)))
        member = self.member(element)
        if isinstance(member, Attribute):
            return not member.required or (not self.is_op and member.value.name == "list")
        return member is not None and member.arity != "single"

    @property
    def typed(self) -> set[str]:
        """The operands and results whose types it gives."""
        return {element.name for element in mentions(self.elements) if element.kind == "type"}

    def expanded(self, elements: Elements, commas: bool = True) -> Elements:
        return tuple(part for element in elements for part in self.expand(element, commas))

    def expand(self, element: Element, commas: bool) -> Iterator[Element]:
        if element.kind in ("variable", "type"):
            if element.name.startswith("*"):
                yield from self.listed(element, commas)
            elif element.name in self.members:
                yield element
            else:
                raise self.fault(element, f"{self.owner} has no '{element.name}'", suggest(element.name, self.members))
        elif element.kind == "functional-type":  # keep the two sides apart
            children, otherwise = (self.expanded((side,), commas=False) for side in element.children)
            yield replace(element, children=children, otherwise=otherwise)
        else:
            children = self.expanded(element.children, commas=element.kind == "group")
            children = tuple(map(self.anchored, children)) if element.kind == "oilist" else children
            yield replace(element, children=children, otherwise=self.expanded(element.otherwise))

    def anchored(self, clause: Element) -> Element:
        """A clause of an oilist is there if the first thing in it that may be absent is."""
        first = next((child for child in clause.children if self.is_flexible(child)), None)
        if not first or clause.children[0].kind != "literal" or not clause.children[0].name[:1].isalpha():
            raise self.fault(clause, "a clause of an oilist starts with a keyword, and holds something optional")
        if any(isinstance(self.member(element), Region) for element in walk(clause.children)):
            raise self.fault(clause, "regions must come in their declared order, so an oilist cannot hold one")
        return replace(clause, children=tuple(replace(child, anchor=child is first) for child in clause.children))

    def listed(self, element: Element, commas: bool) -> Iterator[Element]:
        what = element.name[1:]
        if (what == "params") == self.is_op:
            raise self.fault(element, f"the format of {'an op' if self.is_op else 'a type'} cannot hold {what}")
        members: Sequence[Member] = getattr(self, "attributes" if what == "params" else what)
        if not listable([member for member in members if isinstance(member, Port)]):
            raise self.fault(element, f"{what} would not read back: only the last may be optional or variadic")
        for i, member in enumerate(members):
            one = replace(element, name=member.name)
            if isinstance(member, Attribute | Region):
                is_left_out = member.optional if isinstance(member, Attribute) else member.arity == "variadic"
            else:
                is_left_out = self.is_flexible(one)
            if i and commas and is_left_out:
                yield Element("group", children=(COMMA, replace(one, anchor=True)), span=element.span)
            else:
                yield from [COMMA, one] if i and commas else [one]
