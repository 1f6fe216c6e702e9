"""Compiles the format of a type or an attribute to the statements of a parser and of a printer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from opgen.emit.functions import indented
from opgen.rules.expressions import SUM, Code
from opgen.spec.format import Element, anchor_of, first_of, mentions
from opgen.spec.model import Attribute, Verified

Elements = tuple[Element, ...]
CLOSERS, OPENERS = set(")]>},"), set("([<{")


class Syntax:
    """`OpSyntax` adds what only ops have."""

    def __init__(self, model: Verified, defaults: Mapping[str, Code] = {}) -> None:
        self.format, self.defaults = model.format, defaults
        self.attributes: dict[str, Attribute] = {attribute.name: attribute for attribute in model.attributes}
        self.wants_space, self.after_mark = True, False

    @property
    def is_bracketed(self) -> bool:
        elements = self.format[0].children if [e.kind for e in self.format] == ["group"] else self.format
        return not elements or (elements[0].name, elements[-1].name) == ("<", ">")

    def parser(self) -> list[str]:
        optional = [
            self.attributes[e.name] for group in self.format if group.kind == "group" for e in mentions((group,))
        ]
        lines = [f"{a.id}: {a.value.annotation}{' = ()' if self.is_list(a) else ' | None = None'}" for a in optional]
        arguments = ", ".join(attribute.id for attribute in self.attributes.values())
        return [*lines, *self.parse_all(self.format), f"return cls({arguments})"]

    def is_list(self, parameter: Attribute) -> bool:
        """Whether a group that is left out stands for an empty list, rather than for the default."""
        return parameter.value.name == "list" and not parameter.optional

    def parse_all(self, elements: Elements) -> Iterator[str]:
        for element in elements:
            if element.kind == "group":
                test, rest = self.entry(element)
                yield f"if {test}:"
                yield from indented(list(self.parse_all(rest)) or ["pass"])
                if otherwise := list(self.parse_all(element.otherwise)):
                    yield from ["else:", *indented(otherwise)]
            elif element.kind != "literal":
                yield from self.parse(element)
            elif element.name.strip():
                yield f'reader.expect("{element.name}")'

    def entry(self, group: Element) -> tuple[str, Elements]:
        """The test that enters a group, and what is left to parse after it."""
        first = first_of(group)
        if first.kind == "literal":
            return f'reader.accept("{first.name}")', group.children[group.children.index(first) + 1 :]
        return f"reader.follows({self.attributes[first.name].kind}.read)", group.children

    def parse(self, element: Element) -> Iterator[str]:
        if element.kind != "struct":
            attribute = self.attributes[element.name]
            yield f"{attribute.id} = {attribute.kind}.read(reader)"
            return
        fields = [self.attributes[child.name] for child in element.children]
        readers = ", ".join(f'"{field.name}": {field.kind}.read' for field in fields)
        required = ", ".join(f'"{field.name}"' for field in fields if field.required)
        yield f"_fields = reader.struct({{{readers}}}, required=[{required}])"
        for field in fields:
            yield f"{field.id} = _fields" + (f'["{field.name}"]' if field.required else f'.get("{field.name}")')

    def printer(self, start: str = "") -> list[str]:
        """Statements that leave the syntax in `text`."""
        first, *rest = list(self.print_all(self.format, start)) or ['text += ""']
        return [first.replace("+=", "=", 1), *rest] if first.startswith("text") else ['text = ""', first, *rest]

    def print_all(self, elements: Elements, run: str = "") -> Iterator[str]:
        flat = [part for element in elements for part in (element.children if element.kind == "oilist" else [element])]
        for element in (*flat, None):
            if element and element.kind != "group":
                run += self.piece(element)
                continue
            if run:
                plain = "{" not in run.replace("{{", "")
                yield f'text += "{run.format()}"' if plain else f'text += f"{run}"'
            run = ""
            if element:
                yield from self.print_group(element)

    def print_group(self, group: Element) -> Iterator[str]:
        anchor, before = anchor_of(group), (self.wants_space, self.after_mark)
        yield f"if {self.is_present(anchor)}:"
        yield from indented(
            [*self.guards(group.children, group.otherwise, anchor), *self.print_all(group.children)] or ["pass"]
        )
        if group.otherwise:
            self.wants_space, self.after_mark = before
        if otherwise := [*self.guards(group.otherwise, group.children, anchor), *self.print_all(group.otherwise)]:
            yield from ["else:", *indented(otherwise)]

    def guards(self, taken: Elements, skipped: Elements, anchor: Element | None) -> Iterator[str]:
        """Statements that give up if printing `taken` and not `skipped` would not read back."""
        return iter(())

    def piece(self, element: Element) -> str:
        """Part of an f-string, spaced as ODS spaces it."""
        name = element.name
        if element.kind != "literal":
            attribute = self.attributes.get(name) if element.kind == "variable" else None
            space = " " * (self.wants_space or not self.after_mark or bool(attribute and attribute.is_loose))
            self.after_mark = bool(attribute and attribute.kind == "kinds.SHAPE")
            self.wants_space = self.wants_space if element.kind.endswith("-dict") else not self.after_mark
            return self.field(element, space).replace('"', "'")
        if name == "\n":
            return "\\n"
        if not name.strip():
            self.wants_space, self.after_mark = False, not name
            return name
        space = " " * (self.wants_space and name not in CLOSERS and (self.after_mark or name not in OPENERS))
        self.wants_space, self.after_mark = name not in OPENERS, not (name[0].isalpha() or name[0] == "_")
        return space + re.sub("[{}]", r"\g<0>\g<0>", name)

    def is_present(self, anchor: Element) -> str:
        if anchor.kind == "struct":
            return " or ".join(self.differs(self.attributes[child.name]) for child in anchor.children)
        parameter = self.attributes[anchor.name]
        return parameter.id if self.is_list(parameter) else self.differs(parameter)

    def differs(self, parameter: Attribute) -> str:
        """Whether it must be printed."""
        if parameter.optional:
            return f"{parameter.id} is not None"
        return f"{parameter.id} != {self.defaults[parameter.id].within(SUM)}" if parameter.default else "True"

    def field(self, element: Element, space: str) -> str:
        if element.kind == "struct":
            fields = (
                f'("{a.name}", {a.kind}.show({a.id})' + f" if {self.differs(a)} else None" * (not a.required) + ")"
                for a in (self.attributes[child.name] for child in element.children)
            )
            return f"{space}{{struct_text({', '.join(fields)})}}"
        attribute = self.attributes[element.name]
        return f"{space}{{{attribute.kind}.show({attribute.id})}}"
