"""Compiles a format to the statements of a parser and of a printer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from opgen.rules.sorts import CONTAINERS, TYPE
from opgen.spec.format import Element, walk
from opgen.spec.model import Attribute, Op, Port, Region, Verified

Elements = tuple[Element, ...]
CLOSERS, OPENERS = set(")]>},"), set("([<{")


def anchor_of(group: Element) -> Element:
    return next(child for child in group.children if child.anchor)


def indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def is_declared(port: Port) -> bool:
    return port.cls != TYPE and port.cls.name not in CONTAINERS


@dataclass
class Syntax:
    """Of a type or an attribute. `OpSyntax` adds what only ops have."""

    model: Verified

    def __post_init__(self) -> None:
        self.attributes: dict[str, Attribute] = {attribute.name: attribute for attribute in self.model.attributes}
        self.wants_space, self.after_mark = True, False

    def parser(self) -> list[str]:
        optional = [e.name for group in self.model.format for e in walk(group.children) if e.kind == "variable"]
        lines = [f"{self.attributes[name].id}: {self.attributes[name].value.annotation} = ()" for name in optional]
        return [
            *lines,
            *self.parse_all(self.model.format),
            f"return cls({', '.join(a.id for a in self.model.attributes)})",
        ]

    def parse_all(self, elements: Elements) -> Iterator[str]:
        for element in elements:
            if element.kind == "group":
                test, rest = self.entry(element)
                yield f"if {test}:"
                yield from indented(list(self.parse_all(rest)) or ["pass"])
                if otherwise := list(self.parse_all(element.otherwise)):
                    yield from ["else:", *indented(otherwise)]
            elif element.kind != "literal":
                yield self.parse(element)
            elif element.name.strip():
                yield f'reader.expect("{element.name}")'

    def entry(self, group: Element) -> tuple[str, Elements]:
        """The test that enters a group, and what is left to parse after it."""
        return f'reader.accept("{group.children[0].name}")', group.children[1:]

    def parse(self, element: Element) -> str:
        attribute = self.attributes[element.name]
        return f"{attribute.id} = {attribute.kind}.read(reader)"

    def printer(self, start: str = "") -> list[str]:
        """Statements that leave the syntax in `text`."""
        first, *rest = list(self.print_all(self.model.format, start)) or ['text += ""']
        return [first.replace("+=", "=", 1), *rest] if first.startswith("text") else ['text = ""', first, *rest]

    def print_all(self, elements: Elements, run: str = "") -> Iterator[str]:
        for element in (*elements, None):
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
        yield f"if {self.is_present(anchor_of(group))}:"
        yield from indented(list(self.print_all(group.children)))
        if inner := [self.is_present(anchor_of(e)) for e in walk(group.children) if e.kind == "group"]:
            yield from (f"elif {' or '.join(inner)}:", '    raise Misshapen("has no custom syntax")')
        if otherwise := list(self.print_all(group.otherwise)):
            yield from ["else:", *indented(otherwise)]

    def piece(self, element: Element) -> str:
        """Part of an f-string, spaced as ODS spaces it."""
        name = element.name
        if element.kind != "literal":
            space = " " * (self.wants_space or not self.after_mark)
            attribute = self.attributes.get(name) if element.kind == "variable" else None
            self.after_mark = bool(attribute and attribute.kind == "kinds.SHAPE")
            self.wants_space = self.wants_space if element.kind == "attr-dict" else not self.after_mark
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
        return self.attributes[anchor.name].id

    def field(self, element: Element, space: str) -> str:
        attribute = self.attributes[element.name]
        return f"{space}{{{attribute.kind}.show({attribute.id})}}"


@dataclass
class OpSyntax(Syntax):
    model: Op
    directives: Mapping[str, str]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ports: dict[str, Port] = {port.name: port for port in (*self.model.operands, *self.model.results)}
        self.regions: dict[str, Region] = {region.name: region for region in self.model.regions}

    def local(self, element: Element) -> str:
        """Where the parser keeps an element, and the printer finds it."""
        if element.name in self.attributes:
            return f'attributes["{element.name}"]'
        return f"{element.name}_{'types' if element.kind == 'type' else 'values'}"

    def groups(self) -> list[list[str]]:
        op = self.model
        kinds = (("values", op.operands), ("types", op.operands), ("types", op.results))
        return [[f"{port.name}_{kind}" for port in ports] for kind, ports in kinds]

    def bodies(self) -> str:
        return f"[{', '.join(f'{name}_values' for name in self.regions)}]"

    def parser(self) -> list[str]:
        optional = [e for group in self.model.format if group.kind == "group" for e in walk(group.children)]
        lines = [
            f"{self.local(e)}: list[{'Type' if e.kind == 'type' else 'str'}] = []"
            for e in optional
            if e.kind != "literal" and (e.name in self.ports or e.name in self.regions)
        ]
        groups = ", ".join(f"[{', '.join(group)}]" for group in self.groups())
        return [
            "attributes: dict[str, str] = {}",
            *lines,
            *self.parse_all(self.model.format),
            f"return OpText({groups}, attributes{f', {self.bodies()}' * bool(self.regions)})",
        ]

    def parse_all(self, elements: Elements) -> Iterator[str]:
        for element in elements:
            if element.kind == "attr-dict" and element.name:
                yield from (f'if reader.accept("{element.name}"):', "    reader.attributes(attributes)")
            elif element.kind == "functional-type":
                for side, types in ((element.children, "operands"), (element.otherwise, "results")):
                    arities = ", ".join(f'"{self.ports[e.name].arity}"' for e in side)
                    call = f"reader.type_groups({arities}{', ' * bool(side)}alone={types == 'results'})"
                    yield f"[{', '.join(map(self.local, side))}] = {call}" if side else call
                    yield from ['reader.expect("->")'] * (types == "operands")
            elif element.kind == "custom":
                yield f'parsed = hook("{self.directives[element.name]}").parse(reader)'
                for i, child in enumerate(element.children):
                    kind = self.attributes[child.name].kind if child.name in self.attributes else None
                    yield f"{self.local(child)} = {f'{kind}.spell' if kind else 'list'}(parsed[{i}])"
            else:
                yield from super().parse_all((element,))

    def entry(self, group: Element) -> tuple[str, Elements]:
        anchor = anchor_of(group)
        if anchor.kind == "type" and self.ports[anchor.name] in self.model.operands:
            if not any(child.kind == "variable" for child in group.children):
                return f"{anchor.name}_values", group.children
        return super().entry(group) if group.children[0].kind == "literal" else ("reader.at_operand()", group.children)

    def parse(self, element: Element) -> str:
        if element.kind == "attr-dict":
            return "reader.attributes(attributes)"
        if attribute := self.attributes.get(element.name):
            value = '"unit"' if attribute.kind == "kinds.UNIT" else f"{attribute.kind}.parse(reader)"
            return f'reader.put(attributes, "{attribute.name}", {value})'
        if region := self.regions.get(element.name):
            end = f'"{region.terminator}"' * bool(region.terminator)
            read = f"[reader.region({end})]" if region.arity == "single" else f"reader.optional_region({end})"
            return f"{self.local(element)} = {read}"
        port = self.ports[element.name]
        if element.kind == "variable":
            optional = "[reader.operand()]" + " if reader.at_operand() else []" * (not element.anchor)
            read = {"single": "[reader.operand()]", "optional": optional, "variadic": "reader.operands()"}[port.arity]
        elif port.arity != "single" and port in self.model.operands:
            read = f"reader.types_of({port.name}_values{f', {port.cls}' * is_declared(port)})"
        else:
            cls = port.cls.name * is_declared(port)
            read = f"reader.types({cls})" if port.arity == "variadic" else f"[reader.type({cls})]"
        return f"{self.local(element)} = {read}"

    def printer(self, start: str = "") -> list[str]:
        fields = zip(self.groups(), ("operands", "operand_types", "result_types"), strict=True)
        lines = [f"[{', '.join(group)}] = op.{field}" for group, field in fields if group]
        lines += [f"{self.bodies()} = op.regions"] * bool(self.regions)
        *body, last = super().printer()
        ending = [last, "return text"] if body else [last.replace("text =", "return", 1)]
        return [*lines, "attributes = op.attributes", *body, *ending]

    def is_present(self, anchor: Element) -> str:
        return f'"{anchor.name}" in attributes' if anchor.name in self.attributes else self.local(anchor)

    def field(self, element: Element, space: str) -> str:
        if element.kind == "attr-dict":
            shown = [
                f'"{e.name}"' for e in walk(self.model.format) if e.kind == "variable" and e.name in self.attributes
            ]
            extra = [f"[{', '.join(shown)}]"] * bool(shown) + [f'keyword="{element.name} "'] * bool(element.name)
            return f"{{dictionary({', '.join(['attributes', *extra])})}}"
        if element.kind == "functional-type":
            sides = (f"[{', '.join(map(self.local, side))}]" for side in (element.children, element.otherwise))
            return f"{space}{{function_type({', '.join(sides)})}}"
        if element.kind == "custom":
            values = (
                f"{self.attributes[e.name].kind}.unspell({self.local(e)})"
                if e.name in self.attributes
                else self.local(e)
                for e in element.children
            )
            return f'{space}{{hook("{self.directives[element.name]}").print({", ".join(values)})}}'
        if attribute := self.attributes.get(element.name):
            kind = attribute.kind
            if kind.startswith("kinds.Declared") and not element.qualified:
                kind = kind.replace(")", ", bare=True)")
            return "" if kind == "kinds.UNIT" else f"{space}{{{kind}.print({self.local(element)})}}"
        if not (port := self.ports.get(element.name)):
            return f"{space}{{listed({self.local(element)}) or NO_BLOCKS}}"
        if port.arity != "single":
            return f"{{{'spaced' if space else 'listed'}({self.local(element)})}}"
        is_bare = element.kind == "type" and is_declared(port) and not element.qualified
        return f"{space}{{{self.local(element)}[0]{'.bare' * is_bare}}}"

    def plain(self, type_names: Mapping[str, str]) -> str | None:
        """A pattern for an op that is written as its operands, a dictionary and then types of declared classes."""
        op = self.model
        kinds = "".join({"literal": e.name if e.name == "," else "'"}.get(e.kind, e.kind[0]) for e in op.format)
        names = [e.name for e in op.format if e.kind in ("variable", "type")]
        ports = [*op.operands, *op.results]
        if (
            not re.fullmatch(r"v(,v)*a([',]+t)+", kinds)
            or names != [port.name for port in (*op.operands, *ports)]
            or len(op.results) != 1
            or any(port.arity != "single" or not is_declared(port) for port in ports)
            or op.format[kinds.index("a")].name
        ):
            return None
        pattern = f" ({', '.join([r'%[0-9A-Za-z_]+'] * len(op.operands))})" + r"( \{[^{}\x22!#/\n]*\})?"
        for element in op.format[kinds.index("a") + 1 :]:
            if element.kind == "type":
                pattern += f" ((?:{re.escape(type_names[self.ports[element.name].cls.name])})?<[^<>/\\n]*>)"
            else:
                pattern += " " * (element.name != ",") + re.escape(element.name)
        return pattern
