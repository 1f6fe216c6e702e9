"""ODS's assembly format: its elements, and its parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from opgen.runtime.diagnostics import Error, suggest
from opgen.spec.source import Text

TOKEN = re.compile(r"`[^`]*`|\$\w+|[a-zA-Z_][\w-]*|\S")
LITERAL = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*|->|[,:=<>(){}\[\]+*?|]| |\\n|")
DIRECTIVES = (
    *("attr-dict", "attr-dict-with-keyword", "prop-dict", "type", "qualified", "functional-type", "custom", "ref"),
    *("oilist", "struct", "operands", "results", "regions", "successors", "params"),
)


@dataclass(frozen=True)
class Element:
    """`kind` is literal, variable, type, attr-dict, prop-dict, functional-type, custom, struct, oilist or group.

    `name` is a literal's text, what a variable or a type is of, a dictionary's keyword or a directive's name.
    """

    kind: str
    name: str = ""
    children: tuple[Element, ...] = ()
    otherwise: tuple[Element, ...] = ()
    qualified: bool = False
    anchor: bool = False
    is_reference: bool = False
    """An argument of a custom directive that was parsed earlier."""
    span: tuple[int, int] = field(default=(0, 1), compare=False)


def walk(elements: tuple[Element, ...]) -> Iterator[Element]:
    for element in elements:
        yield element
        yield from walk(element.children + element.otherwise)


def anchor_of(group: Element) -> Element:
    return next(child for child in group.children if child.anchor)


def is_space(element: Element) -> bool:
    return element.kind == "literal" and not element.name.strip()


def first_of(group: Element) -> Element:
    """The element by which the parser knows that a group is there."""
    return next((child for child in group.children if not is_space(child)), group.children[0])


def mentions(elements: tuple[Element, ...]) -> list[Element]:
    """The variables and types that `elements` parse."""
    return [e for e in walk(elements) if e.kind in ("variable", "type") and not e.is_reference]


def fault_at(text: Text, element: Element, message: str, hint: str | None = None) -> Error:
    return text.fault(message, hint, element.span[0], element.span[1] - element.span[0])


class Parser:
    """`operands`, `params` and the like come out as variables whose names start with `*`."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.tokens = [(match[0], match.span()) for match in TOKEN.finditer(text)]
        self.tokens = [("", (max(0, len(text.rstrip()) - 1), len(text))), *reversed(self.tokens)]

    def fault(self, message: str, hint: str | None = None) -> Error:
        return fault_at(self.text, Element("", span=self.tokens[-1][1]), message, hint)

    def accept(self, token: str) -> bool:
        return self.tokens[-1][0] == token and bool(self.tokens.pop())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.fault(f"expected '{token}' in the format")

    def sequence(self, close: str = "", depth: int = 0) -> tuple[Element, ...]:
        elements = []
        while not self.accept(close):
            element = self.element(depth + 1)
            elements.append(replace(element, anchor=True) if self.accept("^") else element)
        return tuple(elements)

    def clauses(self, depth: int) -> tuple[Element, ...]:
        """Those of an oilist, each as a group."""
        self.expect("(")
        groups: list[Element] = []
        while not groups or self.accept("|"):
            elements = [self.element(depth + 1)]
            while self.tokens[-1][0] not in ("|", ")"):
                elements.append(self.element(depth + 1))
            groups.append(Element("group", children=tuple(elements), span=elements[0].span))
        self.expect(")")
        return tuple(groups)

    def arguments(self, depth: int, count: int | None = None) -> tuple[Element, ...]:
        self.expect("(")
        elements = [self.element(depth + 1)]
        while len(elements) != count and self.accept(","):
            elements.append(self.element(depth + 1))
        if count and len(elements) < count:
            self.expect(",")
        self.expect(")")
        return tuple(elements)

    def element(self, depth: int) -> Element:
        token, span = self.tokens[-1]
        if depth > 10:
            raise self.fault("the format nests too deeply")
        if token[:1] == "`" and not (len(token) > 1 and LITERAL.fullmatch(token[1:-1])):
            raise self.fault("a literal is one keyword or one punctuation mark between backquotes")
        if not (token[:1] in ("`", "(") or (token[:1] == "$" and token[1:]) or token in DIRECTIVES):
            what = f"'{token}'" if token else "the end"
            raise self.fault(f"expected a literal, a $name or a directive, not {what}", suggest(token, DIRECTIVES))
        self.tokens.pop()
        if token[0] in "`$":
            return Element(
                "literal" if token[0] == "`" else "variable", token[1:].rstrip("`").replace("\\n", "\n"), span=span
            )
        if token == "(":
            children = self.sequence(")", depth)
            otherwise: tuple[Element, ...] = ()
            if self.accept(":"):
                self.expect("(")
                otherwise = self.sequence(")", depth)
            self.expect("?")
            return Element("group", children=children, otherwise=otherwise, span=span)
        if token.startswith("attr-dict"):
            return Element("attr-dict", "attributes" * token.endswith("keyword"), span=span)
        if token == "prop-dict":
            return Element(token, span=span)
        if token in ("oilist", "struct"):
            return Element(
                token, children=self.clauses(depth) if token == "oilist" else self.arguments(depth), span=span
            )
        if token == "ref":
            return replace(self.arguments(depth, 1)[0], is_reference=True)
        if token == "custom":
            self.expect("<")
            name = self.tokens.pop()[0] if len(self.tokens) > 1 else ""
            self.expect(">")
            return Element("custom", name, self.arguments(depth), span=span)
        if token == "qualified":
            return replace(self.arguments(depth, 1)[0], qualified=True)
        if token in ("type", "functional-type"):
            inner = self.arguments(depth, 1 if token == "type" else 2)
            if any(child.kind != "variable" for child in inner):
                raise fault_at(self.text, inner[0], f"{token} takes a $name, operands or results")
            types = tuple(replace(child, kind="type") for child in inner)
            return types[0] if token == "type" else Element(token, children=types, span=span)
        return Element("variable", f"*{token}", span=span)
