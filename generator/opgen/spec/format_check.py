"""Refuses a format that could not read back what it prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from opgen.spec.format import Element, anchor_of, first_of, is_space, mentions, walk
from opgen.spec.format_expansion import Elements, Format
from opgen.spec.model import Attribute, Port, Region, Successor

FOR_OPS = ("attr-dict", "prop-dict", "functional-type", "custom", "oilist")


class Checker:
    def __init__(self, format: Format, directives: Collection[str] = (), implied: Collection[str] = ()) -> None:
        """`implied` names the operands and results whose types follow from others."""
        self.format, self.directives, self.implied = format, directives, implied
        self.fault, self.member, self.is_flexible = format.fault, format.member, format.is_flexible

    def checked(self) -> Elements:
        elements = self.format.elements
        self.check_directives(elements)
        self.check_names(elements)
        self.check_groups(elements, None)
        self.check_choices(elements, [])
        return elements

    def check_directives(self, elements: Elements) -> None:
        references = [e for custom in walk(elements) if custom.kind == "custom" for e in custom.children]
        for element in walk(elements):
            if element.kind in (("struct",) if self.format.is_op else FOR_OPS):
                raise self.fault(
                    element, f"{'no' if self.format.is_op else 'only an'} op's format takes {element.kind}"
                )
            if element.kind == "custom" and element.name not in self.directives:
                raise self.fault(element, f"no directive '{element.name}'", "name its Python object under `directives`")
            if element.kind in ("custom", "struct") and not all(map(self.member, element.children)):
                raise self.fault(element, f"{element.kind} takes $names and their types")
            if element.is_reference and not any(element is other for other in references):
                raise self.fault(element, "only a custom directive takes ref(...)")

    def check_names(self, elements: Elements) -> None:
        format = self.format
        seen: Counter[tuple[str, str]] = Counter()
        for element in walk(elements):
            if member := self.member(element):
                if not isinstance(member, Port) if element.kind == "type" else member in format.results:
                    raise self.fault(element, "a result is written type($name), and only values have types")
                is_counted = element.kind == "type" and member in format.operands and self.is_flexible(element)
                if is_counted and not seen["variable", member.name]:
                    raise self.fault(element, f"'{element.name}' must come before its type")
            if member or element.kind.endswith("-dict"):
                key = element.kind, element.name * bool(member)
                if element.is_reference != bool(seen[key]):
                    raise self.fault(
                        element, "this is already in the format" if seen[key] else "this is not parsed yet"
                    )
                seen[key] += 1
        shown = (*format.operands, *format.regions, *format.successors) if format.is_op else format.attributes
        wanted: dict[tuple[str, str], str] = {("variable", member.name): f"${member.name}" for member in shown}
        untyped = [port for port in (*format.operands, *format.results) if port.name not in self.implied]
        wanted |= {("type", port.name): f"type(${port.name})" for port in untyped}
        wanted |= {("attr-dict", ""): "attr-dict"} if format.is_op else {}
        if missing := [written for key, written in wanted.items() if not seen[key]]:
            raise format.text.fault(
                f"the format of {format.owner} lacks {', '.join(missing)}, so it would not read back"
            )
        regions = [region.name for region in format.regions]
        if [e.name for e in mentions(elements) if e.name in regions] != regions:
            raise format.text.fault("regions must come in their declared order")

    def check_groups(self, elements: Elements, anchor: Element | None) -> None:
        for element in elements:
            member = self.member(element)
            if element.anchor and element is not anchor:
                raise self.fault(element, "^ marks the anchor of an optional group, and this is not in one")
            if element.kind == "oilist":
                self.check_groups(element.children, anchor)
            elif element.kind == "group":
                self.check_group(element)
            elif anchor and element.kind != "literal":
                is_own = self.format.is_op or element is anchor
                if not (is_own and self.is_flexible(element)):
                    raise self.fault(element, f"this would be lost whenever '{anchor.name}' is absent")
            elif isinstance(member, Attribute) and member.optional:
                raise self.fault(element, f"'{element.name}' may be absent", "put it in a group: (`word` $name^)?")
            elif isinstance(member, Port) and member.arity == "optional" and member in self.format.results:
                raise self.fault(element, f"'{element.name}' may be absent", "put it in a group: (`->` type($name)^)?")

    def check_group(self, group: Element) -> None:
        anchors = [child for child in group.children if child.anchor]
        if (
            len(anchors) != 1
            or not self.is_flexible(anchors[0])
            or (anchors[0].kind == "custom" and not mentions((anchors[0],)))
        ):
            raise self.fault(group, "an optional group needs one optional or variadic element marked ^")
        first = first_of(group)
        member = self.member(first)
        is_unit = isinstance(member, Attribute) and member.kind == "kinds.UNIT"
        if (first.kind not in ("literal", "variable") and not self.is_decided(group)) or is_unit:
            raise self.fault(first, "an optional group must start with a literal or a $name that has some text")
        self.check_groups(group.children, anchors[0])
        self.check_groups(group.otherwise, anchors[0])

    def starts(self, element: Element) -> set[str]:
        """The tokens that the element's text may start with."""
        member = self.member(element)
        match element.kind:
            case "literal":
                return set() if is_space(element) else {element.name}
            case "group":
                others = [e for e in element.otherwise if not is_space(e)]
                return self.starts(first_of(element)).union(*map(self.starts, others[:1]))
            case "oilist":
                return set().union(*map(self.starts, element.children))
            case "attr-dict" | "prop-dict":
                return {element.name or ("{" if element.kind == "attr-dict" else "<")}
            case "variable" if isinstance(member, Attribute):
                return {"[" if member.kind.startswith(("kinds.Array", "kinds.INTS")) else f"a value of {member.value}"}
            case "variable":
                return {"{" if isinstance(member, Region) else "^" if isinstance(member, Successor) else "%"}
        return {element.kind}

    def may_be_empty(self, element: Element) -> bool:
        if element.kind in ("attr-dict", "prop-dict", "oilist", "group"):
            return not element.otherwise
        member = self.member(element)
        if member is None or isinstance(member, Attribute) or element.anchor:
            return is_space(element)
        return member.arity == "variadic" or (member.arity == "optional" and not isinstance(member, Region))

    def following(self, rest: Sequence[Element]) -> Iterator[tuple[Element, Sequence[Element]]]:
        for i, element in enumerate(rest):
            yield element, rest[i + 1 :]
            if not self.may_be_empty(element):
                return

    def check_choices(self, elements: Elements, after: Sequence[Element]) -> None:
        """Wherever the parser must choose, the next token must settle it."""
        for i, element in enumerate(elements):
            rest = [*elements[i + 1 :], *after]
            member = self.member(element)
            open_ended = member is not None and not isinstance(member, Attribute) and member.arity == "variadic"
            is_group = element.kind == "group"
            is_choice = not self.is_decided(element) if is_group else self.may_be_empty(element)
            for other, beyond in self.following(rest):
                tokens = (self.starts(first_of(element) if is_group else element) & self.starts(other)) - {"type"}
                if tokens and is_choice:
                    raise self.fault(element, f"this is optional, but what follows also starts with '{min(tokens)}'")
                if open_ended and "," in self.starts(other):
                    continued = [*other.children[1:], *beyond][:1]
                    is_alike = element.kind == "variable" and any(
                        self.starts(e) == self.starts(element) for e in continued
                    )
                    if is_alike or member in self.format.results:
                        raise self.fault(
                            element, f"'{element.name}' is variadic, so it would swallow what follows its comma"
                        )
            if element.kind in ("group", "oilist"):
                self.check_choices(element.children, rest)
                self.check_choices(element.otherwise, rest)

    def is_decided(self, group: Element) -> bool:
        """Whether the group is about the type of an operand, which the parser has already seen or missed."""
        anchor = anchor_of(group)
        return anchor.kind == "type" and self.member(anchor) in self.format.operands
