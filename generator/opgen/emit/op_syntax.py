"""Compiles the format of an op to the statements of a parser and of a printer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from opgen.emit.functions import indented
from opgen.emit.syntax import Elements, Syntax
from opgen.rules.sorts import is_declared
from opgen.spec.format import Element, anchor_of, first_of, is_space, mentions
from opgen.spec.model import Member, Op, Port, Region, Successor


class OpSyntax(Syntax):
    def __init__(self, model: Op, directives: Mapping[str, str]) -> None:
        super().__init__(model)
        self.model, self.directives = model, directives
        self.members: dict[str, Member] = {member.name: member for member in model.members}
        self.ports: dict[str, Port] = {port.name: port for port in (*model.operands, *model.results)}
        self.closers = {
            element.name: following.name
            for element, following in zip(model.format, model.format[1:], strict=False)
            if element.kind == "type" and following.kind == "literal" and following.name in (")", "]", ">", "}")
        }
        """The bracket that follows a list of types, by which the parser knows that the list is empty."""

    def local(self, element: Element) -> str:
        """Where the parser keeps an element, and the printer finds it."""
        if element.name in self.attributes:
            return f'attributes["{element.name}"]'
        return f"{element.name}_{'types' if element.kind == 'type' else 'values'}"

    def groups(self) -> dict[str, str]:
        """The locals for each field of an `OpText`."""
        op = self.model
        fields = {"operands": op.operands, "operand_types": op.operands, "result_types": op.results}
        return {
            field: f"[{', '.join(f'{member.name}_' + ('types' if '_' in field else 'values') for member in members)}]"
            for field, members in (*fields.items(), ("regions", op.regions), ("successors", op.successors))
        }

    def parser(self) -> list[str]:
        optional = mentions(tuple(element for element in self.format if element.kind in ("group", "oilist")))
        optional += [Element("type", name) for name in self.model.implied]
        lines = [
            f"{self.local(e)}: list[{'Type' if e.kind == 'type' else 'str'}] = []"
            for e in optional
            if e.name not in self.attributes
        ]
        groups = list(self.groups().items())
        fields = [*(text for _, text in groups[:3]), "attributes"]
        fields += [f"{field}={text}" for field, text in groups[3:] if text != "[]"]
        return [
            "attributes: dict[str, str] = {}",
            *lines,
            *self.parse_all(self.format),
            f"return OpText({', '.join(fields)})",
        ]

    def entry(self, group: Element) -> tuple[str, Elements]:
        anchor, first = anchor_of(group), first_of(group)
        if anchor.kind == "type" and self.ports[anchor.name] in self.model.operands:
            if not any(child.kind == "variable" and child.name == anchor.name for child in group.children):
                return f"{anchor.name}_values", group.children
        if first.kind == "literal" or first.name in self.attributes:
            return super().entry(group)
        tests = {Port: "reader.at_operand()", Successor: "reader.at_successor()", Region: 'reader.peek("{")'}
        return tests[type(self.members[first.name])], group.children

    def parse(self, element: Element) -> Iterator[str]:
        match element.kind:
            case "attr-dict" if element.name:
                yield from (f'if reader.accept("{element.name}"):', "    reader.attributes(attributes)")
            case "attr-dict" | "prop-dict":
                yield f"reader.{'attributes' if element.kind == 'attr-dict' else 'properties'}(attributes)"
            case "functional-type":
                for side, types in ((element.children, "operands"), (element.otherwise, "results")):
                    arities = ", ".join(f'"{self.ports[e.name].arity}"' for e in side)
                    call = f"reader.type_groups({arities}{', ' * bool(side)}alone={types == 'results'})"
                    yield f"[{', '.join(map(self.local, side))}] = {call}" if side else call
                    yield from ['reader.expect("->")'] * (types == "operands")
            case "custom":
                yield from self.parse_custom(element)
            case "oilist":
                keywords = "".join(f'"{clause.children[0].name}", ' for clause in element.children)
                yield from ("_seen = set[str]()", f"while _clause := reader.clause(({keywords.rstrip()}), _seen):")
                for clause in element.children:
                    yield f'    if _clause == "{clause.children[0].name}":'
                    yield from indented(indented(self.parse_all(clause.children[1:])))
            case _ if attribute := self.attributes.get(element.name):
                value = '"unit"' if attribute.kind == "kinds.UNIT" else f"{attribute.kind}.parse(reader)"
                yield f'reader.put(attributes, "{attribute.name}", {value})'
            case _:
                yield f"{self.local(element)} = {self.reading(element)}"

    def parse_custom(self, element: Element) -> Iterator[str]:
        references = [self.argument(child, "attributes") for child in element.children if child.is_reference]
        call = f'hook("{self.directives[element.name]}").parse({", ".join(["reader", *references])})'
        yield f"_parsed = {call}" if mentions(element.children) else call
        for i, child in enumerate(mentions(element.children)):
            if not (attribute := self.attributes.get(child.name)):
                yield f"{self.local(child)} = list(_parsed[{i}])"
                continue
            line = f"{self.local(child)} = {attribute.kind}.spell(_parsed[{i}])"
            test = f"if _parsed[{i}]{' is not None' * (attribute.kind != 'kinds.UNIT')}:"
            yield from [line] if attribute.required else [test, *indented([line])]

    def argument(self, element: Element, spelled: str) -> str:
        """What a custom directive is given."""
        if not (attribute := self.attributes.get(element.name)):
            return self.local(element)
        value = f"{attribute.kind}.unspell({spelled}['{element.name}'])"
        return value if attribute.required else f"{value} if {self.is_present(element)} else None"

    def reading(self, element: Element) -> str:
        member = self.members[element.name]
        if isinstance(member, Region):
            end = f'"{member.terminator}"' * bool(member.terminator)
            methods = {"single": "[reader.region({})]", "optional": "reader.optional_region({})"}
            return methods.get(member.arity, "reader.region_list({})").format(end)
        if isinstance(member, Successor):
            return "reader.successors()" if member.arity == "variadic" else "[reader.successor()]"
        port = self.ports[element.name]
        cls = port.cls.name * is_declared(port.cls)
        if element.kind == "variable":
            optional = "[reader.operand()]" + " if reader.at_operand() else []" * (not element.anchor)
            return {"single": "[reader.operand()]", "optional": optional, "variadic": "reader.operands()"}[port.arity]
        if port.arity != "single" and port in self.model.operands:
            return f"reader.types_of({port.name}_values{', ' * bool(cls)}{cls})"
        if port.arity != "variadic":
            return f"[reader.type({cls})]"
        closer = self.closers.get(port.name)
        return f'[] if reader.peek("{closer}") else ' * bool(closer) + f"reader.types({cls})"

    def printer(self, start: str = "") -> list[str]:
        groups = {field: text for field, text in self.groups().items() if text != "[]"}
        for name in self.model.implied:
            groups = {field: re.sub(rf"\b{name}_types\b", "_", text) for field, text in groups.items()}
        lines = [f"{text} = op.{field}" for field, text in groups.items() if re.search("[a-z]", text)]
        *body, last = super().printer()
        ending = [last, "return text"] if body else [last.replace("text =", "return", 1)]
        return [*lines, "attributes = op.attributes", *self.guards(self.format, (), None), *body, *ending]

    def is_present(self, anchor: Element) -> str:
        if anchor.kind == "custom":
            return " or ".join(map(self.is_present, mentions(anchor.children)))
        return f'"{anchor.name}" in attributes' if anchor.name in self.attributes else self.local(anchor)

    def guards(self, taken: Elements, skipped: Elements, anchor: Element | None) -> Iterator[str]:
        """The op then prints in generic form."""
        anchored = {element.name for element in mentions((anchor,))} if anchor else set()
        lost = {e.name: self.is_present(e) for e in mentions(skipped) if e.name not in anchored}
        tests = list(lost.values())
        for element in taken:
            if element.kind not in ("variable", "type") or element.name in (*anchored, *self.closers):
                continue
            port = self.ports.get(element.name)
            if anchor and element.name in self.attributes:
                tests.append(f'"{element.name}" not in attributes')
            elif port and port.arity != "single" and port in self.model.results:
                tests.append(f"not {self.local(element)}")
        if tests:
            yield from (f"if {' or '.join(tests)}:", '    raise Misshapen("has no custom syntax")')

    def field(self, element: Element, space: str) -> str:
        if element.kind.endswith("-dict"):
            return self.dictionary(element)
        if element.kind == "functional-type":
            sides = (f"[{', '.join(map(self.local, side))}]" for side in (element.children, element.otherwise))
            return f"{space}{{function_type({', '.join(sides)})}}"
        if element.kind == "custom":
            values = ", ".join(self.argument(child, "op.spelled") for child in element.children)
            return f'{space}{{hook("{self.directives[element.name]}").print({values})}}'
        if attribute := self.attributes.get(element.name):
            kind = attribute.kind
            if element.qualified:
                return f"{space}{{{self.local(element)}}}"
            if kind.startswith("kinds.Declared"):
                kind = kind.replace(")", ", bare=True)")
            return "" if kind == "kinds.UNIT" else f"{space}{{{kind}.print({self.local(element)})}}"
        member = self.members[element.name]
        if isinstance(member, Region) and member.arity == "optional":
            return f"{space}{{listed({self.local(element)}) or NO_BLOCKS}}"
        if getattr(member, "arity", None) != "single":
            return f"{{{'spaced' if space else 'listed'}({self.local(element)})}}"
        is_bare = element.kind == "type" and is_declared(self.ports[element.name].cls) and not element.qualified
        return f"{space}{{{self.local(element)}[0]{'.bare' * is_bare}}}"

    def dictionary(self, element: Element) -> str:
        """Declared attributes that the format does not name go in its prop-dict, if it has one."""
        named = [e.name for e in mentions(self.format) if e.name in self.attributes]
        rest = [name for name in self.attributes if name not in named]
        if element.kind == "prop-dict":
            return f"{{properties(attributes, {list(map(str, rest))})}}"
        omitted = named + rest * any(e.kind == "prop-dict" for e in self.format)
        extra = [str(list(map(str, omitted)))] * bool(omitted) + [f'keyword="{element.name} "'] * bool(element.name)
        return f"{{dictionary({', '.join(['attributes', *extra])})}}"

    def always_shown(self) -> set[str]:
        """The attributes that print even where they are left to their defaults."""
        return {e.name for e in self.format if e.kind == "variable" and e.name in self.attributes}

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
            or any(port.arity != "single" or port.cls.name not in type_names for port in ports)
            or op.format[kinds.index("a")].name
            or any(map(is_space, op.format))
            or "terminator" in op.native
            or any(attribute.elide for attribute in op.attributes)
        ):
            return None
        pattern = f" ({', '.join([r'%[0-9A-Za-z_]+'] * len(op.operands))})" + r"( \{[^{}\x22!#/\n]*\})?"
        for element in op.format[kinds.index("a") + 1 :]:
            if element.kind == "type":
                pattern += f" ((?:{re.escape(type_names[self.ports[element.name].cls.name])})?<[^<>/\\n]*>)"
            else:
                pattern += " " * (element.name != ",") + re.escape(element.name)
        return pattern
